"""Turns a text file into UTF-8."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import chardet

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.assumptions import Assumption
from veilstat.ingest.cells import literal, shown

_SAMPLE_BYTES = 200_000
_FEW_WORDS = 20
_WORD = re.compile(rb"[\x40-\xff]+")
_FOREIGN_WORD = re.compile(r"\w*[^\x00-\x7f]\w*")


@dataclass(frozen=True)
class Text:
    path: Path
    encoding: str
    notes: list[str]
    deciding_words: Sequence[str] = ()
    """Those on which a guess at the encoding may have turned, if they are few."""

    def assumptions(self, row: str) -> Iterator[Assumption]:
        """`row` is the SQL for all of a row's text."""
        if words := "|".join(map(re.escape, self.deciding_words)):
            witness = f"regexp_matches({row}, {literal(words)})"
            yield Assumption(subject="encoding", value=self.encoding, witness_sql=witness)


def as_utf8(source: Path, work: Path, stated: str | None) -> Text:
    """A `stated` encoding is obeyed, unless the file's bytes show that it is Unicode."""
    sample, words = _telling_bytes(source)
    found = chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )["encoding"]
    encoding = (found or "").lower()
    # Bytes of ASCII alone show nothing: ISO-2022-JP and UTF-7 use no others.
    if stated and not (encoding.startswith("utf") and (sample or _is_wide(stated))):
        encoding = stated
    if not encoding:
        raise InvalidRequest(
            "The file has NUL or other control bytes, so it is not text, nor in any other "
            "format that Veilstat reads. Save it as CSV, or set the option `encoding`.",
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
    if encoding.startswith("utf") or not word:
        return Text(target, encoding, [])
    advice = f"If {shown(word[0])} is misspelt, set `encoding`."
    if stated:  # perhaps for an earlier file
        return Text(target, encoding, [f"The text was read as {encoding}. {advice}"])
    deciding = filter(None, (one.decode(encoding, errors="ignore") for one in _deciding(words)))
    return Text(target, encoding, [f"The text looks like {encoding}. {advice}"], [*deciding])


def _is_wide(encoding: str) -> bool:
    return "a".encode(encoding).endswith((b"\0", b"\0a"))


def not_in_encoding(encoding: str) -> InvalidRequest:
    return InvalidRequest(
        f"Part of the file is not valid {encoding}. Save it again as UTF-8, or name its encoding "
        "in the option `encoding`.",
        field="options.encoding",
    )


def _deciding(words: Counter[bytes]) -> list[bytes]:
    """The guess weighs each distinct word alike, however rare, and one word can rule UTF-8 out."""
    not_utf8 = [word for word in words if word.decode(errors="ignore").encode() != word]
    if 0 < len(not_utf8) <= min(_FEW_WORDS, len(words) / 2):
        return not_utf8
    if not 1 < len(words) <= _FEW_WORDS:
        return []
    commonest = max(words.values())
    return [word for word, count in words.items() if count * _FEW_WORDS < commonest] or [*words]


def _telling_bytes(source: Path) -> tuple[bytes, Counter[bytes]]:
    """The first words outside ASCII, which may follow a million rows that would drown them."""
    with source.open("rb") as file:
        block = file.read(_SAMPLE_BYTES)
        if b"\0" in block or b"\x1b$" in block:  # UTF-16, ISO-2022, or not text
            return block, Counter()
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        block += file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    words = Counter(word for word in _WORD.findall(block) if not word.isascii())
    return b"".join(word + b" " for word in words), words
