"""Distance-based record linkage: the risk of perturbed values, of which k says nothing.

The intruder knows a person's true quasi-identifiers and that the person is in the file, and picks
the nearest released record, or one of several equally near. No one distance suits every method, so
three are tried and the most successful counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from app.anonymize.cells import as_floats, standardise
from app.anonymize.schemas import Linkage
from app.risk.coding import Coded, Floats, Integers, code_column, combine, is_ordered

_COMPARISONS = 30_000_000
_FEWEST_TRIED, _MOST_TRIED = 1_000, 5_000
_CELLS_PER_BATCH = 500_000
# The mean squared distance between two standardised values drawn at random.
_MISMATCH = 2.0
_MOST_WEIGHT = 1e6
_Z = 1.96


@dataclass(frozen=True)
class _Space:
    """True rows first, and then released rows."""

    points: Floats
    categories: Sequence[tuple[Integers, float]]
    """Codes, with what a mismatch adds to the squared distance."""


def link_records(truth: pa.Table, released: pa.Table, units: Coded | None = None) -> Linkage:
    """Row i of `released` came from row i of `truth`; they have the same columns."""
    rows = truth.num_rows
    both = pa.concat_tables([truth, released], promote_options="permissive")
    coded = [code_column(column) for column in both.columns]
    ordered = [at for at, column in enumerate(both.columns) if is_ordered(column)]
    nominal = [one.codes for at, one in enumerate(coded) if at not in ordered]
    nominal += [
        coded[at].is_missing().astype(np.int8) for at in ordered if coded[at].missing is not None
    ]
    values, ranks = np.zeros((2, 2 * rows, len(ordered)))
    for position, at in enumerate(ordered):
        values[:, position] = as_floats(both.column(at)).clip(-1e100, 1e100)
        ranks[:, position] = _ranks(coded[at], rows)
    values, ranks = (np.nan_to_num(standardise(each, each[:rows])) for each in (values, ranks))
    spaces = [_Space(values, [(codes, _MISMATCH) for codes in nominal]), _informed(values, nominal)]
    if ordered:
        spaces.append(_informed(ranks, nominal))

    distinct = combine([one.take(np.arange(rows, 2 * rows)) for one in coded])
    records = distinct if units is None else combine([distinct, units])
    tried = min(rows, int(np.clip(_COMPARISONS // records.size, _FEWEST_TRIED, _MOST_TRIED)))
    targets = np.random.default_rng().choice(rows, tried, replace=False)
    rate = max(_success(space, targets, records, units) for space in spaces)
    return Linkage(rate=rate, high=_upper_bound(rate, tried, rows), tried=tried)


def _ranks(coded: Coded, rows: int) -> Floats:
    """Each value's mid-rank among the true values."""
    counts = np.bincount(coded.codes[:rows], minlength=coded.size)
    return np.where(coded.is_missing(), np.nan, (np.cumsum(counts) - counts / 2)[coded.codes])


def _informed(points: Floats, nominal: Sequence[Integers]) -> _Space:
    """Minus the log-likelihood, for an intruder who knows how much each column was changed."""
    rows = len(points) // 2
    error = np.square(points[:rows] - points[rows:]).mean(axis=0)
    categories = []
    for codes in nominal:
        changed = float(np.mean(codes[:rows] != codes[rows:]))
        odds = (1 - changed) * max(int(codes.max()), 1) / changed if changed else math.inf
        categories.append((codes, min(math.log(max(odds, 1)), _MOST_WEIGHT)))
    return _Space(points / np.sqrt(np.maximum(2 * error, 1 / _MOST_WEIGHT)), categories)


def _success(space: _Space, targets: Integers, records: Coded, units: Coded | None) -> float:
    """The mean chance that the nearest record is the target's."""
    first = records.representatives()
    released = len(records.codes) + first
    points = space.points[released]
    # |p - q|^2 is |q|^2 - 2 p.q, plus a term that is the same for every q.
    candidates = np.vstack([-2 * points.T, np.square(points).sum(axis=1)])
    categories = [(codes, codes[released], penalty) for codes, penalty in space.categories]
    copies = records.counts() if units is None else np.ones(records.size)
    owners, people = (
        (np.arange(records.size), records.codes)
        if units is None
        else (units.codes[first], units.codes)
    )
    total, batch = 0.0, max(_CELLS_PER_BATCH // records.size, 1)
    for start in range(0, len(targets), batch):
        some = targets[start : start + batch]
        known = np.column_stack([space.points[some], np.ones(len(some))])
        distances = known @ candidates
        for codes, theirs, penalty in categories:
            distances += (codes[some, None] != theirs) * penalty
        nearest = distances.min(axis=1)
        rounding = 1e-13 * (np.square(known).sum(axis=1) + np.abs(nearest))
        ties = np.flatnonzero(distances <= (nearest + rounding)[:, None])
        target, record = np.divmod(ties, records.size)
        right = np.bincount(target, owners[record] == people[some][target])
        total += float((right / np.bincount(target, copies[record])).sum())
    return total / len(targets)


def _upper_bound(rate: float, tried: int, rows: int) -> float:
    """Wilson's, corrected for the share of the rows that was tried."""
    spread = _Z**2 * (1 - tried / rows) / tried
    reach = math.sqrt(max(0.0, spread * rate * (1 - rate)) + spread**2 / 4)
    return min(1.0, (rate + spread / 2 + reach) / (1 + spread))
