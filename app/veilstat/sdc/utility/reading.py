"""Reading a released column as an analyst would have to.

A generalised or suppressed cell could be any of the values under its label, and the analyst cannot
tell which. So the cells with one label are dealt out evenly over those values.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats
from veilstat.sdc.utility.labels import Hierarchy, Labels
from veilstat.sdc.utility.variables import (
    NEW,
    ComparedVariable,
    Level,
    as_points,
    as_text,
    distinct,
    is_number,
    is_time,
)


@dataclass(frozen=True)
class ReleasedColumn:
    row_points: Floats
    generalised: float
    """The share of cells that stand for several values."""
    entropy_lost: float
    """In bits per record."""


def entropy(totals: Floats) -> float:
    shares = totals[totals > 0] / totals.sum()
    return float(-(shares @ np.log2(shares))) + 0.0


def read(
    variable: ComparedVariable,
    column: pa.ChunkedArray,
    weights: Floats,
    hierarchy: Hierarchy,
    random: np.random.Generator,
) -> ReleasedColumn:
    values, value_of_row = distinct(column)
    labels = Labels(variable, hierarchy)
    points = _exact_points(variable, values, labels)
    row_points = points[value_of_row]
    shares = np.bincount(value_of_row, weights, len(values)) / weights.sum()

    rows = random.permutation(np.flatnonzero(row_points == NEW))
    rows = rows[np.argsort(value_of_row[rows], kind="stable")]
    unplaced, starts = np.unique(value_of_row[rows], return_index=True)
    texts = as_text(values.take(unplaced)).to_pylist()
    generalised = hidden_bits = 0.0
    for value, text, its_rows in zip(unplaced, texts, np.split(rows, starts)[1:], strict=True):
        if len(cover := labels.cover(text)):
            even = (np.arange(len(its_rows)) + random.random()) / len(its_rows)
            row_points[its_rows] = variable.points[cover[(even * len(cover)).astype(np.intp)]]
            generalised += shares[value] * (len(cover) > 1)
            hidden_bits += shares[value] * entropy(variable.totals[cover])

    # The two agree when a whole column is generalised. Only the first sees rounding, and only the
    # second sees suppression, which adds a value and so can raise a column's own entropy.
    lost = max(entropy(variable.totals) - entropy(shares), hidden_bits)
    return ReleasedColumn(row_points, min(1.0, float(generalised)), round(float(lost), 12) + 0.0)


def _exact_points(variable: ComparedVariable, values: pa.Array, labels: Labels) -> Floats:
    """The point of each released value, or `NEW` where it may be a label."""
    same_level = is_time if variable.level is Level.TIME else is_number
    if variable.level is not Level.CATEGORY and same_level(values.type) and not len(labels.listed):
        return as_points(values)
    texts = as_text(values)
    points = np.full(len(values), NEW)
    if variable.level is Level.NUMBER or (variable.level is Level.TIME and is_time(values.type)):
        numbers = as_points(values)
        is_exact = ~np.isnan(numbers) & ~np.array(pc.is_in(texts, labels.listed))
        points[is_exact] = numbers[is_exact]
    # Backwards, so that a value as it stands wins over one with a CSV file's apostrophe removed.
    for spelling in (pc.replace_substring_regex(texts, "^'", ""), texts):
        places = pc.index_in(spelling, value_set=variable.texts)
        points[np.array(places.is_valid())] = variable.points[places.drop_null().to_numpy()]
    points[np.array(values.is_null())] = np.nan
    return points
