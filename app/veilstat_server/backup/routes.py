"""The ways out of the hold that follows a restore."""

from datetime import datetime
from typing import Annotated

from fastapi import Form, UploadFile
from sqlalchemy import Connection, select

from veilstat.core.errors import Conflict
from veilstat.core.models import Name
from veilstat.privacy.budgets import Balance
from veilstat_server.auth.access import AdminDep, CallerDep, Role, closed_router
from veilstat_server.auth.access_log import record
from veilstat_server.backup.access_reconciliation import reconcile_access
from veilstat_server.backup.ledger_file import read_ledger
from veilstat_server.backup.ledger_reconciliation import merge_ledger
from veilstat_server.backup.schemas import HeldDataset, Hold, MergedLedger, StatedSpending
from veilstat_server.backup.stated_spending import state_spending
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.parts import changing_parts
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.ledger import holds
from veilstat_server.ledger.accounts import all_totals

router = closed_router("operations")


@router.get("/hold")
def get_hold(caller: CallerDep, database: DatabaseDep) -> Hold:
    """Whether noisy releases are on hold after a restore, for the admin and auditors."""
    caller.require(Role.AUDITOR)
    with database.read() as connection:
        return _hold(connection)


@router.post("/hold/ledger", responses=documented(Conflict))
def supply_ledger(
    file: UploadFile,
    admin: AdminDep,
    database: DatabaseDep,
    settings: SettingsDep,
    keep_hold: Annotated[
        bool, Form(description="For a file that may not be the last: add only its charges.")
    ] = False,
) -> MergedLedger:
    """Take over the charges, keys, permissions and deletions in a file from
    `veilstat export-ledger`, and lift the hold."""
    with changing_parts(database, settings) as (connection, parts):
        since = _require_hold(connection)
        header, charges = read_ledger(file.file)
        added = merge_ledger(connection, header, charges, since, must_be_last=not keep_hold)
        record(connection, actor=admin.name, action="supply_ledger", detail=f"{added} charges")
        if not keep_hold:
            reconcile_access(connection, parts, admin, header)
            _lift(connection, admin.name)
        merged = MergedLedger(**dict(_hold(connection)), charges_added=added)
    database.scrub()  # of masking keys that were deleted
    return merged


@router.put("/hold/datasets/{name}", responses=documented(Conflict))
def settle_dataset(
    name: Name, body: StatedSpending, admin: AdminDep, database: DatabaseDep
) -> Hold:
    """State all that was spent under one name, which can then be charged again."""
    with database.write() as connection:
        _require_hold(connection)
        state_spending(connection, admin, name, body)
        holds.settle(connection, name)
        record(connection, actor=admin.name, action="state_spending", dataset=name)
        return _hold(connection)


@router.delete("/hold", responses=documented(Conflict))
def lift_hold(admin: AdminDep, database: DatabaseDep) -> Hold:
    """State that nothing was spent under any name but the settled ones, and lift the hold."""
    with database.write() as connection:
        _require_hold(connection)
        if waiting := _hold(connection).waiting:
            raise Conflict(f"First state the spending of {', '.join(d.name for d in waiting)}.")
        _lift(connection, admin.name)
        return _hold(connection)


def _require_hold(connection: Connection) -> datetime:
    since = holds.held_since(connection)
    if since is None:
        raise Conflict("There is no hold. The operator places one with `veilstat hold place`.")
    return since


def _lift(connection: Connection, admin: str) -> None:
    holds.lift(connection)
    record(connection, actor=admin, action="lift_hold")


def _hold(connection: Connection) -> Hold:
    since, settled = holds.held_since(connection), holds.settled_names(connection)
    if since is None:
        return Hold(on_hold=False, since=None, waiting=[], settled=[])
    totals = {name: Balance.of(total) for name, total in all_totals(connection).items()}
    names = {*totals, *connection.scalars(select(datasets.c.name))} - settled
    waiting = [HeldDataset(name=name, recorded=totals.get(name)) for name in sorted(names)]
    return Hold(on_hold=True, since=since, waiting=waiting, settled=sorted(settled))
