import json

import pytest

from veilstat_client import Conflict, Forbidden, InvalidRequest, Unauthorized


def test_a_key_is_kept_nowhere(service):
    caller = service.new_caller("analyst")
    assert caller.clients.me() == {"name": caller.name, "role": "analyst"}
    assert caller.key not in json.dumps(service.admin.clients.list()) + service.log
    for file in service.data_dir.glob("state.sqlite*"):
        assert caller.key.encode() not in file.read_bytes()


def test_rotating_and_revoking_shut_the_old_key_out_and_keep_the_budget(service, curator):
    first = service.new_caller("analyst")
    name = curator.upload({"x": [1]}, policy={})
    curator.budgets.grant(name, first.name, epsilon=1)
    first.query(f"SELECT COUNT(*) FROM {name}", epsilon=0.5)

    second = service.caller(first.name, first.clients.rotate_key(first.name)["key"])
    with pytest.raises(Unauthorized):
        first.clients.me()
    service.admin.cli("clients", "revoke", first.name)
    with pytest.raises(Unauthorized):
        second.clients.me()
    third = service.caller(first.name, service.admin.clients.rotate_key(first.name)["key"])
    assert third.budgets.get(name)["epsilon_spent"] == 0.5


def test_what_cannot_be_done_to_clients(service, curator, analyst):
    with pytest.raises(Forbidden):
        curator.clients.rotate_key(analyst.name)
    with pytest.raises(Conflict, match="exists"):
        service.admin.clients.create(analyst.name, role="curator")
    with pytest.raises(InvalidRequest):
        service.admin.clients.create("Not a name", role="analyst")
    for act in ("delete", "revoke_key", "rotate_key"):
        with pytest.raises(Conflict):
            getattr(service.admin.clients, act)("admin")


def test_a_curator_made_again_does_not_inherit_the_datasets(service):
    first = service.new_caller("curator")
    name = first.upload({"x": [1]})
    service.admin.clients.delete(first.name)
    created = service.admin.cli("clients", "create", first.name, "--role", "curator", "--json")
    assert service.caller(first.name, json.loads(created.stdout)["key"]).datasets.list() == []
    assert service.admin.datasets.get(name)["rows"] == 1


def test_a_name_that_is_refused_gets_the_rule_in_words(service):
    with pytest.raises(InvalidRequest, match=r"name: Use up to 63 lower-case letters"):
        service.admin.clients.create("Ana", role="analyst")


def test_a_short_admin_key_is_refused_and_not_shown(curator, tmp_path, monkeypatch):
    monkeypatch.setenv("VEILSTAT_ADMIN_KEY", "hunter2")
    refused = curator.cli("export-ledger", tmp_path / "ledger", "--data-dir", tmp_path, check=False)
    assert refused.stderr.startswith("VEILSTAT_ADMIN_KEY: Use at least 32 random characters")
    assert "hunter2" not in refused.stderr
