"""`veilstat tracks`, `veilstat synthesize-tracks` and `veilstat score-tracks`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from veilstat_client.geo import network
from veilstat_client.transport import Json
from veilstat_server.cli.columns import column_types
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    Spec,
    connect,
    print_fields,
    print_json,
    read_json,
    warn,
)
from veilstat_server.cli.geo_options import (
    FILE,
    Box,
    Censor,
    End,
    Epsilon,
    Fresh,
    Latitude,
    Longitude,
    Start,
    TimeZone,
    Where,
    option,
    points_request,
)
from veilstat_server.cli.jobs import OutDir, follow

commands = typer.Typer()


@commands.command(no_args_is_help=True)
def tracks(
    context: typer.Context,
    name: DatasetName,
    files: Annotated[
        list[str],
        typer.Argument(metavar="UNIT=FILE...", help="Whose each file is, as in ana=monday.gpx."),
    ],
    unit_property: Annotated[
        str | None, typer.Option(help="The GeoJSON property that says so. Then give bare files.")
    ] = None,
    time_zone: Annotated[str | None, typer.Option(help="Of times without an offset.")] = None,
    mode: Annotated[
        Literal["append", "replace"] | None, typer.Option(help="For a dataset that exists.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a dataset from GPX or GeoJSON files."""
    if not unit_property and not all("=" in file for file in files):
        raise typer.BadParameter("Say whose each file is, as in ana=monday.gpx.")
    owned = files if unit_property else {f.partition("=")[2]: f.partition("=")[0] for f in files}
    if len(owned) < len(files):
        raise typer.BadParameter("A file is given twice.")
    if absent := [file for file in owned if not Path(file).is_file()]:
        raise typer.BadParameter(f"There is no file {absent[0]}.")
    reply = connect(context).geo.upload_tracks(
        name, owned, unit_property=unit_property, time_zone=time_zone, mode=mode
    )
    if as_json:
        print_json(reply)
    else:
        print_fields({field: reply[field] for field in ("name", "version", "rows")})
        warn(reply["reading"]["notes"])


@commands.command(no_args_is_help=True)
def synthesize_tracks(
    context: typer.Context,
    dataset: DatasetName,
    spec: Spec = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    bbox: Box = None,
    censor: Censor = None,
    where: Where = None,
    time: Annotated[str | None, option("Time", "By default, time.", "COLUMN")] = None,
    start: Start = None,
    end: End = None,
    time_zone: TimeZone = None,
    generator: Annotated[
        Literal["ngram", "graph"] | None, option("Model", "By default, ngram.")
    ] = None,
    anchors: Annotated[
        Path | None, option("Model", "Public GeoJSON points, or lines to keep to.", **FILE)
    ] = None,
    max_gap_seconds: Annotated[int | None, option("Model", "A pause that ends a trip.")] = None,
    max_trips: Annotated[int | None, option("Model", "How many of one person's count.")] = None,
    tracks: Annotated[int | None, option("Model", "How many to generate.")] = None,
    epsilon: Epsilon = None,
    fresh: Fresh = False,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Release synthetic tracks with differential privacy, for one charge."""
    client = connect(context)
    types = column_types(client.datasets.get(dataset))
    model = "generator", "max_gap_seconds", "max_trips", "tracks"
    body = points_request(context.params, types, *model)
    body["time"] = {"column": "time"} | (body.get("time") or {})
    if anchors:
        try:
            body |= network(read_json(anchors))
        except ValueError as error:
            raise typer.BadParameter(f"{anchors}: {error}") from None
    follow(client.geo.tracks(dataset, **body), out, as_json, _print_release)


@commands.command(no_args_is_help=True)
def score_tracks(
    context: typer.Context,
    dataset: DatasetName,
    job: Annotated[str, typer.Argument(help="The id of the job that released them.")],
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """As the dataset's owner, compare synthetic tracks with the real trips."""
    follow(connect(context).geo.tracks_quality(dataset, job), out, as_json, _print_quality)


def _print_release(result: Json) -> None:
    fields = ("tracks", "points", "estimated_trips", "max_trips", "places")
    print_fields({field: result[field] for field in fields})
    warn(result["notes"])


def _print_quality(result: Json) -> None:
    divergences = {f"{name} (divergence)": value for name, value in result["divergences"].items()}
    print_fields({name: result[name] for name in result if name != "divergences"} | divergences)
