"""Simulated releases, for checks that need hundreds of them."""

from dataclasses import dataclass, replace

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.errors import InvalidRequest
from veilstat.dp.heatmaps.mechanism import PointWeights, release_maps
from veilstat.dp.heatmaps.plans import MapDesign, MapPlan
from veilstat.engines.duck import DuckSession
from veilstat.engines.points import PointScan
from veilstat.privacy.accounting import Cost
from veilstat.privacy.contributions import Bounded
from veilstat.privacy.meter import Meter
from veilstat.privacy.noise import Laplace, Mechanism, Noise
from veilstat.privacy.plan.terms import GRID
from veilstat.privacy.policy import Policy


class SimulatedMeter(Meter):
    """Noise as large as a release's, but from NumPy, which is fast, and paid for by nobody.

    It protects no one. Only the owner's exact jobs use it, and they output scores, never its maps.
    """

    def _add(self, noise: Noise, exact: Integers) -> Integers:
        random = np.random.default_rng()
        draw = random.laplace if isinstance(noise, Laplace) else random.normal
        return exact + draw(0, noise.scale, exact.shape).round().astype(np.int64)


class CachedPoints:
    """The weights of one or more sets of different units, each read from the engine only once."""

    def __init__(self, *sources: PointWeights) -> None:
        self._sources = sources
        self._unit_sizes: tuple[Integers, Integers] | None = None
        self._weights: dict[int, Bounded] = {}

    def unit_sizes(self) -> tuple[Integers, Integers]:
        if self._unit_sizes is None:
            sizes, units = np.hstack([source.unit_sizes() for source in self._sources])
            self._unit_sizes = sizes, units
        return self._unit_sizes

    def weights(self, cap: int) -> Bounded:
        if cap not in self._weights:
            first, *others = (source.weights(cap) for source in self._sources)
            self._weights[cap] = sum(others, first)
        return self._weights[cap]


@dataclass(frozen=True)
class OwnerView:
    """The exact rows of one version, under one policy."""

    session: DuckSession
    policy: Policy

    @property
    def uncensored(self) -> Policy:
        return replace(self.policy, rules=self.policy.rules.model_copy(update={"censor": None}))

    def points(self, plan: MapPlan) -> CachedPoints:
        """Refuses a map that nobody is on, of which nothing can be said."""
        points = CachedPoints(PointScan(self.session, self.policy, plan.binning))
        if not exact_maps(points, plan)[:, plan.design.open_cells].any():
            raise InvalidRequest(
                "No point lies in a cell of this map. Check the box, the period and the filter, "
                "and that latitude and longitude are not swapped."
            )
        return points


def exact_maps(points: PointWeights, plan: MapPlan) -> Floats:
    """With no noise, no cell withheld and nobody capped, so that a cap's cost shows."""
    cap = 1 if plan.binning.measure == "presence" else int(points.unit_sizes()[0].max(initial=1))
    return np.asarray(points.weights(cap).values * (cap / GRID / plan.design.amount_per_value))


def simulate(points: PointWeights, design: MapDesign, mechanism: Mechanism, cost: Cost) -> Floats:
    return release_maps(points, design, SimulatedMeter(mechanism, cost)).values
