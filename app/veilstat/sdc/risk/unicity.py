"""Unicity: the share of people whom a few of their points single out (de Montjoye et al., 2013).

The intruder knows some of a person's distinct points, drawn at random, or all of them if there are
no more. The person is singled out if nobody else has all of those points.
"""

from collections.abc import Iterator
from itertools import combinations
from math import comb

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine, densify, run_starts, sort_keys
from veilstat.sdc.risk.schemas import Unicity

MAX_POINTS = 5
MAX_EXACT_SETS = 100_000
DRAWS = 10_000

_COMPARISONS_AT_ONCE = 2**21


class _Visits:
    """Who has been at which point, indexed both ways. Each pair counts once."""

    def __init__(self, people: Coded, points: Coded, owners: Coded) -> None:
        people = densify(people.codes, people.size)
        self._owner = owners.codes[people.representatives()]
        rows = combine([people, points]).representatives()
        person, self.point = people.codes[rows].astype(np.int64), points.codes[rows]
        self.lengths = np.bincount(person)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self._points = points.size
        self._pairs = person * points.size + self.point
        self._visitors = person[sort_keys(self.point, points.size)[0]]
        self._popularity = np.bincount(self.point)
        self._first_visitor = np.cumsum(self._popularity) - self._popularity

    def singles_out(self, people: Integers, places: Integers) -> Flags:
        """Whether the points at a row of `places` in each person's track are theirs alone.

        The visitors of the rarest point are tried in growing blocks, until another one fits.
        """
        known = self.point[self.starts[people, None] + places]
        known = np.take_along_axis(known, self._popularity[known].argsort(axis=1), axis=1)
        first, visitors = self._first_visitor[known[:, 0]], self._popularity[known[:, 0]]
        alone, tried = np.ones(len(people), np.bool_), 0
        while len(pending := np.flatnonzero(alone & (visitors > tried))):
            block = max(1, min(tried + 2, _COMPARISONS_AT_ONCE // len(pending)))
            sets, offsets = np.nonzero(tried + np.arange(block) < visitors[pending, None])
            sets = pending[sets]
            others = self._visitors[first[sets] + tried + offsets]
            fits = self._owner[others] != self._owner[people[sets]]
            for points in known.T[1:]:
                sets, others = sets[fits], others[fits]
                wanted = others * self._points + points[sets]
                fits = self._pairs.take(self._pairs.searchsorted(wanted), mode="clip") == wanted
            alone[sets[fits]] = False
            tried += block
        return alone


def unicity(people: Coded, points: Coded, owners: Coded | None = None) -> Unicity:
    """Of rows that each give a person and a point. Needs one row.

    Where `people` are changing pseudonyms, `owners` says whose each row is: one's own track of
    another day is no cover.
    """
    visits = _Visits(people, points, owners or people)
    sets = sum(
        int(tracks) * comb(int(length), min(known, int(length)))
        for length, tracks in zip(*np.unique(visits.lengths, return_counts=True), strict=True)
        for known in range(1, MAX_POINTS + 1)
    )
    if sets > MAX_EXACT_SETS:
        return Unicity(singled_out=[*_estimates(visits)], exact=False)
    shares = [_exact_share(visits, known) for known in range(1, MAX_POINTS + 1)]
    return Unicity(singled_out=shares, exact=True)


def _exact_share(visits: _Visits, known: int) -> float:
    chances: Floats = np.zeros(len(visits.lengths))
    for length in np.unique(visits.lengths).tolist():
        people = np.flatnonzero(visits.lengths == length)
        places = np.array([*combinations(range(length), min(known, length))])
        alone = visits.singles_out(people.repeat(len(places)), np.tile(places, (len(people), 1)))
        chances[people] = alone.reshape(len(people), -1).mean(axis=1)
    return float(chances.mean())


def _estimates(visits: _Visits) -> Iterator[float]:
    """Each draw learns one point after another, so the shares never fall."""
    rng = np.random.default_rng(0)  # The same table always gives the same figures.
    people = rng.integers(len(visits.lengths), size=DRAWS)
    lengths, alone = visits.lengths[people], np.zeros(DRAWS, np.bool_)
    places = np.empty((DRAWS, 0), np.int64)
    for known in range(MAX_POINTS):
        place = rng.integers(np.maximum(lengths - known, 1))
        for taken in np.sort(places, axis=1).T:
            place += place >= taken
        places = np.column_stack([places, np.minimum(place, lengths - 1)])
        pending = ~alone & (lengths > known)
        alone[pending] = visits.singles_out(people[pending], places[pending])
        yield float(alone.mean())


def home_and_work_unicity(people: Coded, places: Coded) -> float:
    """The share of people whose two most visited places, in that order, are nobody else's.

    Those stand for home and work (Zang and Bolot, 2011). A tie goes to the lower code.
    """
    visits = combine([people, places])
    rows = visits.representatives()
    rows = rows[np.lexsort((-visits.counts(), people.codes[rows]))]
    person, place = people.codes[rows], places.codes[rows]
    homes = run_starts(person)
    has_work = np.diff(homes, append=len(rows)) > 1
    works = np.where(has_work, place.take(homes + 1, mode="clip"), places.size)
    pairs = combine([Coded(place[homes], places.size), Coded(works, places.size + 1)])
    return float(np.count_nonzero(pairs.counts() == 1) / len(homes))
