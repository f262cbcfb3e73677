"""A hold ends only on a ledger that can be the last, and a restore harms no other database."""

import io
import json
from contextlib import closing
from fractions import Fraction

import pytest
from sqlalchemy import inspect, make_url

from tests.veilstat_server.backup.test_recovery import operate
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.privacy.accounting import Accounting, Budget, Cost, exact
from veilstat_server.backup.copying import copy_state, prepare_target
from veilstat_server.backup.ledger_file import read_ledger, write_ledger
from veilstat_server.backup.ledger_reconciliation import merge_ledger
from veilstat_server.backup.recovery import is_in_use
from veilstat_server.db.database import Database
from veilstat_server.db.migrate import migrate
from veilstat_server.db.schema import new_id, now
from veilstat_server.ledger import budgets
from veilstat_server.ledger.accounts import all_totals
from veilstat_server.ledger.charges import charge
from veilstat_server.ledger.entries import Actor
from veilstat_server.settings import Settings

ACTOR = Actor("admin", "people", "id")


def spend(database, epsilon):
    with database.write() as connection:
        budget = Budget(exact(9), exact(0))
        budgets.set_total(connection, ACTOR, budget, accounting=Accounting.BASIC, privacy_unit=None)
        cost = Cost(exact(epsilon))
        charge(
            connection, ACTOR, cost, is_owner=True, kind="query", summary="", release_id=new_id()
        )


def export(database, **options):
    with database.snapshot() as snapshot:
        write_ledger(snapshot, file := io.BytesIO(), **options)
    return file.getvalue()


def merge(database, ledger, since, **options):
    with database.write() as connection:
        merge_ledger(connection, *read_ledger(io.BytesIO(ledger)), since, **options)
        return all_totals(connection)["people"].spent.epsilon


def test_a_new_export_of_an_old_copy_cannot_end_a_hold(database, tmp_path):
    spend(database, 1)
    with closing(Database.in_file(tmp_path / "copy")) as copy:
        migrate(copy)
        with database.snapshot() as source, copy.write() as target:
            copy_state(source, target)
        spend(database, 2)
        backed_up_at = now()
        spend(copy, 0.5)
        stale = export(copy)
    with pytest.raises(InvalidRequest, match="older than the state"):
        merge(database, stale, backed_up_at)
    assert merge(database, stale, backed_up_at, must_be_last=False) == Fraction(7, 2)


def test_an_export_from_a_running_service_cannot_end_a_hold(database, service, tmp_path):
    assert "cannot end" in operate("export-ledger", tmp_path / "file", data_dir=service.data_dir)
    with (tmp_path / "file").open("rb") as file:
        assert read_ledger(file)[0].in_use

    spend(database, 1)
    since = now()
    with pytest.raises(InvalidRequest, match="was running"):
        merge(database, export(database, in_use=True), since)
    assert merge(database, export(database), since) == 1


def test_postgresql_tells_of_a_service_whose_data_directory_is_out_of_reach(postgres_url, tmp_path):
    settings, url = Settings(data_dir=tmp_path / "lost"), make_url(postgres_url)
    with closing(Database(url)) as own, closing(Database(url)) as services:
        assert not is_in_use(own, settings)
        migrate(services)
        assert is_in_use(own, settings)


@pytest.mark.parametrize("amount", ["1e999999999", "-1", "1/0", "9" * 5000, None, [1]])
def test_an_amount_that_no_export_writes_is_refused_at_once(amount, tmp_path):
    with closing(Database.in_file(tmp_path / "state")) as database:
        migrate(database)
        spend(database, 1)
        header, line = export(database).splitlines()
        line = json.dumps(json.loads(line) | {"epsilon": amount}).encode()
        with pytest.raises(InvalidRequest, match="Line 2"):
            merge(database, header + b"\n" + line, now())


def test_a_database_in_use_is_refused_before_it_is_migrated(tmp_path):
    with closing(Database.in_file(tmp_path / "older")) as older:
        with older.write() as connection:
            connection.exec_driver_sql("CREATE TABLE clients AS SELECT 'admin' AS id")
        with pytest.raises(Conflict, match="in use"):
            prepare_target(older)
        with older.read() as connection:
            assert inspect(connection).get_table_names() == ["clients"]


def test_a_copy_leaves_tables_of_others_alone(database, tmp_path):
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE spatial_ref_sys AS SELECT 4326 AS srid")
    with closing(Database.in_file(tmp_path / "source")) as source:
        migrate(source)
        spend(source, 1)
        with source.snapshot() as old, database.write() as new:
            copy_state(old, new)
            assert new.exec_driver_sql("SELECT srid FROM spatial_ref_sys").scalar() == 4326
    spend(database, 1)  # numbered after the entries that were copied
    assert len(export(database).splitlines()) == 3
