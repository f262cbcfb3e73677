"""What a set would cost and how sharp it would be. No rows are read and nothing is drawn."""

import math

from veilstat.core.errors import InvalidRequest
from veilstat.dp.pricing import least_cost, quote
from veilstat.dp.tables.design import SetDesign
from veilstat.dp.tables.measure import expected_errors, planned_shares
from veilstat.dp.tables.notes import design_notes
from veilstat.dp.tables.schemas import PlannedTable, TablesPlan, TablesPlanRequest
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON, Account
from veilstat.privacy.meter import Meter

_UNKNOWN = (
    "The errors depend on the data until every column has declared values and a cap is stated."
)


def forecast(design: SetDesign, request: TablesPlanRequest, account: Account) -> TablesPlan:
    layout, selects_keys = design.least_layout, bool(design.unlisted_keys)
    cap = None if selects_keys else design.cap
    shares = planned_shares(design, layout, request.mechanism) if cap else {}

    def errors(meter: Meter) -> list[float]:
        found = expected_errors(design, layout, meter, shares, design.quantities[0], cap or 1)
        return list(map(found.standard_error, layout.tables))

    if (most := request.standard_error) is None:
        cost = account.accountant.price(request.requested_budget(), selects_keys=selects_keys)
    elif not cap:
        raise InvalidRequest(_UNKNOWN, field="standard_error")
    elif least := least_cost(
        request, account, lambda m: max(errors(m)) <= most, selects_keys=False
    ):
        cost = least
    else:
        raise InvalidRequest(
            f"No epsilon up to {MAX_REQUEST_EPSILON} buys so small an error.",
            field="standard_error",
        )

    known = errors(Meter(request.mechanism, cost)) if cap else [None] * len(layout.tables)
    tables = [
        PlannedTable(
            variables=names,
            cells=None if selects_keys else math.prod(own.shape[0] for own in table.members),
            standard_error=error,
        )
        for names, table, error in zip(request.tables, layout.tables, known, strict=True)
    ]
    notes = [*design_notes(design), *([] if cap else [_UNKNOWN])]
    return TablesPlan(**dict(quote(cost, account)), tables=tables, notes=notes)
