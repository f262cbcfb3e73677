"""`veilstat login` and `veilstat logout`"""

import os

import typer

from veilstat_client import log_in, log_out
from veilstat_server.cli.output import cell, console, errors, warn

commands = typer.Typer()


@commands.command()
def login(context: typer.Context) -> None:
    """Sign in through your organisation's provider. Later commands then need no key."""

    def show(url: str, code: str) -> None:
        errors.print(cell(f"Open {url} and confirm the code {code}"))

    given = context.find_root().params
    me = log_in(given["url"], show)
    console.print(cell(f"You are signed in as {me['name']}, with the role {me['role']}."))
    if me["role"] == "none":
        warn(["Give the admin that name, and ask for a role."])
    if given["key"] or os.environ.get("VEILSTAT_TOKEN"):
        warn(["VEILSTAT_KEY or VEILSTAT_TOKEN is set, and is used instead until you unset it."])


@commands.command()
def logout(context: typer.Context) -> None:
    """Forget the tokens that `veilstat login` stored for this service."""
    had_login = log_out(context.find_root().params["url"])
    console.print("You are signed out." if had_login else "You were not signed in.")
