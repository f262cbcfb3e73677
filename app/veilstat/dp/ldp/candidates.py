"""The values that a decoder looks for."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat_client.randomizers import MAX_VALUES, Pair, Rappor

_MAX_HASHES = 4_000_000


def check_distinct(values: Sequence[str], field: str) -> None:
    for value, times in Counter(values).most_common(1):
        if times > 1:
            raise InvalidRequest(f"{value!r} is listed {times} times. List it once.", field=field)


def pair_labels(pair: Pair) -> list[str]:
    return [" & ".join(answers) for answers in pair.pairs]


def check_candidates(rappor: Rappor, candidates: Sequence[str]) -> None:
    most = min(MAX_VALUES, _MAX_HASHES // (rappor.m * rappor.h))
    if len(candidates) > most:
        raise TooLarge(
            f"This collection decodes up to {most:,} candidates at once. Send them in parts.",
            field="candidates",
        )
    check_distinct(candidates, "candidates")


def hash_candidates(rappor: Rappor, candidates: Sequence[str]) -> NDArray[np.int64]:
    """The candidate map: for each candidate, its m * h values of cohort * k + bit."""
    check_candidates(rappor, candidates)
    cohorts = range(rappor.m)
    bits = np.array([[rappor.bloom_bits(value, c) for c in cohorts] for value in candidates])
    return np.reshape(bits + rappor.k * np.arange(rappor.m)[:, None], (len(candidates), -1))
