import operator
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from veilstat.core.columns import Column
from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat.core.values import JsonValue
from veilstat.engines.spark.locations import Location
from veilstat.ingest.options import Reading
from veilstat.ingest.profile import ColumnProfile, Value
from veilstat_server.datasets.catalog import Version


class DatasetSummary(ResponseBody):
    name: str
    version: int
    """The number of the latest version."""
    rows: int | None
    """For the owner alone."""
    has_policy: bool
    engine: Literal["duckdb", "spark"]
    """`spark` for a registered table, on which queries, heat maps and risk scores run."""


class DatasetList(ResponseBody):
    datasets: list[DatasetSummary]


class DatasetDetail(DatasetSummary):
    columns: list[Column]
    """All of them for the owner. For others, those that the policy makes public."""


class NewVersion(ResponseBody):
    name: str
    version: int
    rows: int
    """In the whole version, at this moment."""
    columns: list[Column]

    @classmethod
    def of(cls, name: str, version: Version, **details: object) -> Self:
        columns = list(version.columns)
        return cls(name=name, version=version.number, rows=version.rows, columns=columns, **details)


class Upload(NewVersion):
    reading: Reading


class Preview(ResponseBody):
    rows: int
    """In the whole file."""
    columns: list[Column]
    first_rows: list[dict[str, Value | None]]
    """As they would be stored. An infinite number is the text `inf` or `-inf`."""
    reading: Reading


class OptionsInForce(ResponseBody):
    name: str
    options: dict[str, Any]
    """In the form that an upload takes. Those that are not set are left out."""
    detected: list[str]
    """Those that were taken from a file, and not stated."""


class UndoneAppend(NewVersion):
    rows_removed: int
    """The rows of that append, which earlier versions keep."""


class Registration(RequestBody):
    name: Name
    table: str | None = Field(default=None, max_length=1000)
    """A table or view in Spark's catalogue, such as `census.persons`."""
    folder: str | None = Field(default=None, max_length=4000)
    """Or a folder of Parquet files, as the cluster sees it."""
    owner: Name | None = None
    """The curator who sets its policy and budgets. By default, you."""

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if (self.table is None) == (self.folder is None):
            raise ValueError("give either table or folder")
        return self

    @property
    def location(self) -> Location:
        if self.folder is None:
            return Location("table", str(self.table))
        return Location("folder", self.folder)


class Registered(NewVersion):
    left_out: list[str]
    """Columns that are nested, or that the table has gained since its policy was set."""


class VersionSummary(ResponseBody):
    version: int
    created_at: datetime
    rows: int | None
    """For the owner alone."""
    change: Literal["upload", "append", "undo"] | None
    """How it was made, for the owner alone. An upload, or a refresh, brings all of its rows."""
    undoes: int | None
    """The append that it took back, for the owner alone."""


class VersionList(ResponseBody):
    versions: list[VersionSummary]


class Deleted(ResponseBody):
    name: str


class DeletedVersions(ResponseBody):
    name: str
    versions: list[int]
    """The versions that were deleted."""
    jobs_deleted: int
    """Jobs with exact results from them, which were stopped or deleted with their files."""


class Profile(ResponseBody):
    name: str
    version: int
    rows: int
    columns: list[ColumnProfile]


class ErasureRequest(RequestBody):
    units: list[JsonValue] = Field(min_length=1, max_length=10_000)
    """The ids of the people to erase."""
    column: str | None = None
    """The column that holds those ids. By default, the policy's privacy unit."""


class Erasure(ResponseBody):
    name: str
    column: str
    """The column in which the ids were sought."""
    rows_erased: int
    """From the latest version."""
    versions: list[int]
    """The versions that had any of the rows. Empty if nobody was found."""
    jobs_deleted: int
    """Jobs with exact results from them, which were stopped or deleted with their files."""
    unmatched: list[JsonValue]
    """The ids, as they were given, that no row of any version had. Check their spelling."""
    linked_rows_erased: dict[str, int] = Field(default_factory=dict, exclude_if=operator.not_)
    """By each table that is linked to this one, directly or not: from its latest version."""
