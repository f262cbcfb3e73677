"""Stamps the rows of linked tables with their privacy unit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from veilstat.core.columns import Column, find_column
from veilstat.engines.censoring import outside
from veilstat.engines.connection import storage_name
from veilstat.engines.duck import DuckSession
from veilstat.engines.expressions import Sql, integer
from veilstat.engines.session import Session
from veilstat.privacy.links import Warehouse
from veilstat.privacy.policy import Policy

UNIT = "unit"

StoredRows = Callable[[str], Sql]
"""From a table's name to its rows, for a FROM clause."""


@dataclass(kw_only=True)
class WarehouseSession(DuckSession):
    """Its `rows` are those of `table`, with the columns that `Warehouse.policy_of` gives it."""

    warehouse: Warehouse
    table: str
    sessions: Mapping[str, Session] = field(repr=False)
    """One for each table. They keep its files attached, and run nothing."""

    @classmethod
    def of(
        cls, warehouse: Warehouse, table: str, sessions: Mapping[str, DuckSession]
    ) -> "WarehouseSession":
        own = sessions[table]
        return cls(
            own.connection,
            own.databases,
            own.memory_bytes,
            warehouse=warehouse,
            table=table,
            sessions=sessions,
        )

    def widen(self, stored: Sequence[Column], wanted: Sequence[Column]) -> None:
        """Each of `sessions` has been widened."""

    def stored_rows(self, table: str) -> Sql:
        return self.sessions[table].rows()

    def rows(self) -> Sql:
        policy = self.warehouse.policies[self.table]
        if policy.rules.link is None:
            return self.stored_rows(self.table)
        names = list(map(storage_name, range(len(policy.columns))))
        stamped = stamped_rows(self.warehouse, self.stored_rows, self.table, names)
        unit = exp.column(UNIT).as_(storage_name(len(names)))
        return select_from(stamped, *map(exp.column, names), unit).subquery("stamped", copy=False)


def stamped_rows(
    warehouse: Warehouse, stored: StoredRows, table: str, cells: Sequence[str]
) -> exp.Select:
    """The stored columns `cells` and `unit`, of the rows that have a unit and are not censored.

    What is dropped here follows from the policies, and no request can change it.
    """
    policy = warehouse.policies[table]
    select = uncensored_rows(policy, stored(table), cells)
    if link := policy.rules.link:
        keys = [cell_of(warehouse.policies[link.to], key) for key in link.keys]
        equal = (
            exp.column(cell_of(policy, name), "own").eq(exp.column(key, "parent"))
            for name, key in zip(link.columns, keys, strict=True)
        )
        parent = stamped_rows(warehouse, stored, link.to, keys).subquery("parent", copy=False)
        select = select.join(parent, on=exp.and_(*equal), copy=False)
        return select.select(exp.column(UNIT, "parent"), copy=False)
    if policy.unit is None:
        return select.select(integer(0).as_(UNIT), copy=False)
    unit = exp.column(cell_of(policy, policy.unit.name), "own")
    return select.select(unit.as_(UNIT), copy=False).where(unit.is_(exp.Null()).not_(), copy=False)


def uncensored_rows(policy: Policy, rows: Sql, cells: Sequence[str]) -> exp.Select:
    """With no `unit`, so they cannot reach a release until a join along their link gives one."""
    own = exp.select(exp.Star()).from_(rows, copy=False)
    if censor := policy.rules.censor:
        place = (exp.column(cell_of(policy, name)) for name in (censor.latitude, censor.longitude))
        own = own.where(outside(next(place), next(place), [censor.area]), copy=False)
    return select_from(own, *(exp.column(cell, "own") for cell in cells), name="own")


def cell_of(policy: Policy, name: str) -> str:
    return storage_name(policy.columns.index(find_column(policy.columns, name)))


def select_from(rows: exp.Query, *projections: Sql, name: str = "rows_below") -> exp.Select:
    return exp.select(*projections, copy=False).from_(rows.subquery(name, copy=False), copy=False)
