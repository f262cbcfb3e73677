"""`veilstat query`, `plan`, `answers`, `rehearse` and `made-up-rows`"""

import math
from itertools import islice
from typing import Annotated

import typer

from veilstat_client import Answer, Client
from veilstat_client.requests import PlanRequest, QueryRequest, RehearsalRequest
from veilstat_client.transport import Json
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import (
    console,
    describe_amount,
    describe_charge,
    errors,
    print_fields,
    print_json,
    print_table,
    show,
)
from veilstat_server.cli.parsing import named_bounds, parse_json
from veilstat_server.cli.remote import AsJson, Commands, DatasetName, Limit

commands = Commands()

Sql = Annotated[str, typer.Argument(help="A SELECT statement with aggregates.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print the rows as CSV.")]
_FORMS: Json = {
    "bounds": Form(list[str], parse=named_bounds, metavar="COLUMN=LOW:HIGH"),
    "weighted": Form(bool, "--weighted/--unweighted"),
    "dataset": None,  # the SQL holds these two
    "limit": None,
    "parameters": Form(str, parse=parse_json, metavar="JSON"),
}


@commands.remote()
def query(
    client: Client,
    sql: Sql,
    request: Annotated[Json, Options(QueryRequest, **_FORMS)],
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """Pay for a noisy answer."""
    show_answer(client, client.query(sql, **request), as_csv, as_json)


def print_quote(reply: Json) -> None:
    left = (
        describe_amount(reply["remaining"])
        if reply["affordable"]
        else "your budget does not cover it"
    )
    print_fields({"cost": describe_amount(reply["cost"]), "would remain": left})
    for note in reply["notes"]:
        console.print(note, style="dim")


def _print_plan(reply: Json) -> None:
    print_table(
        {"result": name, "95% interval's width": "depends on the data" if width is None else width}
        for name, width in reply["widths"].items()
    )
    print_quote(reply)


@commands.remote(prints=_print_plan)
def plan(
    client: Client, sql: Sql, request: Annotated[Json, Options(PlanRequest, fresh=None, **_FORMS)]
) -> Json:
    """Show a query's cost and expected error, without paying."""
    return client.queries.plan(sql, **request)


@commands.remote()
def answers(
    client: Client,
    dataset: DatasetName,
    answer_id: Annotated[str | None, typer.Argument(help="Show this answer again.")] = None,
    limit: Limit = 50,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """List your earlier queries on a dataset, or show one's answer. Free."""
    if answer_id is None:
        show(list(islice(client.queries.history(dataset), limit)), as_json)
    else:
        show_answer(client, client.queries.get(answer_id), as_csv, as_json)


def _print_rehearsal(answer: Json) -> None:
    print_table(map(_with_intervals, answer["rows"], answer["intervals"]))
    for note in answer["notes"]:
        console.print(note, style="dim")
    console.print(
        f"A free rehearsal on {answer['made_up_rows']:,} made-up rows. "
        f"The real query would cost {describe_amount(answer['cost'])}.",
        style="yellow",
    )


@commands.remote(prints=_print_rehearsal)
def rehearse(
    client: Client,
    sql: Sql,
    request: Annotated[Json, Options(RehearsalRequest, fresh=None, **_FORMS)],
) -> Json:
    """Run a query on made-up rows, to see what its answer would look like. Free."""
    return client.rehearsal.query(sql, **request).body


@commands.remote()
def made_up_rows(
    client: Client,
    dataset: DatasetName,
    rows: int = 10,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """Show rows in a dataset's public shape, drawn from its policy alone. Free."""
    if as_csv:
        typer.echo(client.rehearsal.csv(dataset, rows), nl=False)
    else:
        show(client.rehearsal.rows(dataset, rows), as_json)


def show_answer(client: Client, answer: Answer, as_csv: bool, as_json: bool) -> None:
    if as_json:
        print_json(answer.body)
        return
    if as_csv and answer.body["id"] is None:  # a free answer is not stored
        from veilstat.core.reports.safe_csv import csv_text

        rows = (list(row.values()) for row in answer.rows)
        typer.echo(csv_text(answer.body["columns"], rows), nl=False)
    elif as_csv:
        typer.echo(client.queries.csv(answer.body["id"]), nl=False)
    else:
        print_table(map(_with_intervals, answer.rows, answer.intervals))
    remarks = errors if as_csv else console
    for remark in (*answer.notes, describe_charge(answer.charged, answer.replayed)):
        remarks.print(remark, style="dim")


def _with_intervals(row: Json, intervals: dict[str, list[float | None]]) -> Json:
    shown = {name: "(missing)" if value is None else value for name, value in row.items()}
    for name, (low, high) in intervals.items():
        if not isinstance(row[name], str):
            shown[name] = describe_estimate(row[name], low, high)
    return shown


def describe_estimate(value: float | None, low: float | None, high: float | None) -> str:
    """Shows two digits of the interval's width, since further digits are noise."""
    known = [number for number in (low, value, high) if number is not None]
    width = max(known, default=0) - min(known, default=0) or max(map(abs, known), default=0) / 100
    is_whole = isinstance(value, int) or all(isinstance(number, int) for number in known)
    digits = 0 if is_whole or not width else max(0, 1 - math.floor(math.log10(width)))
    style = f",.{digits}f"

    estimate = "hidden by noise" if value is None else f"{value:{style}}"
    if low is None and high is None:
        return estimate if value is None else f"{estimate}  (could be anything)"
    if high is None:
        return f"{estimate}  ({low:{style}} or more)"
    if low is None:
        return f"{estimate}  ({high:{style}} or less)"
    return f"{estimate}  ({low:{style}} to {high:{style}})"
