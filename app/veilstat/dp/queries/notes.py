"""What an analyst should know about an answer. Notes rest on the policy and on noisy values."""

from collections.abc import Iterator

from veilstat.core.columns import Column
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.measure import Measured
from veilstat.privacy.policy import Policy

Intervals = list[dict[str, list[float | None]]]


def answer_notes(
    design: MeasurementPlan, measured: Measured, policy: Policy, intervals: Intervals
) -> list[str]:
    notes = [*_on_open_ends(intervals), *measured.notes, *design_notes(design, policy)]
    for column, value in measured.constants.items():
        notes.append(
            f"The noise hides the subquery {column.name}, so every result is null. Spend more."
            if value is None
            else f"The subquery {column.name} was released first, as {value:.15g}. Results and "
            "intervals are for that value."
        )
    if selected := measured.selected:
        notes.insert(0, threshold_note(design, selected.threshold))
        if selected.was_cut:
            notes.insert(1, f"Only the {measured.group_count:,} largest groups are shown.")
    if measured.unlisted:
        notes.insert(0, _unlisted_note(design, *measured.unlisted))
    return list(dict.fromkeys(notes))


def _unlisted_note(design: MeasurementPlan, least: int, most: int) -> str:
    who = "privacy units" if design.is_user_level else "rows"
    others = (
        f"Groups are missing, with {least:,} to {most:,} {who} in all."
        if least
        else f"Any others have at most {most:,} {who} in all."
    )
    return (
        f"Only the groups that the policy proposes are shown. {others} "
        "To look for them, set select_groups."
    )


def threshold_note(design: MeasurementPlan, threshold: int) -> str:
    who = (
        "privacy units, each counted towards one of its groups" if design.is_user_level else "rows"
    )
    return f"Small groups are withheld: a group needs a noisy count of {threshold:,} {who}."


def design_notes(design: MeasurementPlan, policy: Policy) -> Iterator[str]:
    if design.subtotals:
        yield from design.subtotals.notes()
        return
    policy = design.policy_of_rows(policy)
    for key in design.query.keys:
        if isinstance(key.expression, Column) and key.expression in policy.values:
            name = key.expression.name
            yield f"Rows whose {name!r} is not among its declared values fall in no group."
    if design.survey_weight is not None:
        yield "Results are weighted by the survey weights, except counts of distinct units."


def _on_open_ends(intervals: Intervals) -> Iterator[str]:
    names = dict.fromkeys(name for row in intervals for name, ends in row.items() if None in ends)
    if names:
        yield (
            f"For {', '.join(names)}, the noise hides a value or an end of its interval, which is "
            "null. Spend more, ask about more people, or state bounds and a cap."
        )
