from datetime import datetime

from pydantic import ConfigDict, Field

from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat.privacy.budgets import Balance


class Spending(RequestBody):
    """All that was ever spent, as a balance shows it, and not only what came after the backup."""

    epsilon: float | None = Field(default=None, ge=0, le=1e6, strict=True)
    """Under `basic` accounting."""
    rho: float | None = Field(default=None, ge=0, le=1e6, strict=True)
    """Under `zcdp` accounting."""
    delta: float | None = Field(default=None, ge=0, le=1, strict=True)
    """Required if the budget has a delta."""


class StatedSpending(Spending):
    model_config = ConfigDict(json_schema_extra={"examples": [{"epsilon": 4.5, "delta": 0}]})

    clients: dict[Name, Spending] = Field(default={}, max_length=10_000)
    """A client that this ledger knows, and that is not named, is taken to have spent all that the
    total rises by. Name those whose first budget came after the backup, or they start from 0."""


class HeldDataset(ResponseBody):
    name: str
    recorded: Balance | None
    """The total as this ledger has it. Null if the name has never had a policy."""


class Hold(ResponseBody):
    on_hold: bool
    """While true, only settled names can be charged. A new name is not settled."""
    since: datetime | None
    """Charges made after this time may be missing."""
    waiting: list[HeldDataset]
    """The known names whose spending has yet to be stated, deleted datasets' included."""
    settled: list[str]


class MergedLedger(Hold):
    charges_added: int
