"""One person's values must show in no log, state table or reply to an analyst or auditor."""

import pytest

from veilstat_client import InvalidRequest

TEXT, NUMBER = "zebra-marker", 7391582

QUERIES = [
    "SELECT name, COUNT(*) FROM {} GROUP BY name",
    "SELECT amount, user, COUNT(*) FROM {} GROUP BY amount, user",
    "SELECT UPPER(name), SUM(amount), MEDIAN(amount) FROM {} GROUP BY 1",
    "SELECT SUM(amount), AVG(amount), QUANTILE(amount, 0.9999) FROM {}",
    "SELECT COUNT(*) FROM {} WHERE 1 / (amount - amount) > 0",
    "SELECT COUNT(*) FROM {} WHERE CAST(name AS INTEGER) = 1",
    "SELECT MAX(amount) FROM {}",
    "SELECT name FROM {}",
]


def test_a_planted_value_shows_nowhere(service, curator, analyst, tmp_path):
    rows = [f"{user},common,{user % 9}" for user in range(3000)] + [f"9999,{TEXT},{NUMBER}"] * 500
    (file := tmp_path / "people.csv").write_text("\n".join(["user,name,amount", *rows]))
    name = curator.upload(file, policy={"privacy_unit": "user"})
    curator.budgets.grant(name, analyst.name, epsilon=100, delta=1e-8)

    # The owner's own requests, some refused in words that quote the value.
    file.write_text(f"user,name,amount\n{TEXT},x,1\n")
    with pytest.raises(InvalidRequest, match=TEXT):
        curator.datasets.add_version(name, file, mode="append")
    assert TEXT in curator.http.get(f"/v1/datasets/{name}/profile").text

    replies = []
    for sql in QUERIES:
        body = {"sql": sql.format(name), "epsilon": 5}
        replies += [
            analyst.http.post(f"/v1/{route}", json=body) for route in ("queries", "queries/plan")
        ]
    assert sum(reply.is_success for reply in replies) == 10
    for caller in (analyst, service.new_caller("auditor")):
        for route in ("", "/policy", "/versions", "/queries", "/ledger", "/budgets", "/profile"):
            replies.append(caller.http.get(f"/v1/datasets/{name}{route}"))
        replies += [caller.http.get(f"/v1/{route}") for route in ("access-log", "jobs", "datasets")]

    state = b"".join(path.read_bytes() for path in service.data_dir.glob("state.sqlite*"))
    for place in (service.log, *(reply.text for reply in replies)):
        assert TEXT not in place.lower()
        assert f":{NUMBER}" not in place
    assert TEXT.encode() not in state


def test_what_is_deleted_leaves_the_state_files_at_once(service, curator):
    def state():
        return b"".join(path.read_bytes() for path in service.data_dir.glob("state.sqlite*"))

    group, secret = "okapi-marker", bytes(range(101, 117))
    name = curator.upload({"k": [group] * 50}, policy={})
    curator.query(f"SELECT k, COUNT(*) FROM {name} GROUP BY k", epsilon=9)
    curator.http.post("/v1/masking-keys", json={"name": name, "secret": secret.hex()})
    assert group.encode() in state()
    curator.datasets.delete(name)
    assert group.encode() not in state()
    assert secret in state()
    curator.http.delete(f"/v1/masking-keys/{name}")
    assert secret not in state()
