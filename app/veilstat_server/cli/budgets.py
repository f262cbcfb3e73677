"""`veilstat budget`, `veilstat ledger` and `veilstat access-log`"""

from itertools import islice
from typing import Annotated

import typer

from veilstat_client.transport import Json
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    Limit,
    connect,
    console,
    print_json,
    print_table,
    show,
)

budget = typer.Typer(name="budget", help="Clients' privacy budgets.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(budget)


@budget.command()
def grant(
    context: typer.Context,
    dataset: DatasetName,
    client: str,
    epsilon: Annotated[float, typer.Option(help="The limit, past spending included.")],
    delta: Annotated[float, typer.Option(help="Needed for undeclared groups; try 1e-6.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Grant a client a budget, or change it."""
    balance = connect(context).budgets.grant(dataset, client, epsilon=epsilon, delta=delta)
    _show(balance, [balance], as_json)


@budget.command("show")
def show_budget(
    context: typer.Context,
    dataset: DatasetName,
    client: Annotated[str | None, typer.Argument(help="By default, you.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a client's budget and spending."""
    balance = connect(context).budgets.get(dataset, client)
    _show(balance, [balance], as_json)


@budget.command("list")
def list_budgets(context: typer.Context, dataset: DatasetName, as_json: AsJson = False) -> None:
    """Show every client's budget, and the total."""
    reply = connect(context).budgets.list(dataset)
    _show(reply, [*reply["budgets"], reply["total"] | {"client": "(total)"}], as_json)


@budget.command()
def withdraw(
    context: typer.Context, dataset: DatasetName, client: str, as_json: AsJson = False
) -> None:
    """Take a client's access away. What it spent stays spent."""
    balance = connect(context).budgets.withdraw(dataset, client)
    _show(balance, [balance], as_json)


@budget.command()
def explain(
    context: typer.Context,
    epsilon: float,
    delta: float = 0,
    prior: Annotated[float, typer.Option(help="The attacker's belief beforehand.")] = 0.5,
    as_json: AsJson = False,
) -> None:
    """Say in plain words what a budget allows an attacker to learn."""
    reply = connect(context).budgets.explain(epsilon, delta, prior=prior)
    if as_json:
        print_json(reply)
        return
    console.print(reply["text"], end="\n\n")
    print_table({name: f"{share:.1%}" for name, share in row.items()} for row in reply["curve"])


@commands.command()
def ledger(
    context: typer.Context,
    dataset: DatasetName,
    client: str | None = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Show a dataset's charges and changes of budget."""
    entries = list(islice(connect(context).budgets.ledger(dataset, client=client), limit))
    if as_json:
        print_json(entries)
    else:
        print_table(entries, ["at", "client", "kind", "epsilon", "delta", "summary"])


@commands.command()
def access_log(
    context: typer.Context, dataset: str | None = None, limit: Limit = 50, as_json: AsJson = False
) -> None:
    """Show uploads, changes and downloads of exact results."""
    show(list(islice(connect(context).budgets.access_log(dataset=dataset), limit)), as_json)


def _show(reply: Json, balances: list[Json], as_json: bool) -> None:
    if as_json:
        print_json(reply)
        return
    rho = ["rho", "rho_spent"] if balances[0]["rho"] else []
    print_table(balances, ["client", "epsilon", "epsilon_spent", "delta", "delta_spent", *rho])
