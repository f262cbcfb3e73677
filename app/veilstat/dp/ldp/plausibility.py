"""Refuses reports with so many bits set, or so few, that no honest device would send them.

A report that names one position needs no such check: every device sends every position at times.
"""

import math
from functools import lru_cache

import numpy as np

from veilstat.core.errors import InvalidRequest
from veilstat.dp.ldp.tally import CheckedBatch, shape
from veilstat_client.randomizers import ItemSet, Pair, Randomizer, Rappor, SquareWave, Staircase

FALSE_REFUSAL_RATE = 1e-9


def plausible_ones(randomizer: Randomizer) -> range:
    """How many bits an honest report sets, but for FALSE_REFUSAL_RATE, whatever its value.

    The bits that the value could have touched may be anything. The others are independent noise.
    """
    width = shape(randomizer)[1]
    if isinstance(randomizer, Pair):
        randomizer = randomizer.dictionary
    if isinstance(randomizer, SquareWave | Staircase) or randomizer.mechanism in ("rr", "set_rr"):
        return range(1, 2)
    touched = randomizer.most_items if isinstance(randomizer, ItemSet) else 1
    if isinstance(randomizer, Rappor):
        touched = min(randomizer.h, width)
    least, most = _binomial_range(width - touched, randomizer.rates[0])
    return range(least, most + touched + 1)


def check_plausible(batch: CheckedBatch, plausible: range) -> None:
    if not batch.packed:
        return
    size = len(batch.packed) // batch.reports
    for index in range(batch.reports):
        ones = int.from_bytes(batch.packed[index * size : (index + 1) * size]).bit_count()
        if ones not in plausible:
            raise InvalidRequest(
                f"bits.{index} has {ones:,} bits set, and a report that was randomised for this "
                f"collection has from {plausible[0]:,} to {plausible[-1]:,}. Nothing of this batch "
                "was counted.",
                field=f"bits.{index}",
            )


@lru_cache(maxsize=1024)
def _binomial_range(trials: int, rate: float) -> tuple[int, int]:
    """The fewest and the most successes, with half of FALSE_REFUSAL_RATE at most beyond each."""
    successes = np.arange(trials)
    steps = np.log((trials - successes) / (successes + 1)) + math.log(rate) - math.log1p(-rate)
    probabilities = np.exp(trials * math.log1p(-rate) + np.append(0, steps.cumsum()))
    too_few, too_many = (
        int(np.searchsorted(tail.cumsum(), FALSE_REFUSAL_RATE / 2))
        for tail in (probabilities, probabilities[::-1])
    )
    return too_few, trials - too_many
