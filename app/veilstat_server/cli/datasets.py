"""`veilstat datasets`"""

import math
from functools import partial
from typing import Annotated

import typer

from veilstat_client.transport import Json
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    Version,
    Yes,
    connect,
    errors,
    print_fields,
    print_json,
    print_table,
    show,
)
from veilstat_server.cli.uploads import send_file

commands = typer.Typer(name="datasets", help="Tables and their versions.", no_args_is_help=True)

commands.command("upload", help="Create a dataset from a file.")(send_file)
commands.command("append", help="Add a file's rows, as a new version.")(send_file)
commands.command("replace", help="Replace all rows, as a new version.")(send_file)

_BARS = " ▁▂▃▄▅▆▇█"


@commands.command()
def register(
    context: typer.Context,
    name: DatasetName,
    table: Annotated[str | None, typer.Option(help="A table or view in the catalogue.")] = None,
    folder: Annotated[str | None, typer.Option(help="Or a folder of Parquet files.")] = None,
    owner: Annotated[str | None, typer.Option(help="The curator who will own it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create a dataset from a table that stays on Spark."""
    reply = connect(context).datasets.register(name, table=table, folder=folder, owner=owner)
    _show_columns(reply, as_json)


@commands.command()
def refresh(context: typer.Context, name: DatasetName, as_json: AsJson = False) -> None:
    """Start a new version of a registered table, so that questions get new answers."""
    _show_columns(connect(context).datasets.refresh(name), as_json)


@commands.command("list")
def list_all(context: typer.Context, as_json: AsJson = False) -> None:
    """List the datasets that you own or hold a budget on."""
    show(connect(context).datasets.list(), as_json)


@commands.command("show")
def show_one(context: typer.Context, name: DatasetName, as_json: AsJson = False) -> None:
    """Show a dataset's columns."""
    _show_columns(connect(context).datasets.get(name), as_json)


def _show_columns(reply: Json, as_json: bool) -> None:
    if as_json:
        print_json(reply)
        return
    print_fields({key: reply[key] for key in ("name", "version", "rows") if reply[key] is not None})
    print_table(reply["columns"])
    if left_out := reply.get("left_out"):
        print_fields({"left out": ", ".join(left_out)})


@commands.command()
def profile(
    context: typer.Context,
    name: DatasetName,
    column: Annotated[
        list[str] | None, typer.Option(help="Only this one. May be repeated.")
    ] = None,
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Show each column's missing cells, distinct values, range and distribution."""
    reply = connect(context).datasets.profile(name, columns=column, version=version)
    if as_json:
        print_json(reply)
        return
    print_fields({key: reply[key] for key in ("name", "version", "rows")})
    print_table(
        (
            found | {"distribution": _distribution(found, reply["rows"])}
            for found in reply["columns"]
        ),
        ["name", "type", "missing", "distinct", "min", "max", "distribution"],
    )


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


@commands.command()
def delete_versions(
    context: typer.Context,
    name: DatasetName,
    version: Annotated[int | None, typer.Option(help="Delete this version.")] = None,
    before: Annotated[int | None, typer.Option(help="Delete all versions before this.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete old versions for good, with the exact results made from them."""
    datasets = connect(context).datasets
    if version is not None and before is None:
        what, act = f"version {version}", partial(datasets.delete_version, name, version)
    elif before is not None and version is None:
        what, act = (
            f"the versions before {before}",
            partial(datasets.delete_versions, name, before=before),
        )
    else:
        raise typer.BadParameter("Give either --version or --before.")
    if not yes:
        typer.confirm(f"Delete {what} of {name}?", abort=True)
    show(act(), as_json)


@commands.command()
def erase(
    context: typer.Context,
    name: DatasetName,
    units: Annotated[list[str], typer.Argument(help="The ids of the people to erase.")],
    column: Annotated[str | None, typer.Option(help="By default, the privacy unit.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase people from every version, with the exact results made from those versions."""
    if not yes:
        typer.confirm(f"Erase {', '.join(units)} from all versions of {name}?", abort=True)
    reply = connect(context).datasets.erase(name, *units, column=column)
    show(reply, as_json)
    if not reply["versions"]:
        errors.print("No row has any of these ids, so nothing was erased.")


def _distribution(column: Json, rows: int) -> str:
    if counts := [interval["rows"] for interval in column["histogram"]]:
        return "".join(_BARS[math.ceil(8 * count / max(counts))] for count in counts)
    return ", ".join(
        f"{str(found['value'])[:20]} {found['rows'] / rows:.0%}"
        for found in column["commonest"][:3]
    )
