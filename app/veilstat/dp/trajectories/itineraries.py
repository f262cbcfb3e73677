"""Origins, destinations and lengths that agree with the noisy model. It sees no real trip."""

from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.spatial.rasters import ratio
from veilstat.dp.histograms import NoisyCounts
from veilstat.dp.trajectories.bands import STRAIGHTNESS, Bands
from veilstat.dp.trajectories.estimation import NoisyHistogram, likeliest
from veilstat.dp.trajectories.measurement import Model
from veilstat.dp.trajectories.places import Choices, Places, merged
from veilstat.dp.trajectories.trips import Positions

_DIRECTIONS = 24
_BLOCKS = 400
_ROUNDS = 12
# No proposal may stand in for more than this many of its like.
_HEAVIEST = 50
# How far the logarithm of a flow strays from what density and distance give: on its own, together
# with the flow back, and together with the flows between the zones around its ends.
_ALONE, _WITH_RETURN, _WITH_NEIGHBOURS = 0.7, 0.4, 0.8
_NEIGHBOURS = 3


@dataclass(frozen=True)
class Itineraries:
    sites: Integers
    """A row for each trip: its origin and its destination."""
    ends: Positions
    lengths: Floats

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, wanted: Integers) -> "Itineraries":
        return Itineraries(self.sites[wanted], self.ends[wanted], self.lengths[wanted])


def draw_within(
    tally: NoisyCounts, rows: Integers, bands: Bands, random: np.random.Generator
) -> Floats:
    """A value from each of these rows of a noisy table. A faint row leans on the whole table."""
    table = tally.above(1.5).reshape(-1, len(bands))
    overall = NoisyCounts(tally.counts.reshape(table.shape).sum(axis=0), tally.standard_deviation)
    prior = overall.above(1.5 * len(table) ** 0.5) + 1e-9
    weights = table + tally.standard_deviation * prior / prior.sum()
    choices = Choices(np.arange(table.size) // len(bands), weights.ravel())
    return bands.draw(choices.draw(rows, random) % len(bands), random)


def propose(model: Model, count: int, random: np.random.Generator) -> Itineraries:
    """An origin by density, then a destination by density among those at the right distance."""
    sites, density = model.zones.sites, model.zones.density
    shares = _length_shares(model)
    lengths = model.bands.draw(random.choice(len(shares), count, p=shares), random)
    straightness = draw_within(model.shapes, model.classes.of(lengths), STRAIGHTNESS, random)
    origins = random.choice(len(sites), count, p=density)
    starts = sites.scatter(origins, random)

    turns = (np.arange(_DIRECTIONS) + random.random((count, 1))) / _DIRECTIONS
    around = starts[:, None] + (lengths * straightness)[:, None] * np.exp(2j * np.pi * turns)
    found = sites.locate(around)
    pull = np.where(found >= 0, density[found], 0) / random.exponential(size=found.shape)
    chosen = (np.arange(count), pull.argmax(axis=1))
    destinations = np.where(found[chosen] >= 0, found[chosen], origins)
    ends = np.column_stack([starts, sites.inside(destinations, around[chosen])])

    spans = np.abs(ends[:, 1] - ends[:, 0])
    is_round_trip = STRAIGHTNESS.of(straightness) == 0
    lengths = np.where(is_round_trip, lengths, ratio(spans, straightness))
    places = model.places.of_site
    shortest = model.ngrams.network.ways[0][places[destinations], places[origins]]
    lengths = np.maximum(lengths, spans if sites.size else shortest)
    possible = np.flatnonzero((found[chosen] >= 0) & np.isfinite(shortest) & (lengths > 0))
    return Itineraries(np.column_stack([origins, destinations]), ends, lengths).take(possible)


def fit(model: Model, trips: Itineraries, flows: Floats | None = None) -> tuple[Floats, Floats]:
    """Weights under which the trips have the model's lengths and flows, and those flows.

    Without `flows`, they are estimated from the noisy table and from what density and distance
    alone would give.
    """
    pairs = _pairs(model.zones, trips)
    lengths = (model.bands.of(trips.lengths), _length_shares(model))
    weights = np.ones(len(trips))
    if flows is None:
        blocks = merged(model.zones.sites, model.zones.density, _BLOCKS)
        ends = [(end, blocks.shares) for end in blocks.of_site[trips.sites].T]
        weights = _raked(weights, [*ends, lengths])
        flows = _flows(model, np.bincount(pairs, weights, len(model.zones) ** 2) / len(trips))
    return _raked(weights, [(pairs, flows), lengths]), flows


def resample(
    model: Model, trips: Itineraries, weights: Floats, count: int, random: np.random.Generator
) -> Integers:
    """Systematic, with like trips side by side, so that each flow gets its due to within one."""
    order = np.lexsort((_pairs(model.places, trips), _pairs(model.zones, trips)))
    marks = (np.arange(count) + random.random()) / count * weights.sum()
    drawn = np.searchsorted(np.cumsum(weights[order]), marks).clip(max=len(weights) - 1)
    return random.permutation(order[drawn])


def _pairs(places: Places, trips: Itineraries) -> Integers:
    origins, destinations = places.of_site[trips.sites].T
    return np.asarray(origins * len(places) + destinations)


def _flows(model: Model, expected: Floats) -> Floats:
    metres = np.abs(model.zones.centres[:, None] - model.zones.centres)
    bandwidth = np.sort(metres)[:, : _NEIGHBOURS + 1].max(axis=1) + 1
    near = np.exp(-(metres**2) / np.outer(bandwidth, bandwidth))
    norms = (near**2).sum(axis=1) ** 0.25
    near /= np.outer(norms, norms)

    def vary(white: Floats) -> Floats:
        table = white.reshape(near.shape)
        both_ways = (table + table.T) / 2**0.5
        around = near @ both_ways @ near
        return np.ravel(_ALONE * table + _WITH_RETURN * both_ways + _WITH_NEIGHBOURS * around)

    reading = NoisyHistogram(np.arange(len(expected)), model.flows)
    return likeliest(expected, vary, [reading], max(model.people, 1))


def _length_shares(model: Model) -> Floats:
    """A band counts if it stands out, or if it does so together with its neighbours."""
    values, standard_deviation = model.lengths.counts, model.lengths.standard_deviation
    near = np.convolve(values, np.ones(3), "same")
    kept = (
        np.where(
            (values > 3.5 * standard_deviation) | (near > 4 * standard_deviation), values.clip(0), 0
        )
        + 1e-9
    )
    return np.asarray(kept / kept.sum())


def _raked(weights: Floats, margins: list[tuple[Integers, Floats]]) -> Floats:
    for _ in range(_ROUNDS):
        for cells, shares in margins:
            weights = weights * ratio(shares, np.bincount(cells, weights, len(shares)))[cells]
            weights = (ratio(weights, weights.mean())).clip(1e-12, _HEAVIEST)
    return weights
