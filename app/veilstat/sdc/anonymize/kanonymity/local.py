"""Local recoding: each group of rows is generalised only as far as its own members need."""

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine, densify, sort_keys, sum_by
from veilstat.sdc.anonymize.kanonymity.criteria import Criteria
from veilstat.sdc.anonymize.kanonymity.lagrangian import group_rows
from veilstat.sdc.anonymize.kanonymity.lattice import MAX_NODES, Lattice
from veilstat.sdc.anonymize.methods.sampling import surplus_rows

_BLOCK_RECORDS = 40_000
_SWEEP_NODES = 1024


def recode_locally(rows: Lattice, criteria: Criteria, rng: np.random.Generator) -> Integers:
    """The level of each column (down) in each row (across). Each stratum must pass as one class."""
    if not criteria.counts_suffice:  # l, t and the risk depend on which rows a class keeps.
        return _recode(rows, criteria, rng)
    open_ = ~surplus_rows(rows.equal_rows(), criteria.units, criteria.k, len(rows.trees), rng)
    levels = np.zeros(rows.values.shape, dtype=np.intp)
    levels[:, open_] = _recode(rows.take(open_), criteria.take(open_), rng)
    return levels


def _recode(rows: Lattice, criteria: Criteria, rng: np.random.Generator) -> Integers:
    anchored = criteria.anchored()
    counted = _group_by_price(rows, criteria, rng) if criteria.counts_suffice else None
    found = _sweep(rows, anchored) if counted is None else counted
    groups = _mend(rows, anchored, found, rng)
    if counted is None or rows.node_count > MAX_NODES:
        # Where many rows were left over, or much of the lattice went unseen, this can do better.
        groups = _better(rows, groups, _dense(split_down(rows, anchored)))
    while True:
        # Groups with equal labels are one class in the file. Where people have rows in several,
        # that can shift the distribution against which t is measured.
        levels = rows.common_levels(groups)
        classes = rows.classes(levels)
        passed = criteria.passes(classes)[classes.codes]
        if passed.all():
            return levels
        pooled = _pools(rows, anchored, np.where(passed, classes.codes, -1), at_least=1)
        groups = _dense(np.where(pooled, classes.size + rows.strata().codes, classes.codes))


def _better(rows: Lattice, first: Coded, second: Coded) -> Coded:
    """In each stratum, the groups that lose less."""
    strata = rows.strata()
    losses = [
        sum_by(strata.codes, rows.costs(rows.common_levels(groups)) * rows.weights, strata.size)
        for groups in (first, second)
    ]
    is_second = (losses[1] < losses[0])[strata.codes]
    return _dense(np.where(is_second, first.size + second.codes, first.codes))


def _dense(groups: Integers) -> Coded:
    return densify(groups + 1, int(groups.max()) + 2)


