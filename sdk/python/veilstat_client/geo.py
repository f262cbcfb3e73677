"""Heat maps, synthetic tracks, the owner's checks of them, and track files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from os import PathLike
from typing import Any, Unpack

from veilstat_client.jobs import Job
from veilstat_client.requests import (
    CensoringAuditRequest,
    CheckRequest,
    ComparisonRequest,
    HeatmapRequest,
    QualityRequest,
    TracksRequest,
    UploadTracksForm,
)
from veilstat_client.sources import opened
from veilstat_client.transport import PATIENT, Json, Resource, given, once, path, to_json

File = str | PathLike[str]


class Geo(Resource):
    def heatmap(
        self, dataset: str, *, idempotency_key: str | None = None, **fields: Unpack[HeatmapRequest]
    ) -> Job:
        """Release a sequence of heat maps, for one charge."""
        return self._start(path("datasets", dataset, "heatmaps"), fields, once(idempotency_key))

    def check(self, dataset: str, **fields: Unpack[CheckRequest]) -> Job:
        """For the owner: which rows the map would use, and what looks wrong with the others."""
        return self._start(path("datasets", dataset, "heatmaps", "check"), fields)

    def quality(self, dataset: str, **fields: Unpack[QualityRequest]) -> Job:
        """For the owner: how close the release would be to the exact maps."""
        return self._start(path("datasets", dataset, "heatmaps", "quality"), fields)

    def compare(self, dataset: str, **fields: Unpack[ComparisonRequest]) -> Job:
        """For the owner: how often maps of the groups `a` and `b` lead to the right decision."""
        return self._start(path("datasets", dataset, "heatmaps", "comparison"), fields)

    def audit(self, dataset: str, **fields: Unpack[CensoringAuditRequest]) -> Job:
        """For the owner: whether attacks can rebuild the censored areas."""
        return self._start(path("datasets", dataset, "heatmaps", "audit"), fields)

    def tracks(
        self, dataset: str, *, idempotency_key: str | None = None, **fields: Unpack[TracksRequest]
    ) -> Job:
        """Release synthetic tracks, for one charge."""
        return self._start(path("datasets", dataset, "tracks"), fields, once(idempotency_key))

    def tracks_quality(self, dataset: str, job: Job | str) -> Job:
        """For the owner: how close the tracks of a finished job are to the real trips."""
        body = {"job": job if isinstance(job, str) else job.id}
        return self._start(path("datasets", dataset, "tracks", "quality"), body)

    def upload_tracks(
        self,
        name: str,
        files: Mapping[Any, str] | Sequence[File],
        /,
        **fields: Unpack[UploadTracksForm],
    ) -> Json:
        """Make a dataset from GPX, GeoJSON or Geolife files, or with `mode` a new version of one.

        `files` maps each file or folder to whose it is. With `unit_property`, it is a list.
        """
        units = list(files.values()) if isinstance(files, Mapping) else None
        form = given(name=name, unit=units) | given(**fields)
        with ExitStack() as stack:
            parts = [("file", stack.enter_context(opened(file))) for file in files]
            route = path("track-files")
            return self._transport.json("POST", route, data=form, files=parts, timeout=PATIENT)

    def _start(self, route: str, fields: Mapping[str, Any], headers: Json | None = None) -> Job:
        return Job.start(self._transport, route, json=given(**fields), headers=headers)


def network(geojson: Any) -> Json:
    """The `anchors` and `edges` of `Geo.tracks`, from GeoJSON points and lines or a Shapely shape.

    Every vertex is an anchor, and lines meet where they share one.
    """
    numbers: dict[tuple[float, float], int] = {}
    edges: list[tuple[int, int]] = []
    try:
        for line in _lines(json.loads(to_json(geojson))):
            edges += pairwise([numbers.setdefault((x, y), len(numbers)) for x, y, *_ in line])
    except (KeyError, TypeError, ValueError):
        raise ValueError("Give GeoJSON that holds only points and lines.") from None
    anchors = [{"longitude": longitude, "latitude": latitude} for longitude, latitude in numbers]
    return given(anchors=anchors, edges=edges or None)


def _lines(geojson: Json) -> Iterator[Any]:
    """A point is a line of one vertex."""
    match geojson["type"]:
        case "Feature":
            yield from _lines(geojson["geometry"])
        case "FeatureCollection" | "GeometryCollection" as kind:
            for member in geojson["features" if kind == "FeatureCollection" else "geometries"]:
                yield from _lines(member)
        case "Point":
            yield [geojson["coordinates"]]
        case "MultiPoint":
            yield from ([point] for point in geojson["coordinates"])
        case "LineString":
            yield geojson["coordinates"]
        case "MultiLineString":
            yield from geojson["coordinates"]
        case _:
            raise ValueError
