"""The files of a release, and reading them back as their recipient will."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.safe_csv import write_csv
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft
from veilstat.sdc.anonymize.methods.replacement import random_tokens
from veilstat.sdc.anonymize.recipe import EXACT_TOKENS_FILE, RECORD_ID, TOKENS_FILE, Recipe

DATA_FILE = "data.csv"
LINKS_FILE = "private-links.csv"


def released_columns(recipe: Recipe, draft: Draft) -> list[str]:
    wanted = {*recipe.released(), *draft.added} - recipe.removed()
    return [name for name in draft.table.column_names if name in wanted]


def write_release(recipe: Recipe, draft: Draft, path_of: Callable[[str], Path]) -> pa.Table:
    """Write every file, and return the released columns as the files have them."""
    table = draft.table.select(released_columns(recipe, draft))
    for name, side_table in draft.side_tables.items():
        write_csv(side_table, path_of(name))
        if name == TOKENS_FILE:  # CSV changes text that could pass for a formula, such as +49 30.
            pyarrow.parquet.write_table(side_table, path_of(EXACT_TOKENS_FILE))
    if not isinstance(last := recipe.steps[-1], steps.Decompose):
        return _write_and_read(table, path_of(DATA_FILE))

    if RECORD_ID in table.column_names:
        raise InvalidRequest(f"decompose adds a column {RECORD_ID!r}. Rename the one in the data.")
    rest = [name for name in table.column_names if name not in last.consulted()]
    links: dict[str, pa.Array] = {}
    read_back: dict[str, pa.ChunkedArray] = {}
    for part, columns in {"data": rest, **last.tables}.items():
        # Each table has ids and an order of its own: the links alone can join them.
        links[part], order = random_tokens(table.num_rows), draft.rng.permutation(table.num_rows)
        rows = table.select(columns).add_column(0, RECORD_ID, links[part]).take(order)
        path = path_of(DATA_FILE if part == "data" else f"table-{part}.csv")
        written = _write_and_read(rows, path).take(np.argsort(order))
        read_back |= {name: written[name] for name in columns}
    write_csv(pa.table(links), path_of(LINKS_FILE))
    return pa.table(read_back)


def _write_and_read(table: pa.Table, path: Path) -> pa.Table:
    write_csv(table, path)
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=table.column_names, skip_rows_after_names=1, block_size=2**24
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=table.schema, null_values=[""], strings_can_be_null=True
        ),
    )
