"""The variables of SPSS, Stata and SAS files."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyreadstat

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import check_width, shown
from veilstat.ingest.encoding import not_in_encoding
from veilstat.ingest.options import FileFormat
from veilstat.ingest.time_formats import sas_format, spss_format, stata_format
from veilstat.ingest.variables import DECLARED_MISSING, SavedVariable

_TIME_FORMATS = {"spss": spss_format, "stata": stata_format, "sas": sas_format}
_BUSINESS_DAYS = "The business dates in {} stay numbers, since their calendar is not in the file."
_OWN_FORMAT = "The formats of {} are not in the file, so the stored codes or numbers were read."
_SAS_PLAIN = re.compile(
    r"(?i)\$?(BESTD?|CHAR|COMMAX?|DOLLARX?|EUROX?|NUMX|NL(NUM|MNY|PCT)\w*|PERCENTN?|[DEFZ])?[\d.]*"
)
_TRANSPORT_RECORD_BYTES = 80
_TRANSPORT_MEMBER = b"HEADER RECORD*******MEMB"


def read_variables(source: Path, kind: FileFormat, encoding: str | None) -> Iterator[SavedVariable]:
    try:
        data, details, with_missing_codes = _read(source, kind, encoding)
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        if isinstance(error, UnicodeError) or "encoding" in str(error):
            raise not_in_encoding(encoding or "text") from None
        raise
    for name in details.column_names:
        storage = details.readstat_variable_types[name]
        display = details.original_variable_types[name] or ""
        times = _TIME_FORMATS[kind](display) if storage != "string" else None
        remarks = [] if times else [*_remarks_on_format(kind, display)]
        if name in with_missing_codes:
            remarks.append(DECLARED_MISSING)
        yield SavedVariable(
            name,
            pa.array(data.pop(name), from_pandas=True),
            times,
            details.column_names_to_labels.get(name),
            details.variable_value_labels.get(name),
            is_single=storage == "float",
            remarks=remarks,
        )


def _read(source: Path, kind: FileFormat, encoding: str | None) -> tuple[Any, Any, list[str]]:
    with source.open("rb") as file:
        start = file.read(6)
    raw = {"output_format": "dict", "disable_datetime_conversion": True}
    if kind == "spss" and not start.startswith(b"$FL"):
        data, details = pyreadstat.read_por(source, **raw)
        _check_letters(data, details.variable_value_labels)
        return {name: [*map(_decimal, cells)] for name, cells in data.items()}, details, []
    if start == b"HEADER":
        _check_transport_file(source)
        data, details = pyreadstat.read_xport(source, encoding=encoding, **raw)
        return data, details, []
    readers = {"spss": pyreadstat.read_sav, "stata": pyreadstat.read_dta}
    read = readers.get(kind, pyreadstat.read_sas7bdat)
    _, about = read(source, metadataonly=True, user_missing=True, **raw)
    check_width(len(about.column_names))
    legacy_encoding = None if about.file_encoding == "UTF-8" else encoding
    data, details = read(source, encoding=legacy_encoding, **raw)
    return data, details, [*about.missing_ranges]


def _decimal(cell: object) -> object:
    """A portable file writes numbers in base 30, which blurs the last digits of 19.99."""
    return float(f"{cell:.14g}") if isinstance(cell, float) and not cell.is_integer() else cell


def _check_letters(data: dict[str, list[Any]], labels: dict[str, dict[Any, str]]) -> None:
    for name, cells in data.items():
        texts = {*cells, *labels.get(name, {}).values()}
        if any("\ufffd" in text for text in texts if isinstance(text, str)):
            raise InvalidRequest(
                f"Column {shown(name)} or its labels have letters that a portable file does not "
                "define, such as accented ones. Save it as .sav.",
                field="file",
            )


def _check_transport_file(source: Path) -> None:
    """It does not count its rows, so the parser takes whatever follows the header for them."""
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if len(content) % _TRANSPORT_RECORD_BYTES:
            fault = "was cut short, or changed on its way. Copy it again."
        elif content.find(_TRANSPORT_MEMBER) != content.rfind(_TRANSPORT_MEMBER):
            fault = "holds several tables. Export each to a file of its own."
        else:
            return
    raise InvalidRequest(f"The SAS transport file {fault}", field="file")


def _remarks_on_format(kind: FileFormat, display: str) -> Iterator[str]:
    if kind == "sas" and not _SAS_PLAIN.fullmatch(display):
        yield _OWN_FORMAT
    if display.replace("-", "").startswith("%tb"):
        yield _BUSINESS_DAYS
