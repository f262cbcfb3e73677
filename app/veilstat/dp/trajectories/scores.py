"""How alike two sets of trips are. Every trip counts once, on grids that no release chooses."""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from veilstat.core.arrays import Floats, Integers
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.rasters import ratio
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.trajectories.bands import Bands
from veilstat.dp.trajectories.schemas import Divergences
from veilstat.dp.trajectories.trips import Trips, changes, to_degrees

FLOW_SIDE, END_SIDE, DENSITY_SIDE = 6, 16, 32
_LENGTH_BANDS = 20
_PATHS = 50


@dataclass(frozen=True)
class TripDistributions:
    """Shares, named as in `Divergences`."""

    trip_lengths: Floats
    flows: Floats
    origins: Floats
    destinations: Floats
    density: Floats
    paths: dict[tuple[int, ...], float]
    """The commonest runs of three cells of the grid for ends, and how often a trip has each."""


def bands_for(real: Trips) -> Bands:
    """Of equal width. The last also holds the longest hundredth of the real trips."""
    return Bands(np.linspace(0, max(np.quantile(real.lengths, 0.99), 1), _LENGTH_BANDS + 1))


def profile(trips: Trips, box: Box, bands: Bands) -> TripDistributions:
    degrees = to_degrees(box, trips.positions)
    cells, fine = (Grid(box, side, side).locate(*degrees) for side in (END_SIDE, DENSITY_SIDE))
    return TripDistributions(
        _shares(bands.of(trips.lengths), len(bands)),
        flow_shares(trips, box, FLOW_SIDE),
        _shares(cells[trips.first], END_SIDE**2),
        _shares(cells[trips.last], END_SIDE**2),
        _shares(fine[trips.opens | changes(fine)], DENSITY_SIDE**2),
        _frequent_paths(trips, cells),
    )


def flow_shares(trips: Trips, box: Box, side: int) -> Floats:
    origins, destinations = (
        Grid(box, side, side).locate(*to_degrees(box, trips.positions[end]))
        for end in (trips.first, trips.last)
    )
    return _shares(origins * side**2 + destinations, side**4)


def divergence(real: Floats, synthetic: Floats) -> float:
    if not synthetic.any():
        return 1
    middle = (real + synthetic) / 2
    nats = (rel_entr(real, middle) + rel_entr(synthetic, middle)).sum() / 2
    return round(float(nats / np.log(2)), 5)


def divergences(real: TripDistributions, synthetic: TripDistributions) -> Divergences:
    names = Divergences.model_fields
    return Divergences(**{n: divergence(getattr(real, n), getattr(synthetic, n)) for n in names})


def paths_kept(real: TripDistributions, synthetic: TripDistributions) -> float | None:
    return len(real.paths.keys() & synthetic.paths.keys()) / len(real.paths) if real.paths else None


def _shares(cells: Integers, size: int) -> Floats:
    return ratio(np.bincount(cells, minlength=size), len(cells))


def _frequent_paths(trips: Trips, cells: Integers) -> dict[tuple[int, ...], float]:
    arrives = trips.opens | changes(cells)
    cells, owners, shape = cells[arrives], trips.of_point[arrives], (END_SIDE**2,) * 3
    runs = np.ravel_multi_index((cells[:-2], cells[1:-1], cells[2:]), shape)
    keys, counts = np.unique(runs[owners[:-2] == owners[2:]], return_counts=True)
    return {
        tuple(map(int, np.unravel_index(keys[index], shape))): counts[index] / len(trips)
        for index in np.argsort(-counts, kind="stable")[:_PATHS]
    }
