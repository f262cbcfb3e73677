"""Connections and cursors. There are no transactions, since nothing is written."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NoReturn, Self

from veilstat_client.client import Client
from veilstat_client.dbapi.errors import (
    InterfaceError,
    NotSupportedError,
    ProgrammingError,
    Warning,
    as_database_errors,
)
from veilstat_client.dbapi.settings import connection_settings, statement_settings
from veilstat_client.dbapi.values import Description, Parameters, Row, as_json, table_of
from veilstat_client.queries import Answer
from veilstat_client.transport import Json


def connect(url: str | None = None, key: str | None = None, **settings: object) -> "Connection":
    """`url` and `key` are as for `Client`. Of the `settings`, `epsilon` is a new query's cost."""
    try:
        checked = connection_settings(settings)
    except ValueError as fault:
        raise InterfaceError(str(fault)) from None
    with as_database_errors():
        return Connection(Client(url, key), checked)


class Connection:
    def __init__(self, client: Client, settings: Json) -> None:
        self.client, self.settings, self.closed = client, settings, False

    def check_open(self) -> None:
        if self.closed:
            raise InterfaceError("The connection is closed.")

    def cursor(self) -> "Cursor":
        self.check_open()
        return Cursor(self)

    def tables(self) -> list[str]:
        """The datasets that the key can query. Free."""
        self.check_open()
        with as_database_errors():
            listed = self.client.datasets.list()
        return sorted(dataset["name"] for dataset in listed if dataset["has_policy"])

    def columns(self, table: str) -> dict[str, str]:
        """The type of each column that the policy makes public, for the owner too. Free."""
        self.check_open()
        with as_database_errors():
            rules = self.client.policies.get(table).get("columns", {})
            columns = self.client.datasets.get(table)["columns"]
        return {c["name"]: c["type"] for c in columns if not rules.get(c["name"], {}).get("hidden")}

    def commit(self) -> None:
        """Does nothing: a charge is committed when it is made, and is never rolled back."""
        self.check_open()

    rollback = commit

    def close(self) -> None:
        self.closed = True
        self.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


class Cursor:
    lastrowid = None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._is_closed = False
        self._reset()

    def _reset(self) -> None:
        self.description: list[Description] | None = None
        self.rowcount = -1
        self.messages: list[tuple[type[Warning], Warning]] = []
        """The last answer's notes."""
        self.answer: Answer | None = None
        """The last answer whole, with its intervals and what was charged."""
        self._rows: Iterator[Row] | None = None

    def execute(self, sql: str, parameters: Parameters | None = None) -> Self:
        """Parameters travel apart from the SQL. A retry after a lost reply is not charged."""
        self._check_open()
        self._reset()
        try:
            fields = statement_settings(sql, self.connection.settings)
        except ValueError as fault:
            raise ProgrammingError(str(fault)) from None
        intervals = fields.pop("intervals", False)
        if parameters is not None:
            fields["parameters"] = as_json(parameters) or None
        with as_database_errors():
            self.answer = self.connection.client.query(sql, **fields)
        self.description, rows = table_of(self.answer, intervals=intervals)
        self.rowcount, self._rows = len(rows), iter(rows)
        self.messages = [(Warning, Warning(note)) for note in self.answer.notes]
        return self

    def executemany(self, sql: str, parameters: Iterable[Parameters]) -> NoReturn:
        raise NotSupportedError("Veilstat writes nothing. Call execute for each query.")

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self)

    def __iter__(self) -> Iterator[Row]:
        self._check_open()
        if self._rows is None:
            raise ProgrammingError("No statement has been answered on this cursor.")
        return self._rows

    def setinputsizes(self, sizes: Any) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        self._is_closed, self._rows = True, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        self.connection.check_open()
        if self._is_closed:
            raise InterfaceError("The cursor is closed.")
