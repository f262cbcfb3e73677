"""`veilstat policy`"""

import csv
from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import Client
from veilstat_client.requests import PolicyBody, TotalBudget
from veilstat_client.transport import Json, given
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import console, errors, print_fields, print_table
from veilstat_server.cli.parsing import (
    FILE,
    column_types,
    named_bounds,
    pairs,
    parse_value,
    read_object,
)
from veilstat_server.cli.remote import Commands, DatasetName

commands = Commands("policy", "A dataset's privacy policy.")

_UNIT = Form(str, "--unit", help="The column that says whose row it is.")


def _print_policy(policy: Json) -> None:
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


def _print_fit(fit: Json) -> None:
    _print_policy(fit)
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


@commands.remote("set", prints=_print_fit)
def set_policy(
    client: Client,
    dataset: DatasetName,
    rules: Annotated[Json, Options(PolicyBody, partial=True, privacy_unit=_UNIT)],
    budget: Annotated[Json, Options(TotalBudget, partial=True, panel="The budget of all clients")],
    file: Annotated[Path | None, typer.Argument(help="A whole policy as JSON.", **FILE)] = None,
    row_level: Annotated[
        bool, typer.Option("--row-level", help="Each row is a different person.")
    ] = False,
    bounds: Annotated[list[str] | None, typer.Option(metavar="COLUMN=LOW:HIGH")] = None,
    values: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=A,B", help="A column's groups. An empty one means missing."),
    ] = None,
    hide: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Keep it out of noisy releases.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop all that the present policy says.")
    ] = False,
    if_match: Annotated[
        str | None,
        typer.Option(
            metavar="ETAG", help="Refuse if it has changed since `policy show` gave this."
        ),
    ] = None,
) -> Json:
    """Set a dataset's policy. Options change the present one; a file takes its place."""
    whole = read_object(file) if file or replace else None
    types = column_types(client.datasets.get(dataset)) if values else {}

    def changed(present: Json) -> Json:
        policy = present if whole is None else whole
        if row_level:
            policy |= {"privacy_unit": None, "max_rows_per_unit": None}
        policy |= rules
        if "privacy_unit" not in policy or (row_level and "privacy_unit" in rules):
            raise typer.BadParameter("Give either --unit COLUMN or --row-level.")
        policy["budget"] = (policy.get("budget") or {}) | budget
        columns = policy.setdefault("columns", {})
        for name, limit in named_bounds(bounds).items():
            columns.setdefault(name, {})["bounds"] = limit
        for name, groups in _groups(values, types).items():
            columns.setdefault(name, {})["values"] = groups
        for name in hide or ():
            columns.setdefault(name, {})["hidden"] = True
        return policy

    etag = if_match and '"' + if_match.strip('"') + '"'  # a shell drops the quotes
    return client.policies.edit(dataset, changed, if_match=etag)


@commands.remote("show", prints=_print_policy)
def show_policy(client: Client, dataset: DatasetName) -> Json:
    """Show a dataset's policy. The owner can edit the JSON and set it again."""
    policy = client.policies.get(dataset)
    errors.print("ETag:", policy.etag)
    return policy


def _groups(options: list[str] | None, types: dict[str, str]) -> dict[str, list[object]]:
    groups: dict[str, list[object]] = {}
    for name, text in pairs(options, "COLUMN=A,B"):
        cells = next(csv.reader([text], skipinitialspace=True)) or [""]
        groups.setdefault(name, []).extend(
            parse_value(c, types.get(name)) if c else None for c in cells
        )
    return groups
