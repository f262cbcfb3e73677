"""Takes files out of their compression, and tells their format from their first bytes."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.ingest.cells import listed, shown
from veilstat.ingest.options import FileFormat

GEOLIFE_START = rb"(\xef\xbb\xbf)?Geolife trajectory"

_ZIP = b"PK\x03\x04"
_OPENERS: dict[bytes, Callable[[Path], BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.GzipFile,
    rb"BZh[1-9]1AY&SY": bz2.BZ2File,
    rb"\xfd7zXZ\x00": lzma.LZMAFile,
}
_FORMATS: dict[bytes, FileFormat] = {
    rb"PAR1[\x00-\x1f]": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"\$FL[23]": "spss",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "stata",
    rb"(?s:.{456,480})SPSSPORT": "spss",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "sas",
    rb"X\n\0\0\0[\x02\x03]|B\n[\x02\x03]\0\0\0": "rds",
    GEOLIFE_START: "plt",
}
_SAVE = "Save the table as CSV, Excel, Parquet, JSON Lines, SPSS, Stata, SAS or R's .rds."
_OTHER_FORMATS = {
    rb"%PDF-": ("a PDF document", _SAVE),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": ("a web page or XML", _SAVE),
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\x00 ]": (
        "a kind of archive",
        "Unpack it, or use zip or gzip.",
    ),
    rb"A\r?\n[23]\r?\n\d{6}\r?\n(131840|197888)": ("an R object as text", "Save it in binary."),
    rb"RD[ABX][23]\r?\n": ("an R workspace", "Save the data frame with saveRDS()."),
    rb"\*\*COMPRESSED\*\*|LIB CONTROL ": ("from SAS's PROC CPORT", "Restore it with PROC CIMPORT."),
    rb"\x00{12}\xc2\xea\x81\x63": ("a SAS catalog", "Upload the .sas7bdat file."),
    rb"SQLite format 3\x00": ("a database", "Upload a query on it."),
}
_MOST_FILES = 10_000
# What operating systems, Excel and Spark leave beside the files.
_CLUTTER = re.compile(
    r"(^|/)(\.[^./]|~\$|__MACOSX/|(Thumbs\.db|desktop\.ini|_SUCCESS|(_common)?_metadata)$"
    r"|_(started|committed)_\d+$)"
)
# Tables shrink some 5 to 50 times. A small file that would fill the disk is refused early.
_MAX_RATIO = 2000
_ALWAYS_ALLOWED = 2**28
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)


def unpack(source: Path, work: Path, limit: int) -> Path:
    """`source` itself, or a decompressed copy in `work`."""
    start = _start(source)
    opener = next((open_ for mark, open_ in _OPENERS.items() if re.match(mark, start)), None)
    if opener is None:
        return source
    with _refusing_damage(), opener(source) as stream:
        return _copy(stream, work / "unpacked", source, limit)


def names_in(source: Path, limit: int) -> list[str]:
    """The files in a zip archive, by name. None are in a workbook, or in any other file."""
    if not _start(source).startswith(_ZIP):
        return []
    with _refusing_damage(), zipfile.ZipFile(source) as archive:
        check_unpacked_size(sum(entry.file_size for entry in archive.infolist()), source, limit)
        names = archive.namelist()
    if {"[Content_Types].xml", "content.xml"} & set(names):
        return []
    names = sorted(name for name in names if not (name.endswith("/") or _CLUTTER.search(name)))
    if len(names) > _MOST_FILES:
        raise TooLarge(f"There are over {_MOST_FILES:,} files. Upload some, and append the others.")
    if repeated := [name for name, following in pairwise(names) if name == following]:
        raise InvalidRequest(f"The archive has {listed(repeated)} twice.", field="file")
    if not names:
        raise InvalidRequest("The archive has no files. Save it again.", field="file")
    return names


def files_in(
    source: Path, names: Sequence[str], work: Path, limit: int
) -> Generator[Path, None, None]:
    """Each of `names` in turn, decompressed in a folder that is removed before the next."""
    size = 0
    with zipfile.ZipFile(source) as archive:
        for name in names:
            with TemporaryDirectory(dir=work) as folder:
                with naming(name), _refusing_damage(), _opened(archive, name) as stream:
                    member = _copy(stream, Path(folder, "member"), source, limit)
                    file = unpack(member, Path(folder), limit)
                    if names_in(file, limit):
                        raise InvalidRequest("It is a zip archive. Unpack it.", field="file")
                size += file.stat().st_size
                check_unpacked_size(size, source, limit)
                yield file


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Says which of several files a refusal is about."""
    try:
        yield
    except (InvalidRequest, TooLarge) as refusal:
        raise type(refusal)(f"{shown(name)}: {refusal}", field=refusal.field) from None


def check_unpacked_size(size: int, source: Path, limit: int) -> None:
    limit = min(limit, max(_ALWAYS_ALLOWED, _MAX_RATIO * source.stat().st_size))
    if size > limit:
        raise TooLarge(
            f"Unpacked, the file is over the limit of {limit:,} bytes. Upload it in parts, and "
            "append them."
        )


def find_format(path: Path) -> FileFormat | None:
    """The format of a binary file, or None for what may be text."""
    start = _start(path)
    for signature, (description, advice) in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InvalidRequest(
                f"The file is {description}, which Veilstat does not read. {advice}", field="file"
            )
    return next((name for signature, name in _FORMATS.items() if re.match(signature, start)), None)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _read(stream: IO[bytes] | BufferedIOBase) -> bytes:
    try:
        return stream.read(2**20)
    except OSError as error:
        if error.errno is None:  # how bz2 reports damage
            raise EOFError from error
        raise


def _copy(stream: IO[bytes] | BufferedIOBase, target: Path, source: Path, limit: int) -> Path:
    with target.open("wb") as copy:
        while block := _read(stream):
            check_unpacked_size(copy.tell() + len(block), source, limit)
            copy.write(block)
    return target


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise InvalidRequest(
            "The compressed file is damaged or was cut short. Save it again.", field="file"
        ) from None


def _opened(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except RuntimeError:
        raise InvalidRequest(
            "The archive has a password or an unusual compression. Upload the file itself.",
            field="file",
        ) from None
