"""Tables of group keys."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.policy.columns import ColumnType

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
