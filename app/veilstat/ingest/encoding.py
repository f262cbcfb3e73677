"""Turns a text file into UTF-8."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import chardet

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import shown

_SAMPLE_BYTES = 200_000
_WORD = re.compile(rb"[\x40-\xff]+")
_FOREIGN_WORD = re.compile(r"\w*[^\x00-\x7f]\w*")


@dataclass(frozen=True)
class Text:
    path: Path
    encoding: str
    notes: list[str]


def as_utf8(source: Path, work: Path, legacy_encoding: str | None) -> Text:
    """Unicode shows itself, so `legacy_encoding` applies only to a file that is not Unicode."""
    sample = _telling_bytes(source)
    found = chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )["encoding"]
    encoding = (found or "").lower()
    if not encoding.startswith("utf"):
        encoding = legacy_encoding or encoding
    if not encoding:
        raise InvalidRequest(
            "The file has NUL or other control bytes, so it is not text, and it is not Excel, "
            "Parquet, SPSS or Stata either. Save it as CSV, or set the option `encoding`.",
            field="file",
        )
    if encoding in ("utf-8", "utf-8-sig"):
        return Text(source, "utf-8", [])

    target = work / "utf-8"
    try:
        with (
            source.open(encoding=encoding, newline="") as original,
            target.open("w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(original, copy)
    except UnicodeError:
        raise not_in_encoding(encoding) from None
    word = _FOREIGN_WORD.search(sample.decode(encoding, errors="ignore"))
    if legacy_encoding or encoding.startswith("utf") or not word:
        return Text(target, encoding, [])
    note = f"The text looks like {encoding}. If {shown(word[0])} is misspelt, set `encoding`."
    return Text(target, encoding, [note])


def not_in_encoding(encoding: str) -> InvalidRequest:
    return InvalidRequest(
        f"Part of the file is not valid {encoding}. Save it again as UTF-8, or name its encoding "
        "in the option `encoding`.",
        field="options.encoding",
    )


def _telling_bytes(source: Path) -> bytes:
    """The first words outside ASCII, which may follow a million rows that would drown them."""
    with source.open("rb") as file:
        block = file.read(_SAMPLE_BYTES)
        if b"\0" in block:  # UTF-16, or not text
            return block
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        block += file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    words = dict.fromkeys(_WORD.findall(block))
    return b"".join(word + b" " for word in words if not word.isascii())
