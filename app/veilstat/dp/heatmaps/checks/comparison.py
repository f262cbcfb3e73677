"""An A/B check: do released maps of two groups lead to the decisions that the exact ones do?

The map is cut into zones. The decision for each is whether B's share there is above A's, below
it, or within a threshold of it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.output import Output
from veilstat.core.spatial.rasters import pooled, ratio
from veilstat.dp.heatmaps.checks import reports
from veilstat.dp.heatmaps.checks.schemas import ComparisonRequest, ComparisonResult, DecisionRates
from veilstat.dp.heatmaps.checks.simulation import OwnerView, exact_maps, simulate
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.privacy.accounting import Cost


def compare_groups(
    view: OwnerView, request: ComparisonRequest, costs: list[Cost], output: Output
) -> ComparisonResult:
    plans = [plan_map(request.request_for(g), view.policy) for g in (request.a, request.b)]
    groups = [view.points(plan) for plan in plans]
    design = plans[0].design
    rule = DecisionRule(design.open_cells, request.zones, request.threshold)
    exact = rule.decide(*map(exact_maps, groups, plans))
    by_epsilon = []
    for done, cost in enumerate(costs):
        output.progress(done / len(costs), "Simulating releases")
        trials = [
            rule.decide(*(simulate(group, design, request.mechanism, cost) for group in groups))
            for _ in range(request.trials)
        ]
        by_epsilon.append(rates(float(cost.epsilon), exact, trials))
    result = ComparisonResult(
        zones=len(exact), zones_that_differ=int(np.count_nonzero(exact)), by_epsilon=by_epsilon
    )
    reports.comparison(result, request.threshold).write(output.file("report.html"))
    return result


@dataclass(frozen=True)
class DecisionRule:
    open_cells: Flags
    zones_across: int
    threshold: float

    def decide(self, a: Floats, b: Floats) -> Integers:
        """For each zone with an open cell: 1 where B is higher, -1 where lower, else 0."""
        difference = self._shares(b) - self._shares(a)
        return np.sign(difference).astype(np.int64) * (np.abs(difference) > self.threshold)

    def _shares(self, maps: Floats) -> Floats:
        """Negative values are cut after pooling, as a careful reader of a plain map would."""
        side = math.ceil(max(self.open_cells.shape) / self.zones_across)
        zones = pooled(maps.sum(axis=0) * self.open_cells, side)[pooled(self.open_cells, side) > 0]
        return ratio(zones.clip(0), float(zones.clip(0).sum()))


def rates(epsilon: float, exact: Integers, trials: Iterable[Integers]) -> DecisionRates:
    """Power counts a difference as found only if its direction is right."""
    same = np.array(list(trials)) == exact
    differs = exact != 0
    return DecisionRates(
        epsilon=epsilon,
        power=float(same[:, differs].mean()) if differs.any() else None,
        false_alarm_rate=None if differs.all() else float(1 - same[:, ~differs].mean()),
        agreement=float(same.mean()),
    )
