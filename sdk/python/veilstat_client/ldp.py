"""Local DP collections, for their owner. Devices use `veilstat_client.device`."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Unpack

from veilstat_client.jobs import Job
from veilstat_client.requests import (
    CollectionChange,
    CollectionPlanRequest,
    EstimateOptions,
    EstimateRequest,
    ImportParamsForm,
    ImportReportsForm,
    NewCollection,
    Rotation,
    SeriesRequest,
)
from veilstat_client.transport import Json, Resource, given, once, path, to_json

Time = date | str | None


class Collections(Resource):
    def create(self, name: str | None = None, /, **fields: Unpack[NewCollection]) -> Json:
        """The reply's `report_key` is shown this once. With a `grid`, devices report locations."""
        return self._transport.json("POST", _route(), json=given(name=name) | given(**fields))

    def plan(self, **fields: Unpack[CollectionPlanRequest]) -> Json:
        """The reports needed for 95% intervals of plus or minus `margin`, with `size` values."""
        return self._transport.json("POST", _route("plan"), json=given(**fields))

    def list(self) -> list[Json]:
        return list(self._transport.json("GET", path("collections"))["collections"])

    def get(self, name: str) -> Json:
        return self._transport.json("GET", _route(name))

    def config(self, name: str) -> Json:
        return self._transport.json("GET", _route(name, "config"))

    def update(self, name: str, **changes: Unpack[CollectionChange]) -> Json:
        return self._transport.json("PATCH", _route(name), json=given(**changes))

    def rotate_key(self, name: str, **fields: Unpack[Rotation]) -> Json:
        return self._transport.json("POST", _route(name, "key"), json=given(**fields))

    def rotate_ticket_key(self, name: str) -> str:
        """A key for a `TicketIssuer`, shown this once. An earlier one ends at once."""
        return str(self._transport.json("POST", _route(name, "ticket-key"))["ticket_key"])

    def drop_window(self, name: str, at: date | str) -> Json:
        """Deletes the reports of the window that holds a time."""
        return self._transport.json("DELETE", _route(name, "windows", str(at)))

    def delete(self, name: str) -> Json:
        return self._transport.json("DELETE", _route(name))

    def add_reports(
        self, name: str, reports: Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> int:
        """Passes on reports that are already randomised: `values`, or `cohorts` and `bits`."""
        route, headers = _route(name, "reports"), once(idempotency_key)
        return int(self._transport.json("POST", route, json=reports, headers=headers)["accepted"])

    def estimates(
        self, name: str, *, map_file: str | Path | None = None, **fields: Unpack[EstimateRequest]
    ) -> Json:
        """RAPPOR needs `candidates`, or a map file in Google's format."""
        body = given(**fields)
        if map_file is not None:
            return self._upload(_route(name, "estimates", "map"), map_file, spec=to_json(body))
        return self._transport.json("POST", _route(name, "estimates"), json=body)

    def series(self, name: str, **fields: Unpack[SeriesRequest]) -> Json:
        """`points` has estimates for each `step` windows."""
        return self._transport.json("POST", _route(name, "series"), json=given(**fields))

    def heatmap(self, name: str, **fields: Unpack[EstimateOptions]) -> Job:
        """A heat map of a collection with a grid."""
        return Job.start(self._transport, _route(name, "heatmap"), json=given(**fields))

    def import_params(
        self, name: str, file: str | Path, /, **form: Unpack[ImportParamsForm]
    ) -> Json:
        """Creates a collection from a params file of Google's RAPPOR."""
        return self._upload(_route("import"), file, **{"name": name, **form})

    def import_reports(
        self,
        name: str,
        file: str | Path,
        *,
        idempotency_key: str | None = None,
        **form: Unpack[ImportReportsForm],
    ) -> int:
        """Adds a file of Google's RAPPOR, by default of reports, to the window that holds `at`."""
        route, headers = _route(name, "imports"), once(idempotency_key)
        return int(self._upload(route, file, headers, **{"kind": "reports", **form})["accepted"])

    def export_params(self, name: str, *, start: Time = None, end: Time = None) -> str:
        route = _route(name, "params.csv")
        return self._transport.request("GET", route, params=given(start=start, end=end)).text

    def export_counts(self, name: str, *, start: Time = None, end: Time = None) -> str:
        route = _route(name, "counts.csv")
        return self._transport.request("GET", route, params=given(start=start, end=end)).text

    def export_map(self, name: str, candidates: Sequence[str]) -> str:
        route = _route(name, "map.csv")
        return self._transport.request("POST", route, json={"candidates": candidates}).text

    def _upload(
        self, route: str, file: str | Path, headers: Mapping[str, str] | None = None, /, **form: Any
    ) -> Json:
        data = {name: str(value) for name, value in given(**form).items()}
        with Path(file).open("rb") as content:
            files = {"file": content}
            return self._transport.json("POST", route, headers=headers, data=data, files=files)


def _route(*segments: str) -> str:
    return path("collections", *segments)
