"""The formats of a released file, and the record that is kept of it."""

import hashlib
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from veilstat.core.models import ResponseBody
from veilstat.core.verdict import Judgement, Tone

ExportFormat = Literal["csv", "parquet", "excel", "spss", "stata"]
RECORD_FILE = "record.json"


class RecordedFile(ResponseBody):
    name: str
    """As it was written."""
    size: int
    """In bytes."""
    sha256: str
    """The hash of its bytes, in hexadecimal."""

    @classmethod
    def of(cls, path: Path) -> Self:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(name=path.name, size=path.stat().st_size, sha256=digest)


class FileRecordSummary(ResponseBody):
    job: str | None
    """The job that made the files; null if the library did."""
    made_by: str
    """The client's name at the time."""
    made_at: datetime
    """When the files were written."""
    dataset: str
    """The dataset's name."""
    version: int
    """The version that was read."""
    verdict: str | None
    """The result's verdict, if it has one."""
    tone: Tone | None
    """The verdict's colour."""
    files: list[RecordedFile]
    """Every file that was written."""


class FileRecord(FileRecordSummary):
    recipe: dict[str, Any]
    """The recipe, or the request for synthesis, without the fields that had their defaults."""
    software: str
    """The version of Veilstat."""

    @classmethod
    def of(
        cls, folder: Path, recipe: BaseModel, result: BaseModel, **origin: str | int | None
    ) -> Self:
        """`origin` is the job, the maker, the dataset and its version."""
        judged = isinstance(result, Judgement)
        found = {
            "made_at": datetime.now(UTC),
            **{name: getattr(result, name) if judged else None for name in ("verdict", "tone")},
            "files": [RecordedFile.of(path) for path in sorted(folder.iterdir())],
            "recipe": recipe.model_dump(mode="json", by_alias=True, exclude_defaults=True),
            "software": installed_version("veilstat"),
        }
        return cls.model_validate(found | origin)


class FileRecordList(ResponseBody):
    records: list[FileRecordSummary]
    """Newest first."""
    next: int | None
    """Pass as `before` for the next page."""
