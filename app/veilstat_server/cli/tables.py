"""`veilstat tables`"""

from typing import Annotated, Any

import typer

from veilstat_client import Client, Job
from veilstat_client.requests import TablesPlanRequest, TablesRequest
from veilstat_client.transport import Json
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import console, print_fields, print_table
from veilstat_server.cli.parsing import (
    column_types,
    listed,
    pairs,
    parse_bounds,
    parse_condition,
    parse_value,
    read_object,
)
from veilstat_server.cli.queries import describe_estimate, print_quote
from veilstat_server.cli.remote import Commands, DatasetName, Spec

commands = Commands("tables", "Release a set of tables that add up, for one charge.")

_BANDS = "NAME=COLUMN:EDGE,EDGE"
_WEIGHTS = "tables|cells|WEIGHT,WEIGHT"


def _tables(options: list[str]) -> list[list[str]]:
    return [listed([text]) or [] for text in options]


def _bands(options: list[str]) -> Json:
    variables = {}
    for name, text in pairs(options, _BANDS):
        column, colon, edges = text.rpartition(":")
        if not colon:
            raise typer.BadParameter(f"Write {_BANDS}, not '{name}={text}'.")
        numbers = [parse_value(edge, "number") for edge in edges.split(",")]
        variables[name] = {"column": column, "edges": numbers}
    return variables


def _weights(text: str) -> str | list[float]:
    try:
        return text if text in ("tables", "cells") else list(map(float, text.split(",")))
    except ValueError:
        raise typer.BadParameter(f"Write {_WEIGHTS}, not {text!r}.") from None


_FORMS: Json = {
    "tables": Form(
        list[str],
        "--table",
        "-t",
        parse=_tables,
        metavar="NAMES",
        help="A table's variables, separated by commas, or '' for the total. May be repeated.",
    ),
    "variables": Form(
        list[str], "--bands", parse=_bands, metavar=_BANDS, help="Bands of numbers, as a variable."
    ),
    "weights": Form(str, parse=_weights, metavar=_WEIGHTS),
    "where": Form(list[str], metavar="CONDITION", help="Such as 'age >= 18'. May be repeated."),
    "bounds": Form(str, parse=parse_bounds, metavar="LOW,HIGH"),
    "weighted": Form(bool, "--weighted/--unweighted"),
}


def _body(client: Client, dataset: str, stated: Json, options: Json) -> Any:
    types = column_types(client.datasets.get(dataset))
    conditions = [parse_condition(text, types) for text in options.get("where", ())]
    joined = {
        "tables": [*stated.get("tables", ()), *options.get("tables", ())],
        "variables": stated.get("variables", {}) | options.get("variables", {}),
        "where": [*stated.get("where", ()), *conditions],
    }
    return stated | options | joined


def _print_errors(tables: list[Json], *more: str) -> None:
    print_table(
        {"table": " by ".join(table["variables"]) or "total"}
        | {name: table[name] for name in (*more, "cells")}
        | {"standard error": table["standard_error"] and float(f"{table['standard_error']:.3g}")}
        for table in tables
    )


def _print_release(result: Json) -> None:
    _print_errors(result["tables"], "file")
    print_fields({"total": describe_estimate(result["total"], *result["total_interval"])})
    for note in result["notes"]:
        console.print(note, style="dim")


def _print_plan(reply: Json) -> None:
    _print_errors(reply["tables"])
    print_quote(reply)


@commands.remote(prints=_print_release)
def release(
    client: Client,
    dataset: DatasetName,
    options: Annotated[Json, Options(TablesRequest, partial=True, **_FORMS)],
    spec: Spec = None,
) -> Job:
    """Pay for the tables."""
    return client.tables.release(dataset, **_body(client, dataset, read_object(spec), options))


@commands.remote(prints=_print_plan)
def plan(
    client: Client,
    dataset: DatasetName,
    options: Annotated[Json, Options(TablesPlanRequest, partial=True, fresh=None, **_FORMS)],
    spec: Spec = None,
) -> Json:
    """Show each table's expected error and the cost, without paying."""
    return client.tables.plan(dataset, **_body(client, dataset, read_object(spec), options))
