"""Distance-based record linkage: the risk of perturbed values, of which k says nothing.

The intruder knows a person's true quasi-identifiers and that the person is in the file, and picks
the nearest released record, or one of several equally near. No one distance suits every method, so
several are tried and the most successful counts. One uses the matrices of randomised columns, under
which the likeliest record need not be a near one.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, code_column, combine, is_ordered
from veilstat.sdc.anonymize.cells import as_floats, standardise
from veilstat.sdc.anonymize.closest_record import File, Space, success
from veilstat.sdc.anonymize.methods.randomization import Transitions
from veilstat.sdc.anonymize.schemas import Linkage

_COMPARISONS = 100_000_000
_FEWEST_TRIED, _MOST_TRIED = 2_000, 5_000
_MOST_OWN_ROWS = 10_000_000
# The mean squared distance between two standardised values drawn at random.
_MISMATCH = 2.0
_MOST_WEIGHT = 1e6
_Z = 1.96


def link_records(
    truth: pa.Table,
    released: pa.Table,
    units: Coded | None = None,
    transitions: Mapping[str, Transitions] | None = None,
) -> Linkage:
    """Row i of `released` came from row i of `truth`; they have the same columns."""
    rows = truth.num_rows
    both = pa.concat_tables([truth, released], promote_options="permissive")
    coded = [code_column(column) for column in both.columns]
    ordered = [at for at, column in enumerate(both.columns) if is_ordered(column)]
    categorical = {
        at: one.is_missing().astype(np.int8) if at in ordered else one.codes
        for at, one in enumerate(coded)
        if at not in ordered or one.missing is not None
    }
    nominal = list(categorical.values())
    values, ranks = np.zeros((2, len(ordered), 2 * rows)).transpose(0, 2, 1)
    for position, at in enumerate(ordered):
        values[:, position] = as_floats(both.column(at)).clip(-1e100, 1e100)
        ranks[:, position] = _ranks(coded[at], rows)
    values, ranks = (
        np.nan_to_num(standardise(each, each[:rows]), copy=False) for each in (values, ranks)
    )
    spaces = [Space(values, [(codes, _MISMATCH) for codes in nominal]), _informed(values, nominal)]
    if ordered:
        spaces.append(_informed(ranks, nominal))
    shown = [one.take(np.arange(rows, 2 * rows)) for one in coded]
    if transitions:
        plain = [at for at, name in enumerate(both.column_names) if name not in transitions]
        others = _informed(
            values[:, np.isin(ordered, plain)],
            [codes for at, codes in categorical.items() if at in plain],
        )
        randomised = map(_likelihoods, transitions.values())
        spaces.append(Space(others.points, [*others.categories, *randomised]))
        shown += [Coded(one.after, one.matrix.shape[1]) for one in transitions.values()]

    distinct = combine(shown)
    tried = min(rows, int(np.clip(_COMPARISONS // distinct.size, _FEWEST_TRIED, _MOST_TRIED)))
    if units is not None:  # A target is compared with all of that person's rows.
        tried = min(tried, max(_MOST_OWN_ROWS * rows // int(np.square(units.counts()).sum()), 1))
    rng = np.random.default_rng()
    targets = rng.choice(rows, tried, replace=False)
    file = File.of(distinct, units, targets, rng)
    rate = max(success(space, targets, file) for space in spaces)
    return Linkage(rate=rate, high=_upper_bound(rate, tried, rows), tried=tried)


def _ranks(coded: Coded, rows: int) -> Floats:
    """Each value's mid-rank among the true values."""
    counts = np.bincount(coded.codes[:rows], minlength=coded.size)
    return np.where(coded.is_missing(), np.nan, (np.cumsum(counts) - counts / 2)[coded.codes])


def _informed(points: Floats, nominal: Sequence[Integers]) -> Space:
    """Minus the log-likelihood, for an intruder who knows how much each column was changed."""
    rows = len(points) // 2
    error = np.square(points[:rows] - points[rows:]).mean(axis=0)
    categories = []
    for codes in nominal:
        changed = float(np.mean(codes[:rows] != codes[rows:]))
        odds = (1 - changed) * max(int(codes.max()), 1) / changed if changed else math.inf
        categories.append((codes, min(math.log(max(odds, 1)), _MOST_WEIGHT)))
    return Space(points / np.sqrt(np.maximum(2 * error, 1 / _MOST_WEIGHT)), categories)


def _likelihoods(column: Transitions) -> tuple[Integers, Floats]:
    """Minus the log of how much likelier an outcome is for one category than for a stranger."""
    usual = np.bincount(column.before, minlength=len(column.matrix)) @ column.matrix
    ratios = column.matrix * len(column.before) / np.where(usual > 0, usual, 1)
    with np.errstate(divide="ignore"):
        costs = np.minimum(-np.log(ratios), _MOST_WEIGHT)
    return np.concatenate([column.before, column.after]), costs


def _upper_bound(rate: float, tried: int, rows: int) -> float:
    """Wilson's, corrected for the share of the rows that was tried."""
    spread = _Z**2 * (1 - tried / rows) / tried
    reach = math.sqrt(max(0.0, spread * rate * (1 - rate)) + spread**2 / 4)
    return min(1.0, (rate + spread / 2 + reach) / (1 + spread))
