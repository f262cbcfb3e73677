"""A column on its way into a file, with what is known of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa


@dataclass(frozen=True)
class LabelledColumn:
    name: str
    values: pa.ChunkedArray
    label: str | None = None
    value_labels: Mapping[str, str] = field(default_factory=dict)
    """By code, for the codes that occur."""
    coded: pa.ChunkedArray | None = None
    """The codes of a column of text, for the formats that keep codes and labels apart."""
    is_category: bool = False


@dataclass(frozen=True)
class WrittenFile:
    content: bytes
    notes: list[str] = field(default_factory=list)
    """What the format could not hold as it was."""
