"""A column as a statistics package stores it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from veilstat.ingest.time_formats import TimeFormat

DECLARED_MISSING = "Codes that the file declares missing were read as missing in {}."


@dataclass(frozen=True)
class SavedVariable:
    name: str
    values: pa.Array
    times: TimeFormat | None = None
    label: str | None = None
    value_labels: Mapping[Any, str] | None = None
    is_single: bool = False
    """Whether the file has its numbers in single precision."""
    remarks: Sequence[str] = ()
    """For the owner, each with `{}` for the names of the columns to which it applies."""
