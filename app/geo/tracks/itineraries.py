"""Origins, destinations and lengths that agree with the noisy model. It sees no real trip."""

from dataclasses import dataclass

import numpy as np

from app.geo.tracks.bands import STRAIGHTNESS, Bands
from app.geo.tracks.measurement import Model
from app.geo.tracks.places import Choices
from app.geo.tracks.tallies import Tally
from app.geo.tracks.trips import Positions
from app.spatial.rasters import Floats, Integers, ratio

_DIRECTIONS = 12
_ROUNDS = 12
# No proposal may stand in for more than this many of its like.
_HEAVIEST = 50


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


def draw_within(tally: Tally, rows: Integers, bands: Bands, random: np.random.Generator) -> Floats:
    """A value from each of these rows of a noisy table. A faint row leans on the whole table."""
    table = tally.above(1.5).reshape(-1, len(bands))
    overall = Tally(tally.values.reshape(table.shape).sum(axis=0), tally.deviation)
    prior = overall.above(1.5 * len(table) ** 0.5) + 1e-9
    weights = table + tally.deviation * prior / prior.sum()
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

    Without `flows`, they are estimated: the noisy table, shrunk towards what density and distance
    alone would give.
    """
    zones = model.zones.of_site[trips.sites]
    pairs = zones[:, 0] * len(model.zones) + zones[:, 1]
    lengths = (model.bands.of(trips.lengths), _length_shares(model))
    weights = np.ones(len(trips))
    if flows is None:
        shares = np.asarray(np.bincount(model.places.of_site, model.zones.density), float)
        ends = [(end, shares) for end in model.places.of_site[trips.sites].T]
        weights = _raked(weights, [*ends, lengths])
        expected = np.bincount(pairs, weights, len(model.flows.values)) / len(trips)
        flows = model.flows.shrunk(expected * max(model.people, 1), spread=0.8)
    return _raked(weights, [(pairs, flows), lengths]), flows


def resample(weights: Floats, count: int, random: np.random.Generator) -> Integers:
    """Systematic, so that nothing is drawn twice unless its weight demands it."""
    marks = (np.arange(count) + random.random()) / count * weights.sum()
    return random.permutation(np.searchsorted(np.cumsum(weights), marks).clip(max=len(weights) - 1))


def _length_shares(model: Model) -> Floats:
    """A band counts if it stands out, or if it does so together with its neighbours."""
    values, deviation = model.lengths.values, model.lengths.deviation
    near = np.convolve(values, np.ones(3), "same")
    kept = np.where((values > 3.5 * deviation) | (near > 4 * deviation), values.clip(0), 0) + 1e-9
    return np.asarray(kept / kept.sum())


def _raked(weights: Floats, margins: list[tuple[Integers, Floats]]) -> Floats:
    for _ in range(_ROUNDS):
        for cells, shares in margins:
            weights = weights * ratio(shares, np.bincount(cells, weights, len(shares)))[cells]
            weights = (ratio(weights, weights.mean())).clip(1e-12, _HEAVIEST)
    return weights
