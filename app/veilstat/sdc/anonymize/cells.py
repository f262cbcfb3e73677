"""Moving between Arrow columns and the arrays that the methods compute on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_values
from veilstat.core.conversion import ArrowColumn, is_number, to_numbers, to_text, value_type
from veilstat.core.errors import InvalidRequest

SUPPRESSED = "*"


def numbers(table: pa.Table, names: list[str], *, finite: bool = True) -> Floats:
    """A row of numbers for each record, with NaN for a missing cell."""
    for name in names:
        if not is_number(table[name]):
            raise InvalidRequest(
                f"The column {name!r} does not hold numbers at this point of the recipe. "
                "Use a method for categories, or put this step before the one that recodes it."
            )
    values = np.array([to_numbers(table[name]) for name in names]).T
    for name, column in zip(names, values.T, strict=True):
        if pa.types.is_integer(value_type(table[name])) and (np.abs(column) > 2**53).any():
            raise InvalidRequest(
                f"The whole numbers in {name!r} are too long to compute with exactly. "
                "If they are identifiers, use pseudonymize, tokenize or encrypt."
            )
        if finite and (np.abs(column) > 1e100).any():
            raise InvalidRequest(
                f"The column {name!r} holds an infinite or enormous number. "
                "Cap it with a top_bottom_code step first."
            )
    return values


def standardise(values: Floats, like: Floats | None = None) -> Floats:
    """Columns on the scale on which `like` has mean 0 and variance 1. NaN stays NaN."""
    mean, spread = moments(values if like is None else like)
    scaled = values - mean
    scaled /= np.where(spread > 0, spread, 1)
    return scaled


def moments(values: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column's numbers; 0 if it has none."""
    found = np.zeros((2, values.shape[1]))
    for position, column in enumerate(values.T):
        if len(present := column[~np.isnan(column)]):
            found[:, position] = present.mean(), present.std()
    return found[0], found[1]


def number_column(values: Floats, *, whole: bool = False) -> pa.Array:
    """NaN becomes a missing cell."""
    column = pa.array((np.rint(values) if whole else values) + 0.0, from_pandas=True)
    fits = whole and not (np.abs(values) >= 2**63).any()
    return column.cast(pa.int64(), safe=False) if fits else column


def replace(table: pa.Table, columns: dict[str, ArrowColumn]) -> pa.Table:
    for name, column in columns.items():
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def code_sensitive(column: ArrowColumn) -> tuple[Coded, Flags]:
    """The codes, and for each whether it is an empty or suppressed cell."""
    coded, values = code_values(column)
    return coded, np.array(pc.is_in(to_text(values).fill_null(""), pa.array(["", SUPPRESSED])))


def disjoint_pairs(first: Integers, second: Integers, size: int) -> Flags:
    """Some of the pairs, such that no number in `range(size)` is in two of them."""
    pairs, claim = np.arange(len(first)), np.empty(size, dtype=np.intp)
    claim[np.column_stack([first, second]).ravel()] = pairs.repeat(2)
    kept: Flags = (claim[first] == pairs) & (claim[second] == pairs)
    return kept
