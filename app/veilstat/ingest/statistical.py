"""SPSS, Stata, SAS and R files, which are rewritten as Parquet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from veilstat.core.columns import ColumnType
from veilstat.core.description import FileLabels, code_text
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.assumptions import SAMPLED_WITNESSES, SMALL_TABLE_UNITS, Assumption
from veilstat.ingest.cells import Cells, check_names, listed, shown, tidy
from veilstat.ingest.options import FileFormat, Reading, ReadOptions
from veilstat.ingest.time_formats import TimeFormat
from veilstat.ingest.variables import SavedVariable

_LABELLED = "Labels were read in place of codes in {}. `value_labels` can turn that off."
_CODED = "Codes were read, not their labels, in {}. `value_labels` can change that."
_SECONDS = "Times and durations were read as seconds in {}."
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
    kind: FileFormat,
    options: ReadOptions,
    wanted: Mapping[str, ColumnType],
) -> Rewritten:
    rewritten, columns = Rewritten(Reading(format=kind)), {}
    remarks: defaultdict[str, list[str]] = defaultdict(list)
    by_any_case = {name.casefold(): asked for name, asked in wanted.items()}
    variables = [*_variables(source, kind, options.encoding)]
    check_names([variable.name for variable in variables])
    for variable in variables:
        name, column, labels = variable.name, variable.values, variable.value_labels
        asked = wanted.get(name, by_any_case.get(name.casefold()))
        if times := variable.times:
            column, labels = _as_times(name, column, times, asked), None
            if pa.types.is_floating(column.type) and times.shows == "duration":
                remarks[_SECONDS].append(name)
        for remark in variable.remarks:
            remarks[remark].append(name)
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
        if variable.is_single and pa.types.is_floating(column.type) and not times:
            column = column.cast(pa.float32())  # so that it is read by its digits
        columns[name] = column
        by_code = {code_text(code): str(text) for code, text in (labels or {}).items()}
        rewritten.labels[tidy(name)] = FileLabels(variable.label, by_code)
    pq.write_table(pa.table(columns), target, compression="none", use_dictionary=False)

    rewritten.reading.notes = [text.format(listed(names)) for text, names in remarks.items()]
    return rewritten


def _variables(source: Path, kind: FileFormat, encoding: str | None) -> Iterator[SavedVariable]:
    """Each parser is slow to import."""
    if kind == "rds":
        from veilstat.ingest.rds import read_data_frame

        return read_data_frame(source, encoding)
    from veilstat.ingest.readstat import read_variables

    return read_variables(source, kind, encoding)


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
    """Where every number is stored as a double, only the values can show a column of integers."""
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
