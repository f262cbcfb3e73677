"""`veilstat rehearse` and `veilstat made-up-rows`"""

from typing import Annotated

import typer

from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    connect,
    console,
    describe_amount,
    print_json,
    print_table,
    show,
)
from veilstat_server.cli.queries import (
    Bounds,
    Delta,
    Epsilon,
    GroupCap,
    Mechanism,
    Rho,
    RowCap,
    Sql,
    Weighted,
    query_body,
    with_intervals,
)

commands = typer.Typer()


@commands.command()
def rehearse(
    context: typer.Context,
    sql: Sql,
    epsilon: Epsilon = None,
    made_up_rows: Annotated[int | None, typer.Option(help="How many rows to make up.")] = None,
    delta: Delta = None,
    rho: Rho = None,
    mechanism: Mechanism = None,
    bounds: Bounds = None,
    max_rows_per_unit: RowCap = None,
    max_groups_per_unit: GroupCap = None,
    weighted: Weighted = True,
    as_json: AsJson = False,
) -> None:
    """Run a query on made-up rows, to see what its answer would look like. Free."""
    answer = connect(context).rehearsal.query(**query_body(context))
    if as_json:
        print_json(answer.body)
        return
    print_table(map(with_intervals, answer.rows, answer.intervals))
    for note in answer.notes:
        console.print(note, style="dim")
    console.print(
        f"A free rehearsal on {answer.body['made_up_rows']:,} made-up rows. "
        f"The real query would cost {describe_amount(answer.body['cost'])}.",
        style="yellow",
    )


@commands.command("made-up-rows")
def make_up_rows(
    context: typer.Context,
    dataset: DatasetName,
    rows: int = 10,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the rows as CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show rows in a dataset's public shape, drawn from its policy alone. Free."""
    rehearsal = connect(context).rehearsal
    if as_csv:
        typer.echo(rehearsal.csv(dataset, rows), nl=False)
    else:
        show(rehearsal.rows(dataset, rows), as_json)
