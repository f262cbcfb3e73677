"""Fills in a request for risk from the description."""

from collections.abc import Sequence

from veilstat.core.columns import Column
from veilstat.core.description import KnownColumns
from veilstat.core.validation import validated
from veilstat.sdc.description.proposal import default_keys, named_by_wording
from veilstat.sdc.risk.schemas import RiskRequest


def with_roles(request: RiskRequest, columns: Sequence[Column], known: KnownColumns) -> RiskRequest:
    """A request that names its keys takes only the sensitive columns that the owner stated."""
    sensitive = named_by_wording(columns, known, "sensitive")
    keys = request.quasi_identifiers or request.track_columns()
    if keys:
        sensitive = [name for name in sensitive if known.of(name).role and name not in keys]
    else:
        keys = [name for name in default_keys(columns, known) if name not in request.sensitive]
    filled = {"quasi_identifiers": keys, "sensitive": request.sensitive or sensitive}
    return validated(RiskRequest, dict(request) | filled)
