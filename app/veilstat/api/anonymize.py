"""Anonymised tables, and the search for a recipe."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from veilstat.api.result import COLUMNS_FILE, HeldFiles, Result, request_of
from veilstat.api.tables import Frame, MemoryTable, Statements
from veilstat.core.errors import InvalidRequest
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.core.reports.safe_csv import csv_text
from veilstat.core.tables import ReadableTable
from veilstat.sdc.anonymize.grid import plan_trials, with_ids, with_keys
from veilstat.sdc.anonymize.public_report import PUBLIC_REPORT_FILE, public_report
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.release import release
from veilstat.sdc.anonymize.report import release_report, search_report
from veilstat.sdc.anonymize.roles import preview_table, read_source, with_weight
from veilstat.sdc.anonymize.schemas import AnonymizeResult
from veilstat.sdc.anonymize.search import search as score_trials
from veilstat.sdc.anonymize.search_schemas import SearchRequest, SearchResult

_CANDIDATE_FIELDS = (
    "number", "description", "k", "risk", "scored_by", "loss", "meets_target", "on_front",
    "tone", "verdict", "sampled_rows",
)  # fmt: skip
_NEW_KEY = (
    "The key {!r} was made for this call alone. To reverse or repeat what it did, keep the "
    "result's `keys`, and pass them as `keys`."
)


def anonymize(
    table: Frame,
    *,
    steps: Sequence[Mapping[str, Any]],
    privacy_unit: str | None = None,
    keys: Mapping[str, bytes] | None = None,
    description: Statements | None = None,
    **fields: Any,
) -> Result[Frame]:
    """Apply a recipe. `data` has the released rows, in random order.

    With a `privacy_unit`, k counts people and not rows. `keys` are masking keys, by name.
    `fields` are those of `Recipe`, such as `keep`, `weight` and `target`.
    """
    recipe, source, files = (
        request_of(Recipe, steps=steps, **fields),
        MemoryTable(table, description=description),
        HeldFiles(),
    )
    recipe.check(source.columns)
    used, warnings = {}, []
    for name, must_exist in sorted({*recipe.key_uses()}):
        if keys is None and not must_exist:
            used[name] = secrets.token_bytes(32)
            warnings.append(_NEW_KEY.format(name))
        elif isinstance(key := (keys or {}).get(name), bytes) and len(key) in (16, 24, 32):
            used[name] = key
        else:
            raise InvalidRequest(f"keys must have {name!r}, as 16, 24 or 32 bytes.", field="keys")
    result = anonymize_table(source, recipe, privacy_unit, used, files, warnings)
    return Result(source, result, files, used, recipe=recipe)


def preview(
    table: Frame,
    *,
    steps: Sequence[Mapping[str, Any]],
    privacy_unit: str | None = None,
    description: Statements | None = None,
    **fields: Any,
) -> Result[Frame]:
    """The columns that `anonymize` would release, in `data`, and what would become of each."""
    recipe = request_of(Recipe, steps=steps, **fields)
    source, files = MemoryTable(table, description=description), HeldFiles()
    recipe.check(source.columns)
    found = preview_table(source, recipe, privacy_unit)
    rows = [dict(column) | {"methods": ", ".join(column.methods)} for column in found.columns]
    files.write(COLUMNS_FILE, pa.Table.from_pylist(rows))
    return Result(source, found, files)


def search(
    table: Frame,
    *,
    quasi_identifiers: Sequence[str] | None = None,
    target: Mapping[str, Any],
    privacy_unit: str | None = None,
    description: Statements | None = None,
    **fields: Any,
) -> Result[Frame]:
    """Score many recipes against a target such as `{"k": 5}`.

    Each candidate's `recipe` holds the keywords for `anonymize`. `fields` are those of
    `SearchRequest`, such as `sensitive`, `keep` and `grid`.
    """
    if quasi_identifiers is not None:
        fields["quasi_identifiers"] = quasi_identifiers
    request = request_of(SearchRequest, target=target, **fields)
    source, files = MemoryTable(table, description=description), HeldFiles()
    request = with_keys(request, source.columns, source.known)
    found = Result(source, search_table(source, request, privacy_unit, files), files)
    # `anonymize` must see the table as the search saw it.
    context = {"privacy_unit": privacy_unit, "description": description}
    chosen = found.result["best"] or found.result["closest"]
    for candidate in (chosen, *found.result["candidates"]):
        candidate["recipe"] |= {name: value for name, value in context.items() if value}
    return found


def anonymize_table(
    table: ReadableTable,
    recipe: Recipe,
    unit: str | None,
    keys: Mapping[str, bytes],
    out: Destination,
    warnings: Sequence[str] = (),
) -> AnonymizeResult:
    recipe = with_weight(recipe, table)
    released = release(read_source(table, recipe, unit, keys), recipe, out)
    released.result.warnings += warnings
    out.write(REPORT_FILE, release_report(released).html())
    out.write(PUBLIC_REPORT_FILE, public_report(released.recipe, released.result).html())
    return released.result


def search_table(
    table: ReadableTable, request: SearchRequest, unit: str | None, out: Destination
) -> SearchResult:
    request = with_weight(request, table)
    source = read_source(table, plan_trials(request, table.columns)[0].recipe, unit)
    request = with_ids(request, source.description)
    trials = plan_trials(request, table.columns, source.description)
    result = score_trials(source, table.columns, request, trials, out.progress)
    rows = [[getattr(one, field) for field in _CANDIDATE_FIELDS] for one in result.candidates]
    out.write("candidates.csv", csv_text(_CANDIDATE_FIELDS, rows))
    out.write(REPORT_FILE, search_report(request, result).html())
    return result
