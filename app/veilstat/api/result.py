"""What the functions for notebooks return. Its files stay in memory until they are saved."""

from collections.abc import Mapping
from functools import cached_property
from getpass import getuser
from html import escape
from os import PathLike
from os.path import lexists
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pydantic import BaseModel

from veilstat.api.tables import Frame, MemoryTable
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.output import DATA_FILE, REPORT_FILE, Output
from veilstat.core.validation import validated
from veilstat.sdc.files.schemas import RECORD_FILE, FileRecord

RECORDS_FILE, COLUMNS_FILE = "records.csv", "columns.csv"

_Request = TypeVar("_Request", bound=BaseModel)


def request_of(model: type[_Request], **fields: Any) -> _Request:
    if fields.get("version") is not None:
        raise InvalidRequest("A table in memory has no versions. Leave it out.", field="version")
    return validated(model, fields)


def _user_name() -> str:
    try:
        return getuser()
    except (KeyError, OSError):  # a container's user may have none
        return ""


class HeldFiles(dict[str, pa.Table | str | bytes]):
    """The destination that keeps its files in memory."""

    def write(self, name: str, content: pa.Table | str | bytes) -> None:
        self[name] = pa.concat_tables([self[name], content]) if name in self else content

    def read_back(self, name: str, schema: pa.Schema) -> pa.Table:
        return self[name]

    def progress(self, fraction: float, stage: str | None = None) -> None:
        pass


class Result(Generic[Frame]):
    """The figures, tables and report of one call. A notebook shows the report."""

    def __init__(
        self,
        source: MemoryTable[Frame],
        result: BaseModel,
        files: HeldFiles,
        keys: Mapping[str, bytes] | None = None,
        *,
        recipe: BaseModel | None = None,
    ) -> None:
        """If a `recipe` made the files, they are saved with a record of it."""
        self._source, self._files, self._recipe, self._result = source, files, recipe, result
        self.result: dict[str, Any] = result.model_dump(mode="json", by_alias=True)
        """The job's result, as JSON has it."""
        self.files = sorted([*files, RECORD_FILE] if recipe else files)
        """The names of the files that `save` writes."""
        self.keys = dict(keys or {})
        """The masking keys that a recipe used. They are in no file."""

    @cached_property
    def data(self) -> Frame:
        """The released rows or else each record's risk, or a row for each column."""
        listings = (name for name in (RECORDS_FILE, COLUMNS_FILE) if name in self._files)
        return self.table(next(listings, DATA_FILE))

    def table(self, name: str) -> Frame:
        """One of the files, such as `msus.csv`, as a table of the kind that was given."""
        tables = {file: rows for file, rows in self._files.items() if isinstance(rows, pa.Table)}
        if name not in tables:
            raise InvalidRequest(f"This result has no table {name!r}. It has: {[*tables]}.")
        is_listing = name != DATA_FILE and not name.startswith("table-")
        return self._source.of_same_kind(
            tables[name], is_listing=is_listing, by_row=name == RECORDS_FILE
        )

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the files as a job does. If any of their names is taken, write none."""
        paths = [Path(folder, name) for name in self.files]
        if taken := [path for path in paths if lexists(path)]:
            raise Conflict(f"{taken[0]} exists already. Choose another folder, or remove it.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as aside:
            out = Output(Path(aside), self._files.progress)
            for name, content in self._files.items():
                out.write(name, content)
            if self._recipe:
                origin: dict[str, Any] = {"job": None, "dataset": self._source.name, "version": 1}
                record = FileRecord.of(
                    out.output_dir, self._recipe, self._result, made_by=_user_name(), **origin
                )
                out.write(RECORD_FILE, record.model_dump_json(indent=2))
            return [out.file(path.name).rename(path) for path in paths]

    def __repr__(self) -> str:
        return f"<veilstat.Result with {', '.join(self.files)}>"

    def _repr_html_(self) -> str | None:
        if REPORT_FILE not in self._files:
            return None
        # Without a base, the report's links to its own sections would load the notebook.
        page = str(self._files[REPORT_FILE]).replace(
            "<head>", '<head><base href="about:srcdoc">', 1
        )
        style = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(page)}"></iframe>'
