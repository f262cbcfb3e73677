"""A table of made-up rows that the query engine reads just as it would the real one."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import pyarrow as pa

from veilstat.dp.rehearsal.rows import made_up_column
from veilstat.engines.connection import storage_name
from veilstat.engines.duck import DuckSession, engine_for
from veilstat.engines.settings import EngineSettings
from veilstat.ingest.stored import TABLE, building, workspace
from veilstat.privacy.policy import Policy


@contextmanager
def made_up_session(settings: EngineSettings, policy: Policy, rows: int) -> Iterator[DuckSession]:
    """None of the dataset's files is attached to it."""
    columns = {
        storage_name(position): made_up_column(policy, column, rows)
        for position, column in enumerate(policy.columns)
    }
    with workspace(settings) as work:
        file = work / f"{uuid4().hex}.duckdb"
        with building(file, [], work, settings) as connection:
            connection.register("made_up", pa.table(columns))
            connection.execute(f"CREATE TABLE {TABLE} AS FROM made_up")
        with engine_for(settings).session([file]) as session:
            yield session
