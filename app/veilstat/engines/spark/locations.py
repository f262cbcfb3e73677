"""Where a registered table is, and whether the operator allows that place."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from veilstat.core.errors import Forbidden, InvalidRequest
from veilstat.engines.settings import EngineSettings

_TABLE = re.compile(r"\w+(\.\w+)+", re.ASCII)
# Hadoop expands patterns and decodes escapes, either of which could lead out of a folder.
_FOLDER = re.compile(r"([a-z][a-z0-9]*:)?/[^\x00-\x1f*?\[\]{}\\%#]+")


@dataclass(frozen=True)
class Location:
    kind: Literal["table", "folder"]
    name: str

    def check(self, settings: EngineSettings) -> None:
        if not settings.spark_url:
            raise InvalidRequest("This service has no Spark cluster. Set VEILSTAT_SPARK_URL.")
        if find_spec("pyspark") is None:
            raise InvalidRequest("Spark's client is missing. Install Veilstat's spark extra.")
        self._check_spelling()
        allowed = filter(None, map(str.strip, settings.spark_locations.split(",")))
        if not any(map(self._lies_in, allowed)):
            raise Forbidden(
                f"That {self.kind} is not under an allowed location. The operator lists those in "
                "VEILSTAT_SPARK_LOCATIONS.",
                field=self.kind,
            )

    def _check_spelling(self) -> None:
        if self.kind == "table" and not _TABLE.fullmatch(self.name):
            raise InvalidRequest(
                "Name a table as schema.table, in letters, digits and underscores.", field="table"
            )
        climbs = ".." in self.name.split("/")
        if self.kind == "folder" and (climbs or not _FOLDER.fullmatch(self.name)):
            raise InvalidRequest(
                "Give the folder's whole path or URI, with no .. and none of * ? [ ] { } \\ % #.",
                field="folder",
            )

    def _lies_in(self, allowed: str) -> bool:
        if self.kind == "table":
            return self.name.lower().startswith(f"{allowed}.".lower())
        return f"{self.name}/".startswith(f"{allowed.removesuffix('/')}/")
