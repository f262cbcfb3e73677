"""The `veilstat` command."""

from typing import Annotated

import typer

from app.cli import (
    anonymize,
    budgets,
    clients,
    datasets,
    demo,
    geo,
    jobs,
    local,
    operations,
    policies,
    queries,
    rehearsal,
    risk,
    serve,
    synthesis,
    utility,
)
from app.cli.common import errors
from veilstat_client import DEFAULT_URL, VeilstatError

veilstat = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

for group in (
    demo, serve, operations, clients, datasets, policies, budgets, queries, rehearsal,
    local, geo, risk, anonymize, synthesis, utility, jobs,
):  # fmt: skip
    veilstat.add_typer(group.commands)


@veilstat.callback()
def _options(
    url: Annotated[str, typer.Option(envvar="VEILSTAT_URL", help="The service.")] = DEFAULT_URL,
    key: Annotated[str | None, typer.Option(envvar="VEILSTAT_KEY", help="Your key.")] = None,
) -> None:
    """Privacy-preserving analytics: run the service, or talk to one."""


def main() -> None:
    try:
        veilstat()
    except (VeilstatError, OSError) as error:
        errors.print(f"Error: {error}", style="red")
        raise SystemExit(1) from None
