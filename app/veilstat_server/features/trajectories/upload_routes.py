"""Uploading GPX, GeoJSON and Geolife tracks."""

from contextlib import ExitStack
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Form, UploadFile

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.models import Name
from veilstat.dp.heatmaps.schemas import TimeZone
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.tracks import TrackFile, write_tracks
from veilstat_server.auth.access import CuratorDep, closed_router
from veilstat_server.datasets import uploads
from veilstat_server.datasets.next_file import Mode
from veilstat_server.datasets.schemas import Upload
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.http.uploads import saved

router = closed_router("geo")


@router.post("/track-files", status_code=201, responses=documented(Conflict))
def upload_tracks(
    name: Annotated[Name, Form(description="The dataset.")],
    file: list[UploadFile],
    curator: CuratorDep,
    database: DatabaseDep,
    settings: SettingsDep,
    unit: Annotated[
        list[str] | None,
        Form(description="Whose each file is: one for every file, in order, or one for all."),
    ] = None,
    unit_property: Annotated[
        str | None,
        Form(description="In place of `unit`: the property that says whose a GeoJSON feature is."),
    ] = None,
    time_zone: Annotated[
        TimeZone | None, Form(description="Of times without an offset. By default UTC.")
    ] = None,
    mode: Annotated[
        Mode | None, Form(description="To add a version to a dataset that exists.")
    ] = None,
) -> Upload:
    """Make a dataset of `unit`, `time`, `latitude` and `longitude` from track files.

    Each is GPX, GeoJSON, Geolife's .plt, or a zip archive of these. `reading.notes` tells of
    points with no time, and of what was left out.
    """
    units = _unit_of_each(len(file), unit or [], unit_property)
    with ExitStack() as stack:
        tracks = [
            TrackFile(stack.enter_context(saved(part, settings)), part.filename or "", whose)
            for part, whose in zip(file, units, strict=True)
        ]
        table = tracks[0].path.with_name("tracks.parquet")
        zone = ZoneInfo(time_zone) if time_zone else None
        notes = write_tracks(tracks, table, unit_property=unit_property, zone=zone)
        where = (database, settings, curator, name, table)
        if mode is None:
            upload = uploads.create_dataset(*where, filename=table.name, options=ReadOptions())
        else:
            upload = uploads.add_version(*where, filename=table.name, mode=mode, options=None)
    return upload.model_copy(update={"reading": upload.reading.model_copy(update={"notes": notes})})


def _unit_of_each(files: int, units: list[str], unit_property: str | None) -> list[str | None]:
    """There is no default: two files of one person must not pass for two people."""
    if unit_property and not units:
        return [None] * files
    if unit_property or len(units) not in (1, files) or not all(map(str.strip, units)):
        raise InvalidRequest(
            "Say whose each file is: give `unit` once for every file, or once for all, or else "
            "name a GeoJSON property in `unit_property`.",
            field="unit",
        )
    return [unit.strip() for unit in units * (files // len(units))]
