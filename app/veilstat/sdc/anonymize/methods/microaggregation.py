"""Multivariate microaggregation: groups of at least k similar records, which share their mean.

MDAV (Domingo-Ferrer and Torra 2005) makes the first groups, block by block. Simulated annealing
then swaps and moves records between neighbouring groups, all over the table at once. Where
the records of a large table lie so close that plain cuts lose next to nothing, those serve instead.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, densify, sort_keys, sum_by
from veilstat.core.equivalence import count_people
from veilstat.sdc.anonymize.methods.numeric import standardise
from veilstat.sdc.anonymize.methods.permutations import disjoint_pairs

_WHOLE_TABLE_ROWS, _LARGE_TABLE_ROWS = 5_000, 250_000
_MDAV_BLOCK = 2_048
_MOST_EXACT_K = 256  # The exact method for one column takes k steps a row.
_NEGLIGIBLE = 1e-12  # Equal records seem to save about this much, from rounding alone.
_ANNEALING_BLOCK = 65_536
_SLIGHT = 1e-4  # A loss, as a share of the variance, that is not worth a long search to lower.
# In standard deviations: records that lack the same cells belong together.
_MISSING_DISTANCE = 3.0
# The effort: this many offers in all, but within these bounds on the sweeps over the table.
_OFFERS, _MIN_SWEEPS, _MAX_SWEEPS = 8_000_000, 50, 8_000


def microaggregate(
    values: Floats,
    k: int,
    units: Coded | None = None,
    effort: float = 1,
    like: Floats | None = None,
    statistic: Literal["mean", "median"] = "mean",
) -> Floats:
    """Each row replaced by its group's mean or median. There must be k people.

    A group's cell is missing if that of most of its members is. The parts of a table that are
    aggregated separately share an `effort` of 1. Columns count as if `like` had variance 1.
    """
    missing = np.isnan(values)
    flags = _MISSING_DISTANCE * missing[:, missing.any(axis=0)]
    points = np.ascontiguousarray(np.hstack([np.nan_to_num(standardise(values, like)), flags]))
    groups = group_points(points, k, effort)
    if units is not None:
        groups = _merge_until_k_people(points, groups, units, k)
    present = _sums(~missing, groups)
    centres = (_means if statistic == "mean" else _medians)(values, groups, present)
    centres[2 * present < groups.counts()[:, None]] = np.nan
    return centres[groups.codes]


def _means(values: Floats, groups: Coded, present: Floats) -> Floats:
    # Measured from one member's value, so that equal values stay exactly what they were.
    anchors = np.zeros(present.shape)
    rows, columns = np.nonzero(~np.isnan(values))
    anchors[groups.codes[rows], columns] = values[rows, columns]
    offsets = _sums(np.nan_to_num(values - anchors[groups.codes]), groups)
    return anchors + offsets / np.maximum(present, 1)


def _medians(values: Floats, groups: Coded, present: Floats) -> Floats:
    medians, starts = np.empty(present.shape), np.cumsum(groups.counts()) - groups.counts()
    for position, column in enumerate(values.T):
        ordered = column[np.lexsort((column, groups.codes))]  # NaN comes last in its group
        sizes = present[:, position].astype(np.intp).clip(min=1)
        medians[:, position] = (
            ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]
        ) / 2
    return medians


def group_points(points: Floats, k: int, effort: float = 1) -> Coded:
    """Groups of k to 2k - 1 points with a small sum of squared distances to their means."""
    if len(points) < 2 * k:
        return Coded.alike(len(points))
    if points.shape[1] == 1 and k <= _MOST_EXACT_K:
        return group_numbers(points[:, 0], k)
    rng = np.random.default_rng(0)
    most = effort * min(_MAX_SWEEPS, 10 * len(points))
    sweeps = int(min(max(effort * _OFFERS / len(points), _MIN_SWEEPS), max(most, 10)))
    mdav_block = len(points) if len(points) <= _WHOLE_TABLE_ROWS else _MDAV_BLOCK
    groups, numbered = np.empty(len(points), dtype=np.int64), 0
    for block in _blocks(points, np.arange(len(points)), max(_ANNEALING_BLOCK, 4 * k), k):
        local = points[block]
        found = _cut_down(local, k) if len(points) > effort * _LARGE_TABLE_ROWS else None
        if found is None or _mean_loss(local, found) > _SLIGHT:
            first = _mdav_in_blocks(local, max(mdav_block, 4 * k), k)
            found = Coded(_Annealing(local, first, k, rng).run(sweeps), first.size)
        groups[block] = numbered + found.codes
        numbered += found.size
    return densify(groups, numbered)


def _mean_loss(points: Floats, groups: Coded) -> float:
    means = _sums(points, groups) / groups.counts()[:, None]
    return float(np.square(points - means[groups.codes]).mean())


def _cut_down(points: Floats, k: int) -> Coded:
    """Cut every part across its widest column, as `_blocks` does, until all are below 2k."""
    ranks = np.argsort(np.argsort(points, axis=0), axis=0)
    rows, starts = np.arange(len(points)), np.zeros(1, dtype=np.intp)
    while True:
        sizes = np.diff(starts, append=len(rows))
        parts = np.arange(len(starts)).repeat(sizes)
        if sizes.max() < 2 * k:
            codes = np.empty_like(parts)
            codes[rows] = parts
            return Coded(codes, len(starts))
        gaps = points.take(rows, axis=0)
        gaps -= (np.add.reduceat(gaps, starts) / sizes[:, None]).repeat(sizes, axis=0)
        widest = np.add.reduceat(gaps * gaps, starts).argmax(axis=1).repeat(sizes)
        below = np.add.reduceat(gaps[np.arange(len(rows)), widest] < 0, starts)
        keys = parts * len(rows) + ranks[rows, widest]
        rows = rows[sort_keys(keys, len(starts) * len(rows))[0]]
        margin = np.maximum(sizes // k // 8, 1)
        cuts = k * np.clip((below + k // 2) // k, margin, sizes // k - margin)
        starts = np.sort(np.append(starts, (starts + cuts)[sizes >= 2 * k]))


def _mdav_in_blocks(points: Floats, size: int, k: int) -> Coded:
    groups, count = np.empty(len(points), dtype=np.intp), 0
    for block in _blocks(points, np.arange(len(points)), size, k):
        groups[block] = count + _mdav(points[block], k)
        count += len(block) // k
    return Coded(groups, count)


def _blocks(points: Floats, rows: Integers, size: int, k: int) -> Iterator[Integers]:
    """Cut across the widest column, at a multiple of k, until no block is above `size`."""
    if len(rows) <= size:
        yield rows
        return
    # The mean, unlike the median, does not fall inside a run of equal values.
    widest = points[rows, points[rows].var(axis=0).argmax()]
    below = int(np.count_nonzero(widest < widest.mean())) or len(rows) // 2
    margin = max(k, len(rows) // 64)
    middle = min(max(below, margin), len(rows) - margin) // k * k
    order = np.argpartition(widest, middle)
    yield from _blocks(points, rows[order[:middle]], size, k)
    yield from _blocks(points, rows[order[middle:]], size, k)


def _mdav(points: Floats, k: int) -> Integers:
    """Group the k nearest to the point farthest out, then to the point farthest from that one."""
    count = len(points) // k
    groups = np.full(len(points), count - 1)
    points = points - points.mean(axis=0)
    norms, total = np.einsum("ij,ij->i", points, points), np.zeros(points.shape[1])
    taken, distances = np.zeros(len(points)), norms
    for group in range(count - 1):
        if group % 2 == 0:
            distances = norms - points @ (2 * total / (len(points) - group * k))
        distances = norms - points @ (2 * points[(distances - taken).argmax()])
        members = (distances + taken).argpartition(k - 1)[:k]
        groups[members], taken[members] = group, np.inf
        total -= points[members].sum(axis=0)
    return groups


class _Annealing:
    def __init__(self, points: Floats, groups: Coded, k: int, rng: np.random.Generator) -> None:
        self._points, self._k, self._rng = points, k, rng
        self._groups, self._sizes = groups.codes.copy(), groups.counts()
        self._means = _sums(points, groups) / self._sizes[:, None]
        count = min(3 * k + 6, 64, len(points) - 1)
        distances, nearest = KDTree(points).query(points, range(2, count + 2), eps=0.5)
        self._neighbours = nearest
        # Dense and sparse regions differ in scale by orders of magnitude; each has its own heat.
        self._scale = distances[:, min(k, count) - 1] ** 2

    def run(self, sweeps: int) -> Integers:
        start = self._groups.copy(), self._loss()
        if start[1] < _NEGLIGIBLE:
            return self._groups
        hottest = 0.25 * min(1, sweeps / 500)  # A short run has no time to cool down.
        for sweep in range(sweeps):
            self._sweep(heat=hottest * max(1 - 1.1 * sweep / sweeps, 0) ** 1.5)
            if sweep % (sweeps // 10 + 1) == sweeps // 20:
                self._dissolve()
        return self._groups if self._loss() <= start[1] else start[0]

    def _loss(self) -> float:
        return float(np.square(self._points - self._means[self._groups]).sum())

    def _sweep(self, heat: float) -> None:
        """Offer every point a swap with a neighbour, or a move into that neighbour's group."""
        points, groups, sizes, k = self._points, self._groups, self._sizes, self._k
        choice = self._rng.integers(self._neighbours.shape[1], size=len(points))
        others = self._neighbours[np.arange(len(points)), choice]
        movers = np.flatnonzero(groups != groups[others])
        others = others[movers]
        home, away = groups[movers], groups[others]
        at_home, abroad = sizes[home], sizes[away]
        here = points.take(movers, axis=0)
        from_home = here - self._means.take(home, axis=0)
        from_away = here - self._means.take(away, axis=0)
        step = points.take(others, axis=0) - here
        swap = 2 * _dot(step, from_home - from_away) - _dot(step, step) * (1 / at_home + 1 / abroad)
        move = abroad / (abroad + 1) * _dot(from_away, from_away)
        move -= at_home / np.maximum(at_home - 1, 1) * _dot(from_home, from_home)
        moving = (at_home > k) & (abroad < 2 * k - 1) & (move < swap)
        change = np.where(moving, move, swap)
        allowance = heat * np.minimum(self._scale[movers], self._scale[others])
        chosen = np.flatnonzero(change < allowance * self._rng.standard_exponential(len(movers)))
        chosen = chosen[disjoint_pairs(home[chosen], away[chosen], len(sizes))]
        movers, others, home, away = movers[chosen], others[chosen], home[chosen], away[chosen]
        moving = moving[chosen]
        groups[movers], groups[others[~moving]] = away, home[~moving]
        sizes[home] -= moving
        sizes[away] += moving
        self._means[home] += (
            np.where(moving[:, None], -from_home[chosen], step[chosen]) / sizes[home, None]
        )
        self._means[away] += (
            np.where(moving[:, None], from_away[chosen], -step[chosen]) / sizes[away, None]
        )

    def _dissolve(self) -> None:
        """Share out the groups whose members would all told be better off in others."""
        points, groups, sizes = self._points, self._groups, self._sizes
        best, targets = np.full(len(points), np.inf), groups.copy()
        for neighbours in self._neighbours.T:
            away = groups[neighbours]
            gap = points - self._means.take(away, axis=0)
            cost = _dot(gap, gap) * sizes[away] / (sizes[away] + 1)
            better = (cost < best) & (away != groups) & (sizes[away] < 2 * self._k - 1)
            best[better], targets[better] = cost[better], away[better]
        gap = points - self._means[groups]
        saving = sum_by(groups, _dot(gap, gap) - best, len(sizes))
        order, ends = np.argsort(groups, kind="stable"), np.cumsum(sizes)
        touched = np.zeros(len(sizes), dtype=np.bool_)
        for group in np.argsort(-saving)[: np.count_nonzero(saving > _NEGLIGIBLE)].tolist():
            if touched[group]:
                continue
            members = order[ends[group] - sizes[group] : ends[group]]
            hosts, guests = np.unique(targets[members], return_counts=True)
            if not touched[hosts].any() and (sizes[hosts] + guests < 2 * self._k).all():
                groups[members] = targets[members]
                touched[[group, *hosts]] = True
        regrouped = Coded(groups, len(sizes))
        self._sizes = regrouped.counts()
        self._means = _sums(points, regrouped) / np.maximum(self._sizes, 1)[:, None]


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", left, right)
    return products


