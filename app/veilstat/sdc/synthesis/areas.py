"""Assigns drawn households to small areas, each of its exact size and with its own margins."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, hstack

from veilstat.core.arrays import Flags, Floats, Integers, on_one_thread
from veilstat.core.coding import sum_by
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.calibration import SPARE, Allotment, alike, rake
from veilstat.sdc.synthesis.census import Census
from veilstat.sdc.synthesis.draws import round_together
from veilstat.sdc.synthesis.households import Structure
from veilstat.sdc.synthesis.margins import Areas, MarginCell

_PART_PEOPLE = 2_500
_CANDIDATES = 2_000
_MOST_EXTRA, _LEAST_OF_KIND = 20_000, 10
_RAKING_ITERATIONS = 20
_LEAVING, _ENTERING = 120, 240
_PATIENCE, _MAX_ROUNDS = 3, 60


class AreaFiller:
    """Plans each area's kinds of household on the sample, and then fills the areas batch by batch.

    A large area is filled in parts, of which each makes up for those before it.
    """

    def __init__(
        self,
        census: Census,
        areas: Areas,
        structure: Structure,
        most: int,
        rng: np.random.Generator,
    ) -> None:
        """A batch has about `most` people."""
        self.areas, self.margins, self.structure = areas, census.local, structure
        self._achieved = np.zeros(self.margins.counts.shape)
        self._sizes_left = np.column_stack([*areas.sizes.values()])
        # What a household of each kind adds to an area's sizes.
        self._adds = np.column_stack([structure.sizes ** (u == "people") for u in areas.sizes])
        self._owed = np.zeros(len(structure.sizes))

        unit, sizes = next(iter(areas.sizes.items()))
        people = sizes * (1 if unit == "people" else structure.people / structure.weights.sum())
        self._parts_left = np.ceil(people / min(_PART_PEOPLE, most)).astype(np.int64)
        parts = rng.permutation(np.repeat(np.arange(len(people)), self._parts_left))
        parts = parts[np.argsort(areas.strata[parts], kind="stable")]
        count = min(int(np.ceil(people.sum() / most)), len(parts))
        self.batches = [parts[start::count] for start in range(count)]
        """The area of each part. Each has its share of every stratum, so the first is typical."""
        entries = 1 / self._parts_left[parts], (parts, np.arange(len(parts)) % count)
        self._plan(census, csr_array(entries, shape=(len(people), count)))

    def _plan(self, census: Census, in_batch: csr_array) -> None:
        survey, areas, structure = census.survey, self.areas, self.structure
        layout = survey.sample.layout
        cells = [MarginCell((), "people"), MarginCell((), "households"), *self.margins.cells]
        members = census.matcher.members(cells, survey.frame, layout)
        unknown = np.full(len(areas.names), np.nan)
        sizes = [areas.sizes.get(cell.unit, unknown) for cell in cells[:2]]
        targets = np.column_stack([*sizes, self.margins.counts])
        kinds = structure.kinds(survey.strata, layout.sizes)
        self._profiles = alike(kinds, members)
        weights = sum_by(
            self._profiles, layout.sum(census.weights) / layout.sizes, self._profiles.max() + 1
        )
        examples = np.unique(self._profiles, return_index=True)[1]

        self._planned: dict[int, Floats] = {}
        """By area, a part's households of each kind in its stratum."""
        self._in_batch = np.zeros((len(examples), len(self.batches)))
        for stratum in areas.stratum_conditions:
            local = np.flatnonzero((areas.strata == stratum) & (self._parts_left > 0))
            profiles = np.flatnonzero(survey.strata[examples] == stratum)
            if not len(local):
                continue
            homes, own = examples[profiles], np.flatnonzero(structure.strata == stratum)
            fitted = members[homes], layout.sizes[homes]
            allotment = Allotment.fit(*fitted, weights[profiles], targets[local])
            planned = np.zeros((len(own), len(local)))
            for rows, shares, _ in allotment.shares(*fitted):
                self._in_batch[profiles[rows]] = shares @ in_batch[local]
                np.add.at(
                    planned, kinds[homes[rows]] - own[0], shares * weights[profiles[rows], None]
                )
            self._planned |= zip(local.tolist(), (planned / self._parts_left[local]).T, strict=True)

    def shares(self) -> Iterator[Floats]:
        """For each batch, the share of each sampled household's weight that its areas take."""
        return (shares[self._profiles] for shares in self._in_batch.T)

    def pool(self, parts: Integers) -> Integers:
        """How many households of each kind to draw for these parts to choose from."""
        needed = np.zeros(len(self.structure.sizes))
        for area in parts:
            needed[self.structure.strata == self.areas.strata[area]] += self._planned[area]
        extra = np.clip(_MOST_EXTRA / needed.sum(), 0.5, 4)
        counts: Integers = (needed > 0) * (_LEAST_OF_KIND + (needed * (1 + extra)).astype(np.int64))
        return counts

    @on_one_thread
    def fill(
        self, parts: Integers, kinds: Integers, members: csr_array, rng: np.random.Generator
    ) -> Integers:
        """Each household's area, or `SPARE`. `members` has their counts in the areas' margins."""
        places, strata = np.full(len(kinds), SPARE), self.structure.strata[kinds]
        for area in parts:
            free = np.flatnonzero((places == SPARE) & (strata == self.areas.strata[area]))
            free = rng.permutation(free)
            counts = self._count_kinds(area, kinds[free], rng)
            listed = np.flatnonzero(~np.isnan(self.margins.counts[area]))
            due = np.maximum(self.margins.counts[area] - self._achieved[area], 0)[listed]
            due /= self._parts_left[area]
            if len(listed) and counts.any():
                free = free[_candidates(kinds[free], counts, members[free][:, listed], due)]
                among, slack = members[free][:, listed], self.margins.slack[area, listed]
                chosen = self._choose(kinds[free], counts, among, due, rng)
                _swap(among.toarray(), kinds[free], chosen, due, slack, rng)
            else:
                chosen = _firsts(kinds[free], counts)
            places[free[chosen]] = area
            self._achieved[area] += members[free[chosen]].sum(axis=0)
            self._parts_left[area] -= 1
        return places

    def missed(self, parts: Integers) -> Integers:
        """The full areas among these whose counts are too high in some cell and too low in some."""
        areas = np.unique(parts[self._parts_left[parts] == 0])
        gaps = (self.margins.counts - self._achieved)[areas]
        off = np.abs(gaps) > np.maximum(self.margins.counts[areas] / 100, 0.5)
        missed: Integers = areas[
            off.any(axis=1) & (gaps >= 1).any(axis=1) & (gaps <= -1).any(axis=1)
        ]
        return missed

    @on_one_thread
    def mend(
        self,
        area: int,
        places: Integers,
        kinds: Integers,
        members: csr_array,
        rng: np.random.Generator,
    ) -> None:
        """Swap the area's households for any spare ones, in `places`."""
        own, listed = places == area, np.flatnonzero(~np.isnan(self.margins.counts[area]))
        free = np.flatnonzero(own | ((places == SPARE) & np.isin(kinds, kinds[own])))
        chosen, among = own[free], members[free]
        self._achieved[area] -= among[chosen].sum(axis=0)
        due = (self.margins.counts[area] - self._achieved[area])[listed]
        slack = self.margins.slack[area, listed]
        _swap(among[:, listed].toarray(), kinds[free], chosen, due, slack, rng, _MAX_ROUNDS // 2)
        places[free] = np.where(chosen, area, SPARE)
        self._achieved[area] += among[chosen].sum(axis=0)

    def _count_kinds(self, area: int, free: Integers, rng: np.random.Generator) -> Integers:
        """The next part's households of each kind. Later areas make up for the rounding."""
        own = np.flatnonzero(self.structure.strata == self.areas.strata[area])
        adds, due = self._adds[own], np.maximum(self._sizes_left[area], 0) // self._parts_left[area]
        planned, owed = self._planned[area], self._owed[own]
        expected = np.clip(planned + owed, planned / 2 - 1, 2 * planned + 1).clip(min=1e-9)
        expected *= due[0] / (expected @ adds[:, 0])
        counts = np.bincount(free, minlength=len(self._owed))
        counts[own] = _whole_households(expected, counts[own], adds, due, rng)
        self._owed[own] += planned - counts[own]
        self._sizes_left[area] -= counts[own] @ adds
        if self._parts_left[area] == 1 and self._sizes_left[area].any():
            raise self._refusal(area)
        return counts

    def _choose(
        self,
        kinds: Integers,
        counts: Integers,
        members: csr_array,
        due: Floats,
        rng: np.random.Generator,
    ) -> Flags:
        """So many of each kind, at random, by weights that are raked to the margins."""
        present, kind_of, available = np.unique(kinds, return_inverse=True, return_counts=True)
        cells = hstack([members, csr_array(np.eye(len(present))[kind_of])], format="csr")
        weights, targets = (
            (counts[present] / available)[kind_of],
            np.append(due, counts[present]).astype(np.float64),
        )
        weights = rake(cells, self.structure.sizes[kinds], weights, targets, _RAKING_ITERATIONS)
        # Pareto sampling, in which each is taken with about its weight as its probability.
        probabilities, draws = weights.clip(1e-12, 0.999), rng.random(len(kinds))
        order = np.argsort(draws / (1 - draws) * (1 - probabilities) / probabilities)
        chosen = np.empty(len(kinds), dtype=np.bool_)
        chosen[order] = _firsts(kinds[order], counts)
        return chosen

    def _refusal(self, area: int) -> InvalidRequest:
        size = " in ".join(f"{sizes[area]:,} {unit}" for unit, sizes in self.areas.sizes.items())
        return InvalidRequest(
            f"No households like the real ones of its stratum make up the {size} of "
            f"{self.areas.names[area]!r}. Correct its size, or join it with a neighbour.",
            field="areas",
        )


def _firsts(kinds: Integers, counts: Integers) -> Flags:
    """The first so many households of each kind."""
    order = np.argsort(kinds, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(kinds)) - np.searchsorted(kinds[order], kinds[order])
    firsts: Flags = ranks < counts[kinds]
    return firsts


def _candidates(kinds: Integers, counts: Integers, members: csr_array, due: Floats) -> Flags:
    """Several for each that is needed, and more of those in cells that are scarce among them."""
    some = _firsts(kinds, counts * max(4, _CANDIDATES // counts.sum()) + 30 * (counts > 0))
    helpful = ~some & (counts[kinds] > 0) & (members @ (some @ members < 3 * due) > 0)
    candidates: Flags = some | (helpful & (np.cumsum(helpful) <= some.sum()))
    return candidates


def _whole_households(
    expected: Floats, available: Integers, adds: Integers, due: Integers, rng: np.random.Generator
) -> Integers:
    """Counts of each kind, near those expected, that add up to what is due if they can.

    After rounding, a household is added, taken away or exchanged while that comes nearer.
    """
    counts = np.minimum(round_together(expected, rng), available)
    # The last kind is no household at all. A household too many weighs more than any one's people.
    steps = np.vstack([adds, np.zeros(adds.shape[1], dtype=np.int64)])
    moves, costs = steps[:, None] - steps[None, :], (2 * adds.max()) ** np.arange(len(due))
    while (gap := due - counts @ adds).any():
        possible = np.outer(np.append(counts < available, True), np.append(counts > 0, True))
        gains = (np.abs(gap) - np.abs(gap - moves)) @ costs * possible
        if gains.max() <= 0:
            break
        # The rise in the chi-squared distance from the expected counts.
        rises = [np.append((1 + s * (counts - expected)) / (expected + 0.01), 0) for s in (2, -2)]
        distortion = np.where(gains > 0, rises[0][:, None] + rises[1][None, :], np.inf)
        added, removed = np.unravel_index(distortion.argmin(), gains.shape)
        counts = counts + (np.arange(len(counts)) == added) - (np.arange(len(counts)) == removed)
    return counts


def _swap(
    members: Floats,
    kinds: Integers,
    chosen: Flags,
    due: Floats,
    slack: Floats,
    rng: np.random.Generator,
    patience: int = _PATIENCE,
) -> None:
    """Swap chosen households for others of their kind, the best pair first, towards `due`.

    An area's cells are small, and random pairs would seldom close their last gaps.
    """
    scaled = (members / np.sqrt(slack)).astype(np.float32)
    gaps = ((due - chosen @ members) / np.sqrt(slack)).astype(np.float32)
    stalled = 0
    for _ in range(_MAX_ROUNDS):
        if stalled == patience or np.abs(gaps * np.sqrt(slack)).max() < 0.51:
            return
        # At random among those that are in a cell with a gap, and then among the rest.
        wanted = np.where(chosen, -1, 1) * (scaled @ gaps) > 1e-6
        order = np.argsort(rng.random(len(kinds)) - wanted)
        leaving, entering = order[chosen[order]][:_LEAVING], order[~chosen[order]][:_ENTERING]
        if not len(leaving) or not len(entering):
            return
        outs, ins = scaled[leaving], scaled[entering]
        gains = outs @ ins.T - (outs**2).sum(axis=1)[:, None] / 2 - (ins**2).sum(axis=1) / 2
        gains[kinds[leaving][:, None] != kinds[entering]] = -np.inf
        stalled += 1
        while True:
            tried = gains + ins @ gaps - (outs @ gaps)[:, None]
            out, into = divmod(int(tried.argmax()), len(entering))
            if tried[out, into] <= 1e-3 / slack.max():
                break
            gaps -= ins[into] - outs[out]
            chosen[leaving[out]], chosen[entering[into]] = False, True
            gains[out], gains[:, into], stalled = -np.inf, -np.inf, 0
