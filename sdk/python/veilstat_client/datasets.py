"""Datasets and their versions."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from veilstat_client.transport import Json, Resource, path


class Datasets(Resource):
    def upload(self, name: str, file: str | PathLike[str], **options: Any) -> Json:
        """Create a dataset. `options` say how to read the file."""
        return self._send(path("datasets"), {"name": name}, file, options)

    def add_version(
        self,
        name: str,
        file: str | PathLike[str],
        *,
        mode: Literal["append", "replace"],
        **options: Any,
    ) -> Json:
        return self._send(path("datasets", name, "versions"), {"mode": mode}, file, options)

    def get(self, name: str) -> Json:
        return self._transport.json("GET", path("datasets", name))

    def versions(self, name: str) -> list[Json]:
        return list(self._transport.json("GET", path("datasets", name, "versions"))["versions"])

    def list(self) -> list[Json]:
        return list(self._transport.json("GET", path("datasets"))["datasets"])

    def delete(self, name: str) -> Json:
        return self._transport.json("DELETE", path("datasets", name))

    def _send(self, route: str, fields: Json, file: str | PathLike[str], options: Json) -> Json:
        if options:
            fields["options"] = json.dumps(options)
        with Path(file).open("rb") as content:
            return self._transport.json("POST", route, data=fields, files={"file": content})
