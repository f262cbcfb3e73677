"""Structural zeros: the combinations that the data rule out, such as a married child.

A model gives every outcome some probability. Where a combination is absent although chance would
have produced it many times, it is taken to be impossible, and is never drawn.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, cross_tabulate
from veilstat.sdc.synthesis.variables import Variable

_SURPRISE = 10.0
"""An absence counts when chance would explain it less than once in e ** this many times."""
_LEAST_ROWS = 10


@dataclass(frozen=True)
class Applicability:
    """A tree over several columns that tells exactly which rows have `level`."""

    level: int
    tree: Any
    always: Flags
    never: Flags


@dataclass(frozen=True)
class Zeros:
    size: int
    pairs: dict[int, Flags]
    """By a predictor's position, the most telling first: each of its levels' possible outcomes."""
    patterns: list[Applicability]

    @classmethod
    def learn(
        cls,
        predictors: list[Variable],
        columns: list[Integers],
        target: Variable,
        levels: Integers,
        structural: set[str],
    ) -> Self:
        """What follows from a `structural` predictor, such as size, holds however rare it is."""
        pairs, strength = {}, {}
        for position, (predictor, column) in enumerate(zip(predictors, columns, strict=True)):
            table = cross_tabulate([Coded(column, predictor.size), Coded(levels, target.size)])
            impossible = _absences(table, predictor) | _absences(table.T, target).T
            if predictor.name in structural and _is_function(table):
                impossible |= (table == 0) & table.any(axis=1, keepdims=True)
            if impossible.any():
                pairs[position] = ~impossible
                strength[position] = table.sum(axis=1) @ impossible @ table.sum(axis=0)
        ranked = sorted(pairs, key=strength.__getitem__, reverse=True)
        zeros = cls(target.size, {position: pairs[position] for position in ranked}, [])
        for level in np.flatnonzero(target.inapplicable):
            if not zeros._settles(columns, levels, int(level)):
                zeros.patterns.extend(_applicability(columns, levels, int(level)))
        return zeros

    def possible(self, columns: list[Integers], allowed: Flags) -> Flags:
        """Each row's possible levels, among those `allowed`. It has one if any is allowed."""
        allowed = np.broadcast_to(allowed, (len(columns[0]), self.size))
        flags = allowed.copy()
        for mask in self._masks(columns):
            flags &= mask
        # Earlier draws can form a new combination that leaves nothing. Weaker zeros then yield.
        if len(stuck := np.flatnonzero(~flags.any(axis=1))):
            kept = allowed[stuck]
            for mask in self._masks([column[stuck] for column in columns]):
                kept &= mask | ~(kept & mask).any(axis=1, keepdims=True)
            flags[stuck] = kept
        return flags

    def _masks(self, columns: list[Integers]) -> Iterator[Flags]:
        for pattern in self.patterns:
            leaves = pattern.tree.apply(np.column_stack(columns).astype(np.float32))
            is_level = np.arange(self.size) == pattern.level
            yield np.where(is_level, ~pattern.never[:, None], ~pattern.always[:, None])[leaves]
        for position, table in self.pairs.items():
            yield table.take(columns[position], axis=0)

    def _settles(self, columns: list[Integers], levels: Integers, level: int) -> bool:
        """Whether one predictor alone decides who has the level."""
        has = levels == level
        for position, table in self.pairs.items():
            only = table[:, level] & (table.sum(axis=1) == 1)
            if np.array_equal(only[columns[position]], has) and (only == table[:, level]).all():
                return True
        return False


def _is_function(table: Floats) -> bool:
    """Whether each row of a table of counts has one column, beyond what chance explains."""
    table = table[table.any(axis=1)]
    shares = table.sum(axis=0)[table.argmax(axis=1)] / table.sum()
    evidence = (table.sum(axis=1) - 1) @ -np.log(shares)
    return bool(np.count_nonzero(table) == len(table) and evidence >= 3 * _SURPRISE)


def _absences(table: Floats, variable: Variable) -> Flags:
    """The impossible cells of a table of counts whose rows are the levels of `variable`."""
    sizes, totals = table.sum(axis=1), table.sum(axis=0)
    empty = table == 0
    # The log of the probability that one row misses each column, and that it hits it.
    shares = np.clip(totals / totals.sum(), 1e-12, 1 - 1e-12)
    miss, hit = -np.log1p(-shares), -np.log(shares)
    impossible: Flags = empty & (np.outer(sizes, miss) >= _SURPRISE)

    single = (~empty).sum(axis=1) == 1
    outcome = table.argmax(axis=1)
    evidence = np.where(single, (sizes - 1) * hit[outcome], 0)
    certain = (evidence >= _SURPRISE) & (sizes >= _LEAST_ROWS)
    if variable.ordered:
        ranked = np.flatnonzero(~np.isnan(variable.lows))
        for run in (ranked, ranked[::-1]) if len(ranked) else ():
            unseen = np.cumsum(table[run], axis=0) == 0
            impossible[run] |= unseen & ((sizes[run] @ unseen) * miss >= _SURPRISE)
            first = outcome[run[np.argmax(sizes[run] > 0)]]
            alike = run[np.cumsum(sizes[run] - table[run, first]) == 0]
            if sizes[alike].sum() >= max(_LEAST_ROWS, _SURPRISE / hit[first]):
                certain[alike] |= sizes[alike] > 0
    impossible |= empty & certain[:, None]
    return impossible


def _applicability(columns: list[Integers], levels: Integers, level: int) -> list[Applicability]:
    has = levels == level
    if min(has.sum(), (~has).sum()) < _LEAST_ROWS:
        return []
    design = np.column_stack(columns).astype(np.float32)
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=16, min_samples_leaf=_LEAST_ROWS // 2, random_state=0
    ).fit(design, has)
    leaves = Coded(tree.apply(design), tree.tree_.node_count)
    without, having = cross_tabulate([leaves, Coded(has.astype(np.intp), 2)]).T
    # A tree looks for pure leaves, so they need more evidence, unless it leaves no row unexplained.
    needed = 0 if not np.any(without * having) else 2 * _SURPRISE
    always = (without == 0) & (having * -np.log(has.mean()) > needed)
    never = (having == 0) & (without * -np.log1p(-has.mean()) > needed)
    return [Applicability(level, tree, always, never)] if always.any() or never.any() else []
