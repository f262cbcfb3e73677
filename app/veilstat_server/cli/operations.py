"""Backups, the move to PostgreSQL and `veilstat hold`. Imports are late, as in `serve`."""

from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import Client
from veilstat_client.requests import StatedSpending, SupplyLedgerForm
from veilstat_client.transport import Json
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import console, print_table
from veilstat_server.cli.parsing import FILE, read_json
from veilstat_server.cli.remote import Commands, DatasetName
from veilstat_server.cli.serve import DEFAULT_DATA_DIR, DataDir, operating

commands = Commands()
hold = Commands("hold", "The hold on noisy releases after a restore.")
commands.add_typer(hold)

_BY_CLIENT = Form(Path, parse=read_json, help='A file such as {"ana": {"epsilon": 1}}.', **FILE)
_AFTER_A_RESTORE = """\
Later changes are missing, so every key is revoked, every client's budget withdrawn and every
collection closed, and noisy releases are on hold. Start the service: the admin's key is
VEILSTAT_ADMIN_KEY, or else is shown then. Repeat any later erasures, and end the hold:
  veilstat hold supply FILE    with the later ledger, from `veilstat export-ledger`. It brings back
                               the last keys, policies and budgets, and repeats deletions.
  veilstat hold state NAME     with what was spent, for each dataset. Repeat later deletions and
                               policies, then issue keys, grant budgets and open collections."""


@commands.command()
def backup(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty folder.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Copy the state, rows and results to a folder. The service may be running."""
    from veilstat_server.backup.backup import back_up

    with operating(data_dir) as settings:
        back_up(settings, folder)
    typer.echo(f"Backed up to {folder}. It holds personal data and keys, and is not encrypted.")


@commands.command()
def restore(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The backup.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Fill an empty data directory and database from a backup, with all but the admin shut out."""
    from veilstat_server.backup import backup

    with operating(data_dir) as settings:
        taken_at = backup.restore(settings, folder)
    typer.echo(f"Restored the state of {taken_at:%Y-%m-%d %H:%M:%S} UTC.\n\n{_AFTER_A_RESTORE}")


@commands.command()
def export_ledger(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Write charges and permissions to a file, for a restored service. It reads no rows."""
    from veilstat_server.backup.ledger_file import write_ledger
    from veilstat_server.backup.recovery import existing_state, is_in_use

    with operating(data_dir) as settings, existing_state(settings) as database:
        in_use = is_in_use(database, settings)
        with database.snapshot() as snapshot, file.open("xb") as target:
            header = write_ledger(snapshot, target, in_use=in_use)
    typer.echo(f"Wrote the ledger to {file}. Charges: {header.charges:,}.")
    if in_use:
        typer.echo(
            "The service is running and can charge more, or a connection pooler hides whether it "
            "is, so this file cannot end a hold."
        )


@commands.command()
def move_state(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Move a stopped service's state from SQLite to the PostgreSQL in VEILSTAT_DATABASE_URL."""
    from veilstat_server.backup import move

    with operating(data_dir) as settings:
        old_file = move.move_state(settings)
    typer.echo(
        "The state is in PostgreSQL. Start the service with the same VEILSTAT_DATABASE_URL, then "
        f"delete {old_file}: it is no longer used, and erasures are refused while it is there."
    )


@hold.command()
def place(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Place the hold after a restore by other means, before the service is started."""
    from veilstat_server.backup.recovery import existing_state, place_hold
    from veilstat_server.datasets.parts import stray_files

    with (
        operating(data_dir) as settings,
        existing_state(settings) as database,
        database.write() as connection,
    ):
        place_hold(connection, settings)
        strays = stray_files(connection, settings)
    typer.echo(_AFTER_A_RESTORE)
    if strays:
        typer.echo(
            "\nThese files hold rows that the database does not know. Erasures are refused until "
            "you set the data directory back too, or remove them:"
        )
        typer.echo("\n".join(map(str, strays)))


def _print_hold(reply: Json) -> None:
    if "charges_added" in reply:
        console.print(f"Charges added: {reply['charges_added']:,}.")
    if not reply["on_hold"]:
        console.print("Nothing is on hold.")
    elif not reply["waiting"]:
        console.print("Only new names are on hold. `veilstat hold lift` ends that.")
    else:
        console.print(f"Charges after {reply['since']} may be missing. On hold, with any new name:")
        rows = [{"dataset": held["name"]} | (held["recorded"] or {}) for held in reply["waiting"]]
        print_table(rows, ["dataset", "accounting", "epsilon_spent", "rho_spent", "delta_spent"])


@hold.remote("show", prints=_print_hold)
def show_hold(client: Client) -> Json:
    """Show which datasets are on hold."""
    return client.operations.hold()


@hold.remote(prints=_print_hold)
def supply(
    client: Client,
    file: Annotated[Path, typer.Argument(**FILE)],
    form: Annotated[Json, Options(SupplyLedgerForm)],
) -> Json:
    """Take over charges and permissions from `veilstat export-ledger`, and lift the hold."""
    return client.operations.supply_ledger(file, **form)


@hold.remote(prints=_print_hold)
def state(
    client: Client,
    dataset: DatasetName,
    spent: Annotated[Json, Options(StatedSpending, clients=_BY_CLIENT)],
) -> Json:
    """State all that was ever spent on a dataset, which can then be charged again."""
    return client.operations.state_spending(dataset, **spent)


@hold.remote(prints=_print_hold, confirm="Has every dataset made after the backup been stated too?")
def lift(client: Client) -> Json:
    """Lift the hold from new names, once every known dataset's spending has been stated."""
    return client.operations.lift_hold()
