"""What a feature declares in order to run as a job, and what its handler is given."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from app.db.database import Database
from app.settings import Settings

RequestT = TypeVar("RequestT", bound=BaseModel)
ResultT = TypeVar("ResultT", bound=BaseModel)

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


@dataclass(frozen=True)
class JobKind(Generic[RequestT, ResultT]):
    """A job is exact unless it is paid.

    An exact job reveals the data. It starts again after a crash, and its result expires, goes
    with the data that it came from, and is entered in the access log whenever it is read.

    A paid job spends a privacy budget. It never runs twice and its result lasts as long as the
    dataset. Its caller is not trusted, so it shows no progress and every failure reads the same.
    """

    name: str
    request: type[RequestT]
    result: type[ResultT]
    handler: str
    """`package.module:function`, taking the request and a `JobContext`. Only workers import it."""
    paid: bool = False
    runs_on_spark: bool = False


AnyKind = JobKind[Any, Any]


@dataclass(frozen=True)
class Source:
    """A version of a dataset that a job reads."""

    dataset_name: str
    dataset_id: str
    version_id: str
    on_spark: bool = False


@dataclass(frozen=True)
class JobContext:
    """A handler's view of its job."""

    id: str
    settings: Settings
    database: Database
    input_file: Path | None
    scratch_dir: Path
    """For working files. It is removed when the job ends, however it ends."""
    output_dir: Path
    on_progress: Callable[[float, str | None], None]

    def file(self, name: str) -> Path:
        """Where to write a result file. All are published together once the handler returns."""
        if not _FILE_NAME.fullmatch(name):
            raise ValueError("A result file needs a plain name, such as data.csv.")
        return self.output_dir / name

    def progress(self, fraction: float, stage: str | None = None) -> None:
        """Say how much is done, from 0 to 1, and optionally what is being done now."""
        self.on_progress(min(1.0, max(0.0, float(fraction))), stage)
