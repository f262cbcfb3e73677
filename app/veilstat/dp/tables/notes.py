"""What a reader should know about a set. It rests on the policy and on noisy values."""

import math
from collections.abc import Iterator, Sequence

from veilstat.dp.tables.design import SetDesign
from veilstat.dp.tables.measure import MeasuredSet
from veilstat.privacy.plan.expressions import describe
from veilstat.privacy.plan.json_filters import Condition

_MOST_VALUES_NAMED = 20


def filter_notes(where: Sequence[Condition]) -> Iterator[str]:
    """Published tables must say whom they count."""
    if where:
        yield f"The tables cover only the rows where {' and '.join(map(_in_words, where))}."


def _in_words(test: Condition) -> str:
    if test.negated:
        return f"not ({_in_words(test.negated)})"
    if parts := test.any or test.all:
        return f"({(' or ' if test.any else ' and ').join(map(_in_words, parts))})"
    values = [f"{value!r:.100}" for value in test.values[:_MOST_VALUES_NAMED]]
    if more := len(test.values) - len(values):
        values.append(f"{more:,} more")
    listed = (" and " if test.op == "between" else ", ").join(values)
    if test.op in ("in", "not in"):
        listed = f"({listed})"
    return f"{test.column} {test.op} {listed}".rstrip()


def design_notes(design: SetDesign) -> Iterator[str]:
    if design.survey_weight is not None:
        yield "The figures are weighted by the survey weights."
    if design.is_user_level and design.cap == 1:
        yield "Each privacy unit counts once, shared evenly among its rows."
    elif design.is_user_level and design.cap:
        yield f"A privacy unit with over {design.cap:,} rows counts as that many."
    for quantity in design.quantities:
        if quantity.amount is not None:
            low, high = quantity.bounds
            ends = f"[{low:.15g}, {high:.15g}]"
            yield f"Values of {describe(quantity.amount)} are clamped to {ends}."


def measured_notes(design: SetDesign, measured: MeasuredSet) -> Iterator[str]:
    if measured.threshold is not None:
        names = ", ".join(map(describe, design.unlisted_keys))
        yield (
            f"The values of {names} were selected privately. A value needed a noisy count of "
            f"{measured.threshold:,} privacy units, and rarer ones are counted together."
        )
    for dimension in measured.layout.dimensions:
        if dimension.key in measured.cut_keys:
            yield (
                f"A set of this size has room for only the {len(dimension.values):,} commonest "
                f"values of {describe(dimension.key)}. The others are counted with the rare ones."
            )
    if math.isnan(measured.lost_rows):
        yield (
            "The noise hides how many rows the privacy units have, so there are no figures. Spend "
            "more, or state max_rows_per_unit."
        )
    elif design.cap is None:
        lost = measured.lost_rows
        yield (
            f"A privacy unit with over {measured.cap:,} rows counts as that many. The intervals "
            "allow for the rows that this leaves out"
            + (f", at most {lost:,.0f}." if math.isfinite(lost) else ", and so are open.")
        )
    yield from design_notes(design)
