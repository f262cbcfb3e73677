"""Shuffling and swapping. Each function gives, for every row, the row whose values it takes."""

import hmac
import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from veilstat.core.arrays import Flags, Integers
from veilstat.core.coding import Coded, run_starts, sort_keys


def grouped_at_random(groups: Coded, rng: np.random.Generator) -> Integers:
    """The rows group by group, and in random order within each."""
    rows = rng.permutation(len(groups.codes))
    return rows[sort_keys(groups.codes[rows], groups.size)[0]]


def random_ranks(groups: Coded, rng: np.random.Generator) -> Integers:
    """Each row's place, from 0, in a random order of its group."""
    order, sizes = grouped_at_random(groups, rng), groups.counts()
    ranks = np.empty(len(order), dtype=np.intp)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def shuffle(groups: Coded, rng: np.random.Generator) -> Integers:
    donors = np.empty(len(groups.codes), dtype=np.intp)
    donors[grouped_at_random(groups, rng)] = grouped_at_random(groups, rng)
    return donors


def keyed_shuffle(groups: Coded, row_ids: Sequence[str], key: bytes) -> Integers:
    """The permutation that the key and the rows' ids decide, whatever order the rows are in."""
    digests = b"".join(hmac.digest(key, row_id.encode(), "sha256") for row_id in row_ids)
    draws = np.frombuffer(digests, dtype=">u8").reshape(-1, 4)
    donors = np.empty(len(row_ids), dtype=np.intp)
    donors[np.lexsort((draws[:, 0], groups.codes))] = np.lexsort((draws[:, 1], groups.codes))
    return donors


def rank_swap(values: Coded, window: float, rng: np.random.Generator) -> Integers:
    """Swap values in pairs whose ranks differ by at most `window` of the rows (Moore 1996)."""
    ranked = grouped_at_random(values, rng)[: np.count_nonzero(~values.is_missing())]
    donors, count = np.arange(len(values.codes)), len(ranked)
    max_gap = max(1, int(window * count))
    free = np.arange(count)
    # Rounds of random proposals, so that there are no fixed blocks for an intruder to find.
    for _ in range(40):
        if len(free) < 2:
            break
        choices = free.searchsorted(free + max_gap, "right") - np.arange(len(free)) - 1
        first = rng.permutation(np.flatnonzero((choices > 0) & (rng.random(len(free)) < 0.5)))
        second = first + 1 + rng.integers(choices[first])
        agreed = disjoint_pairs(first, second, len(free))
        first, second = first[agreed], second[agreed]
        one, other = ranked[free[first]], ranked[free[second]]
        donors[one], donors[other] = other, one
        free = np.delete(free, np.append(first, second))
    return donors


def swap_places(
    places: Coded, profiles: Coded, at_risk: Flags, rate: float, rng: np.random.Generator
) -> Integers:
    """Pair households of one profile in different places, starting with those at risk.

    Every household at risk is swapped if it has a partner, and then others at random until `rate`
    of all have been.
    """
    count = len(places.codes)
    donors, order = np.arange(count), grouped_at_random(profiles, rng)
    place = places.codes.tolist()

    def pair_off(seekers: Flags, partners: Flags, most: float) -> None:
        free = order[(donors == np.arange(count))[order]]
        pairs: list[tuple[int, int]] = []
        for members in np.split(free, run_starts(profiles.codes[free])[1:]):
            if seekers[members].any():
                pairs += _pairs(members[seekers[members]], members[partners[members]], place)
        chosen = rng.permutation(np.array(pairs, dtype=np.intp).reshape(-1, 2))[: math.ceil(most)]
        donors[chosen] = chosen[:, ::-1]

    pair_off(at_risk, at_risk, count)
    pair_off(at_risk, ~at_risk, count)
    if (wanting := rate * count - np.count_nonzero(donors != np.arange(count))) > 0:
        pair_off(~at_risk, ~at_risk, wanting / 2)
    return donors


def _pairs(seekers: Integers, partners: Integers, place: list[int]) -> list[tuple[int, int]]:
    """Each seeker with the next free partner from another place."""
    queue, pairs = deque(partners.tolist()), []
    used: set[int] = set()
    passed_over: list[int] = []  # They all share one place.
    for seeker in seekers.tolist():
        if seeker in used:
            continue
        while passed_over and place[passed_over[-1]] != place[seeker]:
            queue.appendleft(passed_over.pop())
            if queue[0] not in used:
                break
        while queue and (queue[0] in used or place[queue[0]] == place[seeker]):
            if (unsuitable := queue.popleft()) not in used:
                passed_over.append(unsuitable)
        if queue:
            pairs.append((seeker, queue.popleft()))
            used.update(pairs[-1])
    return pairs


def disjoint_pairs(first: Integers, second: Integers, size: int) -> Flags:
    """Some of the pairs, such that no number in `range(size)` is in two of them."""
    pairs, claim = np.arange(len(first)), np.empty(size, dtype=np.intp)
    claim[np.column_stack([first, second]).ravel()] = pairs.repeat(2)
    kept: Flags = (claim[first] == pairs) & (claim[second] == pairs)
    return kept
