"""What a feature declares in order to run as a job, and what its handler is given."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from sqlalchemy import Connection

from veilstat.core.errors import Unavailable
from veilstat.core.output import Output
from veilstat.engines.abilities import Ability, EngineKind
from veilstat.engines.tables import StoredTable
from veilstat_server.db.database import Database
from veilstat_server.settings import Settings

RequestT = TypeVar("RequestT", bound=BaseModel)
ResultT = TypeVar("ResultT", bound=BaseModel)


class NotDrawn(Unavailable):
    """The database was lost before a paid job had read a row or drawn, so it may start again."""


@dataclass(frozen=True)
class JobKind(Generic[RequestT, ResultT]):
    """A job is exact unless it is paid.

    An exact job reveals the data. It starts again after a crash, and its result expires, goes
    with the data that it came from, and is entered in the access log whenever it is read.

    A paid job spends a privacy budget. Once it has drawn, only a shutdown makes it start again, and
    its result lasts until the owner deletes it. Its caller is not trusted, so it shows no progress
    and every failure reads the same.
    """

    name: str
    request: type[RequestT]
    result: type[ResultT]
    handler: str
    """`package.module:function`, taking the request and a `JobContext`. Only workers import it."""
    paid: bool = False
    needs: Ability = Ability.READ_ROWS
    recipe_field: str | None = None
    """If its files are to have a lasting record, the request's field that says how to make them."""


@contextmanager
def before_the_draw() -> Iterator[None]:
    try:
        yield
    except Unavailable as outage:
        raise NotDrawn(outage.detail) from outage


AnyKind = JobKind[Any, Any]


@dataclass(frozen=True)
class Handlers:
    """The kinds of job that workers run, and how they find a job's tables."""

    kinds: Mapping[str, AnyKind]
    pinned_tables: Callable[[Connection, Settings, str], Mapping[str, StoredTable]]
    """By the job's id."""


@dataclass(frozen=True)
class JobSource:
    """A version of a dataset that a job reads."""

    dataset_name: str
    dataset_id: str
    version_id: str
    engine: EngineKind = EngineKind.DUCKDB


@dataclass(frozen=True)
class JobContext(Output):
    """A handler's view of its job. Its files are published together once the handler returns."""

    id: str
    settings: Settings
    database: Database
    input_file: Path | None
    scratch_dir: Path
    """For working files. It is removed when the job ends, however it ends."""
    tables: Mapping[str, StoredTable]
    """The versions that the job pinned, by id."""

    @property
    def table(self) -> StoredTable:
        """For a job that reads one version."""
        [table] = self.tables.values()
        return table
