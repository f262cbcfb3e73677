"""Trial releases, for checks that need hundreds of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from app.arrays import Floats, Integers
from app.datasets.catalog import version_by_id
from app.datasets.policies import load_policy
from app.datasets.storage import open_version
from app.engines.duck import DuckSession
from app.engines.points import PointScan
from app.errors import InvalidRequest
from app.geo.checks.schemas import PinnedJob
from app.geo.mechanism import Masses, release_maps
from app.geo.plans import MapPlan, Recipe
from app.jobs.kinds import JobContext
from app.plan.terms import GRID
from app.policy.policy import Policy
from app.privacy.accounting import Cost
from app.privacy.meter import Meter, Noisy
from app.privacy.noise import Laplace, Mechanism


class Rehearsal(Meter):
    """Noise as large as a release's, but from NumPy, which is fast, and paid for by nobody.

    It protects no one. Only the owner's exact jobs use it, and they output scores, never its maps.
    """

    def noise(self, exact: Integers, sensitivity: int, share: Fraction) -> Noisy:
        self._spend(share)
        noise, random = self.calibrate(sensitivity, share), np.random.default_rng()
        draw = random.laplace if isinstance(noise, Laplace) else random.normal
        return Noisy(exact + draw(0, noise.scale, exact.shape).round().astype(np.int64), noise)


class Remembered:
    """The masses of one or more sets of different units, each read from the engine only once."""

    def __init__(self, *sources: Masses) -> None:
        self._sources = sources
        self._loads: tuple[Integers, Integers] | None = None
        self._masses: dict[int, Integers] = {}

    def loads(self) -> tuple[Integers, Integers]:
        if self._loads is None:
            loads, units = np.hstack([source.loads() for source in self._sources])
            self._loads = loads, units
        return self._loads

    def masses(self, cap: int) -> Integers:
        if cap not in self._masses:
            self._masses[cap] = np.sum([source.masses(cap) for source in self._sources], axis=0)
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
        version = version_by_id(connection, pinned.version_id)
        policy = load_policy(connection, pinned.policy_id)
    with open_version(job.settings, version) as session:
        yield Stage(session, policy)


def exact_maps(points: Masses, plan: MapPlan) -> Floats:
    """With no noise, no cell withheld and nobody capped, so that a cap's cost shows."""
    cap = 1 if plan.binning.measure == "presence" else int(points.loads()[0].max(initial=1))
    return np.asarray(points.masses(cap) * (cap / GRID / plan.recipe.load_per_value))


def rehearse(points: Masses, recipe: Recipe, mechanism: Mechanism, cost: Cost) -> Floats:
    return release_maps(points, recipe, Rehearsal(mechanism, cost)).values
