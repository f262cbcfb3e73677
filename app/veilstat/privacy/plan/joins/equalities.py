"""Finds the columns that conditions equate."""

from collections.abc import Iterable
from itertools import combinations, permutations

from veilstat.core.columns import Column
from veilstat.privacy.plan.expressions import (
    Call,
    Expression,
    Operation,
    conjuncts,
)
from veilstat.privacy.plan.joins.steps import (
    Pairs,
)
from veilstat.privacy.plan.joins.units import TrackedRows

_LONGEST_CHAIN = 8


def _equated(test: Expression) -> frozenset[Column] | None:
    match test:
        case Call(Operation.EQUAL, (Column() as a, Column() as b)) if a.type is b.type:
            return frozenset((a, b))
    return None


def implied_equalities(test: Expression) -> set[frozenset[Column]]:
    """Those that hold wherever the test does: in an OR, those of every branch."""
    match test:
        case Call(Operation.AND, operands):
            return set().union(*map(implied_equalities, operands))
        case Call(Operation.OR, operands):
            return set.intersection(*map(implied_equalities, operands))
    return {both} if (both := _equated(test)) else set()


def with_chains(equalities: set[frozenset[Column]]) -> set[frozenset[Column]]:
    """With those that follow from short chains, as a = c does from a = b and b = c."""
    classes: dict[Column, frozenset[Column]] = {}
    for both in sorted(equalities, key=lambda pair: sorted(column.name for column in pair)):
        merged = both.union(*(classes.get(column, ()) for column in both))
        if len(merged) <= _LONGEST_CHAIN:
            classes |= dict.fromkeys(merged, merged)
    pairs = (pair for equal in set(classes.values()) for pair in combinations(equal, 2))
    return equalities | set(map(frozenset, pairs))


def equated_pairs(
    left: TrackedRows, right: TrackedRows, equalities: set[frozenset[Column]]
) -> Pairs:
    found = (
        (a, b)
        for both in equalities
        for a, b in permutations(both, 2)
        if a in left.node.columns and b in right.node.columns
    )
    return tuple(sorted(found, key=lambda pair: (pair[0].name, pair[1].name)))


def without_pairs(conditions: Iterable[Expression], pairs: Pairs) -> list[Expression]:
    used = set(map(frozenset, pairs))
    return [test for item in conditions for test in conjuncts(item) if _equated(test) not in used]