def _sums(values: Floats | Flags, groups: Coded) -> Floats:
    return np.column_stack([sum_by(groups.codes, column, groups.size) for column in values.T])


def _merge_until_k_people(points: Floats, groups: Coded, units: Coded, k: int) -> Coded:
    """Join each group of too few people to the nearest other."""
    while groups.size > 1 and len(small := np.flatnonzero(count_people(groups, units) < k)):
        means = _sums(points, groups) / groups.counts()[:, None]
        nearest = KDTree(means).query(means[small], min(8, groups.size), eps=1)[1]
        target, free = np.arange(groups.size), np.ones(groups.size, dtype=np.bool_)
        for group, options in zip(small.tolist(), nearest.tolist(), strict=True):
            if free[group]:
                others = [other for other in options if other != group]
                host = next((other for other in others if free[other]), target[others[0]])
                target[group], free[[group, host]] = host, False
        groups = densify(target[groups.codes], groups.size)
    return groups


def group_numbers(numbers: Floats, k: int) -> Coded:
    """Groups of k to 2k - 1 with the least sum of squared distances to their means."""
    order = np.argsort(numbers)
    sums = np.append(0, np.cumsum(numbers[order]))
    # A grouping loses the sum of squares, less each group's squared sum over its size.
    kept = np.append(0, np.full(len(numbers), -np.inf))
    last_size = np.zeros(len(kept), dtype=np.intp)
    sizes = np.arange(k, 2 * k)
    for first in range(k, len(kept), k):  # k ends at once, since no group lies between them
        ends = np.arange(first, min(first + k, len(kept)))
        starts = ends[:, None] - sizes
        starts[starts < 0] = 1  # where no group ends
        options = kept[starts] + np.square(sums[ends, None] - sums[starts]) / sizes
        kept[ends], last_size[ends] = options.max(axis=1), k + options.argmax(axis=1)

    begins, end = np.zeros(len(numbers), dtype=np.intp), len(numbers)
    while end := end - last_size[end]:
        begins[end] = 1
    groups = np.empty(len(numbers), dtype=np.intp)
    groups[order] = np.cumsum(begins)
    return Coded(groups, int(begins.sum()) + 1)
