"""A column's generalisation hierarchy: the one that was given, or one that suits its values."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, code_column, code_values, combine, sum_by
from veilstat.core.conversion import NUMBER_PATTERN, ArrowColumn, is_number, to_numbers, to_text
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize import hierarchy_specs as specs
from veilstat.sdc.anonymize.kanonymity.criteria import SUPPRESSED
from veilstat.sdc.anonymize.kanonymity.lattice import Tree
from veilstat.sdc.written_values import locate

_MOST_WIDTHS = 7
_POOLED_SHARES = (0.02, 0.1, 0.3)
_LONGEST_LISTING = 60
_LATITUDES_AND_LONGITUDES = {"lat", "latitude", "lon", "lng", "long", "longitude"}
_CODE_WORDS = ("zip", "postcode", "postal")
_BAND = re.compile(
    rf"([\[(]?)({NUMBER_PATTERN})\s*(?:[-\u2013,;]|\.\.|to)\s*({NUMBER_PATTERN})([\])\[]?)"
)


@dataclass(frozen=True)
class Hierarchy:
    leaves: Coded
    """Each row's value."""
    levels: Sequence[pa.Array]
    """Each value's label, level by level: the value itself first and `*` last."""

    @classmethod
    def build(
        cls,
        name: str,
        column: ArrowColumn,
        spec: specs.HierarchySpec | None,
        tails: tuple[float, float] | None = None,
    ) -> Self:
        """`tails` are where the column was bottom and top coded. The bands there are open."""
        leaves, values = code_values(column)
        if isinstance(spec, list):
            middle = _given(name, values, spec)
        else:
            middle = _automatic(name, values, leaves, spec or _suitable(name, values), tails)
        if tails and is_number(values):
            middle = [_opened(level, to_numbers(values), tails) for level in middle]
        return cls._between_value_and_root(leaves, values, middle)

    @classmethod
    def of_labels(cls, leaves: Coded, values: pa.Array, labels: pa.Array) -> Self:
        """One level between the values and `*`, at which a missing cell may stay missing."""
        return cls(leaves, [to_text(values), labels, pa.repeat(SUPPRESSED, len(values))])

    @classmethod
    def flat(cls, column: ArrowColumn) -> Self:
        """A cell is either shown or suppressed."""
        return cls._between_value_and_root(*code_values(column), [])

    @classmethod
    def _between_value_and_root(
        cls, leaves: Coded, values: pa.Array, middle: list[pa.Array]
    ) -> Self:
        middle = [level.cast(pa.string()).fill_null(SUPPRESSED) for level in middle]
        root = pa.repeat(SUPPRESSED, len(values))
        while middle and middle[-1].equals(root):
            middle.pop()
        return cls(leaves, [to_text(values), *middle, root])

    def labels(self, levels: Integers | int) -> pa.Array:
        """Each row's label, at one level or at a level of its own."""
        positions = np.asarray(levels, dtype=np.int64) * self.leaves.size + self.leaves.codes
        return pa.concat_arrays(list(self.levels)).take(positions)

    def tree(self, breadths: Integers, total: int) -> Tree:
        """Labels cost the share of the other values that they also stand for.

        A value stands for `breadths` of the `total` in the original column, which earlier steps
        may have merged.
        """
        paths, costs, numbered = [], [], 0
        nodes = Coded.alike(self.leaves.size)
        for level in reversed(self.levels):
            labels = code_column(level)
            nodes = combine([nodes, labels])
            covered = sum_by(labels.codes, breadths, labels.size)[labels.codes]
            covered[np.array(pc.equal(level, SUPPRESSED).fill_null(False))] = total
            costs.append(((covered - 1) / max(total - 1, 1)).clip(0, 1)[nodes.representatives()])
            paths.append(numbered + nodes.codes)
            numbered += nodes.size
        return Tree(np.array(paths[::-1]), np.concatenate(costs))


