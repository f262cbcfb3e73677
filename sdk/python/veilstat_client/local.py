"""Local DP collections, for their owner. Devices use `veilstat_client.device`."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal

from veilstat_client.jobs import Job
from veilstat_client.transport import Json, Resource, given, once, path, to_json

Time = date | str | None


class Collections(Resource):
    def create(
        self,
        name: str,
        *,
        mechanism: str | None = None,
        epsilon: float | None = None,
        values: Sequence[str] | None = None,
        other: str | None = None,
        rappor: Mapping[str, Any] | None = None,
        grid: Mapping[str, Any] | None = None,
        steps: Sequence[int] | None = None,
        window_seconds: int | None = None,
        reports_per_minute: int | None = None,
    ) -> Json:
        """The reply's `report_key` is shown this once. With a `grid`, devices report locations."""
        design = given(mechanism=mechanism, epsilon=epsilon, values=values, rappor=rappor)
        limits = given(window_seconds=window_seconds, reports_per_minute=reports_per_minute)
        body = given(name=name, other=other, grid=grid, steps=steps) | design | limits
        return self._transport.json("POST", path("collections"), json=body)

    def plan(
        self,
        *,
        margin: float,
        mechanism: str | None = None,
        epsilon: float | None = None,
        size: int | None = None,
        rappor: Mapping[str, Any] | None = None,
        share: float | None = None,
    ) -> Json:
        """The reports needed for 95% intervals of plus or minus `margin`, with `size` values."""
        design = given(mechanism=mechanism, epsilon=epsilon, size=size, rappor=rappor)
        body = design | given(margin=margin, share=share)
        return self._transport.json("POST", _route("plan"), json=body)

    def list(self) -> list[Json]:
        return list(self._transport.json("GET", path("collections"))["collections"])

    def get(self, name: str) -> Json:
        return self._transport.json("GET", _route(name))

    def config(self, name: str) -> Json:
        return self._transport.json("GET", _route(name, "config"))

    def update(
        self, name: str, *, closed: bool | None = None, reports_per_minute: int | None = None
    ) -> Json:
        body = given(closed=closed, reports_per_minute=reports_per_minute)
        return self._transport.json("PATCH", _route(name), json=body)

    def rotate_key(self, name: str, *, overlap_days: float | None = None) -> Json:
        body = given(overlap_days=overlap_days)
        return self._transport.json("POST", _route(name, "key"), json=body)

    def delete(self, name: str) -> Json:
        return self._transport.json("DELETE", _route(name))

    def add_reports(
        self, name: str, reports: Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> int:
        """Passes on reports that are already randomised: `values`, or `cohorts` and `bits`."""
        route, headers = _route(name, "reports"), once(idempotency_key)
        return int(self._transport.json("POST", route, json=reports, headers=headers)["accepted"])

    def estimates(
        self,
        name: str,
        *,
        candidates: Sequence[str] | None = None,
        map_file: str | Path | None = None,
        start: Time = None,
        end: Time = None,
        reports_per_device: int | None = None,
    ) -> Json:
        """RAPPOR needs `candidates`, or a map file in Google's format."""
        body = _span(start, end) | given(
            candidates=candidates, reports_per_device=reports_per_device
        )
        if map_file is not None:
            return self._upload(_route(name, "estimates", "map"), map_file, spec=to_json(body))
        return self._transport.json("POST", _route(name, "estimates"), json=body)

    def series(
        self,
        name: str,
        *,
        candidates: Sequence[str] | None = None,
        start: Time = None,
        end: Time = None,
        step: int | None = None,
        reports_per_device: int | None = None,
    ) -> Json:
        """`points` has estimates for each `step` windows."""
        options = given(candidates=candidates, step=step, reports_per_device=reports_per_device)
        return self._transport.json(
            "POST", _route(name, "series"), json=_span(start, end) | options
        )

    def heatmap(
        self,
        name: str,
        *,
        start: Time = None,
        end: Time = None,
        reports_per_device: int | None = None,
    ) -> Job:
        """A heat map of a collection with a grid."""
        body = _span(start, end) | given(reports_per_device=reports_per_device)
        return Job(
            self._transport, self._transport.json("POST", _route(name, "heatmap"), json=body)
        )

    def import_params(
        self, name: str, file: str | Path, *, client: str | None = None, hash: str | None = None
    ) -> Json:
        """Creates a collection from a params file of Google's RAPPOR."""
        return self._upload(_route("import"), file, name=name, client=client, hash=hash)

    def import_reports(
        self,
        name: str,
        file: str | Path,
        *,
        kind: Literal["reports", "counts"] = "reports",
        client: str | None = None,
        at: Time = None,
        idempotency_key: str | None = None,
    ) -> int:
        """Adds a reports file or a counts file of Google's RAPPOR to the window that holds `at`."""
        route, headers = _route(name, "imports"), once(idempotency_key)
        reply = self._upload(route, file, headers, kind=kind, client=client, at=at and str(at))
        return int(reply["accepted"])

    def export_params(self, name: str, *, start: Time = None, end: Time = None) -> str:
        route = _route(name, "params.csv")
        return self._transport.request("GET", route, params=_span(start, end)).text

    def export_counts(self, name: str, *, start: Time = None, end: Time = None) -> str:
        route = _route(name, "counts.csv")
        return self._transport.request("GET", route, params=_span(start, end)).text

    def export_map(self, name: str, candidates: Sequence[str]) -> str:
        route = _route(name, "map.csv")
        return self._transport.request("POST", route, json={"candidates": candidates}).text

    def _upload(
        self, route: str, file: str | Path, headers: Mapping[str, str] | None = None, /, **form: Any
    ) -> Json:
        with Path(file).open("rb") as content:
            return self._transport.json(
                "POST", route, headers=headers, data=given(**form), files={"file": content}
            )


def _route(*segments: str) -> str:
    return path("collections", *segments)


def _span(start: Time, end: Time) -> Json:
    return given(start=start and str(start), end=end and str(end))
