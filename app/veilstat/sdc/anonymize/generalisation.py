"""The steps that replace values by labels: recoding, generalisation and suppression."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded, code_column, code_values, combine
from veilstat.core.conversion import (
    NUMBER_PATTERN,
    is_number,
    is_ordered,
    to_numbers,
    to_text,
    to_weights,
)
from veilstat.core.equivalence import count_people
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft, with_columns
from veilstat.sdc.anonymize.hierarchies import Hierarchy
from veilstat.sdc.anonymize.kanonymity.criteria import (
    SUPPRESSED,
    Criteria,
    Sensitive,
    code_sensitive,
)
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice, Tree
from veilstat.sdc.anonymize.strata import generalise_within, protectable, recode_within
from veilstat.sdc.written_values import locate

_MOST_LISTED_VALUES = 50_000


def generalize(draft: Draft, step: steps.Generalize) -> None:
    for name in step.columns:
        hierarchy = _hierarchy(draft, step, name)
        level = step.level.get(name, 1) if isinstance(step.level, dict) else step.level
        top = len(hierarchy.levels) - 1
        if level >= top:
            draft.notes.append(
                f"Level {level} of {name!r} is at or above its top: all cells are *."
            )
        _relabel(draft, name, hierarchy, _tree(draft, name, hierarchy), min(level, top))


def recode(draft: Draft, step: steps.Recode) -> None:
    bands = pa.array(step.labels or _band_names(step), pa.string())
    for name in step.columns:
        leaves, values = code_values(draft.table[name])
        if not is_number(values):
            raise InvalidRequest(
                f"The column {name!r} does not hold numbers at this point of the recipe. "
                "Use merge_categories, or put this step before the one that recodes it."
            )
        numbers = to_numbers(values)
        band_of = partial(np.digitize, bins=step.breaks, right=step.closed == "right")
        bottom, top = draft.tails.get(name, (-np.inf, np.inf))
        if band_of(bottom) > 0 or band_of(top) < len(step.breaks):
            raise InvalidRequest(
                f"A break lies beyond where {name!r} was top or bottom coded, so people would "
                "be put in the wrong band. Remove that break, or the coding."
            )
        labels = bands.take(pa.array(band_of(numbers), mask=np.isnan(numbers)))
        _replace(draft, name, Hierarchy.of_labels(leaves, values, labels))


def merge_categories(draft: Draft, step: steps.MergeCategories) -> None:
    listed = [(value, new) for new, values in step.groups.items() for value in values]
    unseen = {value for value, _ in listed}
    for name in step.columns:
        leaves, values = code_values(draft.table[name])
        merged: dict[int, str] = {}
        places = locate(name, values, [value for value, _ in listed])
        for place, (value, new) in zip(places, listed, strict=True):
            if place is not None:
                unseen.discard(value)
                if merged.setdefault(place, new) != new:
                    raise InvalidRequest(f"{value!r} is in two groups. Choose one.")
        # A category that the file's labels know of need not occur.
        unseen -= {None, *chain(*draft.value_labels.get(name, {}).items())}
        labels = [merged.get(at, text) for at, text in enumerate(to_text(values).to_pylist())]
        _replace(draft, name, Hierarchy.of_labels(leaves, values, pa.array(labels, pa.string())))
    if unseen:
        raise InvalidRequest(
            f"No row has the value {min(map(str, unseen))!r}. Check its spelling, or leave it out."
        )


def reach_k(
    draft: Draft, step: steps.ReachK, weight: str | None = None, *, strata: Coded | None = None
) -> None:
    hierarchies = {
        name: _hierarchy(draft, step, name)
        if isinstance(step, steps.KAnonymize)
        else Hierarchy.flat(draft.table[name])
        for name in step.columns
    }
    trees = {name: _tree(draft, name, hierarchy) for name, hierarchy in hierarchies.items()}
    criteria = _criteria(draft, step)
    if isinstance(step, steps.SuppressToRisk):
        criteria = _with_risk(criteria, draft, step.risk, weight)
    if strata and not (usable := protectable(criteria, strata)).all():
        draft.drop(~usable)
        draft.notes.append(
            "Some households were left out, since their size or columns set them apart however "
            "the rest is masked."
        )
        return reach_k(draft, step, weight, strata=combine([strata.take(usable)]))
    values = np.array([hierarchy.leaves.codes for hierarchy in hierarchies.values()])
    rows = Lattice(_weighted(trees, step.importance), values, criteria.weights)

    kept = np.ones(len(rows), dtype=np.bool_)
    if isinstance(step, steps.KAnonymize) and step.recoding == "global":
        found = generalise_within(rows, criteria, strata, int(step.max_dropped * len(rows) + 1e-9))
        levels, kept = found.node, found.kept
        chosen = ", ".join(f"{name} {at}" for name, at in zip(step.columns, levels, strict=True))
        quality = "No others lose less" if found.optimal else "There were too many to try them all"
        draft.notes.append(f"The levels are: {chosen}. {quality}.")
    else:
        levels = recode_within(rows, criteria, strata, draft.rng)
    for name, level in zip(step.columns, levels, strict=True):
        _relabel(draft, name, hierarchies[name], trees[name], level)
        for follower in step.linked.get(name, ()):
            _blank_with(draft, follower, hierarchies[name], level)
    if not kept.all():
        draft.drop(~kept)
    return None


def blank_failing(draft: Draft, step: steps.ReachK, groups: Coded, strata: Coded | None) -> None:
    """Suppress whole classes until all pass, where l and t were judged by one row of each group."""
    criteria, strata = _criteria(draft, step), strata or Coded.alike(draft.table.num_rows)
    while True:
        columns = [draft.table[name] for name in step.columns]
        classes = combine([strata, *map(code_column, columns)])
        first = classes.representatives()
        failing = ~criteria.passes(classes) | (count_people(classes, groups) < step.k)
        shown = [to_text(column.take(first)).fill_null("") for column in columns]
        is_blank = np.all([np.array(pc.equal(cells, SUPPRESSED)) for cells in shown], axis=0)
        chosen = failing & ~is_blank
        if not chosen.any():  # Each blank class that fails takes in the smallest of its stratum.
            stratum = strata.codes[first]
            others = np.flatnonzero(np.isin(stratum, stratum[failing]) & ~is_blank)
            others = others[np.argsort(classes.counts()[others], kind="stable")]
            chosen[others[np.unique(stratum[others], return_index=True)[1]]] = True
        if not chosen.any():
            return
        for name in step.columns:
            flat = Hierarchy.flat(draft.table[name])
            levels = chosen[classes.codes].astype(np.intp)
            _relabel(draft, name, flat, _tree(draft, name, flat), levels)
            for follower in step.linked.get(name, ()):
                _blank_with(draft, follower, flat, levels)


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


def _with_risk(criteria: Criteria, draft: Draft, risk: float, weight: str | None) -> Criteria:
    everybody = Coded.alike(draft.table.num_rows)
    if weight in draft.table.column_names:
        criteria = replace(criteria, risk=risk, sampling_weights=to_weights(draft.table, weight))
    else:
        criteria = replace(criteria, k=max(criteria.k, math.ceil(round(1 / risk, 9))))
    if not criteria.passes(everybody).all():
        raise InvalidRequest(
            f"Even with every cell suppressed, the risk would be above {risk:g}. Choose a higher "
            "one, or name the sampling weights as `weight`."
        )
    return criteria


def _hierarchy(draft: Draft, step: steps.Generalize | steps.KAnonymize, name: str) -> Hierarchy:
    return Hierarchy.build(
        name, draft.table[name], step.hierarchies.get(name), draft.tails.get(name)
    )


def _band_names(step: steps.Recode) -> list[str]:
    breaks = [f"{value:.15g}" for value in step.breaks]
    first, inner, last = ("<{}", "[{}, {})", ">={}")
    if step.closed == "right":
        first, inner, last = ("<={}", "({}, {}]", ">{}")
    middle = [inner.format(*ends) for ends in pairwise(breaks)]
    return [first.format(breaks[0]), *middle, last.format(breaks[-1])]


def _replace(draft: Draft, name: str, hierarchy: Hierarchy) -> None:
    _relabel(draft, name, hierarchy, _tree(draft, name, hierarchy), 1)


def _blank_with(draft: Draft, name: str, leader: Hierarchy, levels: Integers | int) -> None:
    """Suppress a column wherever its leader is suppressed, or shows less than it did."""
    shown = leader.labels(levels).fill_null("")
    hidden = pc.or_(
        pc.not_equal(shown, leader.labels(0).fill_null("")), pc.equal(shown, SUPPRESSED)
    )
    flat = Hierarchy.flat(draft.table[name])
    _relabel(draft, name, flat, _tree(draft, name, flat), np.array(hidden).astype(np.intp))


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
    if known := draft.value_labels.get(name):
        draft.value_labels[name] = known | _merged_labels(known, hierarchy, levels)
    if len(hierarchy.levels) > 2 and hierarchy.leaves.size <= _MOST_LISTED_VALUES:
        rows = zip(*map(pa.Array.to_pylist, hierarchy.levels[:-1]), strict=True)
        draft.hierarchies.setdefault(name, list(rows))


def _merged_labels(
    known: Mapping[str, str], hierarchy: Hierarchy, levels: Integers | int
) -> dict[str, str]:
    """A code that now stands for others takes their labels, as in `widowed / divorced`."""
    merged: dict[str, str] = {}
    values = hierarchy.levels[0].to_pylist()
    for level in np.unique(levels):
        members = defaultdict(list)
        for value, code in zip(values, hierarchy.levels[level].to_pylist(), strict=True):
            if code and (code in known or re.fullmatch(NUMBER_PATTERN, code)):
                members[code].append(value)
        for code, covered in members.items():
            if covered != [code]:
                merged[code] = " / ".join(known.get(one, one or "missing") for one in covered)
    return merged
