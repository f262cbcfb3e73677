"""Local recoding as facility location with lower bounds, solved by Lagrangian relaxation.

Every row must join one class, at that class's cost, and a class in use needs k rows. Give each
record a price, and a class is worth opening when its members would pay more than it costs them.
Prices rise for records that no such class wants and fall for those that several want. The classes
that are wanted most steadily are then opened, and the remaining rows are priced again.
"""

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import sum_by
from veilstat.sdc.anonymize.kanonymity.candidates import CandidateFinder, Candidates
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice

# The multiple of its price up to which a record is followed, and the subgradient steps.
_FIRST_ROUND, _LATER_ROUND = (1.3, 30), (1.7, 24)
_MAX_ROUNDS = 40
_NEGLIGIBLE_SHARE = 0.02
_EXHAUSTIVE_CELLS = 200_000
# Losses, in cells. A record is followed up the lattice this far beyond a multiple of its price.
_COST_MARGIN = 0.3
_TOLERANCE = 0.02
# A class opens if it was wanted in this share of the steps.
_STEADY_DEMAND = 0.55


def group_rows(lattice: Lattice, k: int) -> Integers:
    """A group for each row, listing the rows record by record; -1 for the few that are left."""
    placement, strata = _Placement(lattice.weights, k), lattice.strata()

    def by_stratum(rows: Integers | Flags) -> Floats:
        return sum_by(strata.codes, rows, strata.size)

    unfinished = by_stratum(placement.waiting) >= k
    if not unfinished.any():
        return placement.groups()
    finder, waiting = CandidateFinder(lattice, k), placement.waiting * unfinished[strata.codes]
    # A first guess at the prices tells how far up the lattice each record is worth following.
    classes = finder.find(waiting, np.full(len(lattice), _COST_MARGIN), slack=1.3)
    prices = np.minimum(1.2 * classes.cheapest(len(lattice)), len(lattice.trees))
    prices, _ = _update_prices(placement.fillable(classes), placement, prices, steps=20)
    for factor, steps in [_FIRST_ROUND] + [_LATER_ROUND] * _MAX_ROUNDS:
        # An outlier may have to share a class with records that are cheap to place by themselves.
        few = by_stratum(waiting > 0) * lattice.node_count <= _EXHAUSTIVE_CELLS
        max_costs = factor * prices + np.where(few, np.inf, _COST_MARGIN)[strata.codes]
        classes = placement.fillable(finder.find(waiting, max_costs))
        prices, demand = _update_prices(classes, placement, prices, steps)
        before = by_stratum(lattice.weights - placement.waiting)
        placement.open_wanted(classes, prices, demand)
        placed = by_stratum(lattice.weights - placement.waiting) - before
        settled = by_stratum(placement.unplaceable()) < np.where(few, 1, k)
        unfinished &= by_stratum(placement.waiting) >= k
        unfinished &= ~(settled & (placed <= _NEGLIGIBLE_SHARE * before))
        if not unfinished.any():
            break
        waiting = placement.waiting * unfinished[strata.codes]
    return placement.groups()


