"""The commands that send a file, and the options that say how to read it."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn

from veilstat_client.datasets import OnProgress
from veilstat_client.transport import Json, given
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    cell,
    connect,
    errors,
    print_fields,
    print_json,
    print_table,
)


def _option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading the file")


def send_file(
    context: typer.Context,
    name: DatasetName,
    file: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="CSV, Excel, Parquet, JSON Lines, SPSS or Stata."
        ),
    ],
    types: Annotated[
        list[str] | None,
        _option(
            "--type", "--types", metavar="COLUMN=TYPE", help="A column's type. May be repeated."
        ),
    ] = None,
    missing: Annotated[
        list[str] | None,
        _option(metavar="CODE", help="A code that means missing. May be repeated."),
    ] = None,
    missing_in: Annotated[
        list[str] | None, _option(metavar="COLUMN=CODE", help="The same, for one column.")
    ] = None,
    names: Annotated[
        str | None, _option(metavar="A,B,C", help="Column names, if there is no header.")
    ] = None,
    sheet: Annotated[str | None, _option(help="The sheet of a workbook.")] = None,
    encoding: Annotated[str | None, _option(help="Such as windows-1250.")] = None,
    separator: Annotated[str | None, _option(help="The character between cells, or 'tab'.")] = None,
    decimal: Annotated[str | None, _option(metavar=".|,", help="The decimal mark.")] = None,
    date_order: Annotated[
        str | None, _option(metavar="dmy|mdy|ymd", help="For a date such as 03/04/21.")
    ] = None,
    skip_rows: Annotated[int | None, _option(help="How many rows stand above the header.")] = None,
    skip_footer: Annotated[int | None, _option(help="How many rows stand below the table.")] = None,
    value_labels: Annotated[
        bool | None,
        _option("--value-labels/--no-value-labels", help="Read SPSS or Stata labels, not codes."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Serves as `upload`, `append` and `replace`."""
    options = given(
        types=dict(_pairs(types, "--type")) or None,
        missing=_missing_codes(missing, missing_in),
        names=next(csv.reader([names])) if names else None,
        sheet=sheet,
        encoding=encoding,
        separator="\t" if separator in ("tab", r"\t") else separator,
        decimal=decimal,
        date_order=date_order,
        skip_rows=skip_rows,
        skip_footer=skip_footer,
        value_labels=value_labels,
    )
    datasets = connect(context).datasets
    with _progress(file.stat().st_size) as on_progress:
        if context.info_name == "upload":
            reply = datasets.upload(name, file, on_progress=on_progress, **options)
        else:
            mode: Literal["append", "replace"] = (
                "append" if context.info_name == "append" else "replace"
            )
            reply = datasets.add_version(name, file, mode=mode, on_progress=on_progress, **options)
    if as_json:
        print_json(reply)
    else:
        _print_upload(reply)


def _pairs(texts: list[str] | None, option: str) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        column, equals, value = text.rpartition("=")
        if not equals:
            raise typer.BadParameter(f"{text!r} needs a column's name and `=`.", param_hint=option)
        yield column, value


def _missing_codes(
    everywhere: list[str] | None, by_column: list[str] | None
) -> list[str] | dict[str, list[str]] | None:
    if everywhere and by_column:
        raise typer.BadParameter("Use --missing or --missing-in, but not both.")
    codes: dict[str, list[str]] = {}
    for column, code in _pairs(by_column, "--missing-in"):
        codes.setdefault(column, []).append(code)
    return everywhere or codes or None


@contextmanager
def _progress(size: int) -> Iterator[OnProgress]:
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        # One byte more than there is keeps the clock running while the service reads.
        task = bar.add_task("Sending", total=size + 1)
        yield lambda sent: bar.update(
            task, completed=sent, description="Sending" if sent < size else "Reading"
        )


def _print_upload(reply: Json) -> None:
    reading = dict(reply["reading"])
    notes = reading.pop("notes")
    print_fields({key: reply[key] for key in ("name", "version", "rows")} | given(**reading))
    print_table(reply["columns"])
    for note in notes:
        errors.print("Note:", cell(note))
