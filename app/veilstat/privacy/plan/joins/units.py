"""Tracks the columns that say whose row it is, and refuses what would mix people."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from veilstat.core.columns import Column
from veilstat.core.errors import InvalidRequest
from veilstat.privacy.links import KeyName
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import (
    Expression,
)
from veilstat.privacy.plan.joins.steps import (
    Node,
    Pairs,
    row_columns,
)


@dataclass(frozen=True)
class TrackedRows:
    """The rows of `node` that meet all `conditions`."""

    node: Node
    tables: tuple[str, ...]
    conditions: tuple[Expression, ...] = ()
    unit_keys: frozenset[tuple[KeyName, tuple[Column, ...]]] = frozenset()
    """Columns that determine a row's unit, each with the key whose values they hold."""
    optional: frozenset[Column] = frozenset()
    """Columns that a LEFT JOIN may have left null."""

    def __str__(self) -> str:
        return " with ".join(map(repr, dict.fromkeys(self.tables)))

    @property
    def filter(self) -> Expression | None:
        return operations.all_of(*self.conditions)

    @property
    def present_unit_keys(self) -> set[tuple[KeyName, tuple[Column, ...]]]:
        return {item for item in self.unit_keys if self.optional.isdisjoint(item[1])}

    def where(self, *conditions: Expression) -> "TrackedRows":
        return replace(self, conditions=(*self.conditions, *conditions))

    def has(self, expression: Expression) -> bool:
        return row_columns(expression) <= self.node.columns


def _shared_keys(left: TrackedRows, right: TrackedRows) -> Iterator[Pairs]:
    for key, own in left.unit_keys:
        for other_key, other in right.unit_keys:
            if key == other_key:
                yield tuple(zip(own, other, strict=True))


def mixes_people(
    left: TrackedRows, right: TrackedRows, pairs: Pairs, act: str
) -> InvalidRequest | None:
    if not right.node.is_private:
        return None
    if not left.node.is_private:
        return InvalidRequest(
            f"{act} {right} would let one person decide about many rows of the public {left}. "
            "Start from the private table, join the public one to it, and GROUP BY the public "
            "columns: every public group then appears, with or without rows."
        )
    shared = list(_shared_keys(left, right))
    if any(set(pairs) >= set(needed) for needed in shared):
        return None
    ways = sorted(" AND ".join(f"{a.name} = {b.name}" for a, b in needed) for needed in shared)
    advice = (
        f"It must include {ways[0]}, in every branch of an OR."
        if ways
        else "They share no key of a declared link, so join the tables between them too, or ask "
        "about each on its own."
    )
    return InvalidRequest(f"{act} {right} would mix different people's rows with {left}. {advice}")


def whose_row(rows: TrackedRows) -> str:
    names = sorted(", ".join(c.name for c in own) for _, own in rows.present_unit_keys)
    if not names:
        return "It needs a column that says whose row it is."
    return f"Whose row it is follows from {' or from '.join(dict.fromkeys(names))}."
