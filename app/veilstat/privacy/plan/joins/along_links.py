"""Finds the joins that repeat a declared link, and so can give a table's rows their unit."""

from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan.joins.steps import Blanked, KeyJoin, Node, Stored


def table_stamped_by(warehouse: Warehouse, join: KeyJoin) -> Stored | None:
    """The table on the left, if a row has a partner exactly when it has a unit: the partner's.

    The join must equate the link's columns and no others, so that no request decides which rows
    it drops.
    """
    child, parent = _before_public_joins(join.source), _with_all_rows(join.other)
    if not (isinstance(child, Stored) and isinstance(parent, Stored)):
        return None
    link = warehouse.policies[child.table].rules.link
    if link is None or link.to != parent.table:
        return None
    own, keys = dict(child.names), dict(parent.names)
    equated = {(own.get(left), keys.get(right)) for left, right in join.pairs}
    return child if equated == set(zip(link.columns, link.keys, strict=True)) else None


def _before_public_joins(node: Node) -> Node:
    """Any other step needs the unit."""
    while isinstance(node, KeyJoin) and not node.other.is_private:
        node = node.source
    return node


def _with_all_rows(node: Node) -> Node:
    """The lowest step whose rows are all still there, unchanged."""
    while isinstance(node, KeyJoin) or (isinstance(node, Blanked) and not node.blanked):
        node = node.source
    return node
