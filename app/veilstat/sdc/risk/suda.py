"""SUDA2 scores (Elliot, Manning and Ford): the fewer columns single a record out, the higher."""

from dataclasses import dataclass
from math import comb, factorial
from typing import Any

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.sdc.risk.uniques import Uniques

_MAX_KEYS_FOR_INTEGERS = 20  # a score is at most p!, and 21! overflows 64 bits
_LEAST_DIS_EXPONENT = 0.05  # its value at 27 keys; beyond, the formula would reverse the ranking


@dataclass(frozen=True)
class SudaScores:
    """Scores have one entry for each equivalence class."""

    suda: Integers | Floats
    mu_suda: Floats
    dis_suda: Floats
    msus: Integers
    smallest_msu: Integers
    """0 for a class with no minimal sample unique."""
    msus_by_size: Integers
    contributions: Floats
    """For each key, the share of all scores that comes from sets which hold it."""


def suda_scores(
    uniques: Uniques, keys: int, class_sizes: Integers, sampling_fraction: float
) -> SudaScores:
    kind: type[Any] = np.int64 if keys <= _MAX_KEYS_FOR_INTEGERS else np.float64
    suda, mu_suda = np.zeros(len(class_sizes), dtype=kind), np.zeros(len(class_sizes))
    msus, smallest = np.zeros((2, len(class_sizes)), dtype=np.int64)
    msu_sizes = uniques.sizes.astype(np.uint8)[uniques.msu_subsets]
    for size in range(uniques.max_size, 0, -1):
        counts = np.bincount(uniques.msu_classes[msu_sizes == size], minlength=len(class_sizes))
        suda += counts * kind(factorial(keys - size))
        mu_suda += counts * ((2 ** (keys - size) - 1) / comb(keys, size))
        msus += counts
        smallest[counts > 0] = size
    pairs = int(np.count_nonzero(class_sizes == 2))
    return SudaScores(
        suda=suda,
        mu_suda=mu_suda,
        dis_suda=_dis(suda.astype(np.float64), keys, 2 * pairs, sampling_fraction),
        msus=msus,
        smallest_msu=smallest,
        msus_by_size=np.bincount(msu_sizes, minlength=uniques.max_size + 1)[1:],
        contributions=_contributions(uniques, keys),
    )


def _dis(scores: Floats, keys: int, people_in_pairs: int, fraction: float) -> Floats:
    """DIS-SUDA: the table's probability of a correct unique match, shared out by score."""
    scored = scores > 0
    raised = scores[scored] ** max(1 + (8 - keys) / 20, _LEAST_DIS_EXPONENT)
    odds_against = people_in_pairs * (1 - fraction) / (fraction * raised * np.sum(1 / raised))
    dis = np.zeros(len(scores))
    dis[scored] = 1 / (1 + odds_against)
    return dis


def _contributions(uniques: Uniques, keys: int) -> Floats:
    worth = np.array([float(factorial(keys - size)) for size in range(keys + 1)])
    scores = np.bincount(uniques.msu_subsets, minlength=len(uniques.subsets)) * worth[uniques.sizes]
    by_key = np.array([scores[uniques.subsets >> key & 1 == 1].sum() for key in range(keys)])
    shares: Floats = by_key / max(scores.sum(), 1)
    return shares
