"""What a charge entitles its holder to: one meter, on one version under one policy."""

from dataclasses import dataclass

from veilstat.engines.scan import Scan
from veilstat.engines.session import Session
from veilstat.privacy.budgets import Charged, ChargedRho
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.terms import Rows
from veilstat.privacy.policy import Policy


@dataclass(frozen=True)
class Release:
    id: str
    version: int
    policy: Policy
    meter: Meter
    charged: ChargedRho | Charged
    session: Session

    def scan(self, rows: Rows | None = None) -> Scan:
        """Whatever comes from a scan must pass through `meter` before anybody sees it."""
        return Scan(self.session, self.policy, rows or Rows())
