"""SPSS and Stata files, which are rewritten as Parquet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyreadstat

from veilstat.core.columns import ColumnType
from veilstat.ingest.cells import check_width, listed
from veilstat.ingest.options import Reading, ReadOptions


def rewrite_as_parquet(
    source: Path,
    target: Path,
    kind: Literal["spss", "stata"],
    options: ReadOptions,
    wanted: Mapping[str, ColumnType],
) -> Reading:
    read = pyreadstat.read_sav if kind == "spss" else pyreadstat.read_dta
    _, about = read(source, metadataonly=True, output_format="dict", user_missing=True)
    check_width(len(about.column_names))
    legacy_encoding = None if about.file_encoding == "UTF-8" else options.encoding
    data, details = read(source, output_format="dict", encoding=legacy_encoding)

    columns, labelled, coded = {}, [], []
    for name in details.column_names:
        column = _narrowed(pa.array(data.pop(name), from_pandas=True))
        if labels := details.variable_value_labels.get(name):
            codes = column.drop_null().unique().to_pylist()
            if _takes_labels(codes, labels, options.value_labels, wanted.get(name)):
                texts = pa.array([str(labels.get(code, code)) for code in codes], pa.string())
                column = texts.take(pc.index_in(column, pa.array(codes, column.type)))
                labelled.append(name)
            else:
                coded.append(name)
        columns[name] = column
    pq.write_table(pa.table(columns), target, compression="none", use_dictionary=False)

    remarks = {
        "Labels were read in place of codes in {}. `value_labels` can turn that off.": labelled,
        "Codes were read, not their labels, in {}. `value_labels` can change that.": coded,
        "Codes that the file declares missing were read as missing in {}.": [*about.missing_ranges],
    }
    notes = [remark.format(listed(names)) for remark, names in remarks.items() if names]
    return Reading(format=kind, notes=notes)


def _narrowed(column: pa.Array) -> pa.Array:
    """SPSS stores every number as a double, so only the values can show a column of integers."""
    if pa.types.is_floating(column.type):
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        if pc.all(is_whole).as_py():
            return column.cast(pa.int64())
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _takes_labels(
    codes: Sequence[Any], labels: Mapping[Any, str], asked: bool | None, wanted: ColumnType | None
) -> bool:
    if wanted not in (None, ColumnType.TEXT):
        return False
    if asked is not None:
        return asked
    # An age with one label, "90 and over", is still a number.
    is_complete = len({labels[code] for code in codes if code in labels}) == len(codes)
    return is_complete or wanted is ColumnType.TEXT
