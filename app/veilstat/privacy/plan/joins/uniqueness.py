"""Which columns tell a unit's rows apart, from the links and public tables alone."""

from collections.abc import Iterable

from veilstat.core.columns import Column
from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan.joins.steps import (
    Grouped,
    KeyJoin,
    Node,
    Stacked,
    Stored,
)


def is_unique(warehouse: Warehouse, node: Node, columns: Iterable[Column]) -> bool:
    """Whether no two rows of one unit, masked ones too, have the same present values there."""
    own = node.columns.intersection(columns)
    match node:
        case Stored():
            names = frozenset(name for column, name in node.names if column in own)
            return _is_stored_key(warehouse, node, names)
        case KeyJoin():
            if node.is_to_one and is_unique(warehouse, node.source, own):
                return True
            is_null_if_unmatched = not own.isdisjoint(node.other.columns)
            return (
                node.is_from_one and is_null_if_unmatched and is_unique(warehouse, node.other, own)
            )
        case Grouped():
            return own >= node.distinct_on
        case Stacked():
            return False
    return is_unique(warehouse, node.source, own)


def _is_stored_key(warehouse: Warehouse, node: Stored, names: frozenset[str]) -> bool:
    if not node.is_private:
        public = warehouse.public_rows
        return bool(names and public and public.is_key(node.table, names))
    unit = warehouse.unit_key
    known = names.union(*(own for key, own in warehouse.unit_keys(node.table) if key == unit))
    return any(known >= set(key) for key in warehouse.unique_keys(node.table))


def never_null(node: Node) -> frozenset[Column]:
    """The columns that no join has filled with nulls, even in masked rows."""
    if isinstance(node, Stored):
        return node.columns
    return frozenset() if isinstance(node, Stacked) else never_null(node.source)
