"""How large a query's answer can be, from the policy and the request alone."""

from collections.abc import Mapping

from pydantic_core import to_json

from veilstat.core.columns import Column, ColumnType
from veilstat.privacy.plan.expressions import Case, Constant, Expression, children
from veilstat.privacy.plan.query import Query, key_column

MAX_CELLS = 500_000
BYTES_IN_CELL = 64
"""About what a number and its interval take as JSON, under a short name."""


def cells_in_row(query: Query) -> int:
    """A row repeats its results' names, so a long name or text counts as several cells."""
    key_lengths = {
        key_column(index, key): max(
            _text_length(key.expression, {}), *map(_length, key.values or [None])
        )
        for index, key in enumerate(query.keys)
    }
    return sum(
        1 + (2 * _length(name) + _text_length(output, key_lengths)) // BYTES_IN_CELL
        for name, output in query.presentation.outputs
    )


def _text_length(expression: Expression, known: Mapping[Column, int]) -> int:
    """The longest that the request or the policy states. Selected keys are not known yet."""
    if expression.type is not ColumnType.TEXT:
        return 0
    if isinstance(expression, Column):
        return known.get(expression, 0)
    if isinstance(expression, Constant):
        return _length(expression.value)
    parts = expression.results if isinstance(expression, Case) else children(expression)
    return max(_text_length(part, known) for part in parts)


def _length(value: object) -> int:
    return len(to_json(value)) - len('""') if isinstance(value, str) else 0
