"""The variables of a data frame that R's `saveRDS` wrote. Nothing in the file is run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectType, parse_data

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import check_width, shown
from veilstat.ingest.encoding import not_in_encoding
from veilstat.ingest.time_formats import r_format
from veilstat.ingest.variables import DECLARED_MISSING, SavedVariable

_VECTORS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
_ASCII_LOCALES = (None, "ANSI_X3.4-1968", "US-ASCII")


def read_data_frame(source: Path, encoding: str | None) -> Iterator[SavedVariable]:
    """`encoding` is that of text which R did not mark with its own."""
    expanders = {**DEFAULT_ALTREP_MAP, b"deferred_string": _numbers_as_text}
    saved = parse_data(source.read_bytes(), extension=".rds", altrep_constructor_dict=expanders)
    native = None if saved.extra.encoding in _ASCII_LOCALES else saved.extra.encoding
    frame = _Object(saved.object, encoding or native or "utf-8")
    if "data.frame" not in frame.get("class"):
        raise InvalidRequest(
            "The R file does not hold a data frame. Save as.data.frame() of it.", field="file"
        )
    check_width(len(frame.value))
    row_names = frame.attributes.get("row.names")
    if row_names and row_names.kind is RObjectType.STR and row_names.value:
        yield SavedVariable(
            "row_name", row_names.array(), remarks=["R's row names were kept in {}."]
        )
    for name, column in zip(frame.get("names"), frame.value, strict=True):
        yield _variable(name or "", _Object(column, frame.encoding))


@dataclass(frozen=True)
class _Object:
    parsed: RObject
    encoding: str

    @property
    def kind(self) -> RObjectType:
        return self.parsed.info.type

    @property
    def value(self) -> Any:
        return self.parsed.value

    @property
    def attributes(self) -> dict[str, "_Object"]:
        found, pair = {}, self.parsed.attributes
        while pair and pair.tag:
            symbol = pair.tag.referenced_object or pair.tag
            value, pair = pair.value
            found[symbol.value.value.decode(errors="replace")] = _Object(value, self.encoding)
        return found

    def get(self, attribute: str) -> list[Any]:
        found = self.attributes.get(attribute)
        return found.array().to_pylist() if found and found.kind in _VECTORS else []

    def array(self) -> pa.Array:
        if self.kind is RObjectType.STR:
            return pa.array([*map(self._text, self.value)], pa.string())
        if "integer64" in self.get("class"):
            integers = np.ma.getdata(self.value).view(np.int64)
            return pa.array(integers, mask=integers == np.iinfo(np.int64).min)
        return pa.array(self.value, from_pandas=True)

    def _text(self, string: RObject) -> str | None:
        marks = string.info.gp
        native = "latin-1" if marks & CharFlags.LATIN1 else self.encoding
        encoding = "utf-8" if marks & CharFlags.UTF8 else native
        try:
            return None if string.value is None else str(string.value, encoding)
        except UnicodeError:
            raise not_in_encoding(encoding) from None


def _variable(name: str, column: _Object) -> SavedVariable:
    if column.kind not in _VECTORS or any(size != 1 for size in column.get("dim")[1:]):
        raise InvalidRequest(
            f"Column {shown(name)} is not a plain vector, but a list, a matrix or the like. Make "
            "plain columns of it in R, or leave it out.",
            field="file",
        )
    values, classes = column.array(), column.get("class")
    if "factor" in classes:  # its codes are positions, which mean nothing
        values = pa.array(column.get("levels"), pa.string()).take(pc.subtract(values, 1))
    # The package haven keeps what SPSS, Stata and SAS files said in these attributes.
    codes, span = column.get("na_values"), column.get("na_range")
    if codes:
        values = pc.if_else(pc.is_in(values, pa.array(codes).cast(values.type)), None, values)
    if span:
        is_within = pc.and_(pc.greater_equal(values, span[0]), pc.less_equal(values, span[1]))
        values = pc.if_else(is_within, None, values)
    labels = column.attributes.get("labels")
    labelled = zip(column.get("labels"), labels.get("names") if labels else (), strict=False)
    return SavedVariable(
        name,
        values,
        r_format(classes, column.get("units")),
        next(map(str, column.get("label")), None),
        {code: text for code, text in labelled if code is not None and "factor" not in classes},
        remarks=[DECLARED_MISSING] if codes or span else [],
    )


def _numbers_as_text(state: RObject) -> tuple[Any, list[RObject]]:
    """R puts off `as.character`. The parser's own would write NA as nan, and too many digits."""
    numbers, penalty = state.value
    values = np.ma.filled(np.ma.asarray(numbers.value, np.float64), np.nan)
    rounded = replace(numbers, value=[float(f"{value:.15g}") for value in values])
    info, strings = DEFAULT_ALTREP_MAP[b"deferred_string"](replace(state, value=(rounded, penalty)))
    for string, value in zip(strings, values, strict=True):
        if np.isnan(value):
            string.value = None
        elif numbers.info.type is RObjectType.INT:
            string.value = b"%d" % value
    return info, strings
