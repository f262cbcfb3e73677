from datetime import datetime
from typing import Self

from pydantic import Field

from app.api.schemas import RequestBody, ResponseBody
from app.datasets.catalog import Version
from app.files.options import Reading
from app.files.profile import ColumnProfile
from app.policy.columns import Column
from app.policy.values import JsonValue


class DatasetSummary(ResponseBody):
    name: str
    version: int
    """The number of the latest version."""
    rows: int | None
    """For the owner alone."""
    has_policy: bool


class DatasetList(ResponseBody):
    datasets: list[DatasetSummary]


class DatasetDetail(DatasetSummary):
    columns: list[Column]
    """All of them for the owner. For others, those that the policy makes public."""


class Upload(ResponseBody):
    name: str
    version: int
    rows: int
    """In the whole version."""
    columns: list[Column]
    reading: Reading

    @classmethod
    def of(cls, name: str, version: Version, reading: Reading) -> Self:
        return cls(
            name=name,
            version=version.number,
            rows=version.rows,
            columns=list(version.columns),
            reading=reading,
        )


class VersionSummary(ResponseBody):
    version: int
    created_at: datetime
    rows: int | None
    """For the owner alone."""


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
