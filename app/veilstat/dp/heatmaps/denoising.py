"""Turns one round's noisy leaves into an estimate for every cell. It sees no exact value."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from veilstat.core.arrays import Floats
from veilstat.core.spatial.rasters import ratio
from veilstat.dp.heatmaps.quadtree import Partition
from veilstat.dp.heatmaps.shrinkage import shrink
from veilstat.privacy.noise import Mechanism

_BANDWIDTHS_IN_LEAVES = (0.7, 2.2)
_BANDWIDTHS_IN_FRAMES = (0.7, 2.5)

# No open cell is ever given zero, or a later round could not raise it.
_TRACE = 1e-9


@dataclass(frozen=True)
class NoisyLeaves:
    """A noisy total for each leaf of a partition."""

    partition: Partition
    values: Floats
    standard_deviation: float
    noise: Mechanism


@dataclass(frozen=True)
class Posterior:
    """Frames by rows by columns. The mean is positive in open cells and 0 in the rest."""

    mean: Floats
    variance: Floats


def denoise(reading: NoisyLeaves, earlier: Floats) -> Posterior:
    """`earlier` is one frame: what former rounds say about the whole period.

    Each leaf is predicted from the leaves around it, the frames around it and `earlier`, and how
    far to trust each prediction is learnt from the reading itself.
    """
    partition, standard_deviation = reading.partition, reading.standard_deviation
    open_cells = (earlier > 0).astype(float)
    areas = partition.sums(open_cells)
    if_even = ratio(areas, partition.around(open_cells, _BANDWIDTHS_IN_LEAVES))
    if_as_earlier = ratio(partition.sums(earlier), partition.around(earlier, _BANDWIDTHS_IN_LEAVES))

    frame_totals = partition.spread(reading.values, earlier).sum(axis=(1, 2))
    frame_shares = np.maximum(frame_totals, 0) + standard_deviation
    frame_shares /= frame_shares.sum()
    # Not the neighbours' denoised values: those would hand a leaf its own noise back.
    cells = partition.spread(np.maximum(reading.values, 0), earlier)
    nearby = partition.around(cells, _BANDWIDTHS_IN_LEAVES)
    guesses = [
        partition.sums(earlier * frame_shares[:, None, None]),
        *(nearby * if_even),
        *(nearby * if_as_earlier),
        *map(partition.sums, _from_other_frames(cells, frame_shares)),
    ]
    posterior = shrink(
        reading.values, standard_deviation, reading.noise, guesses, np.log(areas) / 4
    )
    mean = _blended(partition, posterior.mean, earlier) + _TRACE * standard_deviation * open_cells
    return Posterior(mean, partition.spread(posterior.variance, earlier))


def anchored(belief: Posterior, reading: NoisyLeaves, blocks: NoisyLeaves) -> Posterior:
    """Corrects the count of faint cells, whose many small errors add up, by coarser `blocks`."""

    def by_block(cells: Floats) -> Floats:
        return blocks.partition.sums(cells.sum(axis=0))

    faint = belief.mean / (1 + (belief.mean / reading.standard_deviation) ** 2)
    faint_count = by_block(faint)
    leaves = by_block(reading.partition.spread(np.ones(reading.partition.size), belief.mean))
    variance = np.minimum(leaves * reading.standard_deviation**2, faint_count**2)
    trust = variance / (variance + blocks.standard_deviation**2)
    wanted = np.maximum(faint_count + trust * (blocks.values - by_block(belief.mean)), 0)

    # If all of it together could be noise, most likely it is: people are at a few sites.
    doubt = np.sum(
        1 / (1 / (leaves * reading.standard_deviation**2) + 1 / blocks.standard_deviation**2)
    )
    wanted *= max(1 - 1.5 * doubt / max(wanted.sum() ** 2, _TRACE), 0)
    kept = np.maximum(ratio(wanted, faint_count), _TRACE)
    return Posterior(belief.mean + faint * blocks.partition.on_cells(kept - 1), belief.variance)


def reconciled(sequence: Posterior, whole_period: Posterior) -> Floats:
    """Draws each cell's sum over the frames towards what was measured for the whole period."""
    variance = sequence.variance.sum(axis=0)
    trust = ratio(variance, variance + whole_period.variance)
    return sequence.mean * (1 + trust * (ratio(whole_period.mean, sequence.mean.sum(axis=0)) - 1))


def _from_other_frames(cells: Floats, frame_shares: Floats) -> list[Floats]:
    """Each frame as its neighbours in time predict it."""
    frames = np.arange(len(cells))
    predictions = []
    for bandwidth in _BANDWIDTHS_IN_FRAMES if len(frames) > 1 else ():
        apart = np.abs(frames[:, None] - frames)
        weights = np.where(apart, np.exp(-0.5 * np.minimum(apart / bandwidth, 8) ** 2), 0)
        weights *= (frame_shares / (weights @ frame_shares))[:, None]
        predictions.append(np.tensordot(weights, cells, 1))
    return predictions


def _blended(partition: Partition, counts: Floats, earlier: Floats) -> Floats:
    """Leans each leaf's count towards its heavier neighbours, so that blocks do not show."""
    cells = partition.spread(counts, earlier)
    for level, leaves in reversed(list(enumerate(partition.leaves_by_level))):
        if level and leaves.any():
            window = (1, 2**level + 1, 2**level + 1)
            growth = ratio(*(ndimage.uniform_filter(r, window).clip(0) for r in (cells, earlier)))
            cells = partition.spread(counts, earlier * (growth + _TRACE))
    return cells
