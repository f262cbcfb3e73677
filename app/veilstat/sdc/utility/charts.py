"""The original and the released table, drawn side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.conversion import SECONDS_PER_DAY
from veilstat.core.reports import formats
from veilstat.core.reports.plots import Axis, Series, bar_chart, mosaic, plain, share, xy_chart
from veilstat.core.reports.report import Plot
from veilstat.sdc.utility.comparison import Comparison
from veilstat.sdc.utility.distances import Records
from veilstat.sdc.utility.variables import Level

SIDES = ("Original", "Released")

_MOST_BARS = 10
_MOST_TILES = 6  # with new and missing values, as many as there are colours
_CURVE_POINTS = 200
_LABELLED_POINTS = 10
_LONGEST_LABEL = 24
_SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY


def distribution(comparison: Comparison, column: int) -> Plot:
    """Paired bars, or cumulative distributions for a column with many ordered values."""
    variable = comparison.variables[column]
    if variable.level is not Level.CATEGORY and variable.present > _MOST_BARS:
        return _cumulative(comparison, column)
    both = comparison.tabulate([column], _MOST_BARS)
    counts = np.array([both.original.tabulate([0]), both.released.tabulate([0])])
    shown = np.flatnonzero(counts.any(axis=0))
    shares = counts[:, shown] / counts.sum(axis=1, keepdims=True)
    labels = [_short(both.categories[0].labels[at], 3 * _LONGEST_LABEL) for at in shown]
    series = dict(zip(SIDES, shares, strict=True))
    return bar_chart(variable.name, labels, series, format=formats.percent)


def _cumulative(comparison: Comparison, column: int) -> Plot:
    variable = comparison.variables[column]
    sides = (
        (variable.row_points, comparison.original_weights),
        (comparison.readings[column].row_points, comparison.released_weights),
    )
    # Even steps through the values and along the axis, so that neither part is drawn coarsely.
    values = variable.points[: variable.present]
    below = np.cumsum(variable.totals[: variable.present])
    quantiles = values[below.searchsorted(np.linspace(0.001, 0.999, _CURVE_POINTS) * below[-1])]
    low, high = quantiles[[0, -1]] if quantiles[0] < quantiles[-1] else values[[0, -1]]
    grid = np.union1d(quantiles, np.linspace(low, high, _CURVE_POINTS))

    series, absent = [], []
    axis, x = _time_axis(grid) if variable.level is Level.TIME else (Axis(variable.name), grid)
    for side, (points, weights) in zip(SIDES, sides, strict=True):
        known = np.isfinite(points)
        totals = np.bincount(grid.searchsorted(points[known]), weights[known], len(grid) + 1)
        series.append(Series(side, x, np.cumsum(totals)[:-1] / (totals.sum() or np.nan), "step"))
        absent.append(formats.percent(float(np.average(~known, weights=weights))))
    caption = f"Without a value: {absent[0]} of original and {absent[1]} of released records."
    return xy_chart(
        variable.name,
        series,
        x=axis,
        y=Axis("Share of records at or below", share, low=0, high=1),
        caption=caption if absent != ["0%", "0%"] else "",
    )


def _time_axis(seconds: Floats) -> tuple[Axis, Floats]:
    span = seconds[-1] - seconds[0]
    if span > 3 * _SECONDS_PER_YEAR:
        return Axis("Year", plain, whole=True), 1970 + seconds / _SECONDS_PER_YEAR
    first_day = int(seconds[0] // SECONDS_PER_DAY)
    unit, size = ("Days", SECONDS_PER_DAY) if span > 3 * SECONDS_PER_DAY else ("Hours", 3600)
    label = f"{unit} from the start of {np.datetime64(first_day, 'D')}"
    return Axis(label), (seconds - first_day * SECONDS_PER_DAY) / size


def mosaics(comparison: Comparison, pair: Sequence[int]) -> list[Plot]:
    both = comparison.tabulate(pair, _MOST_TILES)
    counts = np.array([both.original.tabulate([0, 1]), both.released.tabulate([0, 1])])
    rows = np.flatnonzero(counts.any(axis=(0, 1)))
    across, up = ([_short(label) for label in one.labels] for one in both.categories)
    return [
        mosaic(
            f"{side}: {both.names[1]} by {both.names[0]}",
            across,
            [up[row] for row in rows],
            table[:, rows],
        )
        for side, table in zip(SIDES, counts, strict=True)
    ]


def category_maps(comparison: Comparison, columns: Sequence[int]) -> list[Plot]:
    both = comparison.tabulate(columns, _MOST_TILES)
    maps = correspondence_maps(both.original, both.released)
    if maps is None:
        return []
    everything = np.concatenate([*maps.original, *maps.released])
    low, high = np.nanmin(everything, axis=0), np.nanmax(everything, axis=0)
    margin = (high - low) / 20
    x, y = (
        Axis(
            f"Axis {axis + 1} ({formats.percent(maps.inertia[axis])} of inertia)",
            low=low[axis] - margin[axis],
            high=high[axis] + margin[axis],
        )
        for axis in (0, 1)
    )
    texts = [_short(label) for one in both.categories for label in one.labels]
    named = _room_for_labels((np.concatenate(maps.original) - low) / (high - low))
    labels = [text if at in named else "" for at, text in enumerate(texts)]
    ends = np.cumsum([len(one) for one in both.categories])
    plots = []
    for side, points in zip(SIDES, (maps.original, maps.released), strict=True):
        series = [
            Series(name, its[:, 0], its[:, 1], "points", labels[end - len(its) : end])
            for name, its, end in zip(both.names, points, ends, strict=True)
        ]
        plots.append(xy_chart(side, series, x=x, y=y))
    return plots


def _room_for_labels(positions: Floats) -> list[int]:
    """The outermost points whose labels would not overlap, given positions from 0 to 1."""
    chosen: list[int] = []
    distance = np.square(positions - np.nanmedian(positions, axis=0)).sum(axis=1)
    for point in np.argsort(-distance)[: np.count_nonzero(~np.isnan(distance))].tolist():
        if not (np.abs(positions[chosen] - positions[point]) < (0.5, 0.08)).all(axis=1).any():
            chosen.append(point)
    return chosen[:_LABELLED_POINTS]


def _short(label: str, longest: int = _LONGEST_LABEL) -> str:
    return label if len(label) <= longest else label[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"


@dataclass(frozen=True)
class Maps:
    """Two coordinates for each category of each column; NaN where a table has none of it."""

    original: list[Floats]
    released: list[Floats]
    inertia: tuple[float, float]
    """The share of the original's inertia along each axis."""


