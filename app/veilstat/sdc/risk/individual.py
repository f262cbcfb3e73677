"""The probability of re-identifying a person or a household (Benedetti and Franconi's model)."""

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, sum_by

# Below this the closed forms cancel catastrophically, and their series are exact to rounding.
_SERIES_BELOW = 1e-4


def individual_risk(sizes: Integers, weighted_sizes: Floats | None = None) -> Floats:
    """The expected inverse of a class's size in the population, from its fk and Fk.

    An equivalence class is at least as large in the population as in the sample, whatever
    its weights say.
    """
    if weighted_sizes is None:
        return 1 / sizes
    unseen = np.maximum(weighted_sizes / sizes - 1, 0)  # people outside the sample per one in it
    small = unseen < _SERIES_BELOW
    x, tiny = np.where(small, 1, unseen), np.where(small, unseen, 0)
    alone = np.where(small, 1 - tiny / 2 + tiny**2 / 3, np.log1p(x) / x)
    paired = np.where(small, 1 / 2 - tiny / 3 + tiny**2 / 4, (1 - alone) / x)
    larger = 1 / ((sizes - 1) * (1 + unseen) + 1)
    risk: Floats = np.select([sizes == 1, sizes == 2], [alone, paired], larger)
    return risk


def household_risk(risk: Floats, households: Coded) -> Floats:
    """For each person, the probability that anybody in their household is re-identified.

    A person with no household lives alone.
    """
    with np.errstate(divide="ignore"):
        log_safe = sum_by(households.codes, np.log1p(-risk), households.size)
    return np.where(households.is_missing(), risk, -np.expm1(log_safe)[households.codes])
