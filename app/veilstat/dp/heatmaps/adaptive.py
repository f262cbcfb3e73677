"""The default method: rounds of measurement, each with a resolution chosen from the last.

Privacy. A round adds noise to sums over a partition of the open cells, so one unit moves it by at
most its whole weight. Partitions and shares depend on earlier noisy values alone, and the meter
adds the shares up. Only `_Rounds.read` looks at exact values; the rest is post-processing.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Flags, Floats
from veilstat.dp.heatmaps.denoising import NoisyLeaves, Posterior, anchored, denoise, reconciled
from veilstat.dp.heatmaps.quadtree import Partition, refined, top_level
from veilstat.privacy.contributions import Bounded
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.terms import GRID

_TOTAL_SHARE = Fraction(1, 50)
_COARSE_SHARE = Fraction(2, 25)

# In standard deviations of the noise: a cell this full needs no help, and a crowd this large
# would stand out if it were all in one cell.
_PLENTY = 4
_CROWD = 5

_FEWEST_BLOCKS = 16


def measure_adaptively(
    exact: Bounded, open_cells: Flags, meter: Meter, kept_back: Fraction
) -> tuple[Floats, float]:
    """Spends what is left on the meter, except for the share `kept_back`.

    Returns the estimate, frames by rows by columns like `exact` but in multiples of GRID, and the
    deviation of the noise on the first total.
    """
    frames = len(exact.values)
    whole_period = exact.merged(lambda cells: cells.sum(axis=0, keepdims=True))
    rounds = _Rounds(open_cells, meter)
    least_deviation = rounds.standard_deviation(ALL)

    known = open_cells[None] / open_cells.sum()
    total = rounds.read(whole_period, refined(open_cells, known, math.inf), _TOTAL_SHARE)
    known = known * max(total.values[0], total.standard_deviation)
    if known.max() / frames < _PLENTY * least_deviation:
        known = rounds.outline(whole_period, known)

    lasting_share = (meter.remaining - kept_back) * _lasting_part(known / frames / least_deviation)
    if frames > 1 and lasting_share:
        lasting = rounds.detail(whole_period, known, lasting_share)
        changes = rounds.changes(exact, lasting.mean, meter.remaining - kept_back)
        return reconciled(changes, lasting), total.standard_deviation
    return rounds.detail(exact, known, meter.remaining - kept_back).mean, total.standard_deviation


def _lasting_part(signal: Floats) -> Fraction:
    """Frames too faint to be read one by one borrow their detail from the whole period.

    `signal` is what each cell is expected to hold in a frame, in standard deviations of the noise.
    """
    signal = signal[signal > 0]
    typical = math.exp(np.average(np.log(signal), weights=signal))
    return Fraction(1, 2) if typical < 0.5 else Fraction(3, 10) if typical < 1 else Fraction(0)


@dataclass
class _Rounds:
    open_cells: Flags
    meter: Meter
    blocks: NoisyLeaves | None = None
    """The coarse round, if there was one, with denoised values."""

    def standard_deviation(self, share: Fraction) -> float:
        return float(self.meter.calibrate(GRID, share).standard_deviation / GRID)

    def read(self, exact: Bounded, partition: Partition, share: Fraction) -> NoisyLeaves:
        noisy = self.meter.noise(exact.merged(partition.sums), share)
        return NoisyLeaves(
            partition, noisy.values / GRID, noisy.standard_deviation / GRID, self.meter.mechanism
        )

    def outline(self, exact: Bounded, known: Floats) -> Floats:
        """A rough map, from blocks that hold on average about as much as their noise."""
        blocks = known.sum() / self.standard_deviation(_COARSE_SHARE)
        level = round(math.log2(self.open_cells.sum() / blocks) / 2)
        level = min(max(level, 1), top_level(self.open_cells))
        partition = refined(self.open_cells, known, 0, finest=level)
        reading = self.read(exact, partition, _COARSE_SHARE)
        known = denoise(reading, known).mean
        self.blocks = replace(reading, values=partition.sums(known))
        return known

    def detail(self, exact: Bounded, known: Floats, share: Fraction) -> Posterior:
        """Reads single cells wherever a crowd could be, and pools those that must be faint."""
        standard_deviation = self.standard_deviation(share)
        expected = known / len(exact.values)
        if self.blocks:
            partition = self.blocks.partition
            crowded = self.blocks.values >= _CROWD * standard_deviation
            expected[partition.on_cells(crowded | (partition.size <= _FEWEST_BLOCKS))] = math.inf
        return self._refine(exact, known, expected, standard_deviation, share)

    def changes(self, exact: Bounded, lasting: Floats, share: Fraction) -> Posterior:
        """Reads each frame in blocks, whose inner detail `lasting` supplies."""
        enough = min(_PLENTY * len(exact.values), _CROWD**2) * self.standard_deviation(share)
        return self._refine(exact, lasting, lasting, enough, share)

    def _refine(
        self, exact: Bounded, known: Floats, expected: Floats, enough: float, share: Fraction
    ) -> Posterior:
        partition = refined(self.open_cells, np.broadcast_to(expected, exact.values.shape), enough)
        reading = self.read(exact, partition, share)
        belief = denoise(reading, known)
        return anchored(belief, reading, self.blocks) if self.blocks else belief
