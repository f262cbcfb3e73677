"""A query on the caller's own database. It runs here, so the service never sees the address."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import IO, TYPE_CHECKING

from veilstat_client.errors import UnreadableSource

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_BATCH_ROWS = 5000


@dataclass(frozen=True)
class DatabaseQuery:
    """The rows of `sql` on the database at a SQLAlchemy `url`, as a table to upload."""

    url: "str | URL" = field(repr=False)  # it may hold a password
    sql: str

    def write(self, file: IO[bytes]) -> None:
        """Streams the rows into `file`, in a transaction that is never committed."""
        sql = self.sql.strip().rstrip("; \t\r\n")
        with _connected(self.url) as connection:
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            if (connection.dialect.name, connection.dialect.driver) == ("postgresql", "psycopg"):
                from veilstat_client.postgres import copy_as_parquet

                copy_as_parquet(connection.connection.driver_connection, sql, file)
            else:
                _fetch_as_json_lines(connection, sql, file)


@contextmanager
def _connected(url: "str | URL") -> Iterator["Connection"]:
    try:
        import sqlalchemy

        try:
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        except sqlalchemy.exc.NoSuchModuleError:
            raise UnreadableSource(
                f"SQLAlchemy has no dialect {sqlalchemy.make_url(url).drivername!r}. Install it, "
                "or correct the start of the URL, as in postgresql:// or mysql+pymysql://."
            ) from None
        except (sqlalchemy.exc.ArgumentError, ValueError):  # their text may quote a password
            raise UnreadableSource(
                "The database's address is not a SQLAlchemy URL, such as "
                "postgresql://USER@HOST/DATABASE or sqlite:///FILE."
            ) from None
        path = engine.url.database if engine.name == "sqlite" else None
        if path and "uri" not in engine.url.query and not Path(path).is_file():
            raise UnreadableSource(f"There is no file {path}.")  # SQLite would create it
        try:
            with engine.connect() as connection:
                yield connection
        except (sqlalchemy.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            cause = str(getattr(error, "orig", error)).strip()
            raise UnreadableSource(f"The query failed, so nothing was sent: {cause}") from None
    except ModuleNotFoundError as error:
        raise UnreadableSource(
            f"Reading this database needs the module {error.name}. Install "
            "veilstat-client[database] and the database's driver."
        ) from None


def _fetch_as_json_lines(connection: "Connection", sql: str, file: IO[bytes]) -> None:
    """Drivers do not agree on how to name a column's type, so each value carries its own."""
    streaming = connection.execution_options(stream_results=True, no_parameters=True)
    result = streaming.exec_driver_sql(sql)
    if not result.returns_rows:
        raise UnreadableSource("The statement is not a query. Give a SELECT.")
    names: Sequence[str] = [*result.keys()]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise UnreadableSource(f"Two columns are called {repeated[0]!r}. Rename one with AS.")
    encode = json.JSONEncoder(default=_plain, ensure_ascii=False, separators=(",", ":")).encode
    for rows in result.partitions(_BATCH_ROWS):
        records = (encode(dict(zip(names, row, strict=True))) for row in rows)
        file.write(("\n".join(records) + "\n").encode())
    if not file.tell():
        raise UnreadableSource("The query gave no rows.")


def _plain(value: object) -> object:
    match value:
        case Decimal() if value.is_finite() and int(value.as_tuple().exponent) >= 0:
            return int(value)
        case Decimal():
            return float(value)
        case timedelta():
            return value.total_seconds()
        case bytes() | bytearray() | memoryview():
            return "\\x" + value.hex()
    return str(value)
