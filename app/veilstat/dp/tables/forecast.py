"""What a set would cost and how sharp it would be. No rows are read and nothing is drawn."""

import math
from collections.abc import Iterator, Sequence

from veilstat.core.errors import InvalidRequest
from veilstat.dp.pricing import least_cost, quote
from veilstat.dp.tables.design import MAX_CELLS, SetDesign
from veilstat.dp.tables.margins import WantedTable
from veilstat.dp.tables.measure import expected_errors, planned_shares
from veilstat.dp.tables.notes import design_notes
from veilstat.dp.tables.schemas import PlannedTable, TablesPlan, TablesPlanRequest
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON, Account, Cost
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.expressions import describe

_ROOMS = (10, 15, 20, 30, 50, 100)
_UNKNOWN = (
    "The errors depend on the data until every column has declared values and a cap is stated."
)


def forecast(design: SetDesign, request: TablesPlanRequest, account: Account) -> TablesPlan:
    layout, selects_keys = design.least_layout, bool(design.unlisted_keys)
    cap = None if selects_keys else design.cap
    shares = planned_shares(design, layout, request.mechanism) if cap else {}

    def errors(meter: Meter, tables: Sequence[WantedTable] = layout.tables) -> list[float]:
        found = expected_errors(design, layout, meter, shares, design.quantities[0], cap or 1)
        return list(map(found.standard_error, tables))

    def cheapest(most: float) -> tuple[Cost, list[float]]:
        """It bisects on the worst tables alone, since a large set's errors take long to find."""
        worst = [layout.tables[0]]
        while cost := least_cost(
            request, account, lambda meter: max(errors(meter, worst)) <= most, selects_keys=False
        ):
            if max(found := errors(Meter(request.mechanism, cost))) <= most:
                return cost, found
            worst.append(layout.tables[found.index(max(found))])
        raise InvalidRequest(
            f"No epsilon up to {MAX_REQUEST_EPSILON} buys so small an error.",
            field="standard_error",
        )

    known: Sequence[float | None]
    if request.standard_error is None:
        cost = account.accountant.price(request.requested_budget(), selects_keys=selects_keys)
        known = errors(Meter(request.mechanism, cost)) if cap else [None] * len(layout.tables)
    elif cap:
        cost, known = cheapest(request.standard_error)
    else:
        raise InvalidRequest(_UNKNOWN, field="standard_error")

    tables = [
        PlannedTable(
            variables=names,
            cells=None if selects_keys else math.prod(own.shape[0] for own in table.members),
            standard_error=error,
        )
        for names, table, error in zip(request.tables, layout.tables, known, strict=True)
    ]
    notes = [*design_notes(design), *([] if cap else [_UNKNOWN])]
    if selects_keys:
        notes += _selection_notes(design, Meter(request.mechanism, cost))
    return TablesPlan(**dict(quote(cost, account)), tables=tables, notes=notes)


def _selection_notes(design: SetDesign, meter: Meter) -> Iterator[str]:
    keys = design.unlisted_keys
    yield (
        f"A value of {', '.join(map(describe, keys))} will need a noisy count of "
        f"{design.threshold(meter):,} privacy units to be shown."
    )
    for room in _ROOMS:
        if design.layout(dict.fromkeys(keys, tuple(range(room)))).size(design.wanted) > MAX_CELLS:
            yield (
                f"A set of this size has no room for {room} values of each of those. If too many "
                "are selected, only the commonest are shown."
            )
            return
