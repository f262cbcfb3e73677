"""Masks what a household shares alike for all its members, so that none undoes another's.

A released id of a person with several rows ties them together just so, and is treated the same.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.coding import Coded, code_column, combine, densify
from veilstat.core.conversion import is_number, to_numbers
from veilstat.core.equivalence import households_of
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft, SourceTable, with_columns
from veilstat.sdc.anonymize.generalisation import blank_failing
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.steps import Effect, Step
from veilstat.sdc.description.households import first_rows, is_shared

_MOST_DISAGREEING = 0.1
_SIZE_AGREEMENT = 0.9
_ID_SHARE = 0.5

Apply = Callable[[Draft, Step, Coded | None], None]
"""Applies a step to a draft. One that reaches k must do so within each of the given strata."""


@dataclass(frozen=True)
class Grouping:
    """The rows that share an id."""

    column: str
    of_source_row: Coded
    shared: Sequence[str]
    """The columns that belong to the group, and not to each of its rows."""
    is_released: bool
    """Whether the file has the id, or a column that tells the groups apart as well."""
    sizes: Sequence[str]
    """If the id is released, the columns that counting a group's rows would restore."""

    def of_row(self, draft: Draft) -> Coded:
        return densify(self.of_source_row.codes[draft.origins], self.of_source_row.size)

    def size_of_row(self, draft: Draft) -> pa.Array:
        groups = self.of_row(draft)
        return pa.array(groups.counts()[groups.codes])


def groupings_of(source: SourceTable, recipe: Recipe) -> list[Grouping]:
    """The household, and every released id that recurs. The widest comes first."""
    table, description, released = source.table, source.description, recipe.released()
    ids = [name for name in description.named("identifier") if name in released]
    found = []
    for name in [*description.named("household"), *ids]:
        groups = households_of(table, name)
        if groups.size == table.num_rows:
            continue
        others = [column for column in description.columns if not column.is_id]
        shared = [
            column.name
            for column in others
            if (
                is_shared(code_column(table[column.name]), groups)
                if name in ids
                else column.household_level
            )
        ]
        precise = ({*shared} & released) - _coarsened(recipe)
        is_tied = name in released or any(_tells_apart(table[one], groups) for one in precise)
        sizes = [c.name for c in others if is_tied and _is_size(table[c.name], groups)]
        found.append(Grouping(name, groups, shared, is_tied, sizes))
    return sorted(found, key=lambda grouping: grouping.of_source_row.size)


def _coarsened(recipe: Recipe) -> set[str]:
    averaged = (step.columns for step in recipe.steps if isinstance(step, steps.Microaggregate))
    levelled = [str(recipe.released_weight())] * recipe.levels_weights()
    return set(recipe.changed(Effect.COARSENS)).union(levelled, *averaged)


def _tells_apart(column: pa.ChunkedArray, groups: Coded) -> bool:
    """A household's exact income serves as its id, even with noise."""
    return bool(pc.count_distinct(column).as_py() > _ID_SHARE * groups.size)


def _is_size(column: pa.ChunkedArray, groups: Coded) -> bool:
    sizes = groups.counts()[groups.codes]
    return is_number(column) and bool(np.mean(to_numbers(column) == sizes) >= _SIZE_AGREEMENT)


def apply_alike(draft: Draft, step: Step, groupings: Sequence[Grouping], apply: Apply) -> None:
    """Each grouping's columns first, with a row for each group, and then the other columns."""
    is_keyed_shuffle = isinstance(step, steps.Shuffle) and step.key  # undone row by row
    if isinstance(step, steps.SwapRecords):
        household = step.household or draft.source.description.household
        return apply(draft, step.model_copy(update={"household": household}), None)
    is_masking = step.effect in (Effect.COARSENS, Effect.PERTURBS) and not is_keyed_shuffle
    if not (groupings and is_masking and isinstance(step, steps.ColumnStep)):
        return apply(draft, step, None)

    left, settled, sizes = step.columns, list[str](), list[Grouping]()
    for one in groupings if isinstance(step, steps.ReachK) else ():
        if counted := [name for name in left if name in one.sizes]:
            sizes.append(one)
            left, settled = [name for name in left if name not in counted], [*settled, *counted]
            draft.notes.append(
                f"{counted[0]!r} is not masked to reach k: counting the rows of each "
                f"{one.column!r} would restore it."
            )
    _check_linked(step, groupings)
    for grouping in [*groupings, None]:
        own = [name for name in left if grouping is None or name in grouping.shared]
        if own:
            strata = _strata(draft, settled, sizes) if isinstance(step, steps.ReachK) else None
            _apply_part(draft, _narrowed(step, own, settled), grouping, strata, apply)
            left, settled = [name for name in left if name not in own], [*settled, *own]
    return None


