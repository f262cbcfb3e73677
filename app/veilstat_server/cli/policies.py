"""`veilstat policy`"""

import csv
from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import Client
from veilstat_client.requests import PolicyBody, ProposalRequest, TotalBudget
from veilstat_client.transport import Json, given
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import console, describe_charge, errors, print_fields, print_table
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
    unit = policy["privacy_unit"] or ("none: public" if policy.get("public") else "each row")
    if link := policy.get("link"):
        equal = zip(link["columns"], link["keys"], strict=True)
        unit = f"that of {link['to']}, by {', '.join(map(' = '.join, equal))}"
    print_fields(
        given(
            privacy_unit=unit,
            max_rows_per_unit=policy["max_rows_per_unit"],
            proposed_max_rows_per_unit=policy.get("proposed_max_rows_per_unit"),
            weight=policy["weight"],
            censored=True if policy["censor"] else None,
            min_response_seconds=policy["min_response_seconds"],
            **policy["budget"] or {},
        )
    )
    if policy["columns"]:
        rows = [{"column": name} | rules for name, rules in policy["columns"].items()]
        print_table(rows, list(dict.fromkeys(title for row in rows for title in row)))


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
    rules: Annotated[
        Json, Options(PolicyBody, partial=True, privacy_unit=_UNIT, proposed_max_rows_per_unit=None)
    ],
    budget: Annotated[Json, Options(TotalBudget, partial=True, panel="The budget of all clients")],
    file: Annotated[Path | None, typer.Argument(help="A whole policy as JSON.", **FILE)] = None,
    row_level: Annotated[
        bool, typer.Option("--row-level", help="Each row is a different person.")
    ] = False,
    link: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=DATASET.KEY",
            help="Share that dataset's unit and budget. Repeat it for a key of several columns.",
        ),
    ] = None,
    bounds: Annotated[list[str] | None, typer.Option(metavar="COLUMN=LOW:HIGH")] = None,
    values: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=A,B", help="A column's groups. An empty one means missing."),
    ] = None,
    hide: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Keep it out of noisy releases.")
    ] = None,
    show: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Open a hidden column to analysts.")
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
        _say_whose_rows(policy, rules, budget, link, row_level=row_level)
        columns = policy.setdefault("columns", {})
        for name, limit in named_bounds(bounds).items():
            columns.setdefault(name, {})["bounds"] = limit
        for name, groups in _groups(values, types).items():
            columns.setdefault(name, {})["values"] = groups
        for name in show or ():
            columns.setdefault(name, {})["hidden"] = False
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


def _print_proposal(proposal: Json) -> None:
    proposed = proposal["proposed"]
    if cap := proposed["max_rows_per_unit"]:
        print_fields({"rows per unit": cap})
    bounds = {
        name: f"{low:,.10g} to {high:,.10g}" for name, (low, high) in proposed["bounds"].items()
    }
    print_table(
        {"column": name, "bounds": bounds.get(name), "values": proposed["values"].get(name)}
        for name in bounds | proposed["values"]
    )
    for gap in proposal["not_proposed"]:
        subject = gap["subject"].replace("_", " ")
        console.print(
            f"Could not propose {subject} for {gap['column']!r}. {gap['reason']}", style="yellow"
        )
    console.print(describe_charge(proposal["charged"], proposal["replayed"]), style="dim")


@commands.remote(prints=_print_proposal)
def propose(
    client: Client,
    dataset: DatasetName,
    request: Annotated[Json, Options(ProposalRequest)],
    apply: Annotated[bool, typer.Option("--apply", help="Add them to the policy.")] = False,
) -> Json:
    """Pay for noisy bounds, a cap and group values, without looking at the rows."""
    proposal = client.policies.propose(dataset, **request)
    if apply:
        client.policies.apply(dataset, proposal)
        errors.print("The policy now holds these proposals.")
    else:
        option = "--apply in place of --fresh" if request.get("fresh") else "--apply"
        errors.print(f"The policy is unchanged. Repeating this with {option} changes it, free.")
    return proposal


def _say_whose_rows(
    policy: Json, rules: Json, budget: Json, link: list[str] | None, *, row_level: bool
) -> None:
    """Changes `policy`. A unit, a link and being public each take the place of the others."""
    if row_level or rules.get("privacy_unit"):
        policy |= {"link": None, "public": False}
    if link or rules.get("public"):
        policy |= {"privacy_unit": None, "budget": None, "link": link and _link(link)}
    if row_level:
        policy |= {"privacy_unit": None, "max_rows_per_unit": None}
    policy |= rules
    has_no_unit = policy.get("link") or policy.get("public")
    if not ("privacy_unit" in policy or has_no_unit) or (row_level and "privacy_unit" in rules):
        raise typer.BadParameter("Give either --unit COLUMN or --row-level, or --link or --public.")
    if budget or not has_no_unit:
        policy["budget"] = (policy.get("budget") or {}) | budget


def _link(options: list[str]) -> Json:
    columns, targets = zip(*pairs(options, "COLUMN=DATASET.KEY"), strict=True)
    tables, _, keys = zip(*(target.partition(".") for target in targets), strict=True)
    if len(set(tables)) > 1 or not all(keys):
        raise typer.BadParameter("Write --link COLUMN=DATASET.KEY, with one dataset in all.")
    return {"columns": list(columns), "to": tables[0], "keys": list(keys)}


def _groups(options: list[str] | None, types: dict[str, str]) -> dict[str, list[object]]:
    groups: dict[str, list[object]] = {}
    for name, text in pairs(options, "COLUMN=A,B"):
        cells = next(csv.reader([text], skipinitialspace=True)) or [""]
        groups.setdefault(name, []).extend(
            parse_value(c, types.get(name)) if c else None for c in cells
        )
    return groups
