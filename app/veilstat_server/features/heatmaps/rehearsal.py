"""Trial releases, for checks that need hundreds of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.errors import InvalidRequest
from veilstat.dp.heatmaps.checks.schemas import PinnedJob
from veilstat.dp.heatmaps.mechanism import Masses, release_maps
from veilstat.dp.heatmaps.plans import MapMeasurement, MapPlan
from veilstat.engines.duck import DuckSession
from veilstat.engines.points import PointScan
from veilstat.privacy.accounting import Cost
from veilstat.privacy.contributions import Bounded
from veilstat.privacy.meter import Meter
from veilstat.privacy.noise import Laplace, Mechanism, Noise
from veilstat.privacy.plan.terms import GRID
from veilstat.privacy.policy import Policy
from veilstat_server.datasets.policies import load_policy
from veilstat_server.jobs.kinds import JobContext


class SimulatedMeter(Meter):
    """Noise as large as a release's, but from NumPy, which is fast, and paid for by nobody.

    It protects no one. Only the owner's exact jobs use it, and they output scores, never its maps.
    """

    def _add(self, noise: Noise, exact: Integers) -> Integers:
        random = np.random.default_rng()
        draw = random.laplace if isinstance(noise, Laplace) else random.normal
        return exact + draw(0, noise.scale, exact.shape).round().astype(np.int64)


class Remembered:
    """The masses of one or more sets of different units, each read from the engine only once."""

    def __init__(self, *sources: Masses) -> None:
        self._sources = sources
        self._loads: tuple[Integers, Integers] | None = None
        self._masses: dict[int, Bounded] = {}

    def loads(self) -> tuple[Integers, Integers]:
        if self._loads is None:
            loads, units = np.hstack([source.loads() for source in self._sources])
            self._loads = loads, units
        return self._loads

    def masses(self, cap: int) -> Bounded:
        if cap not in self._masses:
            first, *others = (source.masses(cap) for source in self._sources)
            self._masses[cap] = sum(others, first)
        return self._masses[cap]


@dataclass(frozen=True)
class Stage:
    """The version and policy that a check was asked about."""

    session: DuckSession
    policy: Policy

    @property
    def uncensored(self) -> Policy:
        return replace(self.policy, rules=self.policy.rules.model_copy(update={"censor": None}))

    def points(self, plan: MapPlan) -> Remembered:
        """Refuses a map that nobody is on, of which nothing can be said."""
        points = Remembered(PointScan(self.session, self.policy, plan.binning))
        if not exact_maps(points, plan)[:, plan.recipe.open_cells].any():
            raise InvalidRequest(
                "No point lies in a cell of this map. Check the box, the period and the filter, "
                "and that latitude and longitude are not swapped."
            )
        return points


@contextmanager
def staged(pinned: PinnedJob, job: JobContext) -> Iterator[Stage]:
    with job.database.read() as connection:
        policy = load_policy(connection, pinned.policy_id)
    with job.table.open() as session:
        yield Stage(cast(DuckSession, session), policy)


def exact_maps(points: Masses, plan: MapPlan) -> Floats:
    """With no noise, no cell withheld and nobody capped, so that a cap's cost shows."""
    cap = 1 if plan.binning.measure == "presence" else int(points.loads()[0].max(initial=1))
    return np.asarray(points.masses(cap).values * (cap / GRID / plan.recipe.load_per_value))


def rehearse(points: Masses, recipe: MapMeasurement, mechanism: Mechanism, cost: Cost) -> Floats:
    return release_maps(points, recipe, SimulatedMeter(mechanism, cost)).values
