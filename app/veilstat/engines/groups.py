"""Tables of group keys."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilstat.core.columns import ColumnType
from veilstat.privacy.plan.query import GroupKey

ARROW_TYPES = {
    ColumnType.INTEGER: pa.int64(),
    ColumnType.NUMBER: pa.float64(),
    ColumnType.TEXT: pa.string(),
    ColumnType.BOOLEAN: pa.bool_(),
    ColumnType.DATE: pa.date32(),
    ColumnType.TIMESTAMP: pa.timestamp("us"),
}


def one_spelling(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    """An engine spells a group's key as one of its rows did, and -0.0 would give that row away."""
    return pc.add(keys, 0.0) if pa.types.is_floating(keys.type) else keys


def all_combinations(keys: Sequence[GroupKey], selected: pa.Table | None) -> pa.Table:
    """Crosses the keys' public values with the rows of `selected`, which has all other keys."""
    axes: list[dict[int, pa.Array]] = [
        {index: pa.array(key.values, ARROW_TYPES[key.expression.type])}
        for index, key in enumerate(keys)
        if key.values is not None
    ]
    if selected is not None:
        private = [index for index, key in enumerate(keys) if key.values is None]
        axes.insert(private[0], dict(zip(private, selected.columns, strict=True)))
    lengths = [len(next(iter(axis.values()))) for axis in axes]
    picks = np.indices(lengths).reshape(len(axes), math.prod(lengths))
    columns = {
        index: values.take(pick)
        for axis, pick in zip(axes, picks, strict=True)
        for index, values in axis.items()
    }
    return pa.table({f"key_{index}": columns[index] for index in range(len(keys))})


def locate(groups: pa.Table, keys: Sequence[pa.Array]) -> NDArray[np.int64]:
    """For each row of `keys`, its position among the distinct rows of `groups`, or -1."""
    if len(keys) == 1:
        places = pc.index_in(one_spelling(keys[0]), groups.column(0))
    else:
        codes, places = np.zeros(groups.num_rows, np.int64), np.zeros(len(keys[0]), np.int64)
        for known, found in zip(groups.columns, keys, strict=True):
            values = pc.unique(known)
            codes = pc.add(pc.multiply(codes, len(values)), pc.index_in(known, values))
            places = pc.add(
                pc.multiply(places, len(values)), pc.index_in(one_spelling(found), values)
            )
            # Numbering by first appearance keeps codes small, and ends as the row's position.
            seen = pc.unique(codes)
            codes, places = (pc.index_in(item, seen).cast(pa.int64()) for item in (codes, places))
    return np.asarray(places.fill_null(-1), dtype=np.int64)
