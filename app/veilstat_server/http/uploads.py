"""Multipart uploads."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from fastapi import UploadFile
from pydantic import BaseModel, ValidationError

from veilstat.core.validation import invalid
from veilstat_server.settings import Settings

Model = TypeVar("Model", bound=BaseModel)


@contextmanager
def saved(upload: UploadFile, settings: Settings) -> Iterator[Path]:
    """The upload as a file, alone in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(dir=settings.scratch_dir) as folder:
        path = Path(folder) / "upload"
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file, 2**20)
        yield path


def json_part(model: type[Model], text: str) -> Model:
    """A form field that holds JSON."""
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise invalid(error) from None
