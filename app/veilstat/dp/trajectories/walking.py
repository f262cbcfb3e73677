"""Ways from origin to destination, step by step along the network. It sees no real trip.

At each step the n-gram model offers a few next places. The walker takes one whose detour suits
the length that it has left, and the shortest way if none does.
"""

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.trajectories.itineraries import Itineraries
from veilstat.dp.trajectories.measurement import Model
from veilstat.dp.trajectories.trips import Positions, Trips, changes

MAX_STEPS = 250

_OFFERS = 8
_SHORTEST_WAY_SCORE = -6
# As shares of a step's length and of the trip's.
_STEP_TOLERANCE = 0.25
_TRIP_TOLERANCE = 0.05


def walk(model: Model, plans: Itineraries, random: np.random.Generator) -> tuple[Trips, Integers]:
    """The trips that arrive, with no times yet, and each point's site."""
    walkers = _Walkers(model, plans, random)
    for _ in range(MAX_STEPS):
        if len(walkers.active):
            walkers.step()
    owners, sites, positions = map(np.concatenate, zip(*walkers.trail, strict=True))
    order = np.argsort(owners, kind="stable")
    order = order[~np.isin(owners[order], walkers.active)]
    owners = owners[order]
    trips = Trips(changes(owners), owners, positions[order], np.zeros_like(owners))
    moved = (trips.lengths > 0)[trips.of_point]
    return trips.points(moved), sites[order][moved]


class _Walkers:
    def __init__(self, model: Model, plans: Itineraries, random: np.random.Generator) -> None:
        self._places, self._sites, self._ngrams = model.places, model.places.sites, model.ngrams
        self._plans, self._random = plans, random
        self.active = np.arange(len(plans))
        self._place = self._places.of_site[plans.sites[:, 0]]
        self._position, self._left = plans.ends[:, 0], plans.lengths
        self._history = self._place + 1
        self.trail = [(self.active, plans.sites[:, 0], self._position)]

    def step(self) -> None:
        plans = self._plans.take(self.active)
        goal = self._places.of_site[plans.sites[:, 1:]]
        places = self._offers(goal[:, 0])
        arrives = places == goal
        sites = np.where(arrives, plans.sites[:, 1:], self._places.draw_sites(places, self._random))
        positions = np.where(arrives, plans.ends[:, 1:], self._sites.scatter(sites, self._random))

        metres = np.abs(positions - self._position[:, None])
        ahead = self._distances(self._place[:, None], self._position[:, None], goal, plans)
        detours = metres + self._distances(places, positions, goal, plans) - ahead
        spare = (self._left[:, None] - ahead).clip(0)
        chosen = np.arange(len(plans)), self._choose(metres, detours, spare, arrives, plans.lengths)

        done = arrives[chosen]
        self._bend(np.flatnonzero(done), plans)
        self.trail.append((self.active, sites[chosen], positions[chosen]))
        self.active, self._place = self.active[~done], places[chosen][~done]
        self._position, self._left = positions[chosen][~done], (self._left - metres[chosen])[~done]
        self._history = self._ngrams.extended(self._history[~done], self._place)

    def _offers(self, goals: Integers) -> Integers:
        """The next place on the shortest way, and then the model's."""
        shortest = self._ngrams.network.ways[1][goals, self._place][:, None]
        drawn = self._ngrams.draw(self._history, _OFFERS, self._random)
        return np.column_stack([shortest, np.where(drawn >= 0, drawn, shortest)])

    def _distances(
        self, places: Integers, positions: Positions, goals: Integers, plans: Itineraries
    ) -> Floats:
        if self._sites.size:
            return np.abs(plans.ends[:, 1:] - positions)
        return self._ngrams.network.ways[0][goals, places]

    def _choose(
        self, metres: Floats, detours: Floats, spare: Floats, arrives: np.ndarray, lengths: Floats
    ) -> Integers:
        tolerance = _TRIP_TOLERANCE * lengths[:, None]
        due = spare * (metres / np.maximum(self._left[:, None], tolerance)).clip(max=1)
        misfit = np.abs(detours - due) / (_STEP_TOLERANCE * metres + 1e-9)
        misfit += (detours - spare).clip(0) / tolerance
        scores = self._random.gumbel(size=metres.shape) - np.where(
            arrives, spare / tolerance, misfit
        )
        scores[:, 0] = _SHORTEST_WAY_SCORE - np.where(arrives[:, 0], 0, misfit[:, 0].clip(max=4))
        # With nothing to spare from the start, the trip is one of the straight ones.
        scores[(spare[:, 0] < 1e-4 * lengths) & (len(self.trail) == 1), 0] = np.inf
        return np.asarray(scores.argmax(axis=1))

    def _bend(self, done: Integers, plans: Itineraries) -> None:
        """A last step with length to spare gets a corner, in the place that it leaves or enters."""
        if not self._sites.size:
            return
        start, end, left = self._position[done], plans.ends[done, 1], self._left[done]
        aside = np.sqrt((left.clip(0) ** 2 - np.abs(end - start) ** 2).clip(0)) / 2
        across = np.exp(1j * np.angle(end - start)) * self._random.choice([1j, -1j], len(done))
        corners = (start + end) / 2 + aside * across
        sites = self._sites.locate(corners)
        places, goals = self._places.of_site[sites], self._places.of_site[plans.sites[done, 1]]
        fits = (sites >= 0) & (aside > _TRIP_TOLERANCE * np.abs(left))
        fits &= (places == self._place[done]) | (places == goals)
        corners = self._sites.inside(sites[fits], corners[fits])
        self.trail.append((self.active[done[fits]], sites[fits], corners))