class _Placement:
    """The classes opened so far, each with k founding rows, and the rows that still wait."""

    def __init__(self, weights: Integers, k: int) -> None:
        self.k = k
        plentiful = np.flatnonzero(weights >= 2 * k)
        self._founders = [record for record in plentiful.tolist() for _ in range(k)]
        self.waiting = weights.copy()
        self.waiting[plentiful] -= k
        # The cheapest open class that a record can join if no new class needs it.
        self._fallback = np.full(len(weights), -1)
        self._fallback[plentiful] = np.arange(len(plentiful))
        self.fallback_cost = np.where(self._fallback < 0, np.inf, 0)

    def fillable(self, classes: Candidates) -> Candidates:
        """The classes with an entry for each waiting row that could found them."""
        return classes.with_copies(np.minimum(self.waiting, self.k))

    @property
    def opened(self) -> int:
        return len(self._founders) // self.k

    def unplaceable(self) -> Integers:
        """Each record's waiting rows that no open class could take."""
        return np.where(self._fallback < 0, self.waiting, 0)

    def open_wanted(self, classes: Candidates, prices: Floats, demand: Floats) -> None:
        """Open the classes in most demand, unless their best rows have gone."""
        if not demand.any():
            return
        wanted = demand >= min(_STEADY_DEMAND, np.quantile(demand[demand > 0], 0.85))
        classes = classes.only(wanted)
        members = _dearest_first(classes, prices)
        expected = np.minimum(_dearest_mean(classes, members, prices, self.k), classes.costs)
        floors = (self.k * (expected - _TOLERANCE)).tolist()
        waiting, price = self.waiting.tolist(), prices.tolist()
        entries, bounds = members.tolist(), [*classes.starts.tolist(), len(members)]
        opened = np.full(len(floors), -1)
        for index in np.argsort(-demand[wanted], kind="stable").tolist():
            founders: list[int] = []
            for record in entries[bounds[index] : bounds[index + 1]]:
                if waiting[record] and len(founders) < self.k:
                    waiting[record] -= 1
                    founders.append(record)
            if len(founders) == self.k and sum(price[r] for r in founders) >= floors[index]:
                opened[index] = self.opened
                self._founders += founders
            else:
                for record in founders:
                    waiting[record] += 1
        self.waiting = np.array(waiting)
        self._offer(classes.only(opened >= 0), opened[opened >= 0])

    def _offer(self, classes: Candidates, groups: Integers) -> None:
        np.minimum(self.fallback_cost, classes.cheapest(len(self.waiting)), out=self.fallback_cost)
        best = classes.costs[classes.owners] == self.fallback_cost[classes.members]
        self._fallback[classes.members[best]] = groups[classes.owners[best]]

    def groups(self) -> Integers:
        rest = np.arange(len(self.waiting)).repeat(self.waiting)
        records = np.concatenate([np.array(self._founders, dtype=np.intp), rest])
        groups = np.concatenate([np.arange(len(self._founders)) // self.k, self._fallback[rest]])
        return groups[np.argsort(records, kind="stable")]


def _update_prices(
    classes: Candidates, placement: _Placement, prices: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Subgradient steps on the prices, and how often each class was wanted in the later half."""
    k, waiting = placement.k, placement.waiting
    records = np.flatnonzero(waiting)
    classes = Candidates(
        classes.costs, classes.sizes, (np.cumsum(waiting > 0) - 1)[classes.members]
    )
    waiting, ceiling = waiting[records], placement.fallback_cost[records]
    bids = np.minimum(prices[records], ceiling)
    stride = np.maximum(bids, 0) + 0.05
    demand = np.zeros(len(classes.costs))
    for step in range(steps):
        if step % 10 == 0:  # Only the classes that nearly pay are watched at every step.
            paying = _dearest_mean(classes, _dearest_first(classes, bids), bids, k)
            near = paying > 0.9 * classes.costs - _TOLERANCE
            watched, positions = classes.only(near), np.flatnonzero(near)
            costs = watched.costs[watched.owners]
            founding = np.arange(len(costs)) - watched.starts[watched.owners] < k
        members = _dearest_first(watched, bids)
        surplus = bids[members] - costs
        joining = founding | (surplus > 0)
        wanted = np.add.reduceat(surplus * joining, watched.starts) > 1e-9
        claims = np.bincount(members[joining & wanted[watched.owners]], minlength=len(bids))
        shortfall = np.clip((waiting - claims) / np.minimum(waiting, k), -3, 1)
        bids = np.minimum(bids + 0.1 * 0.3 ** (step / steps) * stride * shortfall, ceiling)
        if 2 * step >= steps:
            demand[positions[wanted]] += 2 / steps
    prices = prices.copy()
    prices[records] = bids
    return prices, demand


def _dearest_first(classes: Candidates, prices: Floats) -> Integers:
    """The members, with each class's in falling order of price."""
    order = np.argsort(-prices)
    rank = np.empty(len(prices), dtype=np.intp)
    rank[order] = np.arange(len(prices))
    bits = len(prices).bit_length()
    keys = (classes.owners << bits) | rank[classes.members]
    keys.sort()
    members: Integers = order[keys & (2**bits - 1)]
    return members


def _dearest_mean(classes: Candidates, members: Integers, prices: Floats, k: int) -> Floats:
    mean: Floats = prices[members[np.arange(k)[:, None] + classes.starts]].mean(axis=0)
    return mean
