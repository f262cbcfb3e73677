"""Pays for what a policy leaves undeclared: keys, bounds and caps. For any kind of release."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.engines.scan import Scan
from veilstat.privacy.limits import (
    OCTAVES,
    EstimatedBounds,
    UnitSizes,
    estimate_bounds,
    measure_unit_sizes,
)
from veilstat.privacy.meter import ALL, FEWEST_UNITS, Meter, Noisy
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.operations import is_not_null
from veilstat.privacy.plan.terms import GRID, Octave, Sum, UnitWeight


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
    candidates, votes = scan.votes(keys, FEWEST_UNITS)
    selection = meter.select_keys(votes, share, delta_share)
    passed = np.zeros(len(votes), dtype=bool)
    passed[selection.indices] = True
    selected = candidates.filter(passed)  # `take` would first join all keys into one array
    # The engine's order depends on the rows, so it must be gone before ties are broken.
    order = pc.sort_indices(selected, [(name, "ascending") for name in selected.column_names])
    by_key = order.to_numpy().astype(np.int64)
    largest = np.sort(np.argsort(-selection.counts.values[by_key], kind="stable")[:most])
    kept = by_key[largest]
    counts = Noisy(selection.counts.values[kept], selection.counts.noise)
    return SelectedKeys(selected.take(kept), counts, selection.threshold, len(by_key) > most)


def private_bounds(
    scan: Scan,
    meter: Meter,
    value: Expression,
    share: Fraction,
    second_try: Fraction,
    *,
    groups: int,
    noise: float,
) -> EstimatedBounds:
    """`noise` is the deviation that the later measurement has for a sensitivity of 1."""
    mass, unit_mass = (1, 1) if scan.policy.unit is None else (UnitWeight(1), GRID)
    bins = pa.table({"octave": OCTAVES})
    exact = scan.sums([Octave(value)], bins, [Sum(mass, is_not_null(value))])[:, 0]
    return estimate_bounds(meter, exact, unit_mass, share, second_try, groups=groups, noise=noise)


def private_unit_sizes(
    scan: Scan, meter: Meter, share: Fraction, second_try: Fraction
) -> UnitSizes:
    """Call `cap` on the result to choose a cap on rows per unit."""
    return measure_unit_sizes(meter, *scan.unit_sizes(), share, second_try)
