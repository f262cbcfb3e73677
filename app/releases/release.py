"""What a charge entitles its holder to: one meter, on one version under one policy."""

from dataclasses import dataclass

from app.engines.scan import Scan
from app.engines.session import Session
from app.ledger.schemas import Charged, ChargedRho
from app.plan.terms import Rows
from app.policy.policy import Policy
from app.privacy.meter import Meter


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
