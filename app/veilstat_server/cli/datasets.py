"""`veilstat datasets`"""

import json
import math
from itertools import islice
from typing import Annotated, Literal

import typer

from veilstat_client import Client
from veilstat_client.requests import ErasureRequest, ReadOptions, Registration
from veilstat_client.transport import Json, given
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import (
    cell,
    console,
    errors,
    print_fields,
    print_reply,
    print_table,
    show,
)
from veilstat_server.cli.parsing import listed, pairs
from veilstat_server.cli.remote import AsJson, Commands, DatasetName, Yes, ask
from veilstat_server.cli.sources import SourceFile, SourceSql, SourceUrl, chosen_table, sending

commands = Commands("datasets", "Tables and their versions.")


def _parse_types(texts: list[str]) -> dict[str, str]:
    return dict(pairs(texts, "COLUMN=TYPE", at_last=True))


def _parse_timestamps(texts: list[str]) -> dict[str, list[str] | None]:
    return {name: listed([parts]) for name, parts in pairs(texts, "NAME=DATE,TIME")}


_BARS = " ▁▂▃▄▅▆▇█"
_READING = Options(
    ReadOptions,
    types=Form(
        list[str],
        "--type",
        "--types",
        parse=_parse_types,
        metavar="COLUMN=TYPE",
        help="A column's type. May be repeated.",
    ),
    missing=Form(list[str], metavar="CODE", help="A code that means missing. May be repeated."),
    timestamps=Form(
        list[str],
        "--timestamp",
        parse=_parse_timestamps,
        metavar="NAME=DATE,TIME",
        help="A column to add, from a date and a time of day in two columns. May be repeated.",
    ),
    separator=Form(
        str,
        parse=lambda text: "\t" if text in ("tab", r"\t") else text,
        help="The character between cells, or 'tab'.",
    ),
)


MissingIn = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=CODE", help="A code that means missing in one column."),
]
_RESET = "Drop the options that earlier files were given."


def _with_codes(options: Json, missing_in: list[str] | None) -> Json:
    if missing_in and "missing" in options:
        raise typer.BadParameter("Use --missing or --missing-in, but not both.")
    for column, code in pairs(missing_in, "COLUMN=CODE", at_last=True):
        options.setdefault("missing", {}).setdefault(column, []).append(code)
    return options


def _add_upload(action: Literal["upload", "append", "replace"], help: str) -> None:
    reset = typer.Option("--reset-options", help=_RESET, hidden=action == "upload")

    @commands.remote(action, prints=_print_upload, help=help)
    def send(
        client: Client,
        name: DatasetName,
        options: Annotated[Json, _READING],
        file: SourceFile = None,
        database: SourceUrl = None,
        query: SourceSql = None,
        missing_in: MissingIn = None,
        reset_options: Annotated[bool, reset] = False,
    ) -> Json:
        options, table = _with_codes(options, missing_in), chosen_table(file, database, query)
        with sending(table) as options["on_progress"]:
            if action == "upload":
                return client.datasets.upload(name, table, **options)
            return client.datasets.add_version(
                name, table, mode=action, reset_options=reset_options, **options
            )


def _print_upload(reply: Json) -> None:
    """A preview has the first rows in place of a name and a version."""
    reading = dict(reply["reading"])
    notes = reading.pop("notes")
    print_fields(given(**{key: reply.get(key) for key in ("name", "version", "rows")}, **reading))
    print_table(reply["columns"])
    if rows := reply.get("first_rows"):
        console.print()
        print_table({name: _in_full(value) for name, value in row.items()} for row in rows)
    for note in notes:
        errors.print("Note:", cell(note))


def _in_full(value: object) -> object:
    """Tables round numbers and say yes for true, which here would look like a misreading."""
    return json.dumps(value) if isinstance(value, float | bool) else value


_add_upload("upload", "Create a dataset from a file, a folder or a query.")
_add_upload("append", "Add a file's rows, as a new version.")
_add_upload("replace", "Replace all rows, as a new version.")


@commands.remote(prints=_print_upload)
def preview(
    client: Client,
    options: Annotated[Json, _READING],
    file: SourceFile = None,
    database: SourceUrl = None,
    query: SourceSql = None,
    missing_in: MissingIn = None,
    append_to: Annotated[
        str | None, typer.Option(metavar="DATASET", help="Read it as `append` would.")
    ] = None,
    replace_in: Annotated[
        str | None, typer.Option(metavar="DATASET", help="Read it as `replace` would.")
    ] = None,
    reset_options: Annotated[bool, typer.Option("--reset-options", help=_RESET)] = False,
    rows: Annotated[int, typer.Option(help="How many of the first rows to show.")] = 10,
) -> Json:
    """Show how a file would be read, and store nothing."""
    if append_to and replace_in:
        raise typer.BadParameter("Use --append-to or --replace-in, but not both.")
    options, table = _with_codes(options, missing_in), chosen_table(file, database, query)
    with sending(table) as options["on_progress"]:
        return client.datasets.preview(
            table,
            dataset=append_to or replace_in,
            mode="replace" if replace_in else "append",
            reset_options=reset_options,
            rows=rows,
            **options,
        )


def _print_options(reply: Json) -> None:
    rows = (
        {"option": name, "value": value, "from": "a file" if name in reply["detected"] else "you"}
        for name, value in reply["options"].items()
    )
    print_table(rows)


