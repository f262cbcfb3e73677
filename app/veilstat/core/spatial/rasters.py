"""Arrays whose last two axes are rows (south to north) and columns (west to east)."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilstat.core.arrays import Floats

Array = TypeVar("Array", bound=NDArray[Any])


def pooled(raster: NDArray[Any], side: int) -> Floats:
    """Sums over square blocks; those at the northern and eastern edges may be cut short."""
    for axis in (-2, -1):
        starts = np.arange(0, raster.shape[axis], side)
        raster = np.add.reduceat(raster, starts, axis=axis, dtype=np.float64)
    return raster


def enlarged(blocks: Array, side: int, shape: tuple[int, ...]) -> Array:
    """Each block's value on every one of its cells."""
    cells = blocks.repeat(side, axis=-2).repeat(side, axis=-1)
    return cells[..., : shape[-2], : shape[-1]]  # type: ignore[return-value]


def ratio(numerator: NDArray[Any], denominator: NDArray[Any] | float) -> Floats:
    """0 where the denominator is 0."""
    return np.asarray(numerator / np.where(denominator == 0, np.inf, denominator))
