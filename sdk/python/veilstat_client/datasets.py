"""Datasets and their versions."""

import io
from collections.abc import Callable, Sequence
from os import PathLike, fspath
from typing import Any, Literal

from veilstat_client.transport import PATIENT, Json, Resource, given, once, path, to_json

OnProgress = Callable[[int], object]
Unit = str | int | float


class Datasets(Resource):
    def upload(
        self,
        name: str,
        file: str | PathLike[str],
        *,
        on_progress: OnProgress | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Json:
        """Create a dataset. The reply's `reading` says how the file was read.

        `options` are `types`, `missing`, `names`, `sheet`, `encoding`, `separator`, `decimal`,
        `date_order`, `skip_rows`, `skip_footer` and `value_labels`. `on_progress` is called with
        the number of bytes sent so far.
        """
        route, fields = path("datasets"), {"name": name}
        return self._send(route, fields, file, options, on_progress, idempotency_key)

    def add_version(
        self,
        name: str,
        file: str | PathLike[str],
        *,
        mode: Literal["append", "replace"],
        on_progress: OnProgress | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Json:
        """Append rows or replace them all. Takes what `upload` takes. A retry appends once."""
        route, fields = path("datasets", name, "versions"), {"mode": mode}
        return self._send(route, fields, file, options, on_progress, idempotency_key)

    def register(
        self,
        name: str,
        *,
        table: str | None = None,
        folder: str | None = None,
        owner: str | None = None,
    ) -> Json:
        """For the admin: make a dataset of a Spark table or Parquet folder, where it is."""
        body = given(name=name, table=table, folder=folder, owner=owner)
        return self._transport.json("POST", path("registrations"), json=body, timeout=PATIENT)

    def refresh(self, name: str) -> Json:
        """For the admin: start a new version of a registered table."""
        return self._transport.json("POST", path("datasets", name, "refresh"), timeout=PATIENT)

    def get(self, name: str) -> Json:
        return self._transport.json("GET", path("datasets", name))

    def profile(
        self, name: str, *, columns: Sequence[str] | None = None, version: int | None = None
    ) -> Json:
        """Exact figures on each column, for the owner."""
        params = given(column=columns, version=version)
        return self._transport.json("GET", path("datasets", name, "profile"), params=params)

    def erase(self, name: str, *units: Unit, column: str | None = None) -> Json:
        """Erase people from every version. `column` is the privacy unit unless it is given."""
        route, body = path("datasets", name, "erasures"), given(units=units, column=column)
        return self._transport.json("POST", route, json=body, timeout=PATIENT)

    def versions(self, name: str) -> list[Json]:
        return list(self._transport.json("GET", path("datasets", name, "versions"))["versions"])

    def delete_version(self, name: str, version: int) -> Json:
        return self._transport.json("DELETE", path("datasets", name, "versions", version))

    def delete_versions(self, name: str, *, before: int) -> Json:
        route = path("datasets", name, "versions")
        return self._transport.json("DELETE", route, params={"before": before})

    def list(self) -> list[Json]:
        return list(self._transport.json("GET", path("datasets"))["datasets"])

    def delete(self, name: str) -> Json:
        return self._transport.json("DELETE", path("datasets", name))

    def _send(
        self,
        route: str,
        fields: Json,
        file: str | PathLike[str],
        options: Json,
        on_progress: OnProgress | None,
        idempotency_key: str | None,
    ) -> Json:
        if options := given(**options):
            fields["options"] = to_json(options)
        with _WatchedFile(file, on_progress) as content:
            return self._transport.json(
                "POST",
                route,
                data=fields,
                files={"file": content},
                headers=once(idempotency_key),
                timeout=PATIENT,
            )


class _WatchedFile(io.FileIO):
    def __init__(self, file: str | PathLike[str], on_progress: OnProgress | None) -> None:
        super().__init__(fspath(file))
        self._on_progress = on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        block = super().read(size)
        if self._on_progress:
            self._on_progress(self.tell())
        return block
