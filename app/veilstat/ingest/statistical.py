"""SPSS and Stata files, which are rewritten as Parquet."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyreadstat

from veilstat.core.columns import ColumnType
from veilstat.core.description import FileLabels, code_text
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.assumptions import SAMPLED_WITNESSES, SMALL_TABLE_UNITS, Assumption
from veilstat.ingest.cells import Cells, check_width, listed, shown, tidy
from veilstat.ingest.options import Reading, ReadOptions
from veilstat.ingest.time_formats import TimeFormat, spss_format, stata_format

_LABELLED = "Labels were read in place of codes in {}. `value_labels` can turn that off."
_CODED = "Codes were read, not their labels, in {}. `value_labels` can change that."
_DECLARED_MISSING = "Codes that the file declares missing were read as missing in {}."
_SECONDS = "Times and durations were read as seconds in {}."
_BUSINESS_DAYS = "The business dates in {} stay numbers, since their calendar is not in the file."
_FIRST_DAY, _END_OF_DAYS = np.datetime64("0001-01-01", "s"), np.datetime64("10000-01-01", "s")


@dataclass
class Rewritten:
    """What the Parquet file does not say."""

    reading: Reading
    narrowed: set[str] = field(default_factory=set)
    """The columns whose values chose between integers and numbers."""
    assumptions: list[Assumption] = field(default_factory=list)
    labels: dict[str, FileLabels] = field(default_factory=dict)

    def describe(self, cells: Cells) -> Cells:
        fields = [
            replace(one, is_narrowed=one.name in self.narrowed, labels=self.labels.get(one.name))
            for one in cells.fields
        ]
        return replace(cells, fields=fields, assumptions=self.assumptions)


def rewrite_as_parquet(
    source: Path,
    target: Path,
    kind: Literal["spss", "stata"],
    options: ReadOptions,
    wanted: Mapping[str, ColumnType],
) -> Rewritten:
    read = pyreadstat.read_sav if kind == "spss" else pyreadstat.read_dta
    _, about = read(source, metadataonly=True, output_format="dict", user_missing=True)
    check_width(len(about.column_names))
    legacy_encoding = None if about.file_encoding == "UTF-8" else options.encoding
    data, details = read(
        source, output_format="dict", encoding=legacy_encoding, disable_datetime_conversion=True
    )

    rewritten, columns = Rewritten(Reading(format=kind)), {}
    remarks: defaultdict[str, list[str]] = defaultdict(list)
    by_any_case = {name.casefold(): asked for name, asked in wanted.items()}
    for name in details.column_names:
        column = pa.array(data.pop(name), from_pandas=True)
        asked = wanted.get(name, by_any_case.get(name.casefold()))
        storage = details.readstat_variable_types[name]
        display = details.original_variable_types[name] or ""
        labels = details.variable_value_labels.get(name)
        times = (spss_format if kind == "spss" else stata_format)(display)
        if times and storage != "string":
            column, labels = _as_times(name, column, times, asked), None
            if pa.types.is_floating(column.type) and times.shows == "duration":
                remarks[_SECONDS].append(name)
        elif display.replace("-", "").startswith("%tb"):
            remarks[_BUSINESS_DAYS].append(name)
        if pa.types.is_floating(column.type) or pa.types.is_null(column.type) or labels:
            rewritten.narrowed.add(tidy(name))
        column = _narrowed(column)
        if labels:
            unfit = _rows_without_own_label(column, labels)
            if _takes_labels(not len(unfit), options.value_labels, asked):
                column = _labelled(column, labels)
                rewritten.narrowed.remove(tidy(name))
                remarks[_LABELLED].append(name)
            else:
                remarks[_CODED].append(name)
                if options.value_labels is None and asked is None:
                    rewritten.assumptions.append(_read_as_codes(name, unfit, len(column)))
        if storage == "float" and pa.types.is_floating(column.type) and not times:
            column = column.cast(pa.float32())  # so that it is read by its digits
        columns[name] = column
        by_code = {code_text(code): str(text) for code, text in (labels or {}).items()}
        rewritten.labels[tidy(name)] = FileLabels(details.column_names_to_labels.get(name), by_code)
    pq.write_table(pa.table(columns), target, compression="none", use_dictionary=False)

    remarks[_DECLARED_MISSING] = [*about.missing_ranges]
    rewritten.reading.notes = [
        text.format(listed(names)) for text, names in remarks.items() if names
    ]
    return rewritten


def _as_times(name: str, column: pa.Array, times: TimeFormat, asked: ColumnType | None) -> pa.Array:
    if asked and asked.is_numeric and times.shows != "duration":
        return column
    is_missing = column.is_null().to_numpy(zero_copy_only=False)
    stored = column.cast(pa.float64()).fill_null(0).to_numpy()
    seconds = times.seconds(stored)
    if times.shows == "duration" and asked is ColumnType.TEXT:
        return pa.array([*map(_clock, seconds)], pa.string(), mask=is_missing)
    if times.shows == "duration" and asked not in (ColumnType.DATE, ColumnType.TIMESTAMP):
        return pa.array(seconds, mask=is_missing)

    first, end = ((day - times.epoch).astype(float) for day in (_FIRST_DAY, _END_OF_DAYS))
    for row in np.flatnonzero(~((first <= seconds) & (seconds < end)))[:1]:
        raise InvalidRequest(
            f"Column {shown(name)} has a date outside the years 1 to 9999 in row {row + 1:,}, "
            f"stored as {stored[row]:.15g}. Correct it, declare it missing in the file, or read "
            "the column as numbers with `types`.",
            field="file",
        )
    # A double holds SPSS's seconds since 1582 only to a few microseconds.
    whole = np.floor(seconds)
    fraction = (np.round(seconds - whole, 5) * 1e6).round().astype("timedelta64[us]")
    moments = times.epoch + whole.astype("timedelta64[s]") + fraction
    is_day = times.shows == "date" and asked is not ColumnType.TIMESTAMP
    return pa.array(moments.astype("datetime64[D]") if is_day else moments, mask=is_missing)


def _clock(seconds: float) -> str:
    minutes, microseconds = divmod(round(abs(seconds) * 1e6), 60_000_000)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{microseconds / 1e6:09.6f}"
    return ("-" if seconds < 0 else "") + clock.rstrip("0").rstrip(".")


def _narrowed(column: pa.Array) -> pa.Array:
    """SPSS stores every number as a double, so only the values can show a column of integers."""
    if pa.types.is_floating(column.type):
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        if pc.all(is_whole).as_py():
            return column.cast(pa.int64())
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _rows_without_own_label(column: pa.Array, labels: Mapping[Any, str]) -> Sequence[int]:
    """Of codes that share a label, the commonest owns it."""
    counts = pc.value_counts(column.drop_null()).to_pylist()
    codes = Counter({count["values"]: count["counts"] for count in counts})
    owners = {labels[code]: code for code, _ in codes.most_common()[::-1] if code in labels}
    is_owner = pc.is_in(column, pa.array([*owners.values(), None], column.type))
    rows: Sequence[int] = pc.indices_nonzero(pc.invert(is_owner)).to_numpy() + 1
    return rows


def _takes_labels(is_complete: bool, asked: bool | None, wanted: ColumnType | None) -> bool:
    if wanted not in (None, ColumnType.TEXT):
        return False
    if asked is not None:
        return asked
    # An age with one label, "90 and over", is still a number.
    return is_complete or wanted is ColumnType.TEXT


def _labelled(column: pa.Array, labels: Mapping[Any, str]) -> pa.Array:
    codes = column.drop_null().unique().to_pylist()
    texts = pa.array([str(labels.get(code, code)) for code in codes], pa.string())
    return texts.take(pc.index_in(column, pa.array(codes, column.type)))


def _read_as_codes(name: str, unfit: Sequence[int], rows: int) -> Assumption:
    return Assumption(
        subject="value_labels",
        value=False,
        column=tidy(name),
        rows=(*map(int, unfit[:: 1 + len(unfit) // SAMPLED_WITNESSES]),),
        is_widespread=len(unfit) * SMALL_TABLE_UNITS >= rows,
    )
