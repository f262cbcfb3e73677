"""Finds pairs of numbers or times of which one never exceeds the other."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.sdc.synthesis.relations.evidence import LEAST_HOUSEHOLDS, SLIPS, Evidence
from veilstat.sdc.synthesis.schemas import Rule, RuleCondition

_SCREENED_ROWS = 400
_SCREENED_SLIPS = 10
_MOST_PER_COLUMN = 12
_CLOSE = 0.1
"""An order is close if this share of rows would break it were its columns unrelated."""
_NEGLIGIBLE = 1e-4


def find_orders(evidence: Evidence) -> Iterator[Rule]:
    """The closest first. In a long series, a column's nearest neighbours imply the others."""
    kept: Counter[str] = Counter()
    for lesser, greater in _candidates(evidence):
        if min(kept[lesser], kept[greater]) < _MOST_PER_COLUMN and (
            condition := _order(evidence, lesser, greater)
        ):
            kept.update((lesser, greater))
            yield Rule(then=[condition])


def _candidates(evidence: Evidence) -> list[tuple[str, str]]:
    """The pairs whose ranges overlap, and which are in order in a sample of the rows."""
    names = [name for name in evidence.numeric if evidence.columns[name].variable.ordered]
    if not names:
        return []
    sample = evidence.numbers(names, evidence.some_rows(_SCREENED_ROWS))
    unrelated = np.roll(sample, 1, axis=0)
    units = np.array([evidence.unit(name) for name in names])
    least = np.array([np.nanmin(evidence.frame[name].numbers) for name in names])
    found = []
    for index, name in enumerate(names):
        own = sample[:, [index]]
        broken, by_chance = (own > sample).sum(axis=0), (own > unrelated).sum(axis=0)
        fits = (broken <= np.minimum(_SCREENED_SLIPS, by_chance / 4)) & (units == units[index])
        fits &= least < np.nanmax(evidence.frame[name].numbers)
        found += [(-by_chance[i], name, names[i]) for i in np.flatnonzero(fits) if i != index]
    return [(lesser, greater) for _, lesser, greater in sorted(found)]


def _order(evidence: Evidence, lesser: str, greater: str) -> RuleCondition | None:
    low, high = evidence.frame[lesser].numbers, evidence.frame[greater].numbers
    both = ~np.isnan(low - high)
    low, high = low[both], high[both]
    broken = np.count_nonzero(low > high)
    if broken > SLIPS * len(low) or evidence.households(both) < LEAST_HOUSEHOLDS:
        return None
    chance = _share_above(low, high)
    # Amounts are also drawn beyond the real ones, and may break an order that chance would keep.
    has_amounts = any(evidence.columns[name].variable.scale for name in (lesser, greater))
    if not has_amounts and chance < _NEGLIGIBLE:
        return None
    # Times out of order are errors of entry, but a part above its total may be a true loss.
    if broken and (chance < _CLOSE or not evidence.unit(lesser)):
        return None
    return RuleCondition(column=lesser, op="<=" if (low == high).any() else "<", other=greater)


def _share_above(first: Floats, second: Floats) -> float:
    """How often one of `first` exceeds one of `second`, if they are paired at random."""
    return float(np.searchsorted(np.sort(second), np.sort(first)).mean() / len(second))
