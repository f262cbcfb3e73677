"""`veilstat query`, `veilstat plan` and `veilstat answers`"""

import math
from itertools import islice
from typing import Annotated, Literal

import typer

from veilstat_client import Answer, Client
from veilstat_client.transport import Json, given
from veilstat_server.cli.columns import named_bounds
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    Limit,
    Version,
    connect,
    console,
    describe_amount,
    describe_charge,
    errors,
    print_fields,
    print_json,
    print_table,
    show,
)

commands = typer.Typer()

Sql = Annotated[str, typer.Argument(help="A SELECT statement with aggregates.")]
Epsilon = Annotated[float | None, typer.Option("--epsilon", "-e", help="What to pay.")]
Delta = Annotated[float | None, typer.Option(help="By default, a share of the budget's if needed.")]
Rho = Annotated[float | None, typer.Option(help="In place of epsilon, on a zcdp dataset.")]
Mechanism = Annotated[
    Literal["laplace", "gaussian"] | None, typer.Option(help="By default, laplace.")
]
Bounds = Annotated[list[str] | None, typer.Option(metavar="COLUMN=LOW:HIGH", help="Clamp values.")]
RowCap = Annotated[int | None, typer.Option(help="By default the policy's, or chosen privately.")]
GroupCap = Annotated[int | None, typer.Option(help="The same, for distinct counts by group.")]
Weighted = Annotated[bool, typer.Option("--weighted/--unweighted", help="Apply survey weights.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print the rows and intervals as CSV.")]


@commands.command()
def query(
    context: typer.Context,
    sql: Sql,
    epsilon: Epsilon = None,
    delta: Delta = None,
    rho: Rho = None,
    mechanism: Mechanism = None,
    bounds: Bounds = None,
    max_rows_per_unit: RowCap = None,
    max_groups_per_unit: GroupCap = None,
    weighted: Weighted = True,
    version: Version = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Pay again for a new draw.")] = False,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """Pay for a noisy answer."""
    client = connect(context)
    show_answer(client, client.query(**query_body(context), fresh=fresh), as_csv, as_json)


@commands.command()
def plan(
    context: typer.Context,
    sql: Sql,
    epsilon: Epsilon = None,
    width: Annotated[float | None, typer.Option(help="Find the epsilon for this width.")] = None,
    group_size: Annotated[int | None, typer.Option(help="The rows to assume in a group.")] = None,
    delta: Delta = None,
    rho: Rho = None,
    mechanism: Mechanism = None,
    bounds: Bounds = None,
    max_rows_per_unit: RowCap = None,
    max_groups_per_unit: GroupCap = None,
    weighted: Weighted = True,
    as_json: AsJson = False,
) -> None:
    """Show a query's cost and expected error, without paying."""
    reply = connect(context).queries.plan(**query_body(context))
    if as_json:
        print_json(reply)
        return
    print_table({"result": name, "95% interval's width": w} for name, w in reply["widths"].items())
    left = (
        describe_amount(reply["remaining"])
        if reply["affordable"]
        else "your budget does not cover it"
    )
    print_fields({"cost": describe_amount(reply["cost"]), "would remain": left})
    for note in reply["notes"]:
        console.print(note, style="dim")


@commands.command()
def answers(
    context: typer.Context,
    dataset: DatasetName,
    answer_id: Annotated[str | None, typer.Argument(help="Show this answer again.")] = None,
    limit: Limit = 50,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """List your earlier queries on a dataset, or show one's answer. Free."""
    client = connect(context)
    if answer_id is None:
        show(list(islice(client.queries.history(dataset), limit)), as_json)
    else:
        show_answer(client, client.queries.get(answer_id), as_csv, as_json)


def query_body(context: typer.Context) -> Json:
    """The options are named as the request's fields are."""
    fields = {k: v for k, v in context.params.items() if k not in ("fresh", "as_csv", "as_json")}
    return given(**fields | {"bounds": named_bounds(fields["bounds"])})


def show_answer(client: Client, answer: Answer, as_csv: bool, as_json: bool) -> None:
    if as_json:
        print_json(answer.body)
        return
    if as_csv:
        typer.echo(client.queries.csv(answer.body["id"]), nl=False)
    else:
        print_table(map(with_intervals, answer.rows, answer.intervals))
    remarks = errors if as_csv else console
    for remark in (*answer.notes, describe_charge(answer.charged, answer.replayed)):
        remarks.print(remark, style="dim")


def with_intervals(row: Json, intervals: dict[str, list[float]]) -> Json:
    """Shows two digits of each interval's width, since further digits are noise."""
    shown = dict(row)
    for name, (low, high) in intervals.items():
        if isinstance(value := row[name], int | float):
            width = high - low or 1e-4
            digits = 0 if isinstance(value, int) else max(0, 1 - math.floor(math.log10(width)))
            shown[name] = f"{value:,.{digits}f}  ({low:,.{digits}f} to {high:,.{digits}f})"
    return shown
