"""What an analyst should know about an answer. Notes rest on the policy and on noisy values."""

from collections.abc import Iterator

from veilstat.core.columns import Column
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.measured import Measured
from veilstat.privacy.policy import Policy

_WORTH_A_NOTE = 0.005


def answer_notes(design: MeasurementPlan, measured: Measured, policy: Policy) -> list[str]:
    notes = [*_on_limits(measured), *design_notes(design, policy)]
    if selected := measured.selected:
        notes.insert(0, threshold_note(design, selected.threshold))
        if selected.was_cut:
            notes.insert(1, f"Only the {measured.group_count:,} largest groups are shown.")
    return notes


def threshold_note(design: MeasurementPlan, threshold: int) -> str:
    who = (
        "privacy units, each counted towards one of its groups" if design.is_user_level else "rows"
    )
    return f"Small groups are withheld: a group needs a noisy count of {threshold:,} {who}."


def design_notes(design: MeasurementPlan, policy: Policy) -> Iterator[str]:
    for key in design.query.keys:
        if isinstance(key.expression, Column) and key.expression in policy.values:
            name = key.expression.name
            yield f"Rows whose {name!r} is not among its declared values fall in no group."
    if design.survey_weight is not None:
        yield "Results are weighted by the survey weights, except counts of distinct units."


def _on_limits(measured: Measured) -> Iterator[str]:
    for bounds in measured.bounds:
        results = ", ".join(bounds.results)
        if bounds.source == "guessed":
            yield (
                f"Do not rely on {results}: too few rows matched to estimate bounds at this cost, "
                "so they are a guess. State bounds in the query."
            )
        elif (bounds.clamped_share or 0) > _WORTH_A_NOTE:
            yield (
                f"For {results}, about {bounds.clamped_share:.1%} of the values were clamped to "
                f"[{bounds.low:g}, {bounds.high:g}]. The intervals do not cover that."
            )
    if measured.at_bounds:
        yield (
            f"For {', '.join(measured.at_bounds)}, an interval reaches an estimated bound, and the "
            "true value may lie beyond it. State wider bounds in the query."
        )
    for cap in measured.caps:
        results = ", ".join(cap.results)
        if cap.source == "guessed":
            yield (
                f"Do not rely on {results}: too few units matched to choose a cap at this cost, so "
                f"{cap.cap} is a guess. State a cap in the query."
            )
        elif (cap.dropped_share or 0) > _WORTH_A_NOTE:
            yield (
                f"For {results}, a cap of {cap.cap:,} for each unit took away about "
                f"{cap.dropped_share:.1%} of the weight. The intervals do not cover that."
            )
