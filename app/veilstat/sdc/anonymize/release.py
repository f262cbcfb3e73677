"""Applies a recipe and writes its files, which are refused if they miss a stated guarantee."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from veilstat.core.errors import InvalidRequest
from veilstat.core.output import DATA_FILE, Destination
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.assessment import assess, compare, prepare_original
from veilstat.sdc.anonymize.draft import Draft, SourceTable
from veilstat.sdc.anonymize.exports import export
from veilstat.sdc.anonymize.masking import mask
from veilstat.sdc.anonymize.methods.replacement import random_tokens
from veilstat.sdc.anonymize.recipe import EXACT_TOKENS_FILE, RECORD_ID, TOKENS_FILE, Recipe
from veilstat.sdc.anonymize.roles import completed
from veilstat.sdc.anonymize.schemas import AnonymizeResult, Guarantee
from veilstat.sdc.anonymize.verdict import describe_miss
from veilstat.sdc.utility.comparison import Comparison

LINKS_FILE = "private-links.csv"
_PRIVATE_FILES = "The files named private-* undo the protection. Keep them apart from the others."


@dataclass(frozen=True)
class AnonymizedRelease:
    recipe: Recipe
    result: AnonymizeResult
    comparison: Comparison | None
    unchanged: list[str]
    """The columns that are released as they were."""


def release(source: SourceTable, recipe: Recipe, out: Destination) -> AnonymizedRelease:
    def on_step(position: int) -> None:
        out.progress(
            0.7 * position / len(recipe.steps), f"Applying {recipe.steps[position].method}"
        )

    recipe = completed(recipe, source.description)
    draft = mask(source, recipe, on_step)
    out.progress(0.7, "Writing the files")
    wanted = {*recipe.released(), *draft.added} - recipe.removed()
    columns = [name for name in draft.table.column_names if name in wanted]
    written = _write(draft.table.select(columns), recipe, draft, out)
    out.progress(0.8, "Measuring risk and loss")
    comparison = compare(prepare_original(source, recipe), recipe, draft)
    assessment = assess(recipe, draft, written, comparison)
    for one in assessment.guarantees:
        if not (one.met or (recipe.accept_miss and one.source == "target")):
            raise _refusal(one)
    if draft.side_tables or isinstance(recipe.steps[-1], steps.Decompose):
        assessment.warnings.append(_PRIVATE_FILES)
    unchanged = [name for name in columns if name not in draft.written]
    result = AnonymizeResult(
        **dict(assessment),
        dataset=source.dataset,
        version=source.version,
        privacy_unit=source.privacy_unit,
        columns=columns,
        utility=comparison.utility if comparison and recipe.utility == "full" else None,
        notes=[*dict.fromkeys(draft.notes)],
    )
    return AnonymizedRelease(recipe, result, comparison, unchanged)


def _write(table: pa.Table, recipe: Recipe, draft: Draft, out: Destination) -> pa.Table:
    """Write every file, and return the released columns as the files have them."""
    for name, side_table in draft.side_tables.items():
        out.write(name, side_table)
        if name == TOKENS_FILE:  # CSV changes text that could pass for a formula, such as +49 30.
            out.write(EXACT_TOKENS_FILE, side_table)
    if not isinstance(last := recipe.steps[-1], steps.Decompose):
        return _write_shuffled(DATA_FILE, table, recipe, draft, out)

    if RECORD_ID in table.column_names:
        raise InvalidRequest(f"decompose adds a column {RECORD_ID!r}. Rename the one in the data.")
    rest = [name for name in table.column_names if name not in last.consulted()]
    links: dict[str, pa.Array] = {}
    read_back: dict[str, pa.ChunkedArray] = {}
    for part, columns in {"data": rest, **last.tables}.items():
        # Each table has ids and an order of its own: the links alone can join them.
        links[part] = random_tokens(table.num_rows)
        rows = table.select(columns).add_column(0, RECORD_ID, links[part])
        file = DATA_FILE if part == "data" else f"table-{part}.csv"
        written = _write_shuffled(file, rows, recipe, draft, out)
        read_back |= {name: written[name] for name in columns}
    out.write(LINKS_FILE, pa.table(links).take(draft.rng.permutation(table.num_rows)))
    return pa.table(read_back)


def _write_shuffled(
    file: str, table: pa.Table, recipe: Recipe, draft: Draft, out: Destination
) -> pa.Table:
    """The source's order would tell who is who. What is read back is put in that order again."""
    order = draft.rng.permutation(table.num_rows)
    rows = table.take(order)
    out.write(file, rows)
    export(file.removesuffix(".csv"), rows, recipe.formats, draft, out)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return out.read_back(file, rows.schema).take(places)


def _refusal(missed: Guarantee) -> InvalidRequest:
    advice = "A later step has undone it: put that step earlier."
    if missed.source == "target":
        advice = "Make the steps stronger, add k_anonymize, or run a search."
    return InvalidRequest(f"{describe_miss(missed)}, so there is no file. {advice}")
