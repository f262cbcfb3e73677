"""A job's CSV files as tables with types. This module needs pyarrow, and is loaded only if used."""

import csv
import io
import re
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_TYPES = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}
_NO_NUMBER = r"^(\+|0[0-9xX]+$)"  # the service never writes a number so, as in +49 or 0012
# The apostrophes that the service puts before what a spreadsheet would take for a formula.
_EQUALS, _SIGNS = "=@\uff1d\uff20", "+\uff0b\uff0d\\-"
_GUARDS = re.compile(
    rf"^'(?=[\t\r]|\s*[{_EQUALS}{_SIGNS}])"
    rf"""|(?<=[;\t\r\n])'(?=[ "]*(?:[{_EQUALS}]|[{_SIGNS}][^;\t\r\n(|!]*[(|!]))"""
)


def read_table(content: bytes, declared: Mapping[str, str]) -> pa.Table:
    """`declared` has the types that the job wrote. Those of other columns are inferred."""
    header = next(csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")))
    names = [_GUARDS.sub("", name) for name in header]
    texts = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, block_size=2**24),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )[1:]
    return pa.table({name: _typed(texts[name], declared.get(name)) for name in names})


def _typed(texts: pa.ChunkedArray, declared: str | None) -> pa.ChunkedArray:
    distinct = pc.unique(texts)
    if declared in _TYPES:
        return texts.cast(_TYPES[declared])
    if declared is None and not pc.any(pc.match_substring_regex(distinct, _NO_NUMBER)).as_py():
        for kind in _TYPES.values():
            with suppress(pa.ArrowInvalid):
                return texts.cast(kind)
    guarded = distinct.filter(pc.match_substring(distinct, "'"))
    plain = pa.array([_GUARDS.sub("", text) for text in guarded.to_pylist()], pa.string())
    return pc.coalesce(plain.take(pc.index_in(texts, value_set=guarded)), texts)
