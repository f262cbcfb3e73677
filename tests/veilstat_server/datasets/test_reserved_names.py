"""A deleted dataset's name, with its ledger and spending, stays with its owner."""

import pytest

from veilstat_client import NotFound


def upload(caller, name):
    return caller.http.post("/v1/datasets", data={"name": name}, files={"file": b"n\n1\n"})


def hand_on(caller, name, owner):
    return caller.http.put(f"/v1/reserved-names/{name}", json={"owner": owner.name}).status_code


def reserved(caller):
    names = caller.http.get("/v1/reserved-names").json()["names"]
    return {each["name"]: each["owner"] for each in names}


def test_another_curator_gets_the_name_only_from_the_admin(service, curator, analyst):
    admin, other = service.admin, service.new_caller("curator")
    name = curator.upload({"n": [1]}, policy={})
    curator.query(f"SELECT COUNT(*) FROM {name}", epsilon=0.25)
    while_in_use = upload(other, name).json()
    assert hand_on(admin, name, other) == 409
    curator.datasets.delete(name)

    assert upload(other, name).json() == while_in_use
    with pytest.raises(NotFound):
        other.budgets.list(name)
    assert (reserved(curator)[name], reserved(admin)[name]) == (curator.name, curator.name)
    assert not reserved(other)
    assert hand_on(curator, name, other) == 403
    assert hand_on(admin, name, analyst) == 422
    assert hand_on(admin, "never_used", other) == 404

    assert hand_on(admin, name, other) == 200
    assert upload(curator, name).status_code == 409
    assert upload(other, name).status_code == 201
    assert other.budgets.list(name)["total"]["epsilon_spent"] == 0.25
    assert name not in reserved(admin)


def test_a_client_that_is_made_again_does_not_inherit_names(service):
    admin, first = service.admin, service.new_caller("curator")
    first.datasets.delete(name := first.upload({"n": [1]}))
    admin.clients.delete(first.name)
    second = service.caller(first.name, admin.clients.create(first.name, role="curator")["key"])
    assert upload(second, name).status_code == 409
    assert reserved(admin)[name] is None
    assert upload(admin, name).status_code == 201


def test_the_command_line_lists_and_hands_on_names(service, curator):
    heir = service.new_caller("curator")
    curator.datasets.delete(name := curator.upload({"n": [1]}))
    service.admin.cli("datasets", "hand-on", name, heir.name)
    assert name in heir.cli("datasets", "reserved").stdout
