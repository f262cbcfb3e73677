"""`veilstat tracks`, `veilstat synthesize-tracks` and `veilstat score-tracks`"""

from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import Client, Job
from veilstat_client.geo import network
from veilstat_client.requests import MapPeriod, TracksRequest, UploadTracksForm
from veilstat_client.transport import Json
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import print_fields, warn
from veilstat_server.cli.parsing import FILE, column_types, read_json
from veilstat_server.cli.points import point_options, points_request, time_options
from veilstat_server.cli.remote import Commands, DatasetName, Spec

commands = Commands()

_PROPERTY = Form(str, help="The GeoJSON property that says whose a track is. Then give bare files.")
_ANCHORS = Form(Path, help="Public GeoJSON points, or lines to keep to.", **FILE)


def _print_upload(reply: Json) -> None:
    print_fields(reply, "name", "version", "rows")
    warn(reply["reading"]["notes"])


def _print_release(result: Json) -> None:
    print_fields(
        result, "tracks", "points", "estimated_trips", "trips_interval", "max_trips", "places"
    )
    warn(result["notes"])


def _print_quality(result: Json) -> None:
    divergences = {f"{name} (divergence)": value for name, value in result["divergences"].items()}
    print_fields({name: result[name] for name in result if name != "divergences"} | divergences)


@commands.remote(prints=_print_upload)
def tracks(
    client: Client,
    name: DatasetName,
    files: Annotated[
        list[str],
        typer.Argument(metavar="UNIT=FILE...", help="Whose each file is, as in ana=monday.gpx."),
    ],
    form: Annotated[Json, Options(UploadTracksForm, unit=None, unit_property=_PROPERTY)],
) -> Json:
    """Make a dataset from GPX, GeoJSON or Geolife files, or folders of them."""
    unit_property = form.get("unit_property")
    if not unit_property and not all("=" in file for file in files):
        raise typer.BadParameter("Say whose each file is, as in ana=monday.gpx.")
    owned = files if unit_property else {f.partition("=")[2]: f.partition("=")[0] for f in files}
    if len(owned) < len(files):
        raise typer.BadParameter("A file is given twice.")
    if absent := [file for file in owned if not Path(file).exists()]:
        raise typer.BadParameter(f"There is no file {absent[0]}.")
    return client.geo.upload_tracks(name, owned, **form)


@commands.remote(prints=_print_release)
def synthesize_tracks(
    client: Client,
    dataset: DatasetName,
    options: Annotated[Json, point_options(TracksRequest, anchors=_ANCHORS)],
    period: Annotated[Json, time_options(MapPeriod)],
    spec: Spec = None,
) -> Job:
    """Release synthetic tracks with differential privacy, for one charge."""
    body = points_request(spec, options, period, column_types(client.datasets.get(dataset)))
    body["time"] = {"column": "time"} | (body.get("time") or {})
    if anchors := options.get("anchors"):
        try:
            body |= network(read_json(anchors))
        except ValueError as error:
            raise typer.BadParameter(f"{anchors}: {error}") from None
    return client.geo.tracks(dataset, **body)


@commands.remote(prints=_print_quality)
def score_tracks(
    client: Client,
    dataset: DatasetName,
    job: Annotated[str, typer.Argument(help="The id of the job that released them.")],
) -> Job:
    """As the dataset's owner, compare synthetic tracks with the real trips."""
    return client.geo.tracks_quality(dataset, job)
