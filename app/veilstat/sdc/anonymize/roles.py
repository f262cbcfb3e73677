"""A recipe held against the description: what it must add, what it may not do, what it releases."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.coding import distinct_values
from veilstat.core.columns import find_column
from veilstat.core.conversion import to_text
from veilstat.core.description import Description
from veilstat.core.errors import InvalidRequest
from veilstat.core.tables import ReadableTable
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft, SourceTable, with_columns
from veilstat.sdc.anonymize.hierarchy_specs import CategoryHierarchy, CodeHierarchy, HierarchySpec
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.schemas import PlannedColumn, RecipePreview, Treatment
from veilstat.sdc.anonymize.search_schemas import SearchRequest
from veilstat.sdc.anonymize.steps import Effect, Step
from veilstat.sdc.description.households import find_household
from veilstat.sdc.description.proposal import describe_rows, stated_weight
from veilstat.sdc.description.vocabulary import POSTCODE, as_words

_Weighted = TypeVar("_Weighted", Recipe, SearchRequest)


def with_weight(request: _Weighted, table: ReadableTable) -> _Weighted:
    weight = request.weight or stated_weight(table.columns, table.known)
    return request.model_copy(update={"weight": weight})


def read_source(
    table: ReadableTable, recipe: Recipe, unit: str | None, keys: Mapping[str, bytes] | None = None
) -> SourceTable:
    """The columns that the recipe names, described. The household counts even if it names none."""
    if unit is not None:
        find_column(table.columns, str(unit), field="privacy_unit")
    household = recipe.household or find_household(table) or next(iter(recipe.households()), None)
    named = {name for _, name in recipe.named_columns()}
    needed = {unit, household, *named}
    rows = table.read([column.name for column in table.columns if column.name in needed])
    ids = {name: _numbered(rows[name]) for name in {unit, household} - named if name is not None}
    rows = with_columns(rows, ids).combine_chunks()
    description = describe_rows(table, rows, household, unit)
    return SourceTable(table.name, table.version, rows, unit, keys or {}, description)


def _numbered(ids: pa.ChunkedArray) -> pa.Array:
    """An id that is not released only tells people apart, which small numbers do more quickly."""
    places, values = distinct_values(ids)
    return pa.array(places, mask=np.array(values.is_null())[places])


def completed(recipe: Recipe, description: Description) -> Recipe:
    """With what the description adds to it. One that cannot be safe or right is refused."""
    released, keys = recipe.released(), recipe.key_columns()
    unmasked = released - {*recipe.kept(), *recipe.changed(*Effect), *recipe.households()}
    for name in description.named("identifier"):
        if name in unmasked:
            raise identifier_refusal(description, name, "would be released unchanged")
    changes: dict[str, object] = {
        "steps": [_fitted(step, at, description) for at, step in enumerate(recipe.steps)]
    }
    if description.household in unmasked:
        changes["household"] = description.household
    stated = [
        column.name
        for column in description.columns
        if column.role == "quasi_identifier" and "role" in column.stated and column.name in released
    ]
    if stated and not recipe.quasi_identifiers:
        changes["quasi_identifiers"] = [*dict.fromkeys([*keys, *stated])]
    return recipe.model_copy(update=changes)


def _fitted(step: Step, position: int, description: Description) -> Step:
    """Codes are pooled or cut short, and never computed with."""
    codes = [name for name in step.changed() if name in description.codes]
    specs: dict[str, HierarchySpec] = getattr(step, "hierarchies", {})
    for name in codes:
        if step.needs_numbers or getattr(specs.get(name), "kind", None) == "intervals":
            raise InvalidRequest(
                f"{step.method} would compute with {name!r}, whose numbers are the codes of "
                "categories. Use a method for categories or, if they are amounts or counts, state "
                "in the description that its scale is `quantity`.",
                field=f"steps.{position}.columns",
            )
    if codes and isinstance(step, steps.Generalize | steps.KAnonymize):
        defaults = {name: _code_hierarchy(name) for name in codes}
        return step.model_copy(update={"hierarchies": defaults | specs})
    return step


def _code_hierarchy(name: str) -> HierarchySpec:
    if POSTCODE.search(as_words(name)):
        return CodeHierarchy(kind="codes")
    return CategoryHierarchy(kind="categories")


def identifiers_left(recipe: Recipe, draft: Draft) -> list[str]:
    """Those of which a real value is in the file. Only `keep` allows that."""
    source, left = draft.source, []
    safe = {*recipe.changed(Effect.REPLACES), *recipe.households()} & {*draft.written}
    for name in source.description.named("identifier"):
        if name in recipe.released() - safe and _has_any(draft.table[name], source.table[name]):
            if name not in recipe.kept():
                raise identifier_refusal(source.description, name, "still has real values")
            left.append(name)
    return left


def _has_any(released: pa.ChunkedArray, true: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.is_in(to_text(released), to_text(true).drop_null())).as_py())


def identifier_refusal(description: Description, name: str, fault: str) -> InvalidRequest:
    column = description.get(name)
    reason = f" {column.reason}" if column and column.reason else ""
    return InvalidRequest(
        f"{name!r} is a direct identifier and {fault}, so there is no file.{reason} Leave it out, "
        "pseudonymise it, list it in `keep`, or state another role for it in the description."
    )


def preview_table(table: ReadableTable, recipe: Recipe, unit: str | None) -> RecipePreview:
    recipe = with_weight(recipe, table)
    source = read_source(table, recipe, unit)
    recipe = completed(recipe, source.description)
    released, names = recipe.released(), [column.name for column in table.columns]
    planned = []
    for name in [*(name for name in names if name in released), *recipe.added(names)]:
        described = source.description.get(name)
        planned.append(
            PlannedColumn(
                name=name,
                role=described.role if described else "other",
                treatment=_treatment(recipe, name) if name in names else "added",
                methods=[step.method for step in recipe.steps if name in step.changed()],
                by_household=bool(described and described.household_level),
            )
        )
    return RecipePreview(
        dataset=source.dataset,
        version=source.version,
        columns=planned,
        left_out=[name for name in names if name not in released],
    )


def _treatment(recipe: Recipe, name: str) -> Treatment:
    if name in recipe.changed(Effect.REPLACES):
        return "replaced"
    if name in recipe.changed(*Effect):
        return "masked"
    if name in recipe.households() and name not in recipe.keep:
        return "renumbered"
    is_sampled = any(isinstance(step, steps.Sample) for step in recipe.steps)
    is_adjusted = is_sampled or recipe.levels_weights()
    return "reweighted" if name == recipe.released_weight() and is_adjusted else "unchanged"
