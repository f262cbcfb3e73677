"""`veilstat demo`. Imports are late, so that other commands start fast."""

import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilstat_client import Client
from veilstat_server.cli.output import console
from veilstat_server.cli.queries import show_answer

if TYPE_CHECKING:
    from veilstat_server.cli.demo.service import DemoService

commands = typer.Typer()

_NEXT_QUERY = "SELECT sex, MEDIAN(income) FROM census GROUP BY sex"


@commands.command()
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="If taken, any free one.")] = 8000,
    folder: Annotated[Path, typer.Option(help="Holds the data while it runs.")] = Path(".demo"),
) -> None:
    """Run a service with generated data in it, until you press Ctrl+C."""
    from veilstat_server.cli.demo.service import running_service

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    console.print("Starting Veilstat with generated data...", style="dim")
    with suppress(KeyboardInterrupt), running_service(folder, port) as service:
        with Client(service.url, service.admin_key) as admin:
            keys = {r: admin.clients.create(r, role=r)["key"] for r in ("curator", "analyst")}
        with (
            Client(service.url, keys["curator"]) as curator,
            Client(service.url, keys["analyst"]) as analyst,
        ):
            _tour(curator, analyst)
        _print_ways_in(service, keys | {"admin": service.admin_key})
        if service.process.wait():
            raise SystemExit(f"The service stopped:\n{service.log}")


def _tour(curator: Client, analyst: Client) -> None:
    from veilstat_server.cli.demo import contents

    contents.add_census(curator)
    console.print(f"\nThe curator has uploaded a census of {contents.PEOPLE:,} made-up people.")
    _print_budget(analyst)
    for sql, epsilon in contents.QUERIES:
        console.print(f"\n{sql}\n", style="bold")
        show_answer(analyst, analyst.query(sql, epsilon=epsilon), as_csv=False, as_json=False)
        _print_budget(analyst)
    contents.add_checkins(curator)
    contents.add_collections(curator)
    contents.add_results(curator, analyst)


def _print_budget(analyst: Client) -> None:
    budget = analyst.budgets.get("census")
    left = budget["epsilon"] - budget["epsilon_spent"]
    console.print(f"The analyst has epsilon {left:g} left of {budget['epsilon']:g}.", style="green")


def _print_ways_in(service: "DemoService", keys: dict[str, str]) -> None:
    console.print(f"\nVeilstat is running at {service.url}, with its API at /docs.", style="bold")
    typer.echo("Each link opens the console with that client's key:\n")
    for role, key in keys.items():
        typer.echo(f"  {role:8} {service.url}/#key={key}")
    command = shlex.join([sys.argv[0], "query", _NEXT_QUERY, "--epsilon", "0.2"])
    typer.echo(
        "\nOr, in another terminal:\n\n"
        f"  export VEILSTAT_URL={service.url} VEILSTAT_KEY={keys['analyst']}\n"
        f"  {command}\n"
        "\nCtrl+C stops the service and deletes its data."
    )
