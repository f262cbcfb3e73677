"""pandas, Polars and Arrow tables: into the six types that the methods know, and back."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar, cast

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.columns import Column, ColumnType
from veilstat.core.description import FileLabels, KnownColumns, StatedDescription, code_text
from veilstat.core.errors import InvalidRequest
from veilstat.core.validation import validated

Frame = TypeVar("Frame")
Statements = Mapping[str, Mapping[str, Any]]
"""By column, what the caller states of it, such as `{"role": "identifier"}`."""

_TYPES = {
    pa.int64(): ColumnType.INTEGER,
    pa.float64(): ColumnType.NUMBER,
    pa.string(): ColumnType.TEXT,
    pa.bool_(): ColumnType.BOOLEAN,
    pa.date32(): ColumnType.DATE,
    pa.timestamp("us"): ColumnType.TIMESTAMP,
}


class MemoryTable(Generic[Frame]):
    """A caller's table as the service would store it. A pandas index is no part of it."""

    def __init__(
        self, frame: Frame, name: str = "table", description: Statements | None = None
    ) -> None:
        self.name, self.version = name, 1
        # A shallow copy keeps the index and types as they are now, whatever the caller does next.
        self._frame: Any = frame.copy(deep=False) if isinstance(frame, pd.DataFrame) else frame
        self._given = _as_arrow(frame, name)
        self.rows = pa.table({name: _plain(column) for name, column in self._given.items()})
        self.columns = [Column(field.name, _TYPES[field.type]) for field in self.rows.schema]
        self.known = KnownColumns(self._stated(description or {}), _labels(frame))

    def read(self, names: Sequence[str]) -> pa.Table:
        return self.rows.select([*dict.fromkeys(names)])

    def head(self, rows: int) -> pa.Table:
        return self.rows.slice(0, rows)

    def _stated(self, description: Statements) -> StatedDescription:
        """To hold numbers as categories is to state that they are codes."""
        stated = validated(StatedDescription, {"columns": description})
        stated.check(self.columns)
        columns = stated.model_dump(exclude_none=True)["columns"]
        for name in (column.name for column in self.columns if column.type.is_numeric):
            if pa.types.is_dictionary(self._given[name].type):
                columns.setdefault(name, {}).setdefault("scale", "category")
        return StatedDescription(columns=columns)

    def of_same_kind(self, table: pa.Table, *, is_listing: bool, by_row: bool) -> Frame:
        """A listing shares no column with the caller's table, whatever the names."""
        given = {} if is_listing else self._given
        columns = {
            name: _restored(_plain(table[name]), given.get(name)) for name in table.column_names
        }
        if isinstance(self._frame, pd.DataFrame):
            dtypes = {} if is_listing else dict(self._frame.dtypes)
            frame = pd.DataFrame({n: _series(c, dtypes.get(n)) for n, c in columns.items()})
            return cast(Frame, frame.set_axis(self._frame.index) if by_row else frame)
        if polars := _polars(self._frame):
            enums = {
                name: polars.Enum(column.chunk(0).dictionary.to_pylist())
                for name, column in columns.items()
                if getattr(column.type, "ordered", False)
            }
            return cast(Frame, polars.DataFrame(pa.table(columns), schema_overrides=enums))
        return cast(Frame, pa.table(columns))


def _labels(frame: object) -> dict[str, FileLabels]:
    """Those that `pandas.read_spss` leaves in a table's `attrs`."""
    attrs = frame.attrs if isinstance(frame, pd.DataFrame) else {}
    labels, values = (attrs.get(k, {}) for k in ("column_names_to_labels", "variable_value_labels"))
    return {
        name: FileLabels(
            labels.get(name),
            {code_text(code): str(text) for code, text in values.get(name, {}).items()},
        )
        for name in labels | values
    }


def _polars(frame: object) -> Any:
    """The module, if this is one of its tables. It is not a dependency."""
    module = sys.modules.get("polars")
    return module if module and isinstance(frame, module.DataFrame) else None


