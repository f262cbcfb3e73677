"""Attacks that try to rebuild withheld cells from the cells that are published.

A way of publishing is run many times in two worlds, which differ only in whether anyone was in
the censored areas. What an attack makes of the empty world is a guess from the surroundings
alone. If it does better in the occupied one, the release leaks.
"""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.dp.heatmaps.checks.schemas import AttackOutcome

# How often one attack flags a release that does not leak.
FALSE_ALARM_RATE = 1e-4

_MOST_NEIGHBOURS = 400
_MOST_TARGETS = 2000
_RINGS = 8


@dataclass(frozen=True)
class World:
    exact: Floats
    """Rows by columns, with nothing censored."""
    releases: Floats
    """What `Surroundings.observe` saw of each trial's release."""


class Surroundings:
    """The published cells that the attacks look at, and the withheld ones that they rebuild."""

    def __init__(self, open_cells: Flags, withheld: Flags) -> None:
        self._open_cells = open_cells
        distances = ndimage.distance_transform_edt(~withheld)[open_cells]
        self._rings = np.minimum(np.ceil(distances), _RINGS + 1).astype(np.int64) - 1
        nearest = np.argsort(distances, kind="stable")[:_MOST_NEIGHBOURS]
        self.neighbours = np.flatnonzero(open_cells)[nearest]
        targets = np.flatnonzero(withheld)
        self.targets = targets[:: -(-len(targets) // _MOST_TARGETS)]
        self.withheld_per_target = len(targets) / len(self.targets)

    def observe(self, release: Floats) -> Floats:
        """The neighbours, then sums by distance and the total, over the whole period."""
        published = release.sum(axis=0)
        rings = np.bincount(self._rings, published[self._open_cells], _RINGS + 1)
        return np.concatenate([published.ravel()[self.neighbours], rings, [rings.sum()]])

    def positions(self, cells: Integers) -> Floats:
        return np.column_stack(np.unravel_index(cells, self._open_cells.shape)).astype(float)


def attack(surroundings: Surroundings, occupied: World, empty: World) -> list[AttackOutcome]:
    hidden, vacant = (world.exact.ravel()[surroundings.targets] for world in (occupied, empty))

    def outcome(
        name: Literal["kriging", "learned"], found: Floats, guessed: Floats
    ) -> AttackOutcome:
        error, guess_error = (
            float(np.abs(maps - hidden).sum(axis=1).mean()) * surroundings.withheld_per_target
            for maps in (found, guessed)
        )
        test = stats.mannwhitneyu(found.sum(axis=1), guessed.sum(axis=1), alternative="greater")
        p_value = float(np.nan_to_num(test.pvalue, nan=1))
        return AttackOutcome(
            attack=name,
            error=error,
            guess_error=guess_error,
            recovered=max(1 - error / guess_error, 0) if guess_error else 0,
            auc=test.statistic / (len(found) * len(guessed)),
            p_value=p_value,
            leaks=p_value < FALSE_ALARM_RATE,
        )

    odds = _learned_odds(occupied.releases, empty.releases)
    return [
        outcome("kriging", *_kriged(surroundings, occupied.releases, empty.releases)),
        outcome("learned", *(vacant + np.outer(share, hidden - vacant) for share in odds)),
    ]


def _kriged(surroundings: Surroundings, occupied: Floats, empty: Floats) -> list[Floats]:
    """The variogram is fitted to one release of each world, and then serves all of them."""
    sites = surroundings.positions(surroundings.neighbours)
    seen = np.vstack([occupied, empty])[:, : len(sites)].T
    kernel = kernels.ConstantKernel() * kernels.Matern(3.0, (1, 100)) + kernels.WhiteKernel(0.1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a rough variogram still attacks
        fitted = GaussianProcessRegressor(kernel, normalize_y=True).fit(sites, seen[:, [0, -1]])
    model = GaussianProcessRegressor(fitted.kernel_, optimizer=None, normalize_y=True)
    maps = model.fit(sites, seen).predict(surroundings.positions(surroundings.targets))
    return np.split(maps.T, [len(occupied)])


def _learned_odds(occupied: Floats, empty: Floats) -> list[Floats]:
    """Trains on half of the trials to tell the worlds apart, and judges the other half."""
    half = len(occupied) // 2
    model = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1, 1e4, 9)))
    model.fit(np.vstack([occupied[:half], empty[:half]]), np.repeat([1.0, 0.0], half))
    return [model.predict(releases[half:]).clip(0, 1) for releases in (occupied, empty)]
