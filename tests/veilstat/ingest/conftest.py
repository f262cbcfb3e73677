from dataclasses import dataclass
from itertools import count
from pathlib import Path

import duckdb
import pytest

from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import LoadedTable, read_table
from veilstat_server.settings import Settings


@dataclass
class Result:
    table: LoadedTable
    rows: list[tuple]
    path: Path

    @property
    def types(self):
        return {column.name: column.type.value for column in self.table.columns}

    @property
    def cells(self):
        """The first column."""
        return [row[0] for row in self.rows]

    @property
    def notes(self):
        return " ".join(self.table.reading.notes)


@pytest.fixture
def read(tmp_path):
    """Reads text, bytes or a file, and sees that nothing but the table is left behind."""
    numbers = count()

    def read(content, *, expected=None, limits=None, **options):
        settings = Settings(data_dir=tmp_path / "data", **limits or {})
        source, target = content, tmp_path / f"table{next(numbers)}.duckdb"
        if isinstance(content, str | bytes):
            source = tmp_path / "upload"
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            table = read_table(
                source,
                target,
                filename="upload",
                options=ReadOptions(**options),
                settings=settings,
                expected=expected,
            )
        except Exception:
            assert not target.exists()
            raise
        finally:
            assert not list(settings.scratch_dir.iterdir())
        with duckdb.connect(target, read_only=True) as connection:
            rows = connection.execute("FROM rows").fetchall()
        assert len(rows) == table.rows
        return Result(table, rows, target)

    return read


@pytest.fixture
def parse_here(monkeypatch):
    """Spares the second that a parser's own process takes to start."""
    monkeypatch.setattr("veilstat.ingest.reader.run_apart", lambda convert, *_: convert())
