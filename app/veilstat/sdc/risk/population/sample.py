"""The input of the population models: the frequency of each combination of keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded


@dataclass(frozen=True)
class KeyFrequencies:
    """Each combination of keys that occurs, once, and how many people have it."""

    keys: Sequence[Coded]
    ordered: Sequence[bool]
    counts: Integers

    @property
    def size(self) -> int:
        return int(self.counts.sum())
