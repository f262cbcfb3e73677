"""Turns GPX, GeoJSON and Geolife tracks into one table of unit, time, latitude and longitude."""

import math
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.core.spatial.areas import MAX_LONGITUDE
from veilstat.ingest.cells import counted, shown
from veilstat.ingest.track_formats import (
    RawPoint,
    Unreadable,
    geojson_points,
    geolife_points,
    gpx_points,
)
from veilstat.ingest.unpack import GEOLIFE_START, files_in, names_in, naming, unpack

MAX_FILE_BYTES = 2**27
_MAX_ARCHIVE_BYTES = 2**32
_MOST_NOTES = 100

_SCHEMA = pa.schema(
    {
        "unit": pa.string(),
        "time": pa.timestamp("us", "UTC"),
        "latitude": pa.float64(),
        "longitude": pa.float64(),
    }
)
_BATCH_ROWS = 2**16
# As seconds this is the year 5138, and as milliseconds 1973.
_LEAST_MILLISECONDS = 1e11

Row = tuple[str, datetime | None, float, float]


@dataclass(frozen=True)
class TrackFile:
    path: Path
    """Alone in a folder that may be written to."""
    name: str
    unit: str | None
    """Whose it is, unless a property of each feature says so."""


def write_tracks(
    files: Sequence[TrackFile], target: Path, *, unit_property: str | None, zone: ZoneInfo | None
) -> list[str]:
    """Writes the points of all files as Parquet. Returns what their owner should be told."""
    notes = []
    with (
        pyarrow.parquet.ParquetWriter(target, _SCHEMA) as writer,
        closing(_unpacked(files)) as each,
    ):
        for file in each:
            reader = _Reader(file, unit_property, zone)
            rows = reader.rows()
            while batch := list(islice(rows, _BATCH_ROWS)):
                writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=_SCHEMA))
            notes += [f"{shown(file.name)}: {note}" for note in reader.notes()]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more notes like these."]
    return notes


def _unpacked(files: Sequence[TrackFile]) -> Generator[TrackFile, None, None]:
    """All the tracks in a zip archive belong to its unit."""
    for file in files:
        work = file.path.parent
        with naming(file.name):
            path = unpack(file.path, work, MAX_FILE_BYTES)
            names = names_in(path, _MAX_ARCHIVE_BYTES)
        if not names:
            yield TrackFile(path, file.name, file.unit)
            continue
        with closing(files_in(path, names, work, _MAX_ARCHIVE_BYTES)) as members:
            for name, member in zip(names, members, strict=True):
                yield TrackFile(member, f"{file.name}/{name}", file.unit)


class _Reader:
    def __init__(self, file: TrackFile, unit_property: str | None, zone: ZoneInfo | None) -> None:
        self._file, self._unit_property, self._zone = file, unit_property, zone
        self._skipped: Counter[str] = Counter()
        self._points = self._timeless = self._zoneless = self._without_fix = 0

    def rows(self) -> Iterator[Row]:
        try:
            for point in self._raw_points():
                self._points += 1
                unit = point.unit or self._file.unit
                if unit is None:
                    raise Unreadable(
                        "is not GeoJSON, so has no properties. Say whose it is in `unit`."
                    )
                yield unit, self._time(point.time), *self._position(point)
            if not self._points:
                raise Unreadable(
                    "has no track points. Waypoints, routes and polygons do not say where someone "
                    "was. Export the recorded track as GPX or GeoJSON."
                )
        except Unreadable as fault:
            raise InvalidRequest(f"{shown(self._file.name)} {fault}", field="file") from None

    def notes(self) -> Iterator[str]:
        if self._timeless:
            yield (
                f"no time for {counted(self._timeless, 'point')} of {self._points:,}. Such points "
                "count only in maps that name no time column."
            )
        if self._zoneless and self._zone is None:
            yield (
                f"read {counted(self._zoneless, 'time')} without an offset as UTC. If that is "
                "local time, upload again with `time_zone`."
            )
        if self._without_fix:
            yield f"{counted(self._without_fix, 'point')} at (0, 0), which maps take for no fix."
        for kind, number in self._skipped.items():
            yield f"left out every {kind} ({number:,})."

    def _raw_points(self) -> Iterator[RawPoint]:
        path = self._file.path
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TooLarge(
                f"{shown(self._file.name)} is over {MAX_FILE_BYTES // 2**20} MiB. Split it, or "
                "upload its points as a table."
            )
        with path.open("rb") as content:
            start = content.read(1024)
        if re.match(GEOLIFE_START, start):
            return geolife_points(path)
        if start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
            return gpx_points(path, self._skipped)
        return geojson_points(path, self._unit_property, self._skipped)

    def _position(self, point: RawPoint) -> tuple[float, float]:
        try:
            latitude, longitude = float(point.latitude), float(point.longitude)
        except (TypeError, ValueError, OverflowError):
            latitude = longitude = math.nan
        if not (abs(latitude) <= 90 and abs(longitude) <= MAX_LONGITUDE):
            raise Unreadable(
                f"has latitude {shown(str(point.latitude))} and longitude "
                f"{shown(str(point.longitude))} at point {self._points:,}. Both must be in degrees "
                "(WGS 84) with a decimal point. Are they swapped? GeoJSON puts longitude first."
            )
        self._without_fix += latitude == longitude == 0
        return latitude, math.remainder(longitude, 360)

    def _time(self, given: Any) -> datetime | None:
        if given is None or not str(given).strip():
            self._timeless += 1
            return None
        try:
            moment = _parsed(given)
            self._zoneless += moment.tzinfo is None
            return moment.replace(tzinfo=moment.tzinfo or self._zone or UTC).astimezone(UTC)
        except (ValueError, OverflowError):
            raise Unreadable(
                f"has the time {shown(str(given))} at point {self._points:,}. Write times as in "
                "2024-05-31T14:30:00+02:00, or as seconds since 1970."
            ) from None


def _parsed(time: Any) -> datetime:
    if type(time) in (int, float):
        seconds = time / 1000 if abs(time) >= _LEAST_MILLISECONDS else time
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    # GDAL, and so QGIS, writes dates as 2024/05/31.
    return datetime.fromisoformat(str(time).strip().upper().replace("/", "-"))
