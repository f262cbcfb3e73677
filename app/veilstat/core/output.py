"""Where a long computation writes its files, and to whom it tells its progress."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from veilstat.core.columns import ColumnType
from veilstat.core.conversion import column_type
from veilstat.core.reports.safe_csv import read_options, write_csv

DATA_FILE, REPORT_FILE = "data.csv", "report.html"

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class Destination(Protocol):
    """A job's folder, or a result that is held in memory."""

    def write(self, name: str, content: pa.Table | str | bytes) -> None:
        """A CSV file may be written a table at a time."""

    def read_back(self, name: str, schema: pa.Schema) -> pa.Table:
        """A table that was written, as its recipient will see it."""

    def progress(self, fraction: float, stage: str | None = None) -> None: ...


@dataclass(frozen=True)
class Output:
    output_dir: Path
    on_progress: Callable[[float, str | None], None]
    column_types: dict[str, dict[str, ColumnType]] = field(default_factory=dict, kw_only=True)
    """By CSV file, since the format does not say."""

    def file(self, name: str) -> Path:
        """Where to write a result file."""
        if not _FILE_NAME.fullmatch(name):
            raise ValueError("A result file needs a plain name, such as data.csv.")
        return self.output_dir / name

    def write(self, name: str, content: pa.Table | str | bytes) -> None:
        path = self.file(name)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".parquet":
            pyarrow.parquet.write_table(content, path)
        else:
            write_csv(content, path, append=path.exists())
            self.column_types[name] = {n: column_type(content[n]) for n in content.column_names}

    def read_back(self, name: str, schema: pa.Schema) -> pa.Table:
        return pyarrow.csv.read_csv(self.file(name), *read_options(schema))

    def progress(self, fraction: float, stage: str | None = None) -> None:
        """Say how much is done, from 0 to 1, and optionally what is being done now."""
        self.on_progress(min(1.0, max(0.0, float(fraction))), stage)
