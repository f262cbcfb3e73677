"""The lasting record of anonymised and synthetic files."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from veilstat_client.transport import Json, Resource, given, path


class Records(Resource):
    def get(self, job_id: str) -> Json:
        """Who made the job's files, when and by which recipe, with the verdict and their hashes."""
        return self._transport.json("GET", path("file-records", job_id))

    def list(
        self, *, dataset: str | None = None, file: str | os.PathLike[str] | None = None
    ) -> Iterator[Json]:
        """Newest first, without recipes. Of a `file` to look for, only the hash is sent."""
        filters = given(dataset=dataset)
        if file is not None:
            with Path(file).open("rb") as content:
                filters["sha256"] = hashlib.file_digest(content, "sha256").hexdigest()
        return self._transport.pages(path("file-records"), "records", **filters)
