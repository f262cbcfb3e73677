"""Finds and opens the tables that a dataset's links lead to, and public tables beside them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
from sqlalchemy import Connection, select

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.values import Value
from veilstat.engines.link_checks import count_repeated, keys_with_units
from veilstat.engines.links import WarehouseSession
from veilstat.engines.relations import public_values
from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.joins.steps import Node
from veilstat.privacy.policy import Policy
from veilstat_server.datasets.catalog import Dataset, Version, find_dataset
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.policies import load_policy, required_policy_id
from veilstat_server.datasets.storage import open_version
from veilstat_server.settings import Settings


@dataclass(frozen=True)
class PinnedTable:
    dataset: Dataset
    version: Version
    policy_id: str
    policy: Policy
    """As it is stored."""

    @classmethod
    def latest(cls, connection: Connection, dataset: Dataset) -> "PinnedTable":
        policy_id = required_policy_id(dataset)
        return cls(dataset, dataset.latest, policy_id, load_policy(connection, policy_id))


def tables_above(connection: Connection, policy: Policy) -> dict[str, PinnedTable]:
    """From the parent to the root. Only their latest versions are known to have unique keys."""
    found: dict[str, PinnedTable] = {}
    while link := policy.rules.link:
        parent = find_dataset(connection, link.to)
        if parent is None or link.to in found:
            raise Conflict(f"A link leads to {link.to!r}, which has just changed or gone.")
        found[link.to] = PinnedTable.latest(connection, parent)
        policy = found[link.to].policy
    return found


def tables_below(connection: Connection, name: str) -> list[PinnedTable]:
    """Those that link straight to it."""
    names = connection.scalars(select(datasets.c.name).filter_by(parent=name).order_by("name"))
    children = (find_dataset(connection, child) for child in names.all())
    return [PinnedTable.latest(connection, child) for child in children if child]


def refuse_if_linked(dataset: Dataset) -> None:
    """For the owner's checks of a noisy release against the rows."""
    if dataset.root:
        raise InvalidRequest(
            "These checks do not follow links. Run them on a table with its own unit."
        )


def linked_columns(connection: Connection, name: str, policy: Policy) -> set[str]:
    """A table's columns at either end of a link."""
    links = (child.policy.rules.link for child in tables_below(connection, name))
    own = policy.rules.link.columns if policy.rules.link else ()
    return {*own, *(key for link in links if link for key in link.keys)}


def unit_column(connection: Connection, name: str, policy: Policy) -> str | None:
    """The table's own column that holds the privacy unit, if it has one."""
    if policy.rules.link is None:
        return policy.rules.privacy_unit
    above = {other: table.policy for other, table in tables_above(connection, policy).items()}
    return Warehouse(above | {name: policy}).own_unit(name)


def warehouse_of(tables: Iterable[PinnedTable], settings: Settings | None = None) -> Warehouse:
    """With `settings`, plans may read its public tables."""
    by_name = {table.dataset.name: table for table in tables}
    policies = {name: table.policy for name, table in by_name.items()}
    public = {name: table.version for name, table in by_name.items() if table.policy.rules.public}
    return Warehouse(policies, PublicTables(settings, policies, public) if settings else None)


@contextmanager
def open_warehouse(
    settings: Settings, warehouse: Warehouse, table: str, versions: Mapping[str, Version]
) -> Iterator[WarehouseSession]:
    with ExitStack() as opened:
        sessions = {}
        for name, version in versions.items():
            sessions[name] = opened.enter_context(open_version(settings, version))
            sessions[name].widen(version.columns, warehouse.policies[name].columns)
        yield WarehouseSession.of(warehouse, table, sessions)


@dataclass(frozen=True)
class PublicTables:
    settings: Settings
    policies: Mapping[str, Policy]
    versions: Mapping[str, Version]
    """Of the public tables alone."""

    def is_key(self, table: str, columns: frozenset[str]) -> bool:
        return _is_key(self.settings, self.versions[table], columns)

    def values(
        self, node: Node, value: Expression, where: Expression | None, most: int
    ) -> tuple[Value | None, ...] | None:
        """No private table is opened."""
        warehouse, first = Warehouse(self.policies), next(iter(self.versions))
        with open_warehouse(self.settings, warehouse, first, self.versions) as session:
            return public_values(session, node, value, where, most)


@lru_cache(maxsize=1024)
def _is_key(settings: Settings, version: Version, columns: frozenset[str]) -> bool:
    with open_version(settings, version) as session:
        return not count_repeated(session, version.columns, sorted(columns))


def parent_units(settings: Settings, policy: Policy, above: Mapping[str, PinnedTable]) -> pa.Table:
    """For the owner's checks: the keys that the policy's link can match, and the unit of each."""
    parent, versions = next(iter(above)), {name: table.version for name, table in above.items()}
    with open_warehouse(settings, warehouse_of(above.values()), parent, versions) as session:
        return keys_with_units(session, policy.rules.link.keys if policy.rules.link else ())
