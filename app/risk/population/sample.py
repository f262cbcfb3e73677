"""A sample as the population models see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.arrays import Integers
from app.risk.coding import Coded


@dataclass(frozen=True)
class Sample:
    """Each combination of keys that occurs, once, and how many people have it."""

    keys: Sequence[Coded]
    ordered: Sequence[bool]
    counts: Integers

    @property
    def size(self) -> int:
        return int(self.counts.sum())
