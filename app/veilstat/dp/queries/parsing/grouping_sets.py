"""Expands ROLLUP, CUBE and GROUPING SETS into the sets of keys that they stand for."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice, product

from sqlglot import exp

from veilstat.core.errors import InvalidRequest

MAX_GROUPING_SETS = 200

Keys = list[exp.Expr]


def has_grouping_sets(items: Sequence[exp.Expr]) -> bool:
    return any(isinstance(item, exp.Rollup | exp.Cube | exp.GroupingSets) for item in items)


def grouping_sets(items: Sequence[exp.Expr]) -> list[Keys]:
    """For the items of a GROUP BY: every way to take one set from each."""
    return _limited(_joined(parts) for parts in product(*map(_sets, items)))


def _sets(item: exp.Expr) -> list[Keys]:
    parts = list(map(_keys, item.expressions))
    match item:
        case exp.Rollup():
            return _limited(_joined(parts[:size]) for size in range(len(parts), -1, -1))
        case exp.Cube():
            picks = product((True, False), repeat=len(parts))
            return _limited(_joined(compress(parts, pick)) for pick in picks)
        case exp.GroupingSets():
            return _limited(chain.from_iterable(map(_sets, item.expressions)))
    return [_keys(item)]


def _keys(item: exp.Expr) -> Keys:
    return list(item.expressions) if isinstance(item, exp.Tuple) else [item]


def _joined(parts: Iterable[Keys]) -> Keys:
    return list(chain(*parts))


def _limited(sets: Iterator[Keys]) -> list[Keys]:
    if len(listed := list(islice(sets, MAX_GROUPING_SETS + 1))) > MAX_GROUPING_SETS:
        raise InvalidRequest(f"A query may have {MAX_GROUPING_SETS} grouping sets.")
    return listed
