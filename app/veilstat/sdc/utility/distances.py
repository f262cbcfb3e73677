"""Cross-tabulations, and the distances between two of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded, cross_tabulate, table_cells
from veilstat.sdc.utility.schemas import Distances, TableDistances, TableSummary

_WORST_SHOWN = 5


@dataclass(frozen=True)
class Records:
    """A table as each column's category for each row."""

    columns: Sequence[Coded]
    weights: Floats

    def tabulate(self, columns: Sequence[int]) -> Floats:
        return next(self.tabulate_each([columns]))

    def tabulate_each(self, tables: Sequence[Sequence[int]]) -> Iterator[Floats]:
        """Tables in sorted order share the work on all but their last column."""
        weights = None if (self.weights == 1).all() else self.weights
        scratch = np.empty(len(self.weights), dtype=np.intp)
        for first, alike in groupby(tables, key=lambda table: table[:-1]):
            stem = [table_cells([self.columns[at] for at in first])] if first else []
            for table in alike:
                counts = cross_tabulate([*stem, self.columns[table[-1]]], weights, scratch)
                yield counts.reshape([self.columns[at].size for at in table])


def choose_tables(columns: int, order: int, most: int) -> list[tuple[int, ...]]:
    """All tables of `order` columns, or the same random choice of them every time."""
    if math.comb(columns, order) <= 2 * most:
        return list(combinations(range(columns), order))
    random = np.random.default_rng(0)
    chosen: set[tuple[int, ...]] = set()
    while len(chosen) < most:
        chosen.add(tuple(sorted(random.choice(columns, order, replace=False).tolist())))
    return sorted(chosen)


def distances(original: Floats, released: Floats) -> Distances:
    filled = np.flatnonzero(original + released > 0)
    before, after = original.ravel()[filled], released.ravel()[filled]
    total = before.sum()
    after = after * (total / after.sum())
    deviations = np.abs(after - before)
    squared_hellinger = np.square(np.sqrt(after) - np.sqrt(before)).sum() / (2 * total)
    return Distances(
        total_variation=min(1.0, deviations.sum() / (2 * total)),
        hellinger=min(1.0, math.sqrt(squared_hellinger)),
        mean_absolute_deviation=deviations.mean(),
        summed_relative_deviation=(deviations[before > 0] / before[before > 0]).sum(),
    )


def summarise(tables: Sequence[TableDistances], possible: int) -> TableSummary:
    means = {
        measure: float(np.mean([getattr(table, measure) for table in tables]))
        for measure in Distances.model_fields
    }
    worst = sorted(tables, key=lambda table: -table.total_variation)[:_WORST_SHOWN]
    return TableSummary(**means, tables=len(tables), possible_tables=possible, worst=worst)


def association(counts: Floats) -> float:
    """Cramér's V of a two-way table: 0 for independent columns, 1 if one decides the other."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 0.0
    inertia = (np.square(counts) / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    return math.sqrt(max(0.0, inertia) / (min(counts.shape) - 1))
