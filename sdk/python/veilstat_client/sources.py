"""Tables to upload, wherever they are kept. What is not a file yet is first written to one.

So a source that fails half-way has sent nothing, and a retry sends the same bytes. That file has
no name on the disk, and is gone when the process ends in any way.
"""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

from veilstat_client.databases import DatabaseQuery
from veilstat_client.errors import UnreadableSource


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self) -> object: ...


Table = str | os.PathLike[str] | IO[bytes] | Frame | DatabaseQuery
"""The path of a file or a folder, an open binary file, a data frame, or a query."""
OnProgress = Callable[[int], object]


@contextmanager
def opened(table: Table, on_progress: OnProgress | None = None) -> Iterator[io.FileIO]:
    """The table as one file that the service reads."""
    with ExitStack() as stack:
        if isinstance(table, str | os.PathLike) and Path(table).is_file():
            yield stack.enter_context(_WatchedFile(os.fspath(table), on_progress))
            return
        with tempfile.TemporaryFile(prefix="veilstat-") as file:
            _write(table, file)
            watched = stack.enter_context(_WatchedFile(os.dup(file.fileno()), on_progress))
        watched.name = Path(table).name if isinstance(table, str | os.PathLike) else "table"
        watched.seek(0)
        yield watched


def _write(table: Any, file: IO[bytes]) -> None:
    if isinstance(table, DatabaseQuery):
        table.write(file)
    elif isinstance(table, str | os.PathLike) and Path(table).is_dir():
        _write_archive(Path(table), file)
    elif isinstance(table, str | os.PathLike):  # a pipe
        with Path(table).open("rb") as pipe:
            shutil.copyfileobj(pipe, file)
    elif callable(getattr(table, "read", None)) and isinstance(table.read(0), bytes):
        shutil.copyfileobj(table, file)
    else:
        _write_parquet(table, file)


def _write_archive(folder: Path, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for path in _files_in(folder):
            archive.write(path, path.relative_to(folder))
        if not archive.namelist():
            raise UnreadableSource(f"The folder {folder} has no files.")


def _files_in(folder: Path) -> Iterator[Path]:
    """At any depth, without hidden ones. Unlike `rglob`, it fails at a folder it may not read."""
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            yield from _files_in(path) if path.is_dir() else [path]


def _write_parquet(frame: Any, file: IO[bytes]) -> None:
    """Parquet keeps the types of a frame's columns."""
    if hasattr(type(frame), "write_parquet"):  # Polars, which needs no pyarrow
        frame.write_parquet(file)
        return
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            "Give a path, a file opened in binary mode, a DatabaseQuery, or a pandas, Polars or "
            f"Arrow table, not {type(frame)}."
        )
    import pyarrow.parquet

    if hasattr(type(frame), "reset_index"):  # pandas: an index with a name is a column
        named = [name for name in frame.index.names if name not in (None, *frame.columns)]
        frame = frame.reset_index(named).reset_index(drop=True)
    pyarrow.parquet.write_table(pyarrow.table(frame), file)


class _WatchedFile(io.FileIO):
    def __init__(self, file: str | int, on_progress: OnProgress | None) -> None:
        super().__init__(file)
        self._on_progress = on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        block = super().read(size)
        if self._on_progress:
            self._on_progress(self.tell())
        return block
