"""The limit on an answer's cells, clients' quotas, and deleting what was paid for."""

import json
from contextlib import closing

import pytest
from sqlalchemy import true

from tests.veilstat_server.releases.test_holding import MAP, shared_with
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest
from veilstat_client import Conflict, Forbidden, Gone, InvalidRequest, NotFound, QuotaExceeded
from veilstat_server.auth.access import authenticate
from veilstat_server.datasets.catalog import find_dataset
from veilstat_server.db.database import Database
from veilstat_server.releases import deletion
from veilstat_server.releases.source import find_source
from veilstat_server.releases.stored_answers import sweep_answers
from veilstat_server.settings import Settings

pytestmark = pytest.mark.slow


@pytest.fixture
def payer(service):
    return service.new_caller("analyst")


@pytest.fixture
def name(curator, payer):
    return shared_with(curator, payer, None)


def histogram(caller, name, buckets, **options):
    sql = f"SELECT WIDTH_BUCKET(x, 0, 1, {buckets}) AS b, COUNT(*) AS n FROM {name} GROUP BY 1"
    return caller.query(sql, epsilon=0.25, **options)


def answer_files(service, answer):
    return list(service.data_dir.glob(f"answers/*/{answer.body['id']}*"))


@pytest.mark.parametrize(
    "results",
    [
        ", ".join(f"COUNT(*) * {n} AS c{n}" for n in range(100)),
        f"COUNT(*) AS {'n' * 5000}",
        f"COUNT(*), '{'a' * 9000}' AS text",
    ],
    ids=["many results", "a long name", "a long text"],
)
def test_an_answer_of_too_many_cells_is_refused_free(payer, name, results):
    sql = f"SELECT {results} FROM {name} GROUP BY WIDTH_BUCKET(x, 0, 1, 9000)"
    for ask in (payer.query, payer.queries.plan, payer.rehearsal.query):
        with pytest.raises(InvalidRequest, match=r"500,000 cells.*MAX_ANSWER_CELLS"):
            ask(sql, epsilon=1e-6)
    assert payer.budgets.get(name)["epsilon_spent"] == 0
    assert payer.queries.plan(f"{sql} LIMIT 10", epsilon=1e-6)["affordable"]


def test_selected_groups_are_cut_to_the_limit_and_not_refused(service, curator):
    name = curator.upload({"k": [1]}, policy={})
    request = QueryRequest(sql=f"SELECT k, COUNT(*) FROM {name} GROUP BY k", epsilon=1)
    with (
        closing(Database.open(Settings(data_dir=service.data_dir))) as database,
        database.read() as connection,
    ):
        policy = find_source(connection, authenticate(database, curator.key), name, None).policy
    design = prepare(request, max_cells=5)[1](policy)
    assert (design.most_groups, design.most_cells) == (2, 4)


def test_a_quota_refuses_from_the_request_alone_and_free(service, curator, payer, name):
    route = f"/v1/datasets/{name}"
    curator.budgets.grant(name, payer.name, epsilon=100, delta=1e-6)
    service.admin.clients.set_quota(payer.name, 10**8)
    for path, body in (
        ("heatmaps", MAP | {"grid": [2048, 1024]}),
        ("synthesize", {"method": "dp", "rows": 10**7, "epsilon": 1e-6}),
    ):
        refusal = payer.http.post(f"{route}/{path}", json=body)
        assert (refusal.status_code, refusal.json()["code"]) == (403, "quota_exceeded")
    assert payer.budgets.get(name)["epsilon_spent"] == 0

    histogram(curator, name, 2000)
    first = histogram(payer, name, 2000)
    [file] = answer_files(service, first)
    used = file.stat().st_size
    assert service.admin.clients.set_quota(payer.name, used)["used_bytes"] == used
    with pytest.raises(QuotaExceeded, match="Nothing was charged"):
        histogram(payer, name, 2)
    assert histogram(payer, name, 2000).rows == first.rows
    assert payer.budgets.get(name)["epsilon_spent"] == 0.25

    curator.results.delete(name, first.body["id"])
    assert histogram(payer, name, 2).rows
    assert service.admin.clients.set_quota(payer.name, None)["limit_bytes"] == 2**30
    curator.datasets.delete(name)
    assert payer.clients.quota()["used_bytes"] == 0


