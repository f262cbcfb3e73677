"""What every engine offers: one version's rows, and statements run on them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import pyarrow as pa
from sqlglot import exp

from veilstat.core.columns import Column
from veilstat.core.values import Value

MAX_ROWS = 4_000_000_000  # so that a sum of masses fits in 64 bits


@dataclass(frozen=True)
class Statement:
    """A tree with DuckDB's meaning. Running it uses the tree up."""

    select: exp.Query
    parameters: dict[str, Value] = field(default_factory=dict)
    needs_units: bool = False
    """Whether, on a frozen session, it reads the tables that `store_units` makes."""


class UnitSource(Protocol):
    def unit_tables(self, parts: int) -> Mapping[str, Iterable[Statement]]:
        """By name, in the order in which to fill them: a statement for each part of the units."""


class Session(ABC):
    is_frozen: ClassVar[bool]
    """Whether two readings are sure to find the same rows.

    If not, a unit must be weighed in the very pass that sums its rows: weights from an earlier
    reading would not bound the rows that it has gained since.
    """
    streams: ClassVar[bool]
    """Whether `batches` brings rows cheaply enough to drop unwanted groups here, without a join."""
    masks_rows: ClassVar[bool]
    """Whether rows that a request filters out do the same work as others, with a weight of 0.

    Otherwise a filter that one unit alone passes would switch all later work on and off.
    """

    @abstractmethod
    def rows(self) -> exp.Expr:
        """For a FROM clause. Columns are named and normalised as `connection` describes."""

    @abstractmethod
    def provide(self, name: str, table: pa.Table) -> exp.Table:
        """Lets later statements join a small table, under this name."""

    @abstractmethod
    def run(self, statement: Statement) -> pa.Table: ...

    def widen(self, stored: Sequence[Column], wanted: Sequence[Column]) -> None:  # noqa: B027
        """Makes an earlier version's rows look as a later one has them, if columns can change."""

    def check_size(self) -> None:  # noqa: B027
        """Raises if there are over MAX_ROWS rows, unless that was ruled out on storing them."""

    def store_units(self, source: UnitSource) -> None:  # noqa: B027
        """A frozen session works out a scan's units once, for all of that scan's statements."""

    def embedded(self) -> AbstractContextManager["Session"]:
        """For work on noisy results, which is not worth a cluster's time."""
        return nullcontext(self)

    def batches(self, statement: Statement) -> Iterable[pa.RecordBatch]:
        return list(self.run(statement).to_batches())

    def one_row(self, statement: Statement) -> tuple[int, ...]:
        return tuple(column[0].as_py() for column in self.run(statement).columns)
