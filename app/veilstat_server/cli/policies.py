"""`veilstat policy`"""

import csv
import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from veilstat_client import Client, Conflict
from veilstat_client.transport import Json, given
from veilstat_server.cli.columns import column_types, named_bounds, pairs
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    connect,
    console,
    print_fields,
    print_json,
    print_table,
    read_object,
)

commands = typer.Typer(name="policy", help="A dataset's privacy policy.", no_args_is_help=True)


@commands.command("set")
def set_policy(
    context: typer.Context,
    dataset: DatasetName,
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="A whole policy as JSON.")
    ] = None,
    unit: Annotated[str | None, typer.Option(help="The column that says whose row it is.")] = None,
    row_level: Annotated[
        bool, typer.Option("--row-level", help="Each row is a different person.")
    ] = False,
    epsilon: Annotated[float | None, typer.Option(help="The total over all clients.")] = None,
    delta: Annotated[float | None, typer.Option(help="Needed for undeclared groups.")] = None,
    accounting: Literal["basic", "zcdp"] | None = None,
    bounds: Annotated[list[str] | None, typer.Option(metavar="COLUMN=LOW:HIGH")] = None,
    values: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=A,B", help="A column's groups. An empty one means missing."),
    ] = None,
    hide: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Keep it out of noisy releases.")
    ] = None,
    max_rows_per_unit: Annotated[
        int | None, typer.Option(help="By default, each query chooses a cap.")
    ] = None,
    weight: Annotated[str | None, typer.Option(help="A column of survey weights.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop all that the present policy says.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Set a dataset's policy. Options change the present one; a file takes its place."""
    client = connect(context)
    policy = read_object(file) if file or replace else _present_policy(client, dataset)
    if unit or row_level:
        policy["privacy_unit"] = unit
    if row_level:
        policy["max_rows_per_unit"] = None
    if "privacy_unit" not in policy or (unit and row_level):
        raise typer.BadParameter("Give either --unit COLUMN or --row-level.")
    policy |= given(max_rows_per_unit=max_rows_per_unit, weight=weight)
    limits = given(epsilon=epsilon, delta=delta, accounting=accounting)
    policy["budget"] = (policy.get("budget") or {}) | limits

    types = column_types(client.datasets.get(dataset)) if values else {}
    columns = policy.setdefault("columns", {})
    for name, limit in named_bounds(bounds).items():
        columns.setdefault(name, {})["bounds"] = limit
    for name, groups in _groups(values, types).items():
        columns.setdefault(name, {})["values"] = groups
    for name in hide or ():
        columns.setdefault(name, {})["hidden"] = True

    reply = client.policies.set(dataset, **policy)
    _show(reply, as_json)
    if not as_json:
        _warn(reply)


@commands.command("show")
def show_policy(context: typer.Context, dataset: DatasetName, as_json: AsJson = False) -> None:
    """Show a dataset's policy. The owner can edit the JSON and set it again."""
    _show(connect(context).policies.get(dataset), as_json)


def _present_policy(client: Client, dataset: str) -> Json:
    """So that raising the budget, say, does not uncover hidden columns and censored areas."""
    try:
        return client.policies.get(dataset)
    except Conflict:  # it has none yet
        return {}


def _groups(options: list[str] | None, types: dict[str, str]) -> dict[str, list[object]]:
    groups: dict[str, list[object]] = {}
    for name, text in pairs(options, "COLUMN=A,B"):
        cells = next(csv.reader([text], skipinitialspace=True)) or [""]
        groups.setdefault(name, []).extend(_value(c, types.get(name)) for c in cells)
    return groups


def _value(text: str, kind: str | None) -> object:
    if text and kind in ("integer", "number", "boolean"):
        try:
            return json.loads(text.lower())
        except ValueError:
            raise typer.BadParameter(f"{text!r} is not of the column's type, {kind}.") from None
    return text or None


def _show(policy: Json, as_json: bool) -> None:
    if as_json:
        print_json(policy)
        return
    print_fields(
        given(
            privacy_unit=policy["privacy_unit"] or "each row",
            max_rows_per_unit=policy["max_rows_per_unit"],
            weight=policy["weight"],
            censored=True if policy["censor"] else None,
            **policy["budget"] or {},
        )
    )
    if policy["columns"]:
        print_table({"column": name} | rules for name, rules in policy["columns"].items())


def _warn(fit: Json) -> None:
    findings = {
        "without a privacy unit, which are left out": fit["rows_without_unit"],
        "without a weight, which count for nothing": fit["rows_without_weight"],
    }
    for name, count in fit["rows_outside_values"].items():
        findings[f"outside the values of {name!r}, which fall in no group"] = count
    for name, count in fit["rows_outside_bounds"].items():
        findings[f"outside the bounds of {name!r}, which are clamped"] = count
    for finding, count in findings.items():
        if count:
            console.print(f"Rows {finding}: {count:,}", style="yellow")
