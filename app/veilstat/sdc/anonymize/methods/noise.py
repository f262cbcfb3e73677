"""Noise on amounts, which keeps zeros and signs, and keeps totals the sum of their parts."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from scipy.optimize import nnls

from veilstat.core.arrays import Flags, Floats
from veilstat.sdc.anonymize.methods.numeric import moments, standardise

Amounts = dict[str, Floats]
Totals = Mapping[str, Sequence[str]]
"""The parts of each total."""

_ADDING_UP = 0.9
_MOST_ROWS_TRIED = 5_000
_MOST_PARTS_TRIED = 100
_CENT = 0.01


def draw_noise(values: Floats, rng: np.random.Generator, *, correlated: bool) -> Floats:
    """Standard normal noise. If correlated, it has the columns' own correlations (Kim 1986)."""
    noise = rng.standard_normal(values.shape)
    if correlated:
        scaled = np.nan_to_num(standardise(values))
        lengths = np.linalg.norm(scaled, axis=0)
        scaled /= np.where(lengths > 0, lengths, 1)
        variances, axes = np.linalg.eigh(scaled.T @ scaled)
        noise = noise @ (axes * np.sqrt(variances.clip(min=0))).T
    return noise


def add_noise(values: Floats, noise: Floats, level: float) -> Floats:
    """One column, with noise of `level` times its standard deviation."""
    noisy: Floats = values + level * moments(values[:, None])[1] * noise
    return noisy


def add_noise_within_sign(values: Floats, noise: Floats, level: float, *, whole: bool) -> Floats:
    """The same far from zero. Near it the noise is log-normal, with the value as its mean.

    There it shrinks with the value, or nearly all small amounts would come out next to zero.
    """
    least = 0.5 * whole  # what lies above this is not rounded to zero
    sizes = np.where(values == 0, 1, np.abs(values) - least)
    spread = np.minimum(level * moments(values[:, None])[1], max(level, 1) * sizes) / sizes
    sigma, signs = np.sqrt(np.log1p(spread**2)), np.sign(values)
    noisy = sizes * np.exp(sigma * signs * noise - sigma**2 / 2)
    result: Floats = signs * (np.floor(noisy) + 1 if whole else noisy)
    return result


def find_totals(amounts: Amounts, parts: Sequence[str]) -> Totals:
    """The columns that are the sum of two or more of `parts` in nine rows of ten."""
    totals: dict[str, list[str]] = {}
    step = 1 + len(amounts[parts[0]]) // _MOST_ROWS_TRIED
    some = {name: np.nan_to_num(column[::step]) for name, column in amounts.items()}
    for name, total in some.items() if 2 <= len(parts) <= _MOST_PARTS_TRIED else ():
        others = [part for part in parts if part != name]
        chosen = _summands(total, np.column_stack([some[part] for part in others]))
        totals[name] = [part for part, is_in in zip(others, chosen, strict=True) if is_in]
        holds = adds_up(some, name, totals[name])[total != 0]
        if len(totals[name]) < 2 or holds.mean() < _ADDING_UP or is_circular(totals):
            del totals[name]
    return totals


def _summands(total: Floats, parts: Floats) -> Flags:
    """The parts whose coefficient is 1. The worst rows are set aside, as they may be errors."""
    # Each row counts alike, however large its amounts.
    sizes = np.abs(parts).sum(axis=1) + np.abs(total)
    total, parts = total[sizes > 0] / sizes[sizes > 0], parts[sizes > 0] / sizes[sizes > 0, None]
    if len(total) <= parts.shape[1]:
        return np.zeros(parts.shape[1], dtype=np.bool_)
    errors = np.abs(parts @ nnls(parts, total)[0] - total)
    good = errors <= max(np.quantile(errors, _ADDING_UP), 1e-4)
    chosen: Flags = np.abs(nnls(parts[good], total[good])[0] - 1) < 0.1
    return chosen


def is_circular(totals: Totals) -> bool:
    try:
        TopologicalSorter(totals).prepare()
    except CycleError:
        return True
    return False


def adds_up(amounts: Amounts, total: str, parts: Sequence[str]) -> Flags:
    """For each row, but for rounding. A missing part counts as zero."""
    return np.isclose(_sum(amounts, parts), amounts[total], rtol=1e-12, atol=_CENT * len(parts))


def restore_totals(
    noisy: Amounts, true: Amounts, totals: Totals, changed: Collection[str], whole: Collection[str]
) -> None:
    """Makes the rows add up that did so before.

    A total among the `changed` columns becomes the sum of its parts. Any other stays as it is,
    and its parts are scaled to it.
    """

    def leaves(total: str) -> list[str]:
        summed = totals.keys() & {*changed}
        return [leaf for p in totals[total] for leaf in (leaves(p) if p in summed else [p])]

    fitted: set[str] = set()
    for total in sorted(totals, key=lambda total: (total in changed, len(leaves(total)))):
        parts = leaves(total)
        rows = adds_up(true, total, parts) & ~np.isnan(noisy[total])
        if total in changed:
            noisy[total][rows] = _sum(noisy, parts)[rows]
        elif free := [part for part in parts if part in changed and part not in fitted]:
            rest = noisy[total] - _sum(noisy, [part for part in parts if part not in free])
            block = np.column_stack([noisy[part][rows] for part in free])
            block = _scaled_to(block, rest[rows], np.array([part in whole for part in free]))
            for part, column in zip(free, block.T, strict=True):
                noisy[part][rows] = column
            fitted.update(free)


def _sum(amounts: Amounts, parts: Sequence[str]) -> Floats:
    nothing = np.zeros(len(next(iter(amounts.values()))))
    return sum((np.nan_to_num(amounts[part]) for part in parts), nothing)


def _scaled_to(parts: Floats, totals: Floats, whole: Flags) -> Floats:
    """Gains are multiplied by the factor by which losses are divided, so no sign changes."""
    gains, losses = (np.nansum(side.clip(min=0), axis=1) for side in (parts, -parts))
    root = np.sqrt(totals**2 + 4 * gains * losses)
    up = np.divide(root + totals, 2 * gains, out=np.ones(len(parts)), where=gains > 0)
    down = np.divide(root - totals, 2 * losses, out=np.ones(len(parts)), where=losses > 0)
    scaled = parts * np.where(parts > 0, up[:, None], down[:, None])
    rounded: Floats = np.where(whole, np.sign(scaled) * np.rint(np.abs(scaled)).clip(min=1), scaled)
    # The largest part takes what rounding left over, if that leaves its sign.
    rows, largest = np.arange(len(parts)), np.nan_to_num(np.abs(rounded)).argmax(axis=1)
    mended = rounded[rows, largest] + totals - np.nansum(rounded, axis=1)
    fits = mended * rounded[rows, largest] > 0
    rounded[rows[fits], largest[fits]] = mended[fits]
    return rounded
