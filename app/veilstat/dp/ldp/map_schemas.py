from veilstat.core.models import RequestBody, ResponseBody
from veilstat.dp.ldp.schemas import CollectionConfig, Mechanism


class LocationsJob(RequestBody):
    config: CollectionConfig
    counts: list[list[int]]
    """The tally of the range."""
    repeats: float
    """How many of the reports one device may have sent."""


class LocationMap(ResponseBody):
    mechanism: Mechanism
    epsilon: float
    """The privacy loss of one report."""
    reports: int
    """Reports in the range. The map's values and `outside` sum to it."""
    outside: float
    """The estimated number of them that came from outside the box."""
    notes: list[str]
