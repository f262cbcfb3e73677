"""Anonymised tables, and the search for a recipe."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from veilstat.api.result import HeldFiles, Result, request_of
from veilstat.api.tables import Frame, MemoryTable, ReadableTable
from veilstat.core.columns import find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.core.reports.safe_csv import csv_text
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.grid import plan_trials
from veilstat.sdc.anonymize.public_report import PUBLIC_REPORT_FILE, public_report
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.release import release
from veilstat.sdc.anonymize.report import release_report, search_report
from veilstat.sdc.anonymize.schemas import AnonymizeResult
from veilstat.sdc.anonymize.search import search as score_trials
from veilstat.sdc.anonymize.search_schemas import SearchRequest, SearchResult

_CANDIDATE_FIELDS = (
    "number", "description", "k", "risk", "scored_by", "loss", "meets_target", "on_front",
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
    **fields: Any,
) -> Result[Frame]:
    """Apply a recipe. `data` has the released rows, in random order.

    With a `privacy_unit`, k counts people and not rows. `keys` are masking keys, by name.
    `fields` are those of `Recipe`, such as `keep`, `weight` and `target`.
    """
    recipe, source, files = (
        request_of(Recipe, steps=steps, **fields),
        MemoryTable(table),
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


def search(
    table: Frame,
    *,
    quasi_identifiers: Sequence[str],
    target: Mapping[str, Any],
    privacy_unit: str | None = None,
    **fields: Any,
) -> Result[Frame]:
    """Score many recipes against a target such as `{"k": 5}`.

    Each candidate's `recipe` holds the keywords for `anonymize`. `fields` are those of
    `SearchRequest`, such as `sensitive`, `keep` and `grid`.
    """
    request = request_of(
        SearchRequest, quasi_identifiers=quasi_identifiers, target=target, **fields
    )
    source, files = MemoryTable(table), HeldFiles()
    found = Result(source, search_table(source, request, privacy_unit, files), files)
    if privacy_unit is not None:  # or `anonymize` would count rows where the search counted people
        for candidate in (
            found.result["best"] or found.result["closest"],
            *found.result["candidates"],
        ):
            candidate["recipe"]["privacy_unit"] = privacy_unit
    return found


def anonymize_table(
    table: ReadableTable,
    recipe: Recipe,
    unit: str | None,
    keys: Mapping[str, bytes],
    out: Destination,
    warnings: Sequence[str] = (),
) -> AnonymizeResult:
    released = release(_read(table, recipe, unit, keys), recipe, out)
    released.result.warnings += warnings
    out.write(REPORT_FILE, release_report(released).html())
    out.write(PUBLIC_REPORT_FILE, public_report(released.recipe, released.result).html())
    return released.result


def search_table(
    table: ReadableTable, request: SearchRequest, unit: str | None, out: Destination
) -> SearchResult:
    trials = plan_trials(request, table.columns)
    result = score_trials(_read(table, trials[0].recipe, unit, {}), request, trials, out.progress)
    rows = [[getattr(one, field) for field in _CANDIDATE_FIELDS] for one in result.candidates]
    out.write("candidates.csv", csv_text(_CANDIDATE_FIELDS, rows))
    out.write(REPORT_FILE, search_report(request, result).html())
    return result


def _read(
    table: ReadableTable, recipe: Recipe, unit: str | None, keys: Mapping[str, bytes]
) -> SourceTable:
    if unit is not None:
        find_column(table.columns, str(unit), field="privacy_unit")
    needed = {unit, *(name for _, name in recipe.named_columns())}
    rows = table.read([column.name for column in table.columns if column.name in needed])
    return SourceTable(table.name, table.version, rows.combine_chunks(), unit, keys)