def _given(name: str, values: pa.Array, rows: specs.HierarchyRows) -> list[pa.Array]:
    parents: dict[int, list[str]] = {}
    places = locate(name, values, [row[0] for row in rows])
    for place, (value, *cells) in zip(places, rows, strict=True):
        labels = [cell for cell in cells if cell]
        if place is not None and parents.setdefault(place, labels) != labels:
            raise InvalidRequest(
                f"The hierarchy for {name!r} has two different rows for {value!r}. Remove one."
            )
    texts = to_text(values).to_pylist()
    found = [parents.get(place) for place in range(len(texts))]
    lacking = [t for t, f in zip(texts, found, strict=True) if f is None and t and t != SUPPRESSED]
    if lacking:
        more = f" and {len(lacking) - 10} more" if len(lacking) > 10 else ""
        raise InvalidRequest(
            f"The hierarchy for {name!r} lacks {', '.join(map(repr, lacking[:10]))}{more}. "
            "Add a row for each."
        )
    return [
        pa.array([path[level] if path and level < len(path) else None for path in found])
        for level in range(max((sum(map(bool, row[1:])) for row in rows), default=0))
    ]


def _suitable(name: str, values: pa.Array) -> specs.AutomaticHierarchy:
    if pa.types.is_temporal(values.type):
        return specs.DateHierarchy(kind="dates")
    if pa.types.is_floating(values.type) and name.lower() in _LATITUDES_AND_LONGITUDES:
        return specs.CoordinateHierarchy(kind="coordinates")
    if any(word in name.lower() for word in _CODE_WORDS):
        return specs.CodeHierarchy(kind="codes")
    if is_number(values):
        return specs.IntervalHierarchy(kind="intervals")
    if pc.all(pc.match_substring_regex(to_text(values), r"^[A-Z]{0,3}\d[\dA-Z .-]{2,}$")).as_py():
        return specs.CodeHierarchy(kind="codes")
    return specs.CategoryHierarchy(kind="categories")


def _automatic(
    name: str,
    values: pa.Array,
    leaves: Coded,
    spec: specs.AutomaticHierarchy,
    tails: tuple[float, float] | None,
) -> list[pa.Array]:
    match spec:
        case specs.IntervalHierarchy() | specs.CoordinateHierarchy() if is_number(values):
            widths = spec.widths or _round_widths(values)
            # A tail's mean belongs to the band in which the tail starts.
            numbers = to_numbers(values).clip(*tails) if tails else to_numbers(values)
            return [_intervals(numbers, width) for width in sorted(widths)]
        case specs.DateHierarchy() if pa.types.is_temporal(values.type):
            return _periods(values, spec.periods)
        case specs.CodeHierarchy():
            return _prefixes(to_text(values), spec.lengths)
        case specs.CategoryHierarchy():
            return _pools(to_text(values), leaves.counts())
    raise InvalidRequest(
        f"The column {name!r} does not hold {'dates' if spec.kind == 'dates' else 'numbers'}, so "
        f"it cannot have a hierarchy of kind {spec.kind!r}. Leave the kind out, or give its rows."
    )


def _round_widths(values: pa.Array) -> list[float]:
    numbers = to_numbers(values)
    numbers = numbers[np.abs(numbers) < 1e300]
    spread = float(np.ptp(np.quantile(numbers, [0.01, 0.99]))) if len(numbers) else 0
    if spread < 1e-300:
        return []
    least = spread / (20 if len(numbers) < 200 else 100)
    if pa.types.is_integer(values.type):
        least = max(least, 2)
    power = 10.0 ** math.floor(math.log10(least))
    first = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least)
    return [first * 2**level for level in range(_MOST_WIDTHS) if first * 2**level < spread]


def _intervals(numbers: Floats, width: float) -> pa.Array:
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.floor((numbers / width).round(9))  # 0.3 / 0.1 falls just short of 3
    bins, distinct = code_values(pa.array(steps, mask=~np.isfinite(steps)))
    labels = [
        None if step is None else f"[{step * width:.15g}, {(step + 1) * width:.15g})"
        for step in distinct.to_pylist()
    ]
    return pa.array(labels, pa.string()).take(bins.codes)


