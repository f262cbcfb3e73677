"""A table that an engine holds, as a computation is handed it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import pyarrow as pa

from veilstat.core.columns import Column, find_column
from veilstat.core.description import KnownColumns
from veilstat.engines.abilities import EngineKind
from veilstat.engines.exact import read_columns
from veilstat.engines.session import Session


@dataclass(frozen=True)
class StoredTable:
    name: str
    version: int
    columns: tuple[Column, ...]
    engine: EngineKind
    open: Callable[[], AbstractContextManager[Session]]
    """Opening reads no row."""
    known: KnownColumns = field(default_factory=KnownColumns)

    def read(self, names: Sequence[str] | None = None) -> pa.Table:
        """The exact rows in the table's order, for its owner alone. All columns by default."""
        wanted = self.columns
        if names is not None:
            wanted = tuple(find_column(self.columns, name) for name in dict.fromkeys(names))
        with self.open() as session:
            return read_columns(session, self.columns, wanted)

    def head(self, rows: int) -> pa.Table:
        """The first rows, with all columns."""
        with self.open() as session:
            return read_columns(session, self.columns, self.columns, rows)
