"""Backups, restores and the move to PostgreSQL, as an operator does them."""

import os
import subprocess

import pytest

from tests.support.service import VEILSTAT, Service
from veilstat_client import BudgetExhausted, Conflict, InvalidRequest

pytestmark = pytest.mark.slow

TABLE = {"x": [1, 2, 3] * 10}


def operate(*arguments, data_dir, url=""):
    """What the command said, after `ok` or `refused`."""
    result = subprocess.run(
        [VEILSTAT, *arguments, "--data-dir", data_dir],
        env=os.environ | {"VEILSTAT_DATABASE_URL": url},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return f"refused {result.stderr}" if result.returncode else f"ok {result.stdout}"


def count(caller, name, epsilon):
    return caller.query(f"SELECT COUNT(*) FROM {name}", epsilon=epsilon, fresh=True)


def create(service, name):
    file = service.folder / "table.csv"
    file.write_text("x\n1\n2\n")
    service.admin.datasets.upload(name, file)
    service.admin.policies.set(name, privacy_unit=None, budget={"epsilon": 1})


def test_a_restored_service_releases_nothing_until_later_spending_is_back(tmp_path):
    backup, ledger, data_dir = tmp_path / "backup", tmp_path / "ledger", tmp_path / "restored"
    with Service(tmp_path / "old", job_workers=0) as old:
        name = old.admin.upload(TABLE, policy={"budget": {"epsilon": 5}})
        create(old, "stated")
        ana = old.new_caller("analyst")
        old.admin.budgets.grant(name, ana.name, epsilon=1)
        old.admin.budgets.grant("stated", ana.name, epsilon=1)
        kept = count(ana, name, 0.25)
        count(ana, "stated", 0.25)
        waiting = old.admin.risk.assess(name, ["x"]).id
        assert operate("backup", backup, data_dir=old.data_dir).startswith("ok")
        count(ana, name, 0.5)
        create(old, "later")
        count(old.admin, "later", 1)
    assert operate("export-ledger", ledger, data_dir=old.data_dir).startswith("ok")

    assert "not empty" in operate("restore", backup, data_dir=old.data_dir)
    part = next((backup / "rows").iterdir())
    whole = part.read_bytes()
    part.write_bytes(whole[:-1])
    assert "damaged" in operate("restore", backup, data_dir=data_dir)
    part.write_bytes(whole)
    assert "every key is revoked" in operate("restore", backup, data_dir=data_dir)

    with Service(tmp_path / "new", data_dir=data_dir, job_workers=0) as new:
        ana = new.caller(ana.name, new.admin.clients.rotate_key(ana.name)["key"])
        operations = new.admin.operations
        for granted in (name, "stated"):
            new.admin.budgets.grant(granted, ana.name, epsilon=1)
        assert ana.queries.get(kept.body["id"]).rows == kept.rows
        assert new.admin.jobs.get(waiting).status == "failed"
        create(new, "later")
        for held in (name, "later"):
            with pytest.raises(Conflict) as refusal:
                count(new.admin, held, 0.1)
            assert refusal.value.code == "on_hold"
        with pytest.raises(Conflict, match="First state"):
            operations.lift_hold()
        assert name in new.admin.cli("hold", "show").stdout

        with pytest.raises(InvalidRequest, match=r"at least the 0\.25"):
            operations.state_spending("stated", epsilon=0.1)
        new.admin.cli("hold", "state", "stated", "--epsilon", 0.5)
        count(ana, "stated", 0.125)
        assert ana.budgets.get("stated")["epsilon_spent"] == 0.625

        cut = tmp_path / "cut"
        cut.write_text("".join(ledger.read_text().splitlines(keepends=True)[:-1]))
        with pytest.raises(InvalidRequest, match="3 of its 4 charges"):
            operations.supply_ledger(cut)
        assert operations.supply_ledger(ledger, keep_hold=True)["charges_added"] == 2
        assert "Charges added: 0" in new.admin.cli("hold", "supply", ledger).stdout

        assert new.admin.budgets.list("stated")["total"]["epsilon_spent"] == 0.625
        count(ana, name, 0.25)
        for caller, spent in ((ana, name), (new.admin, "later")):
            with pytest.raises(BudgetExhausted):
                count(caller, spent, 0.01)


def test_state_moves_to_postgresql_and_back_with_every_charge(tmp_path, postgres_url):
    with Service(tmp_path / "embedded") as embedded:
        admin, data_dir = embedded.admin, embedded.data_dir
        name = admin.upload(TABLE, policy={"budget": {"epsilon": 0.3}})
        count(admin, name, 0.1)
        admin.collections.create("os", mechanism="rr", epsilon=1, values=["a", "b"])
        admin.http.post("/v1/collections/os/reports", json={"values": [0, 1, 1]})
        job = admin.risk.assess(name, ["x"]).wait()
        report, history = job.read("report.html"), list(admin.budgets.ledger(name))
        assert "is running" in operate("move-state", data_dir=data_dir, url=postgres_url)
    assert "another database" in operate("worker", data_dir=data_dir, url=postgres_url)
    assert operate("move-state", data_dir=data_dir, url=postgres_url).startswith("ok")
    assert "another database" in operate("worker", data_dir=data_dir)
    assert "another data directory" in operate("worker", data_dir=tmp_path / "x", url=postgres_url)

    with Service(tmp_path, data_dir=data_dir, database_url=postgres_url, job_workers=0) as moved:
        assert list(moved.admin.budgets.ledger(name)) == history
        count(moved.admin, name, 0.2)
        with pytest.raises(BudgetExhausted):
            count(moved.admin, name, 0.01)
        history = list(moved.admin.budgets.ledger(name))
        operate("backup", tmp_path / "backup", data_dir=data_dir, url=postgres_url)
        operate("hold", "place", data_dir=data_dir, url=postgres_url)
        moved.kill()
        moved.start()
        moved.admin.operations.state_spending(name, epsilon=0.3)
        assert not moved.admin.operations.lift_hold()["on_hold"]

    operate("restore", tmp_path / "backup", data_dir=tmp_path / "back")
    with Service(tmp_path, data_dir=tmp_path / "back", job_workers=0) as back:
        assert list(back.admin.budgets.ledger(name)) == history
        assert back.admin.collections.estimates("os")["reports"] == 3
        assert back.admin.jobs.get(job.id).read("report.html") == report
