"""`veilstat budget`, `veilstat ledger` and `veilstat access-log`"""

from functools import partial
from itertools import islice
from typing import Annotated

import typer

from veilstat_client import Client
from veilstat_client.requests import BudgetBody
from veilstat_client.transport import Json
from veilstat_server.cli.options import Options
from veilstat_server.cli.output import console, print_table
from veilstat_server.cli.remote import Commands, DatasetName, Limit

budget = Commands("budget", "Clients' privacy budgets.")
commands = Commands()
commands.add_typer(budget)

Holder = Annotated[str, typer.Argument(metavar="CLIENT")]


def _print_balances(*balances: Json) -> None:
    rho = ["rho", "rho_spent"] if balances[0]["rho"] else []
    print_table(balances, ["client", "epsilon", "epsilon_spent", "delta", "delta_spent", *rho])


def _print_budgets(reply: Json) -> None:
    _print_balances(*reply["budgets"], reply["total"] | {"client": "(total)"})


def _print_explanation(reply: Json) -> None:
    console.print(reply["text"], end="\n\n")
    print_table({name: f"{share:.1%}" for name, share in row.items()} for row in reply["curve"])


@budget.remote(prints=_print_balances)
def grant(
    client: Client,
    dataset: DatasetName,
    holder: Holder,
    limit: Annotated[Json, Options(BudgetBody)],
) -> Json:
    """Grant a client a budget, or change it. Its delta stays unless you give another."""
    return client.budgets.grant(dataset, holder, **limit)


@budget.remote("show", prints=_print_balances)
def show_budget(client: Client, dataset: DatasetName, holder: Holder = "") -> Json:
    """Show a client's budget and spending: by default, your own."""
    return client.budgets.get(dataset, holder)


@budget.remote("list", prints=_print_budgets)
def list_budgets(client: Client, dataset: DatasetName) -> Json:
    """Show every client's budget, and the total."""
    return client.budgets.list(dataset)


@budget.remote(prints=_print_balances)
def withdraw(client: Client, dataset: DatasetName, holder: Holder) -> Json:
    """Take a client's access away. What it spent stays spent."""
    return client.budgets.withdraw(dataset, holder)


@budget.remote(prints=_print_explanation)
def explain(
    client: Client,
    epsilon: float,
    delta: float = 0,
    prior: Annotated[float, typer.Option(help="The attacker's belief beforehand.")] = 0.5,
) -> Json:
    """Say in plain words what a budget allows an attacker to learn."""
    return client.budgets.explain(epsilon, delta, prior=prior)


@commands.remote(
    prints=partial(print_table, columns=["at", "client", "kind", "epsilon", "delta", "summary"])
)
def ledger(
    client: Client,
    dataset: DatasetName,
    holder: Annotated[str | None, typer.Option("--client", help="Only this client's.")] = None,
    limit: Limit = 50,
) -> list[Json]:
    """Show a dataset's charges and changes of budget."""
    return list(islice(client.budgets.ledger(dataset, client=holder), limit))


@commands.remote()
def access_log(client: Client, dataset: str | None = None, limit: Limit = 50) -> list[Json]:
    """Show uploads, changes and downloads of exact results."""
    return list(islice(client.budgets.access_log(dataset=dataset), limit))
