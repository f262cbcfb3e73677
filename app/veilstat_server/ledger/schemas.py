from datetime import datetime

from veilstat.core.models import ResponseBody


class Entry(ResponseBody):
    id: int
    at: datetime
    client: str
    """Who was charged, or who changed a budget."""
    kind: str
    """`budget` for a change of budget, which costs nothing. Otherwise the kind of release, or
    `correction` for spending that the admin stated after a restore."""
    summary: str
    """What was asked or changed."""
    release_id: str | None
    epsilon: float
    delta: float
    rho: float


class Ledger(ResponseBody):
    entries: list[Entry]
    """Newest first."""
    next: int | None
    """Pass as `before` for the next page."""
