"""The columns of a file that tie a person's rows together, and whom a few rows then single out."""

import numpy as np
import pyarrow as pa

from veilstat.core.coding import Coded
from veilstat.core.equivalence import count_people, groups_of, households_of
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft, SourceTable
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.schemas import TiedRows
from veilstat.sdc.anonymize.steps import Effect
from veilstat.sdc.description.vocabulary import TRACKED_ID, as_words
from veilstat.sdc.risk.unicity import unicity

_MOST_ROWS = 0.5


def tied_rows(recipe: Recipe, draft: Draft, released: pa.Table) -> list[TiedRows]:
    """A row is known by its quasi-identifiers, but for those that were randomised."""
    keys, found = {*recipe.key_columns()} - recipe.randomised(), []
    for name in released.column_names:
        if name in recipe.released() and (groups := _tied_by(name, recipe, draft, released)):
            known = [n for n in _beside(name, recipe, released) if n in keys and n != name]
            owners = draft.units or households_of(draft.truth, name)
            is_owned = count_people(groups, owners).max() == 1
            measured = unicity(groups, groups_of(released, known), owners if is_owned else None)
            # Where no column is known, a lone id would count as singled out.
            shares = measured.singled_out if known else [0.0] * len(measured.singled_out)
            found.append(TiedRows(column=name, singled_out=shares, exact=measured.exact))
    return found


def _tied_by(name: str, recipe: Recipe, draft: Draft, released: pa.Table) -> Coded | None:
    is_id, units = _is_id(name, recipe, draft.source), draft.units
    if not is_id and (units is None or name == draft.source.description.household):
        return None
    groups = households_of(released, name)
    if groups.size == released.num_rows:
        return None
    return groups if is_id or _is_personal(groups, units) else None


def _is_id(name: str, recipe: Recipe, source: SourceTable) -> bool:
    """Whether the column is taken for the id of somebody who may have several rows."""
    unit, description = source.privacy_unit, source.description
    if name in recipe.changed(Effect.COARSENS) or (unit is not None and source.units is None):
        return False
    if name == description.household and unit is not None:
        # A household's rows are its members, unless the unit shows that a member has several.
        return name != unit
    if name in description.named("identifier"):
        return True
    column = description.get(name)
    if unit is not None or (column and "role" in column.stated and name != description.household):
        return name == unit
    # Nothing says whose the rows are, so any pseudonym may be a person's.
    pseudonyms = {*recipe.changed(Effect.REPLACES)} - {description.household, *recipe.key_columns()}
    return name in pseudonyms or bool(TRACKED_ID.search(as_words(name)))


def _is_personal(groups: Coded, units: Coded | None) -> bool:
    """Whether values recur within one person and no other, as a device's number does."""
    sizes = groups.counts()
    own = (sizes > 1) & (count_people(groups, units) == 1)
    return bool(np.sum(sizes[own]) > _MOST_ROWS * len(groups.codes))


def _beside(name: str, recipe: Recipe, released: pa.Table) -> list[str]:
    """The columns that are in the same file as this one."""
    if not isinstance(last := recipe.steps[-1], steps.Decompose):
        return [*released.column_names]
    rest = [one for one in released.column_names if one not in last.consulted()]
    files = (columns for columns in (rest, *last.tables.values()) if name in columns)
    return [*dict.fromkeys(one for columns in files for one in columns)]
