from enum import StrEnum, auto

from pydantic import Field

from veilstat.core.models import ResponseBody
from veilstat.core.values import JsonValue
from veilstat.dp.requests import ReleaseRequest
from veilstat.privacy.budgets import Charged, ChargedRho
from veilstat.privacy.noise import Mechanism

MAX_COLUMNS = 100


class ProposalRequest(ReleaseRequest):
    mechanism: Mechanism = Mechanism.GAUSSIAN
    """Gaussian noise is the sharper for more than a few columns."""
    columns: list[str] | None = Field(None, min_length=1, max_length=MAX_COLUMNS)
    """By default, all visible ones with no stated bounds or values. Fewer get more of the cost."""
    values: bool = True
    """Whether to propose group values, which needs a delta."""


class Subject(StrEnum):
    BOUNDS = auto()
    VALUES = auto()
    MAX_ROWS_PER_UNIT = auto()


class NotProposed(ResponseBody):
    column: str
    """For `max_rows_per_unit`, the privacy unit."""
    subject: Subject
    reason: str


class Proposed(ResponseBody):
    """Nothing in here is exact."""

    max_rows_per_unit: int | None = None
    bounds: dict[str, tuple[float, float]] = Field(default_factory=dict)
    values: dict[str, list[JsonValue | None]] = Field(default_factory=dict)


class Findings(ResponseBody):
    proposed: Proposed
    not_proposed: list[NotProposed]
    """What was looked for and not found, and why. Queries manage without it."""
    charged: ChargedRho | Charged
    version: int
