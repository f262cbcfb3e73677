"""A table of made-up rows that the query engine reads just as it would the real one."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from app.db.schema import new_id
from app.engines.connection import storage_name
from app.engines.duck import DuckSession, engine_for
from app.files.stored import TABLE, building, workspace
from app.policy.policy import Policy
from app.rehearsal.rows import made_up_column
from app.settings import Settings


@contextmanager
def made_up_session(settings: Settings, policy: Policy, rows: int) -> Iterator[DuckSession]:
    """None of the dataset's files is attached to it."""
    columns = {
        storage_name(position): made_up_column(policy, column, rows)
        for position, column in enumerate(policy.columns)
    }
    with workspace(settings) as work:
        file = work / f"{new_id()}.duckdb"
        with building(file, [], work, settings) as connection:
            connection.register("made_up", pa.table(columns))
            connection.execute(f"CREATE TABLE {TABLE} AS FROM made_up")
        with engine_for(settings).session([file]) as session:
            yield session
