"""A condition on one column, as filters, synthesis rules and margins state it.

As in SQL, an empty cell meets no comparison, not even `!=` or `not in`. Only `is null` selects it.
"""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from veilstat.core.models import RequestBody
from veilstat.core.values import JsonValue

Comparator = Literal["=", "!=", "<", "<=", ">", ">=", "in", "not in", "is null", "is not null"]


def usual_spelling(operator: object) -> object:
    if not isinstance(operator, str):
        return operator
    return {"==": "=", "<>": "!="}.get(operator, operator.lower().replace("_", " "))


class ColumnCondition(RequestBody):
    column: str | None = None
    """The column that is tested."""
    op: Annotated[Literal[Comparator, "between", "like"], BeforeValidator(usual_spelling)] = "="
    """The comparison."""
    value: JsonValue | list[JsonValue] | None = None
    """A list for `in` and `not in`, `[low, high]` for `between`, and nothing for `is null`."""

    @property
    def values(self) -> list[JsonValue]:
        if self.value is None:
            return []
        return self.value if isinstance(self.value, list) else [self.value]