def _opened(labels: pa.Array, numbers: Floats, tails: tuple[float, float]) -> pa.Array:
    """The bands of coded values also hold everything beyond them, and must say so."""
    bottom, top = tails
    if np.isnan(numbers).all():
        return labels
    texts = labels.to_pylist()
    lowest = texts[np.nanargmin(numbers)] if bottom > -np.inf else None
    highest = texts[np.nanargmax(numbers)] if top < np.inf else None
    opened: dict[str | None, str] = {}
    if band := _BAND.fullmatch(lowest or ""):
        end = "<" if band[4] in (")", "[") else "<="
        opened[lowest] = f"{end}{band[3]}" if float(band[3]) >= bottom else f"<={bottom:.15g}"
    if band := _BAND.fullmatch(highest or ""):
        start = ">" if band[1] == "(" else ">="
        opened[highest] = f"{start}{band[2]}" if float(band[2]) <= top else f">={top:.15g}"
        if highest == lowest:
            opened[highest] = SUPPRESSED
    return pa.array([opened.get(text, text) for text in texts], pa.string())


def _periods(values: pa.Array, wanted: list[specs.Period] | None) -> list[pa.Array]:
    def joined(*parts: pa.Array | str) -> pa.Array:
        texts = [part if isinstance(part, str) else to_text(part) for part in parts]
        return pc.binary_join_element_wise(*texts, "")

    def years(span: int) -> pa.Array:
        first = pc.multiply(pc.divide(pc.year(values), span), span)
        return joined(first, "-", pc.add(first, span - 1))

    text = to_text(values)
    levels = {
        "hour": pc.utf8_slice_codeunits(text, 0, 13),
        "day": pc.utf8_slice_codeunits(text, 0, 10),
        "month": pc.utf8_slice_codeunits(text, 0, 7),
        "quarter": joined(pc.year(values), "-Q", pc.quarter(values)),
        "year": pc.year(values),
        "5_years": years(5),
        "decade": years(10),
    }
    periods = wanted or list(levels)[0 if pa.types.is_timestamp(values.type) else 2 :]
    return [labels for period, labels in levels.items() if period in periods]


def _prefixes(codes: pa.Array, lengths: list[int] | None) -> list[pa.Array]:
    """A short code loses characters too: padding alone would leave it readable."""
    sizes = np.array(pc.utf8_length(codes).fill_null(0))
    longest = int(sizes.max(initial=0))
    levels, kept = [], sizes
    for length in sorted(lengths or range(1, min(longest, _MOST_WIDTHS + 1)), reverse=True):
        most = np.where(sizes < length, sizes - 1, length) if lengths else kept - 1
        kept = np.minimum(kept, most).clip(0, length)
        labels = pa.repeat(SUPPRESSED, len(codes))
        for size in np.unique(kept[kept > 0]).tolist():
            prefixes = pc.utf8_rpad(pc.utf8_slice_codeunits(codes, 0, size), longest, SUPPRESSED)
            labels = pc.if_else(kept == size, prefixes, labels)
        levels.append(labels)
    return levels


def _pools(texts: pa.Array, counts: Integers) -> list[pa.Array]:
    named = np.flatnonzero(np.array(pc.not_equal(texts, SUPPRESSED).fill_null(False)))
    rarest = named[np.argsort(counts[named], kind="stable")]
    shares = np.cumsum(counts[rarest]) / counts.sum()
    levels = []
    for size in sorted({int(shares.searchsorted(share, "right")) for share in _POOLED_SHARES}):
        if 2 <= size < len(named):
            listing = "|".join(texts.take(np.sort(rarest[:size])).to_pylist())
            label = listing if len(listing) <= _LONGEST_LISTING else f"one of {size} rare values"
            levels.append(pc.if_else(np.isin(np.arange(len(texts)), rarest[:size]), label, texts))
    return levels
