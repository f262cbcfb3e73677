"""One person's values show in no log, metric, job record or reply to an analyst or auditor.

The owner alone gets them, in what an exact job found or why it failed, until they are erased.
"""

import re
import sqlite3
from contextlib import closing, suppress

import pytest

from veilstat_client import InvalidRequest, JobFailed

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


def state_files(service):
    return b"".join(path.read_bytes() for path in service.data_dir.glob("state.sqlite*"))


def job_records(service, jobs):
    with closing(sqlite3.connect(service.data_dir / "state.sqlite")) as state:
        state.row_factory = sqlite3.Row
        find = "SELECT * FROM jobs JOIN job_sources ON job_id = id WHERE id = ?"
        return [dict(state.execute(find, [job.id]).fetchone()) for job in jobs]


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

    metrics = service.admin.operations.metrics()
    assert name in metrics
    for place in (service.log, metrics, *(reply.text for reply in replies)):
        assert TEXT not in place.lower()
        assert not re.search(rf"(?<![\w.]){NUMBER}\b", place)
    assert TEXT.encode() not in state_files(service)


def test_jobs_keep_a_planted_value_for_its_owner_alone(service, curator, analyst):
    text, people = "tapir-marker", range(300)
    table = {
        "user": [*people, 9999],
        "name": ["common"] * 300 + [text],
        "amount": [user % 9 for user in people] + [NUMBER],
        "lat": [0.5] * 301,
        "lon": [0.5] * 301,
    }
    name = curator.upload(table, policy={"privacy_unit": "user"})
    curator.budgets.grant(name, analyst.name, epsilon=100, delta=1e-8)
    area = {"latitude": "lat", "longitude": "lon", "bbox": [0, 0, 1, 1], "grid": [2, 2]}
    paid = [
        analyst.synthesis.run(name, method="dp", columns=["name", "amount"], rows=50, epsilon=5),
        analyst.geo.heatmap(name, **area, epsilon=1),
        analyst.tables.release(name, tables=[["name"]], epsilon=1),
    ]
    hierarchies = {"name": [["common", "any"]]}
    exact = [
        curator.risk.assess(name, ["name", "amount"]),
        *(
            curator.anonymization.run(name, [step | {"columns": ["name"]}])
            for step in (
                {"method": "tokenize"},
                {"method": "encrypt", "alphabet": "cmno"},
                {"method": "generalize", "hierarchies": hierarchies},
            )
        ),
    ]
    for job in (*paid, *exact):
        with suppress(JobFailed):
            job.wait()
    assert [job.status for job in (*paid, *exact)] == ["done"] * 5 + ["failed"] * 2
    assert text in exact[-1].state["error"]  # the value that the hierarchy lacks

    seen_by_others = [service.log, service.admin.operations.metrics()]
    seen_by_others += [job.read(file).decode("latin-1") for job in paid for file in job.files]
    for caller in (analyst, service.new_caller("auditor"), service.new_caller("curator")):
        routes = ["jobs", "access-log", *(f"jobs/{job.id}" for job in (*paid, *exact))]
        seen_by_others += [caller.http.get(f"/v1/{route}").text for route in routes]
    outcomes_left_out = [row | {"result": "", "error": ""} for row in job_records(service, exact)]
    for place in (*seen_by_others, *map(str, job_records(service, paid) + outcomes_left_out)):
        assert text not in place
        assert not re.search(rf"(?<![\w.]){NUMBER}\b", place)

    curator.datasets.erase(name, 9999)
    assert text.encode() not in state_files(service)


def test_what_is_deleted_leaves_the_state_files_at_once(service, curator):
    group, secret = "okapi-marker", bytes(range(101, 117))
    name = curator.upload({"k": [group] * 50}, policy={})
    curator.query(f"SELECT k, COUNT(*) FROM {name} GROUP BY k", epsilon=9)
    curator.http.post("/v1/masking-keys", json={"name": name, "secret": secret.hex()})
    assert group.encode() in state_files(service)
    curator.datasets.delete(name)
    assert group.encode() not in state_files(service)
    assert secret in state_files(service)
    curator.http.delete(f"/v1/masking-keys/{name}")
    assert secret not in state_files(service)
