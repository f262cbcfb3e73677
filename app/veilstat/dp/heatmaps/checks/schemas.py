"""Each check takes the body of the heat map that it is about, and a few fields more."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from veilstat.core.models import RequestBody, ResponseBody
from veilstat.dp.heatmaps.schemas import HeatmapRequest, Moment
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON
from veilstat.privacy.budgets import MIN_EPSILON
from veilstat.privacy.plan.json_filters import Conditions

Epsilon = Annotated[float, Field(ge=MIN_EPSILON, le=MAX_REQUEST_EPSILON, strict=True)]


class CheckRequest(HeatmapRequest):
    """The cost plays no part, and may be left out."""

    def _needs_cost(self) -> bool:
        return self.epsilon is not None or self.rho is not None


class QualityRequest(HeatmapRequest):
    trials: int = Field(5, ge=1, le=50, strict=True)
    """How many releases to simulate."""


class Group(RequestBody):
    """What sets one side of a comparison apart."""

    where: Conditions = Field(default_factory=list)
    """Conditions on top of the map's own."""
    start: Moment | None = None
    """In place of the map's `time.start`."""
    end: Moment | None = None
    """In place of the map's `time.end`."""


class ComparisonRequest(HeatmapRequest):
    """Each group's map is one frame, and a release of its own."""

    a: Group
    b: Group
    epsilons: Annotated[list[Epsilon], Field(min_length=1, max_length=10)] | None = None
    """For each of the two maps. By default from a quarter of `epsilon` to four times it."""
    zones: int = Field(8, ge=2, le=256, strict=True)
    """At most this many zones lie along the map's longer side. Each gets a decision."""
    threshold: float = Field(0.01, gt=0, lt=1, strict=True)
    """A zone differs if its shares of the two maps differ by more than this."""
    trials: int = Field(20, ge=1, le=200, strict=True)
    """How many pairs of releases to simulate at each epsilon."""

    def request_for(self, group: Group) -> HeatmapRequest:
        fields = {name: getattr(self, name) for name in HeatmapRequest.model_fields}
        fields["where"] = [*self.where, *group.where]
        if self.time:
            fields["time"] = {
                "column": self.time.column,
                "time_zone": self.time.time_zone,
                "start": group.start or self.time.start,
                "end": group.end or self.time.end,
            }
        return HeatmapRequest.model_validate(fields)

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if self.a == self.b:
            raise ValueError("The groups a and b are the same. Give each a filter or a period")
        for group in (self.a, self.b):
            if (group.start or group.end) and self.time is None:
                raise ValueError("A group's period needs a time column. Give time.column")
            self.request_for(group)
        return self


class CensoringAuditRequest(HeatmapRequest):
    people: int = Field(100, ge=1, le=10_000, strict=True)
    """How many people to plant in the censored areas, beside those who were there."""
    trials: int = Field(50, ge=40, le=500, strict=True)
    """How many releases to simulate with the areas occupied, and as many with them empty."""


class CheckResult(ResponseBody):
    """Rows that have a privacy unit and match the filter, each under the first reason that fits."""

    no_coordinates: int
    no_fix: int
    """At (0, 0)."""
    inside_if_swapped: int
    """Outside the box, but inside it with latitude and longitude exchanged."""
    off_the_globe: int
    outside_box: int
    no_time: int
    outside_period: int
    censored: int
    used: int
    warnings: list[str]


class Scores(ResponseBody):
    """Means over the trials. Negative values count as 0, and withheld cells are left out."""

    earth_movers_distance: float
    """How many metres mass must move within its frame, north-south plus east-west."""
    l1_error: float
    """Between the two sequences, each scaled to sum 1: from 0 to 2."""
    correlation: float
    hot_spots_kept: float
    """The share of each frame's fullest 1% of cells that the release also ranks there."""


class QualityResult(ResponseBody):
    adaptive: Scores
    plain: Scores
    points: CheckResult


class DecisionRates(ResponseBody):
    epsilon: float
    power: float | None
    """How often a zone that differs is found to, in the right direction. Null if none differs."""
    false_alarm_rate: float | None
    """How often a zone that does not differ is said to. Null if all differ."""
    agreement: float
    """How often the decision is the same as on the exact maps."""


class ComparisonResult(ResponseBody):
    zones: int
    zones_that_differ: int
    """On the exact maps."""
    by_epsilon: list[DecisionRates]


class AttackOutcome(ResponseBody):
    attack: Literal["kriging", "learned"]
    error: float
    """The summed absolute error of the rebuilt cells, in the map's own unit."""
    guess_error: float
    """The same for a guess from the surroundings: the attack on a release with the areas empty."""
    recovered: float
    """The share of the guess's error that the release lets the attack remove."""
    auc: float
    """How well it tells occupied areas from empty ones: 0.5 is chance, and 1 is always."""
    p_value: float
    leaks: bool


class AuditFindings(ResponseBody):
    leaks: bool
    """Whether either attack beat the guess by more than chance allows."""
    values_unchanged: bool
    """Whether the values before noise are the same with the areas occupied and empty."""
    attacks: list[AttackOutcome]


class CensoringAuditResult(AuditFindings):
    control: AuditFindings
    """For a map that is masked only after smoothing. It should leak, or the audit is too weak."""
