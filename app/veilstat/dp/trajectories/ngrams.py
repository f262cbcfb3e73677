"""Where a trip goes next, given the places that it has just visited.

Contexts of one place are all measured. A longer context is measured only if its noisy count at
the order below stands out, so which contexts exist follows from noisy values alone.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.histograms import Measurer, NoisyCounts
from veilstat.dp.trajectories.places import Choices, Network, Places, find_sorted

_MOST_CELLS = 2**15
# In standard deviations of the noise.
_STANDS_OUT = 3
_WORTH_EXTENDING = 10
_WEIGHT_OF_PRIOR = 3


@dataclass(frozen=True)
class NgramOrder:
    """The contexts of one length. Each has an entry for every step from its last place."""

    contexts: Integers
    """Ascending, as `extended` writes them."""
    rows: Integers
    """Each entry's context."""
    steps: Integers
    """Each entry's step in the network."""
    choices: Choices


@dataclass(frozen=True)
class Ngrams:
    network: Network
    levels: list[NgramOrder]

    def extended(self, histories: Integers, places: Integers) -> Integers:
        """A history is a number whose digits are places, counted from 1, with the latest last."""
        base = self.network.size + 1
        return np.asarray(histories % base ** max(len(self.levels) - 1, 0) * base + places + 1)

    def draw(self, histories: Integers, count: int, random: np.random.Generator) -> Integers:
        """`count` next places for each history, by its longest context. At a dead end, -1."""
        drawn = np.full((len(histories), count), -1)
        for length, level in reversed(list(enumerate(self.levels, 1))):
            rows = find_sorted(level.contexts, histories % (self.network.size + 1) ** length)
            known = (rows >= 0) & (drawn[:, 0] < 0)
            entries = level.choices.draw(rows[known, None].repeat(count, axis=1), random)
            drawn[known] = self.network.targets[level.steps[entries]]
        return drawn


def measure_ngrams(
    visits: Integers,
    trips: Integers,
    places: Places,
    network: Network,
    measurer: Measurer,
    shares: list[Fraction],
) -> Ngrams:
    """`visits` are the real trips' places and `trips` whose they are. A share for each order."""
    base = network.size + 1
    steps = np.where(trips[1:] == trips[:-1], network.find(visits[:-1], visits[1:]), -1)
    histories = visits[:-1] + 1
    contexts = np.flatnonzero(network.degrees) + 1
    levels: list[NgramOrder] = []
    for length, share in enumerate(shares, 1):
        if not len(contexts):
            break
        last = contexts % base - 1
        sizes = network.degrees[last]
        shifts = np.cumsum(sizes) - sizes - network.starts[last]
        rows = np.repeat(np.arange(len(contexts)), sizes)
        entry_steps = np.arange(len(rows)) - shifts[rows]

        found = find_sorted(contexts, histories)
        counted = np.flatnonzero((found >= 0) & (steps >= 0))
        cells = shifts[found[counted]] + steps[counted]
        tally = measurer.noisy(cells, len(rows), share, trips[counted])

        prior = _prior(levels, contexts[rows], entry_steps, places, network)
        weights = (
            tally.above(_threshold(sizes[rows]))
            + _WEIGHT_OF_PRIOR * tally.standard_deviation * prior
        )
        levels.append(NgramOrder(contexts, rows, entry_steps, Choices(rows, weights)))

        contexts = _longer(levels[-1], tally, network)
        if length < len(shares):
            longer = np.where((steps >= 0) & (histories > 0), histories * base + visits[1:] + 1, 0)
            histories = np.append(0, longer)[:-1]
    return Ngrams(network, levels)


def _threshold(entries: Integers) -> Floats:
    """Higher in a long row, where more empty cells have a chance to pass."""
    return np.maximum(np.log(entries), _STANDS_OUT / 2)


def _prior(
    levels: list[NgramOrder], contexts: Integers, steps: Integers, places: Places, network: Network
) -> Floats:
    """Each entry's share by the next shorter context or, at first, by nearness and density."""
    pull = places.shares[network.targets] ** 0.5 / (network.metres + 1) ** 2
    shares = Choices(network.sources, pull).shares[steps]
    for length, level in enumerate(levels, 1):
        rows = find_sorted(level.contexts, contexts % (network.size + 1) ** length)
        offsets = steps - network.starts[network.sources[steps]]
        entries = (np.searchsorted(level.rows, rows) + offsets)[rows >= 0]
        shares[rows >= 0] = level.choices.shares[entries]
    return np.asarray(shares)


def _longer(level: NgramOrder, tally: NoisyCounts, network: Network) -> Integers:
    """The commonest entries, as contexts of the next order."""
    targets = network.targets[level.steps]
    common = np.flatnonzero((tally.above(_WORTH_EXTENDING) > 0) & (network.degrees[targets] > 0))
    common = common[np.argsort(-tally.counts[common])]
    common = common[np.cumsum(network.degrees[targets[common]]) <= _MOST_CELLS]
    return np.sort(level.contexts[level.rows[common]] * (network.size + 1) + targets[common] + 1)
