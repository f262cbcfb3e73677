from datetime import datetime
from typing import Self

from app.api.schemas import ResponseBody
from app.datasets.catalog import Version
from app.files.options import Reading
from app.policy.columns import Column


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
