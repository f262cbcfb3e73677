"""Spends one charge on a model of a table. What comes back is safe to show to an analyst."""

from fractions import Fraction

import numpy as np

from veilstat.core.columns import Column
from veilstat.core.values import Value
from veilstat.dp.estimates import private_keys, private_unit_sizes
from veilstat.dp.release import Release
from veilstat.dp.synthesis.domains import DomainFinder
from veilstat.dp.synthesis.measuring import Measurer
from veilstat.dp.synthesis.plan import PrivatePlan
from veilstat.dp.synthesis.synthesiser import PrivateModel
from veilstat.privacy.contributions import RowWeight, WeightedRows
from veilstat.privacy.limits import Goal
from veilstat.privacy.plan.terms import OnGrid

_CAP = Fraction(3, 100)
_COUNT = Fraction(1, 200)
_ONE_DOMAIN = Fraction(4, 100)
_ALL_DOMAINS = Fraction(1, 4)
_MOST_SELECTED_VALUES = 2_000
# A typical table of the later rounds, for which the cap is chosen.
_TYPICAL_CELLS, _TYPICAL_SHARE = 50, Fraction(3, 100)


def measure(release: Release, plan: PrivatePlan) -> PrivateModel:
    policy, meter, scan = release.policy, release.meter, release.scan()
    cap = 1 if policy.unit is None else policy.rules.max_rows_per_unit
    if cap is None:
        noise = meter.calibrate(1, _TYPICAL_SHARE).deviation
        cap = private_unit_sizes(scan, meter, _CAP, 3 * _CAP).cap(Goal.TOTAL, _TYPICAL_CELLS, noise)
    weight = (
        OnGrid.from_zero(policy.weight, *policy.bounds[policy.weight]) if policy.weight else None
    )
    row = RowWeight.of(cap, weight, is_user_level=policy.unit is not None)
    *cells, weights = scan.each_row(plan.columns, [row.term])
    rows = WeightedRows(weights.fill_null(0).to_numpy().astype(np.int64), row.bound)
    measurer = Measurer(meter, rows, 1 / row.worth)

    def select_values(column: Column, share: Fraction) -> list[Value | None]:
        delta_share = Fraction(1, len(plan.selected))
        selected = private_keys(
            scan, meter, [column], share, most=_MOST_SELECTED_VALUES, delta_share=delta_share
        )
        values: list[Value | None] = selected.keys.column(0).to_pylist()
        return values

    total = float(measurer.measure(measurer.exact([]), _COUNT).counts[0])
    share = meter.remaining * min(_ONE_DOMAIN, _ALL_DOMAINS / max(1, len(plan.undeclared)))
    finder = DomainFinder(policy, measurer, select_values, share, total)
    domains = [finder.find(*column) for column in zip(plan.columns, cells, strict=True)]
    return PrivateModel.fit(measurer, domains, np.random.default_rng())
