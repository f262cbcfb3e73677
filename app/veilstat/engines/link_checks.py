"""Exact counts about links and keys, for the owner's checks."""

from collections.abc import Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection
from sqlglot import exp

from veilstat.core.columns import Column, find_column
from veilstat.engines.connection import storage_name
from veilstat.engines.duck import DuckSession
from veilstat.engines.links import UNIT, WarehouseSession, cell_of, select_from, stamped_rows
from veilstat.engines.session import Session, Statement
from veilstat.privacy.policy import Policy


def keys_with_units(session: WarehouseSession, key: Sequence[str]) -> pa.Table:
    """Exactly: `k0`, `k1` and so on, and `unit`, for each row of the table that releases read."""
    cells = [cell_of(session.warehouse.policies[session.table], name) for name in key]
    stamped = stamped_rows(session.warehouse, session.stored_rows, session.table, cells)
    return session.run(Statement(stamped)).rename_columns(
        [*(f"k{n}" for n in range(len(key))), UNIT]
    )


def beside_units(connection: DuckDBPyConnection, rows: str, policy: Policy, units: pa.Table) -> str:
    """A table of a linked table's `rows`, in order, with the unit or null as one more column."""
    connection.register("parent_units", units)
    connection.execute(
        f"CREATE OR REPLACE TEMPORARY TABLE beside_units AS SELECT own.* EXCLUDE (place), "  # noqa: S608
        f"unit AS {storage_name(len(policy.columns))} "
        f"FROM (SELECT row_number() OVER () AS place, * FROM {rows}) AS own "
        f"LEFT JOIN parent_units ON {_has_parent(policy)} ORDER BY place"
    )
    return "beside_units"


def count_unlinked(session: DuckSession, policy: Policy, units: pa.Table) -> int:
    """Exactly how many rows match none of the keys in `units`."""
    session.connection.register("parent_units", units)
    rows = f"{session.rows().sql('duckdb')} ANTI JOIN parent_units ON {_has_parent(policy)}"
    [(count,)] = session.connection.execute(f"SELECT count(*) FROM {rows}").fetchall()  # noqa: S608
    return int(count)


def _has_parent(policy: Policy) -> str:
    names = policy.rules.link.columns if policy.rules.link else ()
    return " AND ".join(f"{cell_of(policy, name)} = k{n}" for n, name in enumerate(names))


def count_repeated(session: Session, stored: Sequence[Column], key: Sequence[str]) -> int:
    """Exactly how many values of the key, with no part missing, are in more than one row."""
    cells = [exp.column(storage_name(stored.index(find_column(stored, name)))) for name in key]
    present = exp.select(*cells).from_(session.rows(), copy=False)
    present = present.where(*(cell.is_(exp.Null()).not_() for cell in cells), copy=False)
    repeated = present.group_by(*cells).having("COUNT(*) > 1")
    return session.one_row(Statement(select_from(repeated, exp.Count(this=exp.Star()))))[0]
