"""`veilstat synthesize-tracks` and `veilstat score-tracks`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.common import AsJson, DatasetName, connect, print_fields, read_json
from app.cli.geo_options import (
    FILE,
    column_types,
    option,
    parse_condition,
    parse_numbers,
    request_body,
    warn,
)
from app.cli.jobs import OutDir, follow
from veilstat_client.geo import network
from veilstat_client.transport import Json, given

commands = typer.Typer()


@commands.command(no_args_is_help=True)
def synthesize_tracks(
    context: typer.Context,
    dataset: DatasetName,
    spec: Annotated[
        Path | None, typer.Option(help="The request as JSON; options add to it.", **FILE)
    ] = None,
    latitude: Annotated[str | None, option("Points", "By default, latitude.", "COLUMN")] = None,
    longitude: Annotated[str | None, option("Points", "By default, longitude.", "COLUMN")] = None,
    time: Annotated[str | None, option("Points", "By default, time.", "COLUMN")] = None,
    bbox: Annotated[str | None, option("Points", "In degrees.", "WEST,SOUTH,EAST,NORTH")] = None,
    censor: Annotated[Path | None, option("Points", "GeoJSON areas to leave out.", **FILE)] = None,
    start: Annotated[str | None, option("Points", "Such as 2024-01-01.")] = None,
    end: Annotated[str | None, option("Points", "The first instant that is left out.")] = None,
    time_zone: Annotated[str | None, option("Points", "By default, UTC.")] = None,
    where: Annotated[list[str] | None, option("Points", "Such as 'speed < 5'.")] = None,
    generator: Annotated[
        Literal["ngram", "graph"] | None, option("Model", "By default, ngram.")
    ] = None,
    anchors: Annotated[
        Path | None, option("Model", "Public GeoJSON points, or lines to keep to.", **FILE)
    ] = None,
    max_gap_seconds: Annotated[int | None, option("Model", "A pause that ends a trip.")] = None,
    max_trips: Annotated[int | None, option("Model", "How many of one person's count.")] = None,
    tracks: Annotated[int | None, option("Model", "How many to generate.")] = None,
    epsilon: Annotated[float | None, option("Cost", "For the whole release.")] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Pay for a new draw.", rich_help_panel="Cost")
    ] = False,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Release synthetic tracks with differential privacy, for one charge."""
    client = connect(context)
    types = column_types(client.datasets.get(dataset))
    period = given(column=time, start=start, end=end, time_zone=time_zone)
    body = request_body(spec, period, censor, [parse_condition(c, types) for c in where or ()])
    body["time"] = {"column": "time"} | (body.get("time") or {})
    body |= given(
        latitude=latitude,
        longitude=longitude,
        bbox=bbox and parse_numbers(bbox, ",", "--bbox WEST,SOUTH,EAST,NORTH"),
        generator=generator,
        max_gap_seconds=max_gap_seconds,
        max_trips=max_trips,
        tracks=tracks,
        epsilon=epsilon,
        fresh=fresh or None,
    )
    if anchors:
        try:
            body |= network(read_json(anchors))
        except ValueError as error:
            raise typer.BadParameter(f"{anchors}: {error}") from None
    job = client.geo.tracks(dataset, **body)

    def print_release(result: Json) -> None:
        fields = ("tracks", "points", "estimated_trips", "max_trips", "places")
        print_fields(
            {"job": job.id} | {field: result[field] for field in fields} | result["charged"]
        )
        warn(result["notes"])

    follow(job, out, as_json, print_release)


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


def _print_quality(result: Json) -> None:
    divergences = {f"{name} (divergence)": value for name, value in result["divergences"].items()}
    print_fields({name: result[name] for name in result if name != "divergences"} | divergences)
