"""The steps that replace values by labels: `generalize`, `suppress` and `k_anonymize`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded, code_column
from veilstat.core.conversion import is_ordered
from veilstat.core.equivalence import count_people
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft, with_columns
from veilstat.sdc.anonymize.hierarchies import Hierarchy
from veilstat.sdc.anonymize.kanonymity.criteria import Criteria, Sensitive, code_sensitive
from veilstat.sdc.anonymize.kanonymity.full_domain import generalise_columns
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice, Tree
from veilstat.sdc.anonymize.kanonymity.local import recode_locally

_MOST_LISTED_VALUES = 50_000


def generalize(draft: Draft, step: steps.Generalize) -> None:
    for name in step.columns:
        hierarchy = Hierarchy.build(name, draft.table[name], step.hierarchies.get(name))
        level = step.level.get(name, 1) if isinstance(step.level, dict) else step.level
        top = len(hierarchy.levels) - 1
        if level >= top:
            draft.notes.append(
                f"Level {level} of {name!r} is at or above its top: all cells are *."
            )
        _relabel(draft, name, hierarchy, _tree(draft, name, hierarchy), min(level, top))


def reach_k(draft: Draft, step: steps.Suppress | steps.KAnonymize) -> None:
    hierarchies = {
        name: Hierarchy.flat(draft.table[name])
        if isinstance(step, steps.Suppress)
        else Hierarchy.build(name, draft.table[name], step.hierarchies.get(name))
        for name in step.columns
    }
    trees = {name: _tree(draft, name, hierarchy) for name, hierarchy in hierarchies.items()}
    criteria = _criteria(draft, step)
    values = np.array([hierarchy.leaves.codes for hierarchy in hierarchies.values()])
    rows = Lattice(_weighted(trees, step.importance), values, criteria.weights)

    kept = np.ones(len(rows), dtype=np.bool_)
    if isinstance(step, steps.KAnonymize) and step.recoding == "global":
        found = generalise_columns(rows, criteria, int(step.max_dropped * len(rows) + 1e-9))
        levels, kept = found.node, found.kept
        chosen = ", ".join(f"{name} {at}" for name, at in zip(step.columns, levels, strict=True))
        quality = "No others lose less" if found.optimal else "There were too many to try them all"
        draft.notes.append(f"The levels are: {chosen}. {quality}.")
    else:
        levels = recode_locally(rows, criteria)
    for name, level in zip(step.columns, levels, strict=True):
        _relabel(draft, name, hierarchies[name], trees[name], level)
    if not kept.all():
        draft.dropped_rows += int(np.count_nonzero(~kept))
        draft.take(kept)


def require_people(groups: Coded, units: Coded | None, k: int, where: str = "The table") -> None:
    if (people := int(count_people(groups, units).min())) < k:
        raise InvalidRequest(
            f"{where} has only {count(people, 'person', 'people')}, so k = {k} cannot be reached. "
            "Choose a smaller k."
        )


def _criteria(draft: Draft, step: steps.ReachK) -> Criteria:
    wanted = step.l is not None or step.t is not None
    columns = [draft.table[name] for name in step.sensitive if wanted]
    criteria = Criteria(
        step.k,
        np.ones(draft.table.num_rows, dtype=np.int64),
        draft.units,
        [Sensitive(*code_sensitive(column), is_ordered(column)) for column in columns],
        step.l,
        step.l_kind,
        step.t,
    )
    everybody = Coded.alike(draft.table.num_rows)
    require_people(everybody, criteria.units, step.k)
    for name, sensitive in zip(step.sensitive, criteria.sensitive, strict=False):
        if not replace(criteria, sensitive=[sensitive]).passes(everybody).all():
            raise InvalidRequest(
                f"Even the whole table has less {step.l_kind} diversity in {name!r} than "
                f"l = {step.l:g}. Empty and suppressed cells do not count, and each person counts "
                "under one value. Choose a smaller l."
            )
    return criteria


def _tree(draft: Draft, name: str, hierarchy: Hierarchy) -> Tree:
    leaves = hierarchy.leaves
    if name not in draft.label_losses or name in draft.added:
        return hierarchy.tree(np.ones(leaves.size, dtype=np.int64), leaves.size)
    originals = code_column(draft.source.table[name]).take(draft.origins)
    return hierarchy.tree(count_people(leaves, originals), originals.size)


def _weighted(trees: Mapping[str, Tree], importance: Mapping[str, float]) -> list[Tree]:
    weights = np.array([importance.get(name, 1.0) for name in trees])
    shares = weights / weights.max()
    return [Tree(t.paths, t.costs * share) for t, share in zip(trees.values(), shares, strict=True)]


def _relabel(
    draft: Draft, name: str, hierarchy: Hierarchy, tree: Tree, levels: Integers | int
) -> None:
    losses = tree.costs[tree.paths[levels, hierarchy.leaves.codes]]
    draft.label_losses[name] = np.maximum(losses, draft.label_losses.get(name, 0))
    if not np.any(levels):
        return
    labels = hierarchy.labels(levels)
    draft.set({name: labels})
    draft.truth = with_columns(draft.truth, {name: labels})
    draft.transitions.pop(name, None)
    if len(hierarchy.levels) > 2 and hierarchy.leaves.size <= _MOST_LISTED_VALUES:
        rows = zip(*map(pa.Array.to_pylist, hierarchy.levels[:-1]), strict=True)
        draft.hierarchies.setdefault(name, list(rows))