@commands.remote("options", prints=_print_options)
def show_options(client: Client, name: DatasetName) -> Json:
    """Show the options with which a dataset's next file will be read."""
    return client.datasets.options(name)


def _print_columns(reply: Json) -> None:
    print_fields({key: reply[key] for key in ("name", "version", "rows") if reply[key] is not None})
    print_table(reply["columns"])
    if left_out := reply.get("left_out"):
        print_fields({"left out": ", ".join(left_out)})


@commands.remote(prints=_print_columns)
def register(
    client: Client, name: DatasetName, source: Annotated[Json, Options(Registration)]
) -> Json:
    """Create a dataset from a table that stays on Spark."""
    return client.datasets.register(name, **source)


@commands.remote(prints=_print_columns)
def refresh(client: Client, name: DatasetName) -> Json:
    """Start a new version of a registered table, so that queries get new answers."""
    return client.datasets.refresh(name)


@commands.remote("list")
def list_all(client: Client) -> list[Json]:
    """List the datasets that you own or hold a budget on."""
    return client.datasets.list()


@commands.remote("show", prints=_print_columns)
def show_one(client: Client, name: DatasetName) -> Json:
    """Show a dataset's columns."""
    return client.datasets.get(name)


def _print_profile(reply: Json) -> None:
    print_fields(reply, "name", "version", "rows")
    rows = [one | {"distribution": _distribution(one, reply["rows"])} for one in reply["columns"]]
    print_table(rows, ["name", "type", "missing", "distinct", "min", "max", "distribution"])


def _distribution(column: Json, rows: int) -> str:
    if counts := [interval["rows"] for interval in column["histogram"]]:
        return "".join(_BARS[math.ceil(8 * count / max(counts))] for count in counts)
    return ", ".join(
        f"{str(found['value'])[:20]} {found['rows'] / rows:.0%}"
        for found in column["commonest"][:3]
    )


@commands.remote(prints=_print_profile)
def profile(
    client: Client,
    name: DatasetName,
    column: Annotated[list[str] | None, typer.Option(help="Only these. May be repeated.")] = None,
    version: Annotated[int | None, typer.Option(help="By default, the latest.")] = None,
) -> Json:
    """Show each column's missing cells, distinct values, range and distribution."""
    return client.datasets.profile(name, columns=column, version=version)


@commands.remote()
def public_rows(
    client: Client,
    name: DatasetName,
    limit: Annotated[int | None, typer.Option(min=0, help="By default, all.")] = None,
) -> list[Json]:
    """Show the exact rows of a public table. Free."""
    return list(islice(client.datasets.public_rows(name), limit))


@commands.remote()
def versions(client: Client, name: DatasetName) -> list[Json]:
    """List a dataset's versions."""
    return client.datasets.versions(name)


def _print_undone(reply: Json) -> None:
    print_fields(reply, "name", "version", "rows", "rows_removed")


@commands.remote(prints=_print_undone)
def undo_append(
    client: Client,
    name: DatasetName,
    version: Annotated[int, typer.Argument(help="The version that the append made.")],
) -> Json:
    """Take an append's rows back, as a new version."""
    return client.datasets.undo_append(name, version)


@commands.remote(confirm="Delete all versions of {name}?")
def delete(client: Client, name: DatasetName) -> Json:
    """Delete a dataset's rows for good. Its ledger stays."""
    return client.datasets.delete(name)


@commands.remote()
def reserved(client: Client) -> list[Json]:
    """List the names of deleted datasets, which only their owners may use again."""
    return list(client.datasets.reserved_names())


@commands.remote()
def hand_on(
    client: Client, name: DatasetName, owner: Annotated[str, typer.Argument(metavar="CURATOR")]
) -> Json:
    """For the admin: give a deleted dataset's name, with its ledger, to a curator."""
    return client.datasets.hand_on(name, owner)


@commands.remote()
def delete_versions(
    client: Client,
    name: DatasetName,
    version: Annotated[int | None, typer.Option(help="Delete this version.")] = None,
    before: Annotated[int | None, typer.Option(help="Delete all versions before this.")] = None,
    yes: Yes = False,
) -> Json:
    """Delete old versions for good, with the exact results made from them."""
    if version is not None and before is None:
        ask(f"Delete version {version} of {name}?", yes)
        return client.datasets.delete_version(name, version)
    if before is not None and version is None:
        ask(f"Delete the versions before {before} of {name}?", yes)
        return client.datasets.delete_versions(name, before=before)
    raise typer.BadParameter("Give either --version or --before.")


@commands.remote()
def erase(
    client: Client,
    name: DatasetName,
    units: Annotated[list[str], typer.Argument(help="The ids of the people to erase.")],
    request: Annotated[Json, Options(ErasureRequest)],
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase people from every version, with the exact results made from those versions."""
    ask(f"Erase {', '.join(units)} from all versions of {name}?", yes)
    reply = client.datasets.erase(name, *units, **request)
    show(reply, as_json, print_reply)
    if unmatched := ", ".join(reply["unmatched"]):
        outcome = "The others were erased." if reply["versions"] else "So nothing was erased."
        errors.print(f"No row has these ids: {cell(unmatched)}. {outcome}")
        raise typer.Exit(1)
