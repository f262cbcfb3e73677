"""How much each row counts in a statistic."""

from dataclasses import dataclass

from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.privacy.plan.terms import GRID, Term, row_mass


@dataclass(frozen=True)
class Weighing:
    mass: Term
    full_row: int
    """The most mass that a row can have."""
    cap: int
    worth: float
    """What one step of mass stands for: rows, or survey weight."""
    is_survey: bool = False

    @property
    def sensitivity(self) -> int:
        """The most mass that a unit can have."""
        return self.cap * self.full_row


def weighing_for(design: MeasurementPlan, statistic: Statistic, cap: int) -> Weighing:
    survey_weight = None if statistic.kind is Kind.UNITS else design.survey_weight
    mass = row_mass(cap, survey_weight, is_user_level=design.is_user_level)
    if survey_weight is not None:
        return Weighing(mass, GRID, cap, survey_weight.high / GRID, is_survey=True)
    needs_no_fractions = statistic.kind in (Kind.COUNT, Kind.QUANTILES) and not design.is_user_level
    if needs_no_fractions or (statistic.kind is Kind.UNITS and not design.query.keys):
        return Weighing(1, 1, 1, 1.0)
    return Weighing(mass, GRID, cap, 1 / GRID)
