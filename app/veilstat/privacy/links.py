"""Tables that share one privacy unit through declared links, and public tables beside them.

A link's keys are unique and present in the table that it leads to. So a row leads to at most one
row of the root, and belongs to that row's unit. A row that leads to none is in no release.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from veilstat.core.columns import Column
from veilstat.core.values import Value
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.joins.steps import Node
from veilstat.privacy.policy import Policy

MAX_HOPS = 8
UNIT_NAME = " unit"  # names in files are trimmed, so no column has this one

KeyName = tuple[str, tuple[str, ...]]
"""A table and some of its columns, any value of which belongs to one unit."""


class PublicRows(Protocol):
    """Reads public tables alone, so a plan may rest on it before the charge."""

    def is_key(self, table: str, columns: frozenset[str]) -> bool:
        """Whether no two rows have the same values, all present, in these columns."""

    def values(
        self, node: Node, value: Expression, where: Expression | None, most: int
    ) -> tuple[Value | None, ...] | None:
        """Those that occur, in order. None if there are over `most`."""


@dataclass(frozen=True)
class Warehouse:
    """The tables that a release names, and all that their links lead to. They have one root."""

    policies: Mapping[str, Policy]
    public_rows: PublicRows | None = None

    @property
    def root(self) -> str:
        [name] = (n for n, p in self.policies.items() if not (p.rules.link or p.rules.public))
        return name

    @property
    def unit(self) -> Column | None:
        """The hidden column with which each private row is stamped."""
        own = self.policies[self.root].unit
        return own and Column(UNIT_NAME, own.type)

    @property
    def unit_key(self) -> KeyName:
        return self.root, (self.policies[self.root].rules.privacy_unit or "",)

    def unique_keys(self, table: str) -> set[tuple[str, ...]]:
        links = (policy.rules.link for policy in self.policies.values())
        return {tuple(sorted(link.keys)) for link in links if link and link.to == table}

    def unit_keys(self, table: str) -> set[tuple[KeyName, tuple[str, ...]]]:
        """Columns that determine a row's unit, each with the key whose values they hold."""
        rules = self.policies[table].rules
        found = {((table, key), key) for key in self.unique_keys(table)}
        if rules.privacy_unit is not None:
            found.add((self.unit_key, (rules.privacy_unit,)))
        if link := rules.link:
            own = dict(zip(link.keys, link.columns, strict=True))
            found |= {
                (key, tuple(own[name] for name in names))
                for key, names in self.unit_keys(link.to)
                if own.keys() >= set(names)
            }
        return found

    def own_unit(self, table: str) -> str | None:
        """The table's column that holds the privacy unit, if it has one."""
        holders = (own[0] for key, own in self.unit_keys(table) if key == self.unit_key)
        return min(holders, default=None)

    def policy_of(self, table: str) -> "WarehousePolicy":
        """For releases. A linked table gains the unit as its last column."""
        policy = self.policies[table]
        fields = vars(policy)
        if policy.rules.link and (unit := self.unit):
            fields = fields | {"columns": (*policy.columns, unit), "unit": unit}
        return WarehousePolicy(**fields, warehouse=self, own_unit=self.own_unit(table))


@dataclass(frozen=True)
class WarehousePolicy(Policy):
    """A table's policy, with those of the other tables that the release reads."""

    warehouse: Warehouse = field(compare=False)
    own_unit: str | None
