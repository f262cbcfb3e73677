"""A mean and quantiles, with intervals, from the tally of a square wave's positions.

The average of any function of the level has many unbiased estimators, each of which gives every
position a score. A first fit of the distribution picks the one with the least variance. A poor fit
costs precision, and brings no bias.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from veilstat.core.arrays import Floats, on_one_thread
from veilstat.dp.ldp.decoding import CONFIDENCE
from veilstat.dp.ldp.robustness import without_false_reports
from veilstat.dp.ldp.schemas import NumberEstimate, QuantileEstimate
from veilstat.dp.ldp.tally import Tally
from veilstat_client.randomizers import LEVELS, SquareWave

USUAL_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
_Z = float(ndtri((1 + CONFIDENCE) / 2))
_LEVELS = np.arange(LEVELS + 1)
_EM_ROUNDS = 200
_USUAL_SPREAD = LEVELS / 4
_SPANS = (1, 2, 4, 8)


@on_one_thread
def decode_numbers(
    wave: SquareWave,
    tally: Tally,
    quantiles: Sequence[float],
    repeats: float = 1,
    false_reports: int | None = None,
) -> tuple[NumberEstimate, list[QuantileEstimate]]:
    # A row for the mean and then for each quantile, with an estimate and an interval, in levels.
    found = robust = np.tile([np.nan, 0, LEVELS], (1 + len(quantiles), 1))
    if tally.reports:
        averages = _Averages(wave, tally.ones[0] / tally.reports, max(tally.reports / repeats, 1))
        found = _statistics(averages, quantiles, 0)
        if false_reports is not None and false_reports < tally.reports:
            robust = _statistics(averages, quantiles, false_reports / tally.reports)

    def in_units(row: int) -> NumberEstimate:
        levels = [*found[row], *robust[row, 1:]]
        value, low, high, least, most = np.interp(levels, (0, LEVELS), wave.bounds).tolist()
        estimate = NumberEstimate(value=value if tally.reports else None, low=low, high=high)
        if false_reports is not None:
            estimate.robust_low, estimate.robust_high = min(least, low), max(most, high)
        return estimate

    return in_units(0), [
        QuantileEstimate(**dict(in_units(row)), quantile=quantile)
        for row, quantile in enumerate(quantiles, 1)
    ]


def _statistics(averages: "_Averages", quantiles: Sequence[float], false_share: float) -> Floats:
    levels = _LEVELS[:, None].astype(float)
    mean, error = averages.of(levels)
    # An estimate beyond a bound keeps an interval's width, which cutting off would take to nothing.
    mean = mean.clip(0, LEVELS)
    interval = averages.widen(levels, mean - _Z * error, mean + _Z * error, false_share)
    others = _quantiles(averages, quantiles, false_share) if quantiles else np.empty((0, 3))
    return np.vstack([np.column_stack([mean, *interval]), others])


class _Averages:
    """Unbiased estimates of the population's averages of functions of the level."""

    def __init__(self, wave: SquareWave, observed: Floats, devices: float) -> None:
        absent, present = wave.rates
        offsets = np.arange(wave.positions) - _LEVELS[:, None]
        table = np.where((offsets >= 0) & (offsets < wave.width), present, absent)
        shares = _fit(table, observed)
        # One report's worth of even shares, so that no position counts as impossible.
        self._expected = (devices * shares + 1 / len(_LEVELS)) @ table / (devices + 1)
        self._observed, self._devices = observed, devices
        weighted = table / self._expected
        self._scores = solve(weighted @ table.T, weighted).T

    def of(self, functions: Floats) -> tuple[Floats, Floats]:
        """Estimates and standard errors. A column has a function's value at each level."""
        scores = self._scores @ functions
        variances = self._expected @ (scores - self._expected @ scores) ** 2
        return self._observed @ scores, np.sqrt(variances / self._devices)

    def widen(
        self, functions: Floats, low: Floats, high: Floats, false_share: float
    ) -> tuple[Floats, Floats]:
        """The functions' intervals, if that share of the reports is false."""
        if not false_share:
            return low, high
        scores = self._scores @ functions
        return without_false_reports(
            low, high, (scores.min(axis=0), scores.max(axis=0)), false_share
        )


def _fit(table: Floats, observed: Floats) -> Floats:
    """The levels' shares, by expectation-maximisation with smoothing (Li and others 2020)."""
    shares = np.full(len(table), 1 / len(table))
    for _ in range(_EM_ROUNDS):
        shares = shares * (table @ (observed / (shares @ table)))
        # Clamping piles numbers up on the bounds, so those two levels are not smoothed.
        shares[1:-1] = np.convolve(np.pad(shares[1:-1], 1, "edge"), (0.25, 0.5, 0.25), "valid")
    return shares


def _ramps(span: int) -> Floats:
    """For each start from -span on, a function that falls from 1 there to 0 after `span` levels.

    Its average is at least the share of numbers at or below the start, and at most the share of
    those below the end. It is linear between levels, so rounding at random does not move it.
    """
    starts = np.arange(-span, LEVELS + 1)
    return np.asarray(((starts + span - _LEVELS[:, None]) / span).clip(0, 1))


def _quantiles(averages: _Averages, quantiles: Sequence[float], false_share: float) -> Floats:
    """A row for each, with its estimate and its interval, in levels.

    A sharp step in the distribution function would drown in noise, so ramps stand in for it. An
    interval allows for their whole span, and so holds even if the numbers pile up at one value.
    Short ramps do best where numbers are dense and long ones in the tails, so the intervals of
    several spans are intersected, with Bonferroni's correction.
    """
    # A ramp's error falls as the root of its span. This span makes the usual interval shortest.
    noise = float(np.median(averages.of(_ramps(1))[1]))
    shortest = min(math.ceil((_Z * noise * _USUAL_SPREAD) ** (2 / 3)), LEVELS // 4)
    z, wanted = ndtri(1 - (1 - CONFIDENCE) / 2 / len(_SPANS)), np.array(quantiles)[:, None]
    low, high = np.zeros(len(wanted)), np.full(len(wanted), float(LEVELS))
    for span in (shortest * times for times in _SPANS):
        shares, errors = averages.of(ramps := _ramps(span))
        least, most = averages.widen(ramps, shares - z * errors, shares + z * errors, false_share)
        first = np.argmax(most >= wanted, axis=1) - span
        last = LEVELS - np.argmax((least <= wanted)[:, ::-1], axis=1)
        low, high = np.maximum(low, first - 1), np.minimum(high, last + 1 + span)

    shares, errors = averages.of(_ramps(shortest))
    rising = isotonic_regression(shares, weights=1 / (errors**2 + 1e-12)).x
    values = np.interp(wanted[:, 0], rising, np.arange(-shortest, LEVELS + 1) + shortest / 2)
    low, high = np.minimum(low, high), np.maximum(low, high)
    return np.column_stack([values.clip(low, high), low, high])
