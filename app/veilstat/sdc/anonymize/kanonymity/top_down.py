"""Splitting groups along their hierarchies for as long as every part passes."""

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, combine, densify, sum_by
from veilstat.sdc.anonymize.kanonymity.criteria import Criteria
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice


def split_down(rows: Lattice, criteria: Criteria) -> Integers:
    """A group for each row. The rows must pass as one group, which is where this starts."""
    result = np.zeros(len(rows), dtype=np.int64)
    active, groups, numbered = np.arange(len(rows)), Coded(np.zeros(len(rows), np.int32), 1), 0
    while len(active):
        result[active] = numbered + groups.codes
        numbered += groups.size
        part, part_criteria = rows.take(active), criteria.take(active)
        best_gain, best_parts = np.zeros(groups.size), np.zeros(len(active), dtype=np.int32)
        for column, levels in enumerate(part.common_levels(groups)):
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