def correspondence_maps(original: Records, released: Records) -> Maps | None:
    """Multiple correspondence analysis, with both tables on the original's first two axes.

    The original's points are its principal coordinates. A released category is a supplementary
    point: the mean position of the released records that have it. New values and missing
    cells are passive and left off: columns that are empty together would take a whole axis.
    """
    sizes = [column.size for column in original.columns]
    burt = _burt_table(original)
    shares = np.diag(burt)
    active = np.concatenate([np.arange(size) < size - 2 for size in sizes])
    root = np.sqrt(np.where(active & (shares > 0), shares, np.inf) * len(sizes))
    residuals = (burt - np.outer(shares, shares)) / np.outer(root, root)
    eigenvalues, eigenvectors = np.linalg.eigh(residuals)
    inertia, axes = eigenvalues[::-1][:2], eigenvectors[:, ::-1][:, :2]
    if inertia[1] < 1e-9:
        return None
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # their signs are arbitrary
    # A record's position is the sum of its categories' scores.
    scores = axes / root[:, None] / np.sqrt(inertia)

    def category_means(table: Floats) -> list[Floats]:
        held = np.where(active & (np.diag(table) > 0), np.diag(table), np.nan)
        means = table @ scores / held[:, None] - shares @ scores
        return np.split(means, np.cumsum(sizes)[:-1])

    first, second = inertia / eigenvalues.sum()
    return Maps(category_means(burt), category_means(_burt_table(released)), (first, second))


def _burt_table(records: Records) -> Floats:
    """Every two-way table, as shares, in one symmetric matrix."""
    columns = range(len(records.columns))
    pairs = [(row, column) for row in columns for column in columns if row <= column]
    upper = dict(zip(pairs, records.tabulate_each(pairs), strict=True))
    blocks = [[upper[i, j] if i <= j else upper[j, i].T for j in columns] for i in columns]
    return np.asarray(np.block(blocks) / records.weights.sum(), dtype=np.float64)
