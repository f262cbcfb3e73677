"""The request for a heat map, and its result."""

from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from veilstat.core.models import RequestBody, ResponseBody
from veilstat.core.spatial.areas import Area
from veilstat.core.spatial.boxes import Bbox
from veilstat.core.spatial.frames import DAY, Cycle, Frames, calendar_cuts, instant
from veilstat.dp.requests import ReleaseRequest
from veilstat.privacy.budgets import Charged, ChargedRho
from veilstat.privacy.noise import Mechanism
from veilstat.privacy.plan.json_filters import Conditions

Measure = Literal["presence", "people", "time"]
OpenInterval = tuple[float, float | None]
Method = Literal["adaptive", "plain"]

_zone_names = cache(available_timezones)


def _check_zone(name: str) -> str:
    if name not in _zone_names():
        raise ValueError("Name an IANA time zone, such as Europe/Berlin or America/New_York")
    return name


def _read_moment(given: Any) -> datetime:
    """Pydantic alone would read 2010 as seconds since 1970."""
    try:
        moment = given if isinstance(given, datetime) else datetime.fromisoformat(given)
    except (TypeError, ValueError):
        raise ValueError("Write a time as in 2024-05-31 or 2024-05-31T14:30:00+02:00") from None
    if not 1900 <= moment.year < 2100:
        raise ValueError("Give a year from 1900 to 2099")
    return moment


TimeZone = Annotated[str, AfterValidator(_check_zone)]
Moment = Annotated[datetime, BeforeValidator(_read_moment)]
Side = Annotated[int, Field(ge=1, le=2048, strict=True)]


class MapPeriod(RequestBody):
    column: str
    """The column that says when a point was taken."""
    start: Moment | None = None
    """Without an offset, it is read in `time_zone`."""
    end: Moment | None = None
    """The first instant that is left out."""
    time_zone: TimeZone = "UTC"
    """The IANA zone whose calendar and clock are meant."""

    @model_validator(mode="after")
    def _check_frames(self) -> Self:
        self.frames()
        return self

    def frames(self) -> Frames:
        zone = ZoneInfo(self.time_zone)
        start, end = (edge and instant(edge, zone) for edge in (self.start, self.end))
        if start and end and start >= end:
            raise ValueError("The period must start before it ends")
        return Frames(zone, start, end)


class Timeline(MapPeriod):
    """With neither `step` nor `repeat`, the period is one frame."""

    step: str | None = None
    """A frame's length in ISO 8601, such as `PT1H`, `P7D` or `P1M`. It needs `start` and `end`."""
    repeat: Cycle | None = None
    """In place of `step`, frames that recur."""

    def frames(self) -> Frames:
        whole = super().frames()
        if self.step is None:
            return replace(whole, cycle=self.repeat)
        if self.repeat:
            raise ValueError("Give step or repeat, but not both")
        if not (whole.start and whole.end):
            raise ValueError("A step needs a start and an end, since the data's own are not public")
        return replace(whole, cuts=calendar_cuts(whole.start, whole.end, self.step, whole.zone))


class PointsRequest(ReleaseRequest):
    """Which points a release reads."""

    latitude: str
    """The column of latitudes, in degrees."""
    longitude: str
    """The column of longitudes, in degrees."""
    bbox: Bbox
    """`[west, south, east, north]`. With west > east it crosses the antimeridian."""
    censor: Area | None = None
    """Areas to leave out, on top of the policy's."""
    where: Conditions = Field(default_factory=list)
    """Conditions that a row must all meet, as in a query."""


class HeatmapRequest(PointsRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "latitude": "lat",
                    "longitude": "lon",
                    "bbox": [13.2, 52.4, 13.6, 52.6],
                    "grid": [64, 48],
                    "epsilon": 1,
                }
            ]
        }
    )

    grid: Annotated[list[Side], Field(min_length=2, max_length=2)] | None = None
    """`[columns, rows]`. Required, unless `h3` is given."""
    h3: Annotated[int, Field(ge=2, le=15, strict=True)] | None = None
    """In place of `grid`, the resolution of H3 cells."""
    time: Timeline | None = None
    """By default there is one frame, of all rows."""
    measure: Measure = "presence"
    """Each person's weight of 1 spread over their points, distinct people, or hours spent."""
    method: Method = "adaptive"
    """`plain` adds noise to each cell and does no more: far noisier, but unbiased."""
    max_per_unit: Annotated[float, Field(ge=0.001, le=1e6, strict=True)] | None = None
    """The most cells (`people`) or hours (`time`) of one person. By default nobody is cut off."""
    max_gap_seconds: Annotated[int, Field(ge=1, le=DAY, strict=True)] = 300
    """For `time`: a point lasts until the person's next one, but no longer than this."""

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if (self.grid is None) == (self.h3 is None):
            raise ValueError("Give grid, such as [64, 64], or else h3, but not both")
        if self.measure == "time" and self.time is None:
            raise ValueError("The measure time needs a time column. Give time.column")
        if self.measure == "presence" and self.max_per_unit is not None:
            raise ValueError("In presence each person weighs 1. Leave out max_per_unit")
        if self.measure == "people" and (self.max_per_unit or 1) % 1:
            raise ValueError("For people, max_per_unit is a whole number of cells")
        return self


class FrameSummary(ResponseBody):
    frame: int
    label: str
    start: datetime | None
    """Null if the frame repeats or the period is open."""
    end: datetime | None
    total: float | None
    """The sum of its released values. Null if they are only lower bounds."""


class HeatmapResult(ResponseBody):
    """All of it follows from the request, the policy and noisy values."""

    measure: Measure
    legend: str
    """What a value means."""
    method: Method
    mechanism: Mechanism
    frames: list[FrameSummary]
    total: float | None
    """The sum of all released values. Null if they are only lower bounds."""
    total_interval: OpenInterval | None = None
    """Its 95% interval, where the service chose the cap. A null end is open."""
    max_per_unit: float
    """The cap under which single cells were measured."""
    cell_deviation: float | None
    """The standard deviation of each cell's noise, for the plain method."""
    withheld_cells: int
    """How many cells touch a censored area."""
    notes: list[str]
    version: int
    charged: ChargedRho | Charged

    added_later = ("total_interval",)
