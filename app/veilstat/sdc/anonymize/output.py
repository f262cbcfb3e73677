"""The files of a release, and reading them back as their recipient will."""

import numpy as np
import pyarrow as pa

from veilstat.core.errors import InvalidRequest
from veilstat.core.output import DATA_FILE, Destination
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft
from veilstat.sdc.anonymize.methods.replacement import random_tokens
from veilstat.sdc.anonymize.recipe import EXACT_TOKENS_FILE, RECORD_ID, TOKENS_FILE, Recipe

LINKS_FILE = "private-links.csv"


def released_columns(recipe: Recipe, draft: Draft) -> list[str]:
    wanted = {*recipe.released(), *draft.added} - recipe.removed()
    return [name for name in draft.table.column_names if name in wanted]


def write_release(recipe: Recipe, draft: Draft, out: Destination) -> pa.Table:
    """Write every file, and return the released columns as the files have them."""
    table = draft.table.select(released_columns(recipe, draft))
    for name, side_table in draft.side_tables.items():
        out.write(name, side_table)
        if name == TOKENS_FILE:  # CSV changes text that could pass for a formula, such as +49 30.
            out.write(EXACT_TOKENS_FILE, side_table)
    if not isinstance(last := recipe.steps[-1], steps.Decompose):
        out.write(DATA_FILE, table)
        return out.read_back(DATA_FILE, table.schema)

    if RECORD_ID in table.column_names:
        raise InvalidRequest(f"decompose adds a column {RECORD_ID!r}. Rename the one in the data.")
    rest = [name for name in table.column_names if name not in last.consulted()]
    links: dict[str, pa.Array] = {}
    read_back: dict[str, pa.ChunkedArray] = {}
    for part, columns in {"data": rest, **last.tables}.items():
        # Each table has ids and an order of its own: the links alone can join them.
        links[part], order = random_tokens(table.num_rows), draft.rng.permutation(table.num_rows)
        rows = table.select(columns).add_column(0, RECORD_ID, links[part]).take(order)
        file = DATA_FILE if part == "data" else f"table-{part}.csv"
        out.write(file, rows)
        written = out.read_back(file, rows.schema).take(np.argsort(order))
        read_back |= {name: written[name] for name in columns}
    out.write(LINKS_FILE, pa.table(links))
    return pa.table(read_back)
