"""Plots as HTML and SVG, laid out by the browser.

Their labels are real text, in any script and at full size on a phone, and a plot takes about a
millisecond to make, which matters to a job that is otherwise done in under a second.
"""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from veilstat.core.arrays import Floats
from veilstat.core.reports import formats
from veilstat.core.reports.axes import Axis, Scale
from veilstat.core.reports.rendering import render

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    title: str
    html: Markup
    caption: str = ""
    wide: bool = False
    """Takes the page's full width."""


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
