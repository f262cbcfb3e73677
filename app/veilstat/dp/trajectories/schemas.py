"""The request for synthetic tracks, the owner's comparison, and their results."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from veilstat.core.models import RequestBody, ResponseBody
from veilstat.core.spatial.frames import DAY, HOUR
from veilstat.dp.heatmaps.schemas import MapPeriod, PointsRequest
from veilstat.privacy.budgets import Charged, ChargedRho
from veilstat.privacy.noise import Mechanism

MAX_TRACKS = 100_000
MAX_ANCHORS = 4000
MAX_EDGES = 20_000
MAX_ORDER = 4

Generator = Literal["ngram", "graph"]
_Side = Annotated[int, Field(ge=1, le=512, strict=True)]
_Edge = Annotated[list[Annotated[int, Field(ge=0, strict=True)]], Field(min_length=2, max_length=2)]


class Anchor(RequestBody):
    """A public reference point, such as a station, a cell tower or a junction."""

    latitude: Annotated[float, Field(ge=-90, le=90, strict=True)]
    longitude: Annotated[float, Field(ge=-360, le=360, strict=True)]


class TracksRequest(PointsRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "latitude": "lat",
                    "longitude": "lon",
                    "time": {"column": "at"},
                    "bbox": [13.2, 52.4, 13.6, 52.6],
                    "epsilon": 1,
                }
            ]
        }
    )

    time: MapPeriod
    """The column of timestamps and, if wanted, the period."""
    generator: Generator = "ngram"
    """A variable-order n-gram model, or a walk between neighbouring places with stay times."""
    order: Annotated[int, Field(ge=1, le=MAX_ORDER, strict=True)] = 3
    """For `ngram`: the most places on which the next one depends."""
    grid: Annotated[list[_Side], Field(min_length=2, max_length=2)] = Field(default=[128, 128])
    """Without anchors: the finest `[columns, rows]`, from which places are merged privately."""
    anchors: Annotated[list[Anchor], Field(min_length=2, max_length=MAX_ANCHORS)] | None = None
    """Public points to snap to, in place of the grid. They must not be taken from the rows."""
    edges: Annotated[list[_Edge], Field(min_length=1, max_length=MAX_EDGES)] | None = None
    """Pairs of positions in `anchors`, from 0, such as roads. Every step follows one."""
    directed: bool = False
    """Whether an edge leads only from its first anchor to its second."""
    max_gap_seconds: Annotated[int, Field(ge=1, le=7 * DAY, strict=True)] = 4 * HOUR
    """A longer silence, or a longer rest in one spot, ends a trip."""
    max_trips: Annotated[int, Field(ge=1, le=4096, strict=True)] | None = None
    """A person with more trips counts as if they had this many. By default all trips count."""
    tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS, strict=True)] | None = None
    """How many to generate. By default `estimated_trips`, up to 20,000."""

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if self.edges and not self.anchors:
            raise ValueError("Edges join anchors. Give anchors too")
        for edge in self.edges or ():
            if max(edge) >= len(self.anchors or ()):
                raise ValueError(f"The edge {edge} names no anchor. Anchors count from 0")
        return self


class TracksResult(ResponseBody):
    """All of it follows from the request, the policy and noisy values."""

    generator: Generator
    mechanism: Mechanism
    tracks: int
    """Tracks in the files. Each is one trip."""
    points: int
    """Points in the files."""
    estimated_trips: int | None
    """The number of real trips, capped only if the request gave `max_trips`. Null if unknown."""
    trips_interval: tuple[int, int | None] | None = None
    """Its 95% interval. A null end is open."""
    max_trips: int
    """In the tracks' patterns, a person with more trips counts as if they had this many."""
    places: int
    """The anchors in use, or the cells of the adaptive grid."""
    zones: int
    """The groups of places in the origin-destination table."""
    order: int
    """The longest context that stood out from the noise."""
    flow_deviation: float
    """The standard deviation of the noise on each `trips` of `flows.csv`."""
    notes: list[str]
    version: int
    charged: ChargedRho | Charged

    added_later = ("trips_interval",)


class TracksQualityRequest(RequestBody):
    job: Annotated[str, Field(max_length=100)]
    """The id of a finished job of yours that released tracks of this dataset."""


class Divergences(ResponseBody):
    """Jensen-Shannon divergences in bits: 0 for equal shares, 1 for nothing in common."""

    trip_lengths: float
    """Over 20 bands of length."""
    flows: float
    """Over pairs of origin and destination, on a 6 by 6 grid."""
    origins: float
    """On a 16 by 16 grid."""
    destinations: float
    """On a 16 by 16 grid."""
    density: float
    """Of the cells that trips visit, on a 32 by 32 grid."""


class TracksQualityResult(ResponseBody):
    real_trips: int
    synthetic_trips: int
    divergences: Divergences
    frequent_paths_kept: float | None
    """The share of the 50 commonest real runs of three cells that are among the synthetic 50."""
