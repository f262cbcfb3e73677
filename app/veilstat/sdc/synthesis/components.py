"""Splits a synthetic total into components that add up to it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, combine
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.amounts import Reserved
from veilstat.sdc.synthesis.encoding import Encoded
from veilstat.sdc.synthesis.schemas import Total
from veilstat.sdc.synthesis.variables import CodedCells, EvenScale, Variable, to_amounts

_MAX_PATTERNS = 200
_NEIGHBOURS = 10
_BLUR = 0.05
_TRIES = 20
_ADDING_UP = 0.9


@dataclass(frozen=True)
class Splitter:
    """Takes the shares, blurred, of a real row with a like total and the same sources.

    Which sources a person has is a category, and is drawn from a model like any other.
    """

    total: Total
    reserved: Reserved
    patterns: Integers
    """Of each real row: a code for which components are empty, zero, positive or negative."""
    keys: Floats
    """Of each donor, in order: its group (sign and pattern), plus its total's rank in [0, 1)."""
    shares: Floats
    ranked_totals: Floats

    @classmethod
    def fit(cls, table: pa.Table, total: Total, reserved: Reserved) -> Self:
        totals = to_amounts(table[total.total])
        parts = np.column_stack([to_amounts(table[name]) for name in total.components])
        sums = np.nansum(parts, axis=1)
        slack = 0.01 * np.abs(totals) + parts.shape[1] * 10.0**reserved.grid.exponent
        adds_up = (np.abs(sums - totals) <= slack) & (np.sign(sums) == np.sign(totals))
        if (share := adds_up[~np.isnan(totals)].mean()) < _ADDING_UP:
            raise InvalidRequest(
                f"The components add up to {total.total!r} in only {share:.0%} of the rows. List "
                "all of them, with deductions as negative amounts.",
                field="totals",
            )
        combined = combine(Coded(_signs(part), 4) for part in parts.T)
        by_count = np.argsort(np.argsort(-combined.counts(), kind="stable"))
        patterns = np.minimum(by_count, _MAX_PATTERNS)[combined.codes]
        donors = adds_up | np.isnan(totals)
        # Where there is no total to split, a component stays empty or becomes zero.
        shares = parts / np.where((sums == 0) | np.isnan(totals), np.inf, sums)[:, None]
        ranked = np.sort(totals[~np.isnan(totals)])
        keys = _keys(totals, patterns, ranked)[donors]
        order = np.argsort(keys)
        return cls(total, reserved, patterns, keys[order], shares[donors][order], ranked)

    @property
    def pattern_name(self) -> str:
        return f"{self.total.total}\0sources"  # no column can be called that

    def split(
        self, totals: Floats, patterns: Integers, rng: np.random.Generator
    ) -> list[CodedCells]:
        keys = _keys(totals, patterns, self.ranked_totals)
        parts = np.empty((len(totals), len(self.total.components)))
        rows = np.arange(len(totals))
        for _ in range(_TRIES):
            shares = self.shares[self._donors(keys[rows], rng)]
            parts[rows] = self._apportion(totals[rows], shares, rng)
            rows = rows[self.reserved.holds(parts[rows]).any(axis=1)]
            if not len(rows):
                break
        # The total is not reserved, so as a last resort it all goes to the largest source.
        largest = np.nan_to_num(parts[rows]).argmax(axis=1)
        parts[rows] *= 0
        parts[rows, largest] = totals[rows]
        return [_cells(part) for part in parts.T]

    def _donors(self, keys: Floats, rng: np.random.Generator) -> Integers:
        groups, span = np.floor(keys), _MAX_PATTERNS + 1
        first, end = np.searchsorted(self.keys, [groups, groups + 1])
        for low, width in ((groups // span * span, span), (groups * 0, 4 * span)):
            wider = np.searchsorted(self.keys, [low, low + width])
            first, end = np.where(first == end, wider, [first, end])
        nearest = np.searchsorted(self.keys, keys).clip(first, end - 1)
        donors: Integers = rng.integers(
            np.maximum(first, nearest - _NEIGHBOURS), np.minimum(end, nearest + _NEIGHBOURS)
        )
        return donors

    def _apportion(self, totals: Floats, shares: Floats, rng: np.random.Generator) -> Floats:
        grid = self.reserved.grid
        units = grid.index(np.nan_to_num(totals))
        blurred = shares * np.exp(rng.normal(0, _BLUR, shares.shape))
        # Gains take up the blur, so that each component keeps its sign.
        gains = np.nansum(np.maximum(blurred, 0), axis=1, keepdims=True)
        losses = np.nansum(np.minimum(blurred, 0), axis=1, keepdims=True)
        blurred *= np.where(blurred > 0, (1 - losses) / np.where(gains > 0, gains, 1), 1)
        parts = np.rint(blurred * units[:, None])
        rows, largest = np.arange(len(parts)), np.nan_to_num(blurred).argmax(axis=1)
        left = units - np.nansum(parts, axis=1)
        held = parts[rows, largest]
        parts[rows, largest] = np.where(left == 0, held, np.nan_to_num(held) + left)
        return grid.number(parts)


def encode_component(name: str, components: pa.Table) -> Encoded:
    whole = all(pa.types.is_integer(column.type) for column in components.columns)
    labels = pa.nulls(1, pa.int64() if whole else pa.float64())
    anything = EvenScale(np.array([-1e300]), np.array([1e300]), whole)
    variable = Variable(name, labels, np.arange(2), ordered=True, scale=anything)
    return Encoded(variable, _cells(to_amounts(components[name])), np.zeros(2, dtype=np.bool_))


def _cells(numbers: Floats) -> CodedCells:
    """Level 0 is an empty cell, and level 1 any amount."""
    return CodedCells((~np.isnan(numbers)).astype(np.int32), numbers)


def _signs(numbers: Floats) -> Integers:
    return np.where(np.isnan(numbers), 3, np.sign(numbers) + 1).astype(np.int32)


def _keys(totals: Floats, patterns: Integers, ranked: Floats) -> Floats:
    ranks = np.searchsorted(ranked, totals) / (len(ranked) + 1)
    return _signs(totals) * (_MAX_PATTERNS + 1) + patterns + ranks