def _group_by_price(rows: Lattice, criteria: Criteria, rng: np.random.Generator) -> Integers | None:
    """Groups of k people, or None if someone's rows differ, so that counts cannot be added up."""
    records = rows.equal_rows()
    people = Coded.apart(len(rows))
    if criteria.units is not None:
        people = combine([records, criteria.units])
        if people.size > np.count_nonzero(criteria.units.counts()):
            return None
    record_of = records.codes[people.representatives()]
    lattice = rows.take(records.representatives(), np.bincount(record_of))
    order = _similar_together(lattice)
    found, numbered = [], 0
    for block in np.array_split(order, -(-len(order) // _BLOCK_RECORDS)):
        groups = group_rows(lattice.take(block), criteria.k)
        found.append(np.where(groups < 0, -1, groups + numbered))
        numbered += int(groups.max()) + 1
    # Which of several equal rows gets the coarser labels must not tell of the file's order.
    shuffled = rng.permutation(people.size)
    listed, _ = sort_keys(np.argsort(order)[record_of[shuffled]], len(order))
    group_of = np.empty(people.size, dtype=np.int64)
    group_of[shuffled[listed]] = np.concatenate(found)
    return group_of[people.codes]


def _similar_together(lattice: Lattice) -> Integers:
    """Records sorted by stratum and labels, starting with those that cost the most to give up."""
    labels = [
        (-costs[level + 1], column, level)
        for column, costs in enumerate(lattice.level_costs())
        for level in range(len(costs) - 1)
    ]
    keys = (
        Coded(lattice.labels(column, level), len(lattice.trees[column].costs))
        for _, column, level in sorted(labels)
    )
    return combine([lattice.strata(), *keys]).representatives()


def _sweep(rows: Lattice, criteria: Criteria) -> Integers:
    """Visit the nodes from the cheapest, and at each keep the classes that pass."""
    records = combine([rows.equal_rows(), *criteria.distinctions()])
    lattice = rows.take(records.representatives(), records.counts())
    pending = criteria.take(records.representatives(), records.counts())
    groups, waiting, numbered = np.full(records.size, -1), np.arange(records.size), 0
    for node in lattice.nodes(_SWEEP_NODES)[0]:
        classes = lattice.classes(node)
        passed = pending.passes(classes)[classes.codes]
        if passed.any():
            groups[waiting[passed]] = numbered + classes.codes[passed]
            numbered += classes.size
            waiting = waiting[~passed]
            lattice, pending = lattice.take(~passed), pending.take(~passed)
            if not len(waiting):
                break
    return groups[records.codes]


def _halve(groups: Integers, criteria: Criteria, rng: np.random.Generator) -> Integers:
    """Cut groups into the smallest parts that pass, so that the leftovers can borrow few rows."""
    groups = groups.astype(np.int64)
    # People are dealt to the two halves in order of their sensitive values.
    rows = rng.permutation(np.flatnonzero(groups >= 0))
    while len(rows):
        part, whole = criteria.take(rows), _dense(groups[rows])
        people = part.units or Coded.apart(len(rows))
        dealt = combine([whole, *(one.values for one in part.sensitive), people])
        sides = Coded(dealt.codes % 2, 2)
        halves = combine([whole, sides])
        sound = np.bincount(whole.codes[halves.representatives()], part.passes(halves)) == 2
        cut = sound[whole.codes]
        rows = rows[cut]
        groups[rows] = groups.max() + 1 + halves.codes[cut]
    return groups


def _mend(rows: Lattice, criteria: Criteria, groups: Integers, rng: np.random.Generator) -> Coded:
    """Find groups for the rows at -1."""
    if (groups < 0).any():
        groups = _halve(groups, criteria, rng)
        pool = _pools(rows, criteria, groups)
        groups[pool] = groups.max() + 1 + split_down(rows.take(pool), criteria.take(pool))
    return _dense(groups)


def _pools(rows: Lattice, criteria: Criteria, groups: Integers, at_least: int = 0) -> Flags:
    """The pool of each stratum that has rows at -1."""
    pooled = np.zeros(len(rows), dtype=np.bool_)
    for members in rows.strata().members():
        if (groups[members] < 0).any():
            part = rows.take(members), criteria.take(members), groups[members]
            pooled[members] = _pool(*part, at_least)
    return pooled


def _pool(rows: Lattice, criteria: Criteria, groups: Integers, at_least: int) -> Flags:
    """The rows at -1, with as many of the groups that are cheapest to join as they need to pass."""
    coded = _dense(groups)
    first, sizes = coded.representatives(), coded.counts()
    heads, levels = rows.take(first), rows.common_levels(coded)[:, first]
    joined = np.maximum(levels, levels[:, :1])
    for column, (tree, values) in enumerate(zip(heads.trees, heads.values, strict=True)):
        apart = (tree.paths[:, values] != tree.paths[:, values[:1]]).sum(axis=0)
        joined[column] = np.maximum(joined[column], apart)
    extra = heads.costs(joined) * (sizes + sizes[0]) - heads.costs(levels) * sizes
    extra[0] = -np.inf
    turn = np.argsort(np.argsort(extra, kind="stable"))[coded.codes]
    borrowed = at_least
    while True:
        pool: Flags = turn <= borrowed
        if pool.all() or criteria.take(pool).passes(Coded.alike(pool.sum()))[0]:
            return pool
        borrowed += 1 + borrowed // 4


def split_down(rows: Lattice, criteria: Criteria) -> Integers:
    """A group for each row. Each stratum must pass as one group, which is where this starts."""
    result = np.zeros(len(rows), dtype=np.int64)
    active, groups, numbered = np.arange(len(rows)), rows.strata(), 0
    while len(active):
        result[active] = numbered + groups.codes
        numbered += groups.size
        part, part_criteria = rows.take(active), criteria.take(active)
        best_gain, best_parts = np.zeros(groups.size), np.zeros(len(active), dtype=np.int32)
        for column, levels in enumerate(part.common_levels(groups)):
            if not levels.any():
                continue
            parts, gain = _split(part, part_criteria, groups, column, levels)
            best_parts = np.where((gain > best_gain)[groups.codes], parts.codes, best_parts)
            best_gain = np.maximum(gain, best_gain)
        divided = (best_gain > 0)[groups.codes]
        groups = combine([groups.take(divided), Coded(best_parts[divided], len(active))])
        active = active[divided]
    return densify(result, numbered).codes


def _split(
    rows: Lattice, criteria: Criteria, groups: Coded, column: int, levels: Integers
) -> tuple[Coded, Floats]:
    """Each group's parts one level down in `column`, and the loss that they would save.

    Parts that fail stay together at the old level, helped if need be by the smallest that passes.
    """
    costs = rows.trees[column].costs
    labels = rows.labels(column, np.maximum(levels - 1, 0))
    children = combine([groups, Coded(labels, len(costs))])
    parents = groups.codes[children.representatives()]

    def divide() -> tuple[Coded, Floats]:
        parts = combine(
            [groups, Coded(np.where(stays[children.codes], 0, labels + 1), len(costs) + 1)]
        )
        return parts, sum_by(groups.codes, ~criteria.passes(parts)[parts.codes], groups.size)

    stays = ~criteria.passes(children)
    parts, failing = divide()
    helpers = np.flatnonzero(~stays & (failing[parents] > 0))
    if len(helpers):
        helpers = helpers[np.argsort(children.counts()[helpers], kind="stable")]
        stays[helpers[np.unique(parents[helpers], return_index=True)[1]]] = True
        parts, failing = divide()
    saved = (costs[rows.labels(column, levels)] - costs[labels]) * ~stays[children.codes]
    return parts, np.where(failing > 0, 0, sum_by(groups.codes, saved, groups.size))
