"""Pays for keys that a policy leaves undeclared. For any kind of release."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.values import Value
from veilstat.dp.release import Release
from veilstat.engines.scan import Scan
from veilstat.privacy.contributions import unit_counts
from veilstat.privacy.meter import ALL, FEWEST_UNITS, Meter, Noisy
from veilstat.privacy.plan.expressions import Expression, Operation
from veilstat.privacy.plan.operations import all_of, case, constant, is_among, logical
from veilstat.privacy.plan.terms import Rows, Sum


@dataclass(frozen=True)
class SelectedKeys:
    keys: pa.Table
    """Sorted by key."""
    counts: Noisy
    """Each key's noisy number of units, with a unit counted towards one key only."""
    threshold: int
    was_cut: bool


def private_keys(
    scan: Scan,
    meter: Meter,
    keys: Sequence[Expression],
    share: Fraction,
    *,
    most: int,
    delta_share: Fraction = ALL,
) -> SelectedKeys:
    """The combinations of `keys` that enough units have: at most `most`, by noisy count."""
    candidates, counts = scan.candidate_keys(keys, FEWEST_UNITS)
    selection = meter.select_keys(counts, share, delta_share)
    passed = np.zeros(len(candidates), dtype=bool)
    passed[selection.indices] = True
    selected = candidates.filter(passed)  # `take` would first join all keys into one array
    # The engine's order depends on the rows, so it must be gone before ties are broken.
    order = pc.sort_indices(selected, [(name, "ascending") for name in selected.column_names])
    by_key = order.to_numpy().astype(np.int64)
    largest = np.sort(np.argsort(-selection.counts.values[by_key], kind="stable")[:most])
    kept = by_key[largest]
    noisy = Noisy(selection.counts.values[kept], selection.counts.noise)
    return SelectedKeys(selected.take(kept), noisy, selection.threshold, len(by_key) > most)


def private_unlisted_units(
    release: Release,
    lists: Mapping[Expression, Sequence[Value | None]],
    share: Fraction,
    where: Expression | None = None,
) -> Noisy:
    """One count: of the units with a matching row in which some key is not on its list."""
    is_listed = logical(Operation.AND, *(is_among(key, values) for key, values in lists.items()))
    is_unlisted = case([is_listed], [constant(False), constant(True)])  # NOT would keep a null
    once_each = None if release.policy.unit is None else ()
    scan = release.scan(Rows(all_of(where, is_unlisted), once_each))
    return release.meter.noise(unit_counts(scan.sums([], pa.table({}), [Sum(1)])[0]), share)
