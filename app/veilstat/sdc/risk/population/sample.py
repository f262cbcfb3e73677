"""The input of the population models: the frequency of each combination of keys.

Keys that follow from other keys are left out, since a model would count them twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded, combine, sum_by

_LOG_CHANCE = np.log(1e-6)
_SCREENED_RECORDS = 2_000


@dataclass(frozen=True)
class KeyFrequencies:
    """Each combination of keys that occurs, once, and how many people have it."""

    keys: Sequence[Coded]
    ordered: Sequence[bool]
    counts: Integers

    @property
    def size(self) -> int:
        return int(self.counts.sum())


@dataclass(frozen=True)
class Dependency:
    key: int
    determinants: tuple[int, ...]


def find_determined(keys: Sequence[Coded], counts: Integers) -> list[Dependency]:
    """Keys to remove, each fixed by one or two others. `counts` are the people behind each row.

    Finer keys go first, so that a key pasted together from two others yields to them; of two that
    are alike, the later goes.
    """
    kept, found = list(range(len(keys))), []
    head = [key.take(np.arange(min(len(counts), _SCREENED_RECORDS))) for key in keys]
    for key in sorted(kept, key=lambda key: (-keys[key].size, -key)):
        others = [other for other in kept if other != key]
        if not others or not determines([keys[other] for other in others], keys[key]):
            continue
        for chosen in chain(combinations(others, 1), combinations(others, 2)):
            if not determines([head[other] for other in chosen], head[key]):
                continue
            determinants = [keys[other] for other in chosen]
            if determines(determinants, keys[key]) and beyond_chance(
                combine(determinants), keys[key], counts
            ):
                found.append(Dependency(key, chosen))
                kept.remove(key)
                break
    return sorted(found, key=lambda dependency: dependency.key)


def determines(determinants: Sequence[Coded], key: Coded) -> bool:
    groups = combine(determinants)
    return np.array_equal(key.codes[groups.representatives()][groups.codes], key.codes)


def beyond_chance(groups: Coded, key: Coded, counts: Integers) -> bool:
    """Whether `groups` repeat too often to agree on `key` by luck, as in a small sample."""
    shares = sum_by(key.codes, counts, key.size) / counts.sum()
    if key.size == 1:
        return True
    repeats = sum_by(groups.codes, counts, groups.size) - 1
    return bool(repeats @ np.log(shares[key.codes[groups.representatives()]]) < _LOG_CHANCE)
