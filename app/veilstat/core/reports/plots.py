"""Plots as HTML and SVG, laid out by the browser.

Their labels are real text, in any script and at full size on a phone, and a plot takes about a
millisecond to make, which matters to a job that is otherwise done in under a second.
"""

import base64
import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from veilstat.core.arrays import Floats
from veilstat.core.reports import formats
from veilstat.core.reports.report import Plot, render

_MOST_STEPS = 5
if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plain(value: float) -> str:
    """Short enough for a tick, and exact enough to tell it from the next."""
    for size, suffix in ((1e9, "bn"), (1e6, "M"), (1e4, "k")):
        if size <= abs(value) < 1e13:
            return f"{value / (1e3 if suffix == 'k' else size):.8g}{suffix}"
    return f"{value + 0.0:.8g}"


def share(value: float) -> str:
    return f"{100 * value + 0.0:.6g}%"


@dataclass(frozen=True)
class Axis:
    label: str
    format: Callable[[float], str] = plain
    """`share` shows 0.25 as 25%."""
    low: float | None = None
    high: float | None = None
    """By default the ends are round numbers that take in the data."""
    log: bool = False
    whole: bool = False
    """Put ticks on whole numbers only."""


class Scale:
    """An axis fitted to its values."""

    def __init__(self, axis: Axis, values: Floats) -> None:
        self.axis = axis
        limits = [limit for limit in (axis.low, axis.high) if limit is not None]
        known = self._linear(np.append(values, limits))
        known = known[np.isfinite(known)].clip(-1e300, 1e300)
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        if high - low <= max(1e-12 * abs(high), 1e-100):
            high = low + max(1.0, abs(low) / 10)
        self._step = _round_step((high - low) / _MOST_STEPS, whole=axis.whole or axis.log)
        self._low = math.floor(low / self._step + 1e-9) * self._step if axis.low is None else low
        self._high = math.ceil(high / self._step - 1e-9) * self._step if axis.high is None else high

    def position(self, values: Floats) -> Floats:
        """From 0 at the low end to 100 at the high end; NaN for what cannot be drawn."""
        linear = self._linear(values)
        linear = np.where(np.isfinite(linear), linear, np.nan).clip(self._low, self._high)
        return np.round(100 * ((linear - self._low) / (self._high - self._low)), 2)

    def ticks(self) -> list[tuple[float, str]]:
        first = math.ceil(self._low / self._step - 1e-9)
        last = math.floor(self._high / self._step + 1e-9)
        values = np.arange(first, last + 1, dtype=np.float64) * self._step
        if self.axis.log:
            values = 10.0 ** values[abs(values) <= 300]
        return list(zip(self.position(values).tolist(), map(self.axis.format, values), strict=True))

    def describe(self, value: float) -> str:
        return formats.percent(value) if self.axis.format is share else self.axis.format(value)

    def _linear(self, values: Floats) -> Floats:
        return np.log10(np.where(values > 0, values, np.nan)) if self.axis.log else values


def _round_step(least: float, *, whole: bool) -> float:
    least = max(least, 1.0) if whole else least
    power = 10.0 ** math.floor(math.log10(least))
    factors = (1, 2, 5, 10) if whole else (1, 2, 2.5, 5, 10)
    return next(factor * power for factor in factors if factor * power >= least * (1 - 1e-9))


@dataclass(frozen=True)
class Series:
    """Every point is drawn, so thin out more than a thousand or so."""

    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "step", "points", "line+points"] = "line"
    labels: Sequence[str] = ()
    """Text beside the first points."""
    band: tuple[ArrayLike, ArrayLike] | None = None
    """The low and high ends of an interval round each y."""


def bar_chart(
    title: str,
    labels: Sequence[str],
    series: Mapping[str, ArrayLike],
    *,
    format: Callable[[float], str] = formats.number,
    intervals: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
    caption: str = "",
) -> Plot:
    """Horizontal bars from zero: for each label, one bar of each series.

    `intervals` gives a series whiskers, by their low and high ends.
    """
    whiskers = intervals or {}
    # Indexed by series, then by value, low end or high end, then by label.
    ends = [(one, *whiskers.get(name, (one, one))) for name, one in series.items()]
    values = np.array(ends, dtype=np.float64)
    lengths = np.where(np.isfinite(values), values, 0).clip(min=0)
    lengths = np.round(lengths / (lengths.max(initial=0) or 1), 4)
    groups = [
        (label, list(zip(lengths[..., row].tolist(), map(format, values[:, 0, row]), strict=True)))
        for row, label in enumerate(labels)
    ]
    return Plot(title, render("bars.html", names=list(series), groups=groups), caption)


def xy_chart(title: str, series: Sequence[Series], *, x: Axis, y: Axis, caption: str = "") -> Plot:
    """Lines, steps and points."""
    heights = [values for one in series for values in (one.y, *(one.band or ()))]
    across = Scale(x, np.concatenate([[], *(_floats(one.x) for one in series)]))
    up = Scale(y, np.concatenate([[], *map(_floats, heights)]))
    traces = [_trace(one, across, up) for one in series]
    names = [one.name for one in series]
    html = render("xy.html", title=title, names=names, traces=traces, across=across, up=up)
    return Plot(title, html, caption)


def mosaic(
    title: str,
    column_labels: Sequence[str],
    row_labels: Sequence[str],
    counts: ArrayLike,
    *,
    caption: str = "",
) -> Plot:
    """Each tile's area is its share of `counts[column, row]`. There are colours for eight rows."""
    cells = _floats(counts)
    shares = cells / (cells.sum() or 1)
    columns = [
        (label, column.sum(), list(zip(row_labels, column, strict=True)))
        for label, column in zip(column_labels, shares, strict=True)
        if column.any()
    ]
    html = render("mosaic.html", names=row_labels, columns=columns, percent=formats.percent)
    return Plot(title, html, caption)


def picture(title: str, figure: "Figure", *, caption: str = "", wide: bool = False) -> Plot:
    """A Matplotlib figure, for what the others cannot draw, such as a map."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    image = Markup('<img src="data:image/png;base64,{}" alt="{}">')
    return Plot(
        title, image.format(base64.b64encode(png.getvalue()).decode(), title), caption, wide
    )


@dataclass(frozen=True)
class _Point:
    left: float
    top: float
    tooltip: str
    label: str


@dataclass(frozen=True)
class _Trace:
    line: str
    band: str
    points: list[_Point]


def _trace(series: Series, across: Scale, up: Scale) -> _Trace:
    x, y = _floats(series.x), _floats(series.y)
    left, top = across.position(x), np.round(100 - up.position(y), 2)
    line = band = ""
    if series.style == "step":
        line = _path(np.repeat(left, 2)[1:], np.repeat(top, 2)[:-1])
    elif series.style != "points":
        line = _path(left, top)
    if series.band is not None:
        low, high = (100 - up.position(_floats(end)) for end in series.band)
        band = _path(np.append(left, left[::-1]), np.append(low, high[::-1]))
    dotted = np.flatnonzero(np.isfinite(left + top) & ("points" in series.style)).tolist()
    points = [
        _Point(
            left[i],
            top[i],
            tooltip=f"{across.describe(x[i])}, {up.describe(y[i])}",
            label=series.labels[i] if i < len(series.labels) else "",
        )
        for i in dotted
    ]
    return _Trace(line, band, points)


def _path(left: Floats, top: Floats) -> str:
    corners = np.column_stack([left, top])[np.isfinite(left + top)]
    return " ".join(f"{x:.4g},{y:.4g}" for x, y in corners.tolist())


def _floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float64)
