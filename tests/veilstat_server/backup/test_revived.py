"""A restore revives no key, permission or row that was taken away after the backup."""

import re
import shutil
import subprocess
import sys
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.support.service import Service
from tests.veilstat_server.backup.test_recovery import count, operate
from veilstat_client import Conflict, InvalidRequest, NotFound, TicketIssuer

pytestmark = pytest.mark.slow

PEOPLE = {"id": ["erased-person", "b", "c"], "x": [1, 2, 3]}
POLICY = {"privacy_unit": "id", "max_rows_per_unit": 1, "budget": {"epsilon": 9}}
RR = {"mechanism": "rr", "epsilon": 1, "values": ["a", "b"]}
DAY = 86_400
WINDOW = int(time.time()) // DAY * DAY


def status(service, key):
    return service.caller("", key).http.get("/v1/me").status_code


def report(service, name, key, **more):
    http = service.caller("", key).http
    return http.post(f"/v1/collections/{name}/reports", json={"values": [0]} | more).status_code


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """A restore, and the ledger of a service on which much was taken away after the backup."""
    folder = tmp_path_factory.mktemp("past")
    with Service(folder / "old", job_workers=0) as old:
        admin = old.admin
        clients = ("kept", "rotated", "revoked", "deleted", "withdrawn", "suspect")
        keys = {name: admin.clients.create(name, role="analyst")["key"] for name in clients}
        for name in ("open", "closed", "dropped"):
            keys[name] = admin.collections.create(name, **RR)["report_key"]
        tickets = {}
        for name in ("ticketed", "rekeyed"):
            created = admin.collections.create(name, **RR, tickets=True)
            issuer = TicketIssuer(name, ticket_key=created["ticket_key"], secret="s" * 32)
            keys[name] = created["report_key"]
            tickets[name] = [
                {"window": WINDOW, "ticket": issuer.ticket(user, at=WINDOW)} for user in "ab"
            ]
            assert report(old, name, keys[name], **tickets[name][0]) == 200
        admin.collections.update("rekeyed", tickets=False)
        for window in (WINDOW - DAY, WINDOW):
            assert report(old, "open", keys["open"], window=window) == 200
        admin.collections.drop_window("open", str(WINDOW))
        assert report(old, "open", keys["open"], window=WINDOW) == 200
        people = admin.upload(PEOPLE, policy=POLICY)
        gone = admin.upload({"x": ["deleted-dataset"]}, policy={})
        trimmed = admin.upload({"x": ["deleted-version"]})
        (file := folder / "next.csv").write_text("x\nnext\n")
        admin.datasets.add_version(trimmed, file, mode="replace")
        admin.anonymization.create_key("shredded")
        assert operate("export-ledger", folder / "early", data_dir=old.data_dir).startswith("ok")
        for name in ("kept", "withdrawn"):
            admin.budgets.grant(people, name, epsilon=5)
        assert operate("backup", folder / "backup", data_dir=old.data_dir).startswith("ok")

        keys["new"] = admin.clients.rotate_key("rotated")["key"]
        admin.clients.revoke_key("revoked")
        admin.clients.delete("deleted")
        admin.budgets.withdraw(people, "withdrawn")
        admin.budgets.grant(people, "kept", epsilon=2)
        admin.policies.set(people, **POLICY, columns={"x": {"hidden": True}})
        keys["fresh"] = admin.collections.rotate_key("open", overlap_days=0)["report_key"]
        admin.collections.update("closed", closed=True)
        admin.collections.delete("dropped")
        admin.collections.rotate_ticket_key("rekeyed")
        admin.collections.update("rekeyed", tickets=True)
        admin.collections.drop_window("open", str(WINDOW - DAY))
        admin.datasets.erase(people, "erased-person")
        admin.datasets.delete(gone)
        admin.datasets.delete_version(trimmed, 1)
        admin.anonymization.delete_key("shredded")
    assert operate("export-ledger", folder / "ledger", data_dir=old.data_dir).startswith("ok")
    assert operate("restore", folder / "backup", data_dir=folder / "restored").startswith("ok")
    return SimpleNamespace(
        folder=folder, keys=keys, tickets=tickets, people=people, trimmed=trimmed
    )