def _as_arrow(frame: Any, called: str) -> dict[str, pa.ChunkedArray]:
    if isinstance(frame, pd.DataFrame):
        names, columns = list(frame), [_from_pandas(series) for _, series in frame.items()]
    elif not hasattr(frame, "__arrow_c_stream__"):
        raise InvalidRequest(
            f"The {called} is of type {type(frame).__name__}. Read or collect it into a pandas or "
            "Polars DataFrame, or an Arrow table."
        )
    elif "Object" in map(str, frame.dtypes if _polars(frame) else ()):  # Polars exports addresses
        raise InvalidRequest(f"The {called} has a column of type Object. Cast it, or drop it.")
    else:
        try:
            table = pa.RecordBatchReader.from_stream(frame).read_all()
        except pa.ArrowException as error:
            raise InvalidRequest(f"The {called} cannot be read as rows: {error}") from None
        names, columns = table.column_names, table.columns
    if not names:
        raise InvalidRequest(f"The {called} has no columns.")
    for name, times in Counter(names).items():
        if not isinstance(name, str) or times > 1:
            fault = "occurs twice" if times > 1 else "is not text"
            raise InvalidRequest(f"The {called}'s column name {name!r} {fault}. Rename it.")
    return dict(zip(names, columns, strict=True))


def _from_pandas(series: pd.Series) -> pa.ChunkedArray:
    if isinstance(series.dtype, pd.CategoricalDtype):
        values = _from_pandas(series.cat.categories.to_series()).combine_chunks()
        codes = pa.array(series.cat.codes, mask=series.isna().to_numpy())
        return pa.chunked_array(
            pa.DictionaryArray.from_arrays(codes, values, ordered=series.cat.ordered)
        )
    with suppress(pa.ArrowException, TypeError, OverflowError):
        if not isinstance((column := pa.array(series)).type, pa.ExtensionType):
            return pa.chunked_array(column)
    # Mixed values, intervals and periods are read as they would be from a file.
    return pa.chunked_array(pa.array(series.astype(object).map(str, "ignore"), pa.string()))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In one of `_TYPES`, with times in UTC, and null for NaN and for empty text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        whole = column.combine_chunks()
        return _plain(pa.chunked_array(whole.dictionary)).take(whole.indices)
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_date(kind):
        return column.cast(pa.date32(), safe=False)
    if pa.types.is_boolean(kind):
        return column
    with suppress(pa.ArrowInvalid):  # numbers with too many digits stay exact, as text
        if pa.types.is_integer(kind) or getattr(kind, "scale", None) == 0:
            return column.cast(pa.int64())
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            # By way of its digits, the single-precision 0.1 stays 0.1.
            numbers = (column if kind == pa.float64() else column.cast("string")).cast("double")
            if pa.types.is_floating(kind) or numbers.cast("string").cast(kind).equals(column):
                return pc.if_else(pc.is_nan(numbers), None, pc.add(numbers, 0.0))
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        text = column.cast(pa.string())
    else:
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
        text = pa.chunked_array([cells], pa.string())
    return pc.if_else(pc.equal(text, ""), None, text)


def _restored(column: pa.ChunkedArray, given: pa.ChunkedArray | None) -> pa.ChunkedArray:
    """In the type that the caller gave it, unless that would change a value."""
    if given is None:
        return column
    if pa.types.is_dictionary(given.type):
        return _as_categories(column, given)
    with suppress(pa.ArrowException):
        if _plain(narrowed := column.cast(given.type)).equals(column):
            return narrowed
    with suppress(pa.ArrowException):  # durations, lists and the like were read as text
        places = pc.index_in(column, _plain(given)) if column.type == pa.string() else None
        if places is not None and _plain(found := given.take(places)).equals(column):
            return found
    return column


def _as_categories(column: pa.ChunkedArray, given: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists only values that occur: the caller's categories would give away what was suppressed."""
    categories = pa.chunked_array(given.combine_chunks().dictionary)
    known, values = _plain(categories), pc.unique(column).drop_null().sort()
    places = pc.index_in(values, known) if known.type == values.type else None
    ordered = given.type.ordered and places is not None and not places.null_count
    if ordered:
        values = values.take(pc.sort_indices(places))
    codes = pc.index_in(column, values).combine_chunks()
    values = _restored(pa.chunked_array(values), categories).combine_chunks()
    return pa.chunked_array(pa.DictionaryArray.from_arrays(codes, values, ordered=ordered))


def _series(column: pa.ChunkedArray, dtype: Any) -> pd.Series:
    if pa.types.is_dictionary(column.type):  # Arrow's own conversion drops the time zone
        codes, values = column.chunk(0).indices.fill_null(-1), column.chunk(0).dictionary
        return pd.Series(pd.Categorical.from_codes(codes, values.to_pandas(), column.type.ordered))
    if hasattr(dtype, "__from_arrow__") and pa.array(pd.array([], dtype)).type == column.type:
        return pd.Series(dtype.__from_arrow__(column))
    # With missing cells, pandas would make floats of whole numbers, and long ones would change.
    return column.to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype()}.get if column.null_count else None
    )
