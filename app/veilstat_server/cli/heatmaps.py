"""`veilstat heatmap`"""

from typing import Annotated, cast

import typer

from veilstat_client import Client, Job
from veilstat_client.requests import (
    CensoringAuditRequest,
    CheckRequest,
    ComparisonRequest,
    HeatmapRequest,
    QualityRequest,
    Timeline,
)
from veilstat_client.transport import Json
from veilstat_server.cli.options import Form
from veilstat_server.cli.output import Printer, errors, print_fields, print_table, warn
from veilstat_server.cli.parsing import CONDITION, column_types, parse_condition
from veilstat_server.cli.points import point_options, points_request, time_options
from veilstat_server.cli.remote import Commands, DatasetName, Spec

commands = Commands("heatmap", "Release heat maps of tracks or, as their owner, check them first.")

_GROUP = Form(list[str], help="A group to compare: a condition or START/END. May be repeated.")


def _add(action: str, request: type, prints: Printer, help: str) -> None:
    @commands.remote(action, prints=prints, help=help)
    def run(
        client: Client,
        dataset: DatasetName,
        options: Annotated[Json, point_options(request, a=_GROUP, b=_GROUP)],
        period: Annotated[Json, time_options(Timeline)],
        spec: Spec = None,
    ) -> Job:
        described = client.datasets.get(dataset)
        types = column_types(described)
        body = points_request(spec, options, period, types)
        body |= {name: _group(options[name], types) for name in ("a", "b") if name in options}
        if action == "release" and described["rows"] is not None:
            _warn_owner(client, dataset, body)
        start = getattr(client.geo, "heatmap" if action == "release" else action)
        return cast(Job, start(dataset, **body))


def _group(texts: list[str], types: dict[str, str]) -> Json:
    group: Json = {"where": []}
    for text in texts:
        if "/" in text and not CONDITION.fullmatch(text):
            group["start"], _, group["end"] = text.partition("/")
        else:
            group["where"].append(parse_condition(text, types))
    return group


def _warn_owner(client: Client, dataset: str, body: Json) -> None:
    """Checks the points first, so that no budget is spent on an empty map."""
    points = client.geo.check(dataset, **body).result
    warn(points["warnings"])
    if not points["used"]:
        errors.print("Nothing was charged.")
        raise typer.Exit(1)


def _print_release(result: Json) -> None:
    if len(result["frames"]) > 1:
        print_table(result["frames"], ["frame", "label", "total"])
    print_fields(result, "legend", "total", "total_interval", "max_per_unit", "withheld_cells")
    warn(result["notes"])


def _print_check(result: Json) -> None:
    print_fields({reason: rows for reason, rows in result.items() if reason != "warnings"})
    warn(result["warnings"])


def _print_quality(result: Json) -> None:
    print_table({"method": method} | result[method] for method in ("adaptive", "plain"))
    warn(result["points"]["warnings"])


def _print_comparison(result: Json) -> None:
    print_fields(result, "zones", "zones_that_differ")
    print_table(result["by_epsilon"])


def _print_audit(result: Json) -> None:
    print_fields(result, "leaks", "values_unchanged")
    attacked = {"this release": result, "leaky control": result["control"]}
    print_table({"on": name} | row for name, found in attacked.items() for row in found["attacks"])


_add("release", HeatmapRequest, _print_release, "Pay for a sequence of heat maps.")
_add("check", CheckRequest, _print_check, "Count the rows that a map would use and leave out.")
_add("quality", QualityRequest, _print_quality, "Measure a release against the exact maps.")
_add("compare", ComparisonRequest, _print_comparison, "Test whether maps tell two groups apart.")
_add("audit", CensoringAuditRequest, _print_audit, "Test whether attacks rebuild censored areas.")
