"""Multiple correspondence analysis: a map on which categories that go together lie close."""

from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.sdc.utility.distances import Records


@dataclass(frozen=True)
class Maps:
    """Two coordinates for each category of each column; NaN where a table has none of it."""

    original: list[Floats]
    released: list[Floats]
    inertia: tuple[float, float]
    """The share of the original's inertia along each axis."""


def correspondence_maps(original: Records, released: Records) -> Maps | None:
    """Both tables on the original's first two axes, so that the maps can be compared.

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
