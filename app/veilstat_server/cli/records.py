"""`veilstat records`"""

from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import Client
from veilstat_client.transport import Json
from veilstat_server.cli.output import print_json, print_table
from veilstat_server.cli.parsing import FILE
from veilstat_server.cli.remote import Commands

commands = Commands("records", "The record of anonymised and synthetic files.")


def _print_records(records: list[Json]) -> None:
    shown = ("job", "made_at", "made_by", "dataset", "version", "verdict")
    print_table({name: record[name] for name in shown} for record in records)


@commands.remote("list", prints=_print_records)
def list_records(
    client: Client,
    dataset: Annotated[str | None, typer.Option(help="Only those of this dataset.")] = None,
    file: Annotated[
        Path | None, typer.Option(help="Only those that made this file.", **FILE)
    ] = None,
) -> list[Json]:
    """List who made which files, and when."""
    return list(client.records.list(dataset=dataset, file=file))


@commands.remote("show", prints=print_json)
def show_record(client: Client, job: str) -> Json:
    """Print the record of a job's files, with the recipe and the hashes."""
    return client.records.get(job)
