"""What a query has measured. Nothing in here is exact."""

from dataclasses import dataclass, field

import pyarrow as pa

from veilstat.dp.estimates import SelectedKeys
from veilstat.dp.queries.answers import BoundsUsed, BudgetShare, CapUsed
from veilstat.privacy.estimate import Estimate
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.query import Aggregate


@dataclass
class Measured:
    groups: pa.Table = field(default_factory=lambda: pa.table({}))
    """A column for each key. With no keys it is empty, and stands for one group."""
    selected: SelectedKeys | None = None
    estimates: dict[Aggregate, Estimate] = field(default_factory=dict)
    bounds: list[BoundsUsed] = field(default_factory=list)
    caps: list[CapUsed] = field(default_factory=list)
    split: list[BudgetShare] = field(default_factory=list)
    at_bounds: list[str] = field(default_factory=list)
    """Quantiles that may lie beyond their estimated bounds."""
    _unspent = ALL

    @property
    def group_count(self) -> int:
        return int(self.groups.num_rows) if self.groups.num_columns else 1

    def account(self, meter: Meter, purpose: str) -> None:
        """Reports all that has been spent since the last call under `purpose`."""
        self.split.append(
            BudgetShare(purpose=purpose, share=float(self._unspent - meter.remaining))
        )
        self._unspent = meter.remaining
