"""Copies all state from one database to another, of either kind."""

from sqlalchemy import Connection, MetaData, Table, delete, exc, func, insert, inspect, select

from veilstat.core.errors import Conflict
from veilstat_server.auth.db import clients
from veilstat_server.db.database import Database
from veilstat_server.db.migrate import migrate
from veilstat_server.startup import require_durability

_BATCH_ROWS = 500


def prepare_target(target: Database) -> None:
    """Refuses a database that is in use before migrating it, which would break its service."""
    require_durability(target)
    with target.read() as connection:
        _require_unused(connection)
    migrate(target)


def copy_state(source: Connection, target: Connection) -> None:
    """Both have the same schema. `source` must not change; `target` must be in a write."""
    _require_unused(target)
    # Read from the databases themselves, so that no feature's table can be forgotten.
    originals, copies = _tables(source), _tables(target)
    for copy in copies.sorted_tables:
        if copy.name not in originals.tables:
            continue  # not Veilstat's: an extension's, say
        target.execute(delete(copy))  # what the migrations put there
        _copy_rows(source, originals.tables[copy.name], target, copy)
        _continue_numbering(target, copy)


def _require_unused(target: Connection) -> None:
    if inspect(target).has_table(clients.name) and target.scalar(select(clients.c.id).limit(1)):
        raise Conflict("The target database is in use already. Name a new, empty one.")


def _tables(connection: Connection) -> MetaData:
    found = MetaData()
    found.reflect(connection)
    return found


def _copy_rows(source: Connection, original: Table, target: Connection, copy: Table) -> None:
    with source.execute(select(original).execution_options(stream_results=True)) as rows:
        for batch in rows.mappings().partitions(_BATCH_ROWS):
            try:
                target.execute(insert(copy), [dict(row) for row in batch])
            except exc.DataError as error:
                cause = type(error.orig).__name__
                raise Conflict(f"The target cannot store a row of {copy.name}: {cause}.") from None


def _continue_numbering(target: Connection, table: Table) -> None:
    """SQLite goes on from the highest id by itself. PostgreSQL's counter has to be told."""
    if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, serial.name)
        target.execute(select(func.setval(sequence, func.max(serial))))
