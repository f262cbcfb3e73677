"""`veilstat clients`"""

from typing import Annotated, Literal

import typer

from veilstat_server.cli.common import AsJson, Yes, connect, show

commands = typer.Typer(name="clients", help="Clients and their keys.", no_args_is_help=True)


@commands.command()
def create(
    context: typer.Context,
    name: str,
    role: Annotated[Literal["analyst", "curator", "auditor", "admin"], typer.Option()] = "analyst",
    as_json: AsJson = False,
) -> None:
    """Create a client. Its key is shown this once."""
    show(connect(context).clients.create(name, role=role), as_json)


@commands.command("list")
def list_all(context: typer.Context, as_json: AsJson = False) -> None:
    """List all clients."""
    show(connect(context).clients.list(), as_json)


@commands.command()
def me(context: typer.Context, as_json: AsJson = False) -> None:
    """Show whose key is in use."""
    show(connect(context).clients.me(), as_json)


@commands.command()
def rotate(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    """Replace a client's key. The old one stops working at once."""
    show(connect(context).clients.rotate_key(name), as_json)


@commands.command()
def revoke(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    """Shut a client out until its key is rotated."""
    show(connect(context).clients.revoke_key(name), as_json)


@commands.command()
def delete(context: typer.Context, name: str, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a client and its budgets. What it spent stays spent."""
    if not yes:
        typer.confirm(f"Delete the client {name}?", abort=True)
    show(connect(context).clients.delete(name), as_json)
