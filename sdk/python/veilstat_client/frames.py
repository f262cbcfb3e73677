"""Tables to upload, as files or data frames. pyarrow is loaded only for a frame."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self) -> object: ...


Table = str | os.PathLike[str] | Frame
OnProgress = Callable[[int], object]


@contextmanager
def opened(table: Table, on_progress: OnProgress | None = None) -> Iterator[io.FileIO]:
    """A file as it is, or a frame as Parquet, which keeps the types of its columns."""
    with ExitStack() as stack:
        if not isinstance(table, str | os.PathLike):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="veilstat-"))
            table = _write_parquet(table, Path(folder, "table.parquet"))
        yield stack.enter_context(_WatchedFile(table, on_progress))


def _write_parquet(frame: Any, file: Path) -> Path:
    if hasattr(type(frame), "write_parquet"):  # Polars, which needs no pyarrow
        frame.write_parquet(file)
        return file
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(f"Give a path or a pandas, Polars or Arrow table, not {type(frame)}.")
    import pyarrow.parquet

    if hasattr(type(frame), "reset_index"):  # pandas: an index with a name is a column
        named = [name for name in frame.index.names if name not in (None, *frame.columns)]
        frame = frame.reset_index(named).reset_index(drop=True)
    pyarrow.parquet.write_table(pyarrow.table(frame), file)
    return file


class _WatchedFile(io.FileIO):
    def __init__(self, file: str | os.PathLike[str], on_progress: OnProgress | None) -> None:
        super().__init__(os.fspath(file))
        self._on_progress = on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        block = super().read(size)
        if self._on_progress:
            self._on_progress(self.tell())
        return block
