"""Takes a file out of its compression, and tells its format from its first bytes."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.ingest.cells import listed
from veilstat.ingest.options import FileFormat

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
}
_OTHER_FORMATS = {
    rb"%PDF-": "a PDF document",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "a web page or XML",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\x00 ]": "a kind of archive",
}
# Tables shrink some 5 to 50 times. A small file that would fill the disk is refused early.
_MAX_RATIO = 2000
_ALWAYS_ALLOWED = 2**28
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)


def unpack(source: Path, work: Path, limit: int) -> Path:
    """`source` itself, or a decompressed copy in `work`."""
    target = work / "unpacked"
    try:
        with _compressed(source, limit) as stream:
            if stream is None:
                return source
            with target.open("wb") as copy:
                while block := _read(stream):
                    check_unpacked_size(copy.tell() + len(block), source, limit)
                    copy.write(block)
    except _DAMAGE:
        raise InvalidRequest(
            "The compressed file is damaged or was cut short. Save it again.", field="file"
        ) from None
    return target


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
    for signature, description in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InvalidRequest(
                f"The file is {description} that Veilstat does not read. Save the table as CSV, "
                "Excel, Parquet, JSON Lines, SPSS or Stata, as it is or in gzip.",
                field="file",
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


@contextmanager
def _compressed(source: Path, limit: int) -> Iterator[IO[bytes] | BufferedIOBase | None]:
    start = _start(source)
    opener = next((open_ for mark, open_ in _OPENERS.items() if re.match(mark, start)), None)
    if opener:
        with opener(source) as stream:
            yield stream
    elif start.startswith(_ZIP):
        with zipfile.ZipFile(source) as archive:
            check_unpacked_size(sum(entry.file_size for entry in archive.infolist()), source, limit)
            if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
                yield None  # a workbook
            else:
                with _only_member(archive) as member:
                    yield member
    else:
        yield None


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX/")
    ]
    if len(names) != 1:
        raise InvalidRequest(
            f"The archive must hold one file, but has {listed(names) or 'none'}.", field="file"
        )
    try:
        return archive.open(names[0])
    except RuntimeError:
        raise InvalidRequest(
            "The archive has a password or an unusual compression. Upload the file itself.",
            field="file",
        ) from None
