"""The list of a backup's files. It is written last, so a backup without one is incomplete."""

import hashlib
import shutil
from pathlib import Path
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, StringConstraints, ValidationError

from veilstat.core.disk import sync
from veilstat.core.errors import Conflict

STATE = "backup.sqlite"  # not the service's own name, so that a backup cannot be served as it is
_NAME = "manifest.json"

# No step starts with a dot, so a path cannot lead out of its folder.
_Inside = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]


class Manifest(BaseModel):
    taken_at: AwareDatetime
    sha256: dict[_Inside, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / _NAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            raise Conflict(f"{folder} is not a complete backup: it has no valid {_NAME}.") from None

    def write(self, folder: Path) -> None:
        sync_tree(folder)
        (folder / _NAME).write_text(self.model_dump_json(indent=2))
        for path in (folder / _NAME, folder, folder.parent):
            sync(path)


def copy_file(name: str, source: Path, target: Path) -> str:
    """Copies one file between folders, and returns the checksum of what was written."""
    with (source / name).open("rb") as original:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        with (target / name).open("wb") as copy:
            shutil.copyfileobj(original, copy, 2**20)
    return checksum(target / name)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        if path.name != "lost+found":
            sync(path)