@pytest.mark.parametrize("buckets", [2, 2000])
def test_a_deleted_answer_keeps_its_charge_and_a_repeat_costs_again(
    service, curator, payer, name, buckets
):
    first = histogram(payer, name, buckets, idempotency_key="first")
    answer_id, ledger = first.body["id"], list(curator.budgets.ledger(name))
    free = {"replayed": True, "charged": {"epsilon": 0, "delta": 0}}
    assert payer.queries.get(answer_id).body == first.body | free
    [listed] = curator.results.list(name, client=payer.name)
    assert (listed["id"], listed["bytes"]) == (answer_id, payer.clients.quota()["used_bytes"])
    with pytest.raises(Forbidden):
        payer.results.delete(name, answer_id)

    assert curator.results.delete(name, answer_id) == {"deleted": 1}
    assert (list(curator.results.list(name)), answer_files(service, first)) == ([], [])
    assert list(curator.budgets.ledger(name)) == ledger
    with pytest.raises(Gone):
        payer.queries.get(answer_id)
    with pytest.raises(Gone):
        histogram(payer, name, buckets, idempotency_key="first")
    assert not histogram(payer, name, buckets).replayed
    assert payer.budgets.get(name)["epsilon_spent"] == 0.5


@pytest.mark.parametrize("route", ["jobs", "results"])
def test_the_owner_deletes_an_analysts_paid_job(service, curator, payer, name, route):
    def ask(key):
        headers = {"Idempotency-Key": key, "Prefer": "wait=200"}
        return payer.http.post(f"/v1/datasets/{name}/heatmaps", json=MAP, headers=headers)

    job_id = ask("first").json()["id"]
    folder = service.data_dir / "jobs" / "results" / job_id
    files = sum(file.stat().st_size for file in folder.iterdir())
    assert files < payer.clients.quota()["used_bytes"] < files + 5000
    with pytest.raises(Conflict):
        payer.jobs.delete(job_id)
    with pytest.raises(NotFound):
        service.new_caller("curator").jobs.delete(job_id)

    curator.jobs.delete(job_id) if route == "jobs" else curator.results.delete(name, job_id)
    assert (folder.exists(), payer.clients.quota()["used_bytes"]) == (False, 0)
    assert ask("first").status_code == 410
    assert ask("second").json()["id"] != job_id
    assert payer.budgets.get(name)["epsilon_spent"] == 2 * MAP["epsilon"]


def test_pruning_takes_only_what_it_names(service, curator, payer, name):
    own = histogram(curator, name, 2000)
    for buckets in (1, 2):
        histogram(payer, name, buckets)
    assert curator.results.prune(name, older_than_days=1) == {"deleted": 0}
    assert curator.results.prune(name, older_than_days=0, client="nobody") == {"deleted": 0}
    options = ("--client", payer.name, "--older-than-days", 0, "--yes", "--json")
    assert json.loads(curator.cli("results", "prune", name, *options).stdout) == {"deleted": 2}
    assert [result["id"] for result in curator.results.list(name)] == [own.body["id"]]

    [kept] = answer_files(service, own)
    (orphan := kept.with_stem("0" * 32)).write_text("{}")
    settings = Settings(data_dir=service.data_dir)
    with closing(Database.open(settings)) as database:
        sweep_answers(database, settings)
    assert (kept.exists(), orphan.exists()) == (True, False)
    curator.datasets.delete(name)
    assert not kept.parent.exists()


def test_results_are_deleted_in_short_transactions(service, curator, payer, name, monkeypatch):
    monkeypatch.setattr(deletion, "_BATCH_ROWS", 2)
    for caller in (curator, payer, payer, curator, payer):
        histogram(caller, name, 2, fresh=True)
    settings = Settings(data_dir=service.data_dir)
    with closing(Database.open(settings)) as database:
        owner = authenticate(database, curator.key)
        with database.read() as connection:
            dataset = find_dataset(connection, name)
        assert deletion.delete_results(database, settings, owner, dataset, true()) == 5
    events = curator.budgets.access_log(dataset=name)
    assert sum(event["action"] == "delete_results" for event in events) == 3
    assert payer.clients.quota()["used_bytes"] == 0
