"""What a restore must not give out again: version numbers, ETags and deleted datasets' names."""

import shutil
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from tests.support.service import Service
from tests.veilstat_server.backup.test_recovery import operate
from tests.veilstat_server.datasets.test_reserved_names import reserved, upload
from veilstat_server.auth.access_log import access_events
from veilstat_server.datasets.numbering import clock_number, wait_for_clock
from veilstat_server.db.database import Database
from veilstat_server.settings import Settings

pytestmark = pytest.mark.slow

POLICY = {"privacy_unit": None, "budget": {"epsilon": 1}}


def append(caller, name):
    route = f"/v1/datasets/{name}/versions"
    return caller.http.post(route, data={"mode": "append"}, files={"file": b"n\n2\n"}).json()[
        "version"
    ]


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """After the backup, `early` and `late` got versions 2 and 3, and `lost` was made."""
    folder = tmp_path_factory.mktemp("numbers")
    with Service(folder / "old", job_workers=0) as old:
        curator, analyst = old.new_caller("curator"), old.new_caller("analyst")
        for name in ("early", "late"):
            upload(curator, name)
        curator.policies.set("late", **POLICY)
        curator.budgets.grant("late", analyst.name, epsilon=1)
        assert operate("backup", folder / "backup", data_dir=old.data_dir).startswith("ok")
        assert [append(curator, name) for name in ("early", "late") * 2] == [2, 2, 3, 3]
        curator.policies.set("late", **POLICY, columns={"n": {"hidden": True}})
        etag = curator.http.get("/v1/datasets/late/policy").headers["ETag"]
        upload(curator, "lost")
    assert operate("export-ledger", folder / "ledger", data_dir=old.data_dir).startswith("ok")
    assert operate("restore", folder / "backup", data_dir=folder / "restored").startswith("ok")
    return SimpleNamespace(folder=folder, curator=curator.name, analyst=analyst, etag=etag)


@pytest.fixture
def restored(past, tmp_path):
    shutil.copytree(past.folder / "restored", tmp_path / "data")
    with Service(tmp_path, job_workers=0) as service:
        yield service


def test_numbers_and_names_that_were_used_after_the_backup_are_not_used_again(past, restored):
    admin, route = restored.admin, "/v1/datasets/late/policy"
    before_the_ledger = append(admin, "early")
    assert before_the_ledger > 3
    admin.policies.set("late", **POLICY, columns={"n": {"bounds": [0, 9]}})
    assert admin.http.put(route, json=POLICY, headers={"If-Match": past.etag}).status_code == 412

    admin.operations.supply_ledger(past.folder / "ledger")

    assert (append(admin, "early"), append(admin, "late")) == (
        before_the_ledger + 1,
        before_the_ledger,
    )
    assert reserved(admin) == {"lost": past.curator}


def test_a_backup_that_is_restored_again_repeats_no_number(past, tmp_path):
    numbers = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        assert operate("restore", past.folder / "backup", data_dir=folder / "data").startswith("ok")
        with Service(folder, job_workers=0) as service:
            service.admin.operations.supply_ledger(past.folder / "ledger")
            numbers += [append(service.admin, "early") for _ in range(3)]
    assert numbers == sorted(set(numbers))


def test_a_number_is_not_given_out_before_the_clock_has_reached_it():
    wait_for_clock(ahead := clock_number() + 1)
    assert clock_number() >= ahead


def test_the_wording_of_the_log_decides_nothing(past, restored):
    admin, analyst = restored.admin, past.analyst
    admin.clients.revoke_key(analyst.name)
    admin.budgets.grant("late", analyst.name, epsilon=0.5)
    database = Database.open(Settings(data_dir=restored.data_dir))
    with database.write() as connection:
        connection.execute(update(access_events).values(detail=f"{past.curator} did it"))
    database.close()

    admin.operations.supply_ledger(past.folder / "ledger")

    revoked = {client["name"] for client in admin.clients.list() if client["revoked"]}
    assert revoked == {analyst.name}
    assert admin.budgets.get("late", analyst.name)["epsilon"] == 0.5