@pytest.fixture
def data_dir(past, tmp_path):
    return shutil.copytree(past.folder / "restored", tmp_path / "data")


def test_without_the_later_state_each_key_and_budget_waits_to_be_given_again(past, data_dir):
    with Service(data_dir.parent, job_workers=0) as new:
        admin = new.admin
        for held in admin.operations.hold()["waiting"]:
            admin.operations.state_spending(held["name"], epsilon=0, delta=0)
        admin.operations.lift_hold()

        assert {status(new, key) for key in past.keys.values()} == {401}
        assert report(new, "open", past.keys["open"]) == 409
        analyst = new.caller("withdrawn", admin.clients.rotate_key("withdrawn")["key"])
        with pytest.raises(NotFound):
            count(analyst, past.people, 0.1)
        admin.budgets.grant(past.people, "withdrawn", epsilon=1)
        assert count(analyst, past.people, 0.1).rows


def test_the_later_state_brings_back_only_what_still_stood(past, data_dir):
    keys, ledger = past.keys, past.folder / "ledger"
    with Service(data_dir.parent, job_workers=0) as new:
        admin = new.admin
        admin.clients.revoke_key("suspect")
        since = admin.upload({"x": [1]})
        stale = past.folder / "stale"  # as if exported just now from an old copy
        header = (past.folder / "early").read_text().replace('"in_use":true', '"in_use":false')
        stale.write_text(re.sub(r'"exported_at":"\d+', '"exported_at":"2999', header))
        with pytest.raises(InvalidRequest, match="older than the state"):
            admin.operations.supply_ledger(stale)
        with pytest.raises(Conflict, match="version 1 still has 1 of them"):
            admin.operations.supply_ledger(ledger)
        assert admin.operations.supply_ledger(ledger, keep_hold=True)["on_hold"]
        assert status(new, keys["kept"]) == 401
        assert new.files_holding("deleted-dataset")
        assert new.files_holding("deleted-version")

        admin.datasets.erase(past.people, "erased-person")
        assert not admin.operations.supply_ledger(ledger)["on_hold"]

        let_in = {name for name, key in keys.items() if status(new, key) == 200}
        assert let_in == {"kept", "new", "withdrawn"}
        assert "deleted" not in {client["name"] for client in admin.clients.list()}
        kept = new.caller("kept", keys["kept"])
        assert count(kept, past.people, 0.5).rows
        assert kept.budgets.get(past.people)["epsilon"] == 2
        with pytest.raises(InvalidRequest):
            kept.query(f"SELECT COUNT(*) FROM {past.people} WHERE x = 1", epsilon=0.1)
        with pytest.raises(NotFound):
            count(new.caller("withdrawn", keys["withdrawn"]), past.people, 0.1)
        [point] = admin.collections.series("open")["points"]
        assert datetime.fromisoformat(point["start"]).timestamp() == WINDOW
        for name, statuses in (("ticketed", [403, 200]), ("rekeyed", [403, 403])):
            assert [report(new, name, keys[name], **one) for one in past.tickets[name]] == statuses
        assert report(new, "open", keys["fresh"]) == 200
        refusals = [report(new, name, keys[name]) for name in ("open", "closed", "dropped")]
        assert refusals == [401, 409, 401]
        assert {each["name"] for each in admin.datasets.list()} == {
            past.people,
            past.trimmed,
            since,
        }
        assert not admin.anonymization.keys()
        for value in ("erased-person", "deleted-dataset", "deleted-version"):
            assert not new.files_holding(value)


def test_the_first_start_shows_a_new_key_for_the_admin(data_dir):
    settings = f"Settings(data_dir={str(data_dir)!r})"
    start = f"from veilstat_server.startup import *; print(prepare({settings}))"
    first, second = (subprocess.check_output([sys.executable, "-c", start]) for _ in range(2))
    assert b"vs_" in first
    assert b"vs_" not in second
