"""`veilstat datasets`"""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.common import AsJson, DatasetName, Yes, connect, print_fields, print_table, show
from veilstat_client.transport import Json

commands = typer.Typer(name="datasets", help="Tables and their versions.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]


@commands.command()
def upload(context: typer.Context, name: DatasetName, file: File, as_json: AsJson = False) -> None:
    """Create a dataset from a file."""
    _show_table(connect(context).datasets.upload(name, file), as_json)


@commands.command()
def append(context: typer.Context, name: DatasetName, file: File, as_json: AsJson = False) -> None:
    """Add a file's rows, as a new version."""
    _show_table(connect(context).datasets.add_version(name, file, mode="append"), as_json)


@commands.command()
def replace(context: typer.Context, name: DatasetName, file: File, as_json: AsJson = False) -> None:
    """Replace all rows, as a new version."""
    _show_table(connect(context).datasets.add_version(name, file, mode="replace"), as_json)


@commands.command("list")
def list_all(context: typer.Context, as_json: AsJson = False) -> None:
    """List the datasets that you own or hold a budget on."""
    show(connect(context).datasets.list(), as_json)


@commands.command("show")
def show_one(context: typer.Context, name: DatasetName, as_json: AsJson = False) -> None:
    """Show a dataset's columns."""
    _show_table(connect(context).datasets.get(name), as_json)


@commands.command()
def versions(context: typer.Context, name: DatasetName, as_json: AsJson = False) -> None:
    """List a dataset's versions."""
    show(connect(context).datasets.versions(name), as_json)


@commands.command()
def delete(
    context: typer.Context, name: DatasetName, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Delete a dataset's rows for good. Its ledger stays."""
    if not yes:
        typer.confirm(f"Delete all versions of {name}?", abort=True)
    show(connect(context).datasets.delete(name), as_json)


def _show_table(reply: Json, as_json: bool) -> None:
    if as_json:
        show(reply, as_json)
        return
    print_fields({key: reply[key] for key in ("name", "version", "rows") if reply[key] is not None})
    print_table(reply["columns"])