def _check_linked(step: Step, groupings: Sequence[Grouping]) -> None:
    for grouping, (name, followers) in product(groupings, getattr(step, "linked", {}).items()):
        if len({column in grouping.shared for column in (name, *followers)}) > 1:
            raise InvalidRequest(
                f"Of {name!r} and the columns linked to it, only some are the same for all rows of "
                f"a {grouping.column!r}, so they cannot be blanked together. List them in columns."
            )


def _strata(draft: Draft, settled: list[str], sizes: Sequence[Grouping]) -> Coded | None:
    columns = [*(draft.table[name] for name in settled), *(one.size_of_row(draft) for one in sizes)]
    return combine(map(code_column, columns)) if columns else None


def _narrowed(step: Step, columns: list[str], settled: list[str]) -> Step:
    """The step for some of its columns, after the `settled` ones."""
    others = {*step.changed()} - {*columns}
    changes: dict[str, object] = {
        option: {name: value for name, value in by_column.items() if name not in others}
        for option, by_column in step
        if isinstance(by_column, dict) and option not in ("groups", "totals")
    }
    if isinstance(step, steps.KAnonymize) and settled:
        changes["max_dropped"] = 0  # to lose some members would undo what was settled
    if isinstance(step, steps.Microaggregate):
        changes["within"] = [*step.within, *settled]
    return step.model_copy(update=changes | {"columns": columns})


def _apply_part(
    draft: Draft, step: Step, grouping: Grouping | None, strata: Coded | None, apply: Apply
) -> None:
    if grouping is None:
        return apply(draft, step, strata)
    for name in getattr(step, "within", ()):
        if name not in grouping.shared:
            raise InvalidRequest(
                f"{step.changed()[0]!r} is masked once for each {grouping.column!r}, so that "
                f"cannot be done within {name!r}, which differs among its rows."
            )
    groups = grouping.of_row(draft)
    firsts = first_rows(groups)
    _check_agreement(draft, step.changed(), grouping.column, groups)
    part, written = copy(draft), len(draft.written)  # the two share their notes and side tables
    part.take(firsts)
    try:
        apply(part, step, strata and strata.take(firsts))
    except InvalidRequest as error:
        raise InvalidRequest(f"Counting each {grouping.column!r} once: {error.detail}") from None

    place = np.full(grouping.of_source_row.size, -1)
    place[grouping.of_source_row.codes[part.origins]] = np.arange(len(part.origins))
    places = place[grouping.of_source_row.codes[draft.origins]]
    if (places < 0).any():
        draft.drop(places < 0)
    part.take(places[places >= 0])
    _adopt(draft, part, [*dict.fromkeys([*step.changed(), *draft.written[written:]])])
    if isinstance(step, steps.ReachK) and (step.l is not None or step.t is not None):
        blank_failing(draft, step, grouping.of_row(draft), strata and strata.take(places >= 0))
    return None


def _check_agreement(draft: Draft, names: list[str], column: str, groups: Coded) -> None:
    for name in names:
        codes = code_column(draft.table[name]).codes
        strays = int(np.count_nonzero(codes != codes[first_rows(groups)][groups.codes]))
        if strays > _MOST_DISAGREEING * len(codes):
            raise InvalidRequest(
                f"{name!r} is described as household-level, but {count(strays, 'row')} differ from "
                f"the first of their {column!r}. Correct the data or the description."
            )
        if strays:
            draft.notes.append(
                f"In {count(strays, 'row')}, {name!r} took the value of the first row of their "
                f"{column!r}, from which it differed."
            )


def _adopt(draft: Draft, part: Draft, names: list[str]) -> None:
    """`part` has the draft's rows, each as its group's."""
    draft.set({name: part.table[name] for name in names if part.table[name] != draft.table[name]})
    draft.truth = with_columns(draft.truth, {name: part.truth[name] for name in names})
    for name in names:
        draft.transitions.pop(name, None)
    draft.transitions |= {name: part.transitions[name] for name in {*names} & {*part.transitions}}
    draft.label_losses |= {n: part.label_losses[n] for n in {*names} & {*part.label_losses}}


def counted_sizes(draft: Draft, groupings: Sequence[Grouping]) -> dict[str, pa.Array]:
    """Household sizes, coded with what an intruder learns by counting the rows of each id."""
    return {
        name: pa.array(combine(map(code_column, (draft.table[name], one.size_of_row(draft)))).codes)
        for one in groupings
        for name in one.sizes
    }
