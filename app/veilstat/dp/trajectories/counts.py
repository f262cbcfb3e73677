"""Estimates of the real numbers of trips, in all and between zones. This is post-processing."""

import math
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.dp.excess import place_excess
from veilstat.dp.histograms import NoisyCounts
from veilstat.dp.trajectories.measurement import Model

# In standard deviations: 95% for one draw of Laplace noise, and more for sums or Gaussian noise.
_HALF_WIDTH = 2.12


@dataclass(frozen=True)
class TripCounts:
    """With 95% intervals. Where one ends at infinity, the estimate is only a lower bound."""

    estimates: Floats
    lows: Floats
    highs: Floats
    standard_deviation: float
    """Of the noise on each estimate."""

    @classmethod
    def around(cls, estimates: Floats, standard_deviation: float) -> "TripCounts":
        margin = _HALF_WIDTH * standard_deviation
        return cls(
            estimates,
            (estimates - margin).clip(0),
            (estimates + margin).clip(0),
            standard_deviation,
        )


def count_trips(model: Model) -> TripCounts:
    """One count, of all trips."""
    standard_deviation = model.lengths.standard_deviation * len(model.bands) ** 0.5
    capped = TripCounts.around(
        np.array([max(model.people, 0) * model.cap]), standard_deviation * model.cap
    )
    if model.sizes is None:
        return capped
    if not model.sizes.total:
        return TripCounts(
            capped.estimates, capped.lows, np.array([math.inf]), capped.standard_deviation
        )
    total, low, high = np.array([[model.sizes.total], [model.sizes.low], [model.sizes.high]])
    return TripCounts(total, low, high, (model.sizes.total - model.sizes.low) / _HALF_WIDTH)


def count_flows(model: Model) -> TripCounts:
    """One for each pair of zones. Negative estimates stay, so that sums of them are unbiased."""
    capped = TripCounts.around(
        model.flows.counts * model.cap, model.flows.standard_deviation * model.cap
    )
    if (sizes := model.sizes) is None:
        return capped
    cut_off = sizes.excess(model.cap)
    # Without a measurement of its own, all that the cap cut off might lie in any one flow.
    lows, highs = capped.lows, capped.highs + cut_off + sizes.high - sizes.total
    if not sizes.total:
        return TripCounts(capped.estimates, lows, highs, capped.standard_deviation)

    kept = sizes.total - cut_off
    below_cap = capped.estimates + (kept - capped.estimates.sum()) / len(lows)
    excess = below_cap * cut_off / kept
    if model.high_cap_flows:
        high_cap = sizes.cap_restoring(model.cap)
        noisy, restored = model.high_cap_flows, 1 - sizes.excess(high_cap) / cut_off
        whole = TripCounts.around(noisy.counts * high_cap, noisy.standard_deviation * high_cap)
        seen = NoisyCounts(
            (whole.estimates - below_cap) / restored, whole.standard_deviation / restored
        )
        excess = place_excess(excess, seen)
        beyond = sizes.excess(high_cap) + sizes.high - sizes.total
        # Each end is the tighter of two, so each of those must miss half as often.
        slack = math.log(2) / 2**0.5
        lows = np.maximum(
            lows - slack * capped.standard_deviation, whole.lows - slack * whole.standard_deviation
        )
        highs = np.minimum(highs, whole.highs + slack * whole.standard_deviation + beyond)
    estimates = below_cap + excess
    lows, highs = np.minimum(lows, estimates).clip(0), np.maximum(highs, estimates)
    return TripCounts(estimates, lows, highs, capped.standard_deviation * sizes.total / kept)
