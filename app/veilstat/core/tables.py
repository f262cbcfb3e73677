"""A table as exact computations read it."""

from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa

from veilstat.core.columns import Column
from veilstat.core.description import KnownColumns


class ReadableTable(Protocol):
    """A version of a dataset, or a table in memory."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def columns(self) -> Sequence[Column]: ...
    @property
    def known(self) -> KnownColumns: ...
    def read(self, names: Sequence[str]) -> pa.Table: ...
    def head(self, rows: int) -> pa.Table: ...
