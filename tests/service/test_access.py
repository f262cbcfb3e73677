"""Every route of the OpenAPI document, called by every kind of caller.

A new route fails here until ACCESS says who may call it.
"""

import json
import re
from dataclasses import dataclass, field

import httpx
import pytest

from tests.support.service import Service

ADMIN = {"admin"}
OWNER = ADMIN | {"owner"}
CURATORS = OWNER | {"other_curator"}
OVERSEERS = OWNER | {"auditor"}
PAYERS = OWNER | {"analyst"}
INSIDERS = OVERSEERS | PAYERS
CLIENTS = CURATORS | INSIDERS | {"other_analyst"}
EVERYBODY = CLIENTS | {"device", "wrong_key", "no_key"}

CSV = b"user,age,lat,lon,at\n" + b"".join(
    b"%d,%d,0.%d,0.5,2024-01-01 1%d:00\n" % (n // 2, 20 + n % 7, n + 10, n % 9) for n in range(60)
)
GPX = b'<gpx><trk><trkseg><trkpt lat="1" lon="1"><time>2024-01-01T00:00:00Z</time></trkpt></trkseg></trk></gpx>'  # noqa: E501
AREA = {"type": "Polygon", "coordinates": [[[0, 0], [0.3, 0], [0.3, 0.3], [0, 0]]]}
MAP = {"latitude": "lat", "longitude": "lon", "bbox": [0, 0, 1, 1], "grid": [8, 8], "epsilon": 0.01}
TRACKS = MAP | {"time": {"column": "at"}, "tracks": 5}
QUERY = {"sql": "SELECT COUNT(*) FROM people", "epsilon": 0.01}
POLICY = {"privacy_unit": "user", "budget": {"epsilon": 100, "delta": 1e-4}}
STEPS = {"steps": [{"method": "suppress", "columns": ["age"], "k": 2}]}
RAPPOR = {"k": 8, "h": 1, "m": 1, "p": 0.25, "q": 0.75, "f": 0.5}


@dataclass
class Rule:
    allowed: set[str]
    body: dict | None = None
    file: bytes | None = None
    """With a file, `body` holds the form's other fields."""
    path: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)


# In the order of calling, so that deletions come last.
ACCESS = {
    "check_liveness": Rule(EVERYBODY),
    "check_readiness": Rule(EVERYBODY),
    "get_sign_on": Rule(EVERYBODY),
    "exchange_grant": Rule(EVERYBODY, {"grant_type": "refresh_token"}),
    "admit_newcomers": Rule(ADMIN),
    "get_identity": Rule(CLIENTS),
    "explain_budget": Rule(CLIENTS, query={"epsilon": 1}),
    "list_clients": Rule(ADMIN),
    "create_client": Rule(ADMIN, {"name": "new", "role": "admin"}),
    "get_metrics": Rule(ADMIN | {"auditor"}),
    "get_hold": Rule(ADMIN | {"auditor"}),
    "supply_ledger": Rule(ADMIN, {}, b"{}"),
    "settle_dataset": Rule(ADMIN, {"epsilon": 1, "delta": 0}),
    "lift_hold": Rule(ADMIN),
    "get_access_log": Rule(CURATORS | OVERSEERS),
    "create_dataset": Rule(CURATORS, {"name": "new"}, CSV),
    "upload_tracks": Rule(CURATORS, {"name": "tracks", "unit": "a"}, GPX),
    "register_table": Rule(ADMIN, {"name": "people", "table": "census.people"}),
    "refresh_table": Rule(ADMIN),
    "list_datasets": Rule(CLIENTS),
    "get_dataset": Rule(INSIDERS),
    "list_versions": Rule(INSIDERS),
    "get_public_rows": Rule(INSIDERS),
    "get_profile": Rule(OWNER),
    "get_description": Rule(OWNER),
    "correct_description": Rule(OWNER, {"columns": {"age": {"scale": "quantity"}}}),
    "preview_recipe": Rule(OWNER, STEPS),
    "add_version": Rule(OWNER, {"mode": "append"}, CSV),
    "preview_file": Rule(CURATORS, {}, CSV),
    "preview_version": Rule(OWNER, {"mode": "append"}, CSV),
    "get_options": Rule(OWNER),
    "undo_append": Rule(OWNER, path={"version": "2"}),
    "get_policy": Rule(INSIDERS),
    "set_policy": Rule(OWNER, POLICY),
    "propose_policy": Rule(OWNER, {"epsilon": 0.01}),
    "get_budget": Rule(INSIDERS),
    "set_budget": Rule(OWNER, {"epsilon": 9, "delta": 1e-6}),
    "list_budgets": Rule(OVERSEERS),
    "get_ledger": Rule(OVERSEERS),
    "get_quota": Rule(ADMIN, path={"name": "new"}),
    "set_quota": Rule(ADMIN, {"limit_bytes": 1000}, path={"name": "new"}),
    "list_results": Rule(OWNER),
    "run_query": Rule(PAYERS, QUERY),
    "plan_query": Rule(PAYERS, QUERY),
    "get_answer": Rule({"analyst"}),
    "list_queries": Rule(INSIDERS),
    "make_up_rows": Rule(PAYERS),
    "rehearse_query": Rule(PAYERS, QUERY),
    "release_tables": Rule(PAYERS, {"tables": [[]], "epsilon": 0.1}),
    "plan_tables": Rule(PAYERS, {"tables": [[]], "epsilon": 0.1}),
    "release_heatmap": Rule(PAYERS, MAP),
    "check_heatmap": Rule(OWNER, MAP),
    "score_heatmap": Rule(OWNER, MAP),
    "audit_heatmap": Rule(OWNER, MAP | {"censor": AREA}),
    "compare_heatmaps": Rule(
        OWNER, MAP | {"a": {}, "b": {"where": [{"column": "age", "value": 20}]}}
    ),
    "release_tracks": Rule(PAYERS, TRACKS),
    "score_tracks": Rule(OWNER, {"job": "{tracks}"}),
    "assess_dataset_risk": Rule(OWNER, {"quasi_identifiers": ["age"]}),
    "assess_file_risk": Rule(CLIENTS, {"spec": json.dumps({"quasi_identifiers": ["age"]})}, CSV),
    "measure_utility": Rule(OWNER, {"released": "people"}),
    "anonymize_dataset": Rule(OWNER, STEPS),
    "search_recipes": Rule(OWNER, {"quasi_identifiers": ["age"], "target": {"k": 2}}),
    "create_masking_key": Rule(CURATORS, {"name": "people"}),
    "list_masking_keys": Rule(CURATORS),
    "reverse_values": Rule(OWNER, {"method": "encrypt", "key": "people", "values": ["12345678"]}),
    "save_recipe": Rule(CURATORS, STEPS),
    "get_recipe": Rule(CURATORS),
    "list_recipes": Rule(CURATORS),
    "synthesize_dataset": Rule(OWNER, {"columns": ["age"]}),
    "audit_synthesis": Rule(OWNER, {"job": "{synthesis}"}),
    "list_file_records": Rule(CURATORS),
    "get_file_record": Rule(OWNER, path={"id": "{file}"}),
    "list_jobs": Rule(CLIENTS),
    "get_job": Rule(OWNER),
    "download_job_file": Rule(OWNER, path={"name": "report.html"}),
    "cancel_job": Rule(OWNER),
    "create_collection": Rule(CURATORS, {"name": "new", "epsilon": 1, "values": ["a", "b"]}),
    "import_params": Rule(CURATORS, {"name": "imported"}, b"k,h,m,p,q,f\n8,1,1,0.25,0.75,0.5\n"),
    "plan_collection": Rule(CLIENTS, {"margin": 0.01, "epsilon": 1, "values": ["a", "b"]}),
    "list_collections": Rule(CLIENTS),
    "get_collection": Rule(OWNER),
    "get_collection_config": Rule(OWNER | {"device"}),
    "add_reports": Rule(OWNER | {"device"}, {"cohorts": [0], "bits": ["0f"]}),
    "import_reports": Rule(OWNER, {"kind": "counts"}, b"1,0,0,0,0,1,1,1,1\n"),
    "estimate_shares": Rule(OWNER, {"candidates": ["a"]}),
    "estimate_series": Rule(OWNER, {"candidates": ["a"]}),
    "estimate_from_map": Rule(OWNER, {}, b"a,1\n"),
    "map_locations": Rule(OWNER, {}, path={"name": "places"}),
    "export_params": Rule(OWNER),
    "export_counts": Rule(OWNER),
    "export_map": Rule(OWNER, {"candidates": ["a"]}),
    "change_collection": Rule(OWNER, {}),
    "rotate_report_key": Rule(OWNER, {}),
    "rotate_ticket_key": Rule(OWNER),
    "drop_window": Rule(OWNER, path={"at": "{reported}"}),
    "delete_collection": Rule(OWNER),
    "delete_job": Rule(OWNER),
    "delete_result": Rule(OWNER),
    "delete_results": Rule(OWNER, query={"older_than_days": 0}),
    "delete_recipe": Rule(CURATORS),
    "delete_masking_key": Rule(CURATORS),
    "erase_units": Rule(OWNER, {"units": [1]}),
    "delete_version": Rule(OWNER),
    "delete_earlier_versions": Rule(OWNER, query={"before": 2}),
    "withdraw_budget": Rule(OWNER),
    "delete_dataset": Rule(OWNER),
    "list_reserved_names": Rule(CURATORS),
    "hand_on_name": Rule(ADMIN, {"owner": "admin"}),
    "set_role": Rule(ADMIN, {"role": "analyst"}, path={"name": "new"}),
    "enable_client": Rule(ADMIN, path={"name": "new"}),
    "rotate_key": Rule(ADMIN, path={"name": "new"}),
    "revoke_key": Rule(ADMIN, path={"name": "new"}),
    "delete_client": Rule(ADMIN, path={"name": "new"}),
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Everything is called `people`, and belongs to `owner`. `analyst` holds a budget on it."""
    with Service(tmp_path_factory.mktemp("access")) as service:
        names = CLIENTS - ADMIN - {"owner"}
        callers = {name: service.new_caller(name.removeprefix("other_")) for name in names}
        owner, analyst = service.new_caller("curator"), callers["analyst"]
        (file := service.folder / "people.csv").write_bytes(CSV)
        owner.datasets.upload("people", file)
        owner.policies.set("people", **POLICY)
        owner.budgets.grant("people", analyst.name, epsilon=9)

        def finished(route, body):
            reply = owner.http.post(route, json=body, headers={"Prefer": "wait=200"}).json()
            assert reply["status"] == "done"
            return reply["id"]

        dp = {"method": "dp", "epsilon": 1, "columns": ["age"], "rows": 10}
        collection = {"name": "people", "mechanism": "rappor", "rappor": RAPPOR}
        ids = {
            "answer": analyst.query(**QUERY).body["id"],
            "job": finished("/v1/datasets/people/risk", {"quasi_identifiers": ["age"]}),
            "synthesis": finished("/v1/datasets/people/synthesize", dp),
            "tracks": finished("/v1/datasets/people/tracks", TRACKS),
            "file": finished("/v1/datasets/people/anonymize", STEPS),
            "analyst": analyst.name,
        }
        grid = {"bbox": [0, 0, 1, 1], "columns": 2, "rows": 2}
        owner.http.post("/v1/collections", json={"name": "places", "epsilon": 1, "grid": grid})
        keys = {name: caller.key for name, caller in callers.items()} | {
            "owner": owner.key,
            "admin": service.admin.key,
            "device": owner.http.post("/v1/collections", json=collection).json()["report_key"],
            "wrong_key": "vs_wrong",
            "no_key": None,
        }
        owner.collections.add_reports("people", {"cohorts": [0], "bits": ["0f"]})
        ids["reported"] = owner.collections.estimates("people", candidates=["a"])["start"]
        with httpx.Client(base_url=service.url, timeout=120) as http:
            yield http, keys, ids


def operations(http):
    paths = http.get("/openapi.json").json()["paths"]
    return {o["operationId"]: (m, path) for path, item in paths.items() for m, o in item.items()}


def test_every_route_has_a_rule(world):
    assert operations(world[0]).keys() == ACCESS.keys()


def test_each_route_admits_just_those_that_its_rule_names(world):
    http, keys, ids = world
    routes, faults = operations(http), []
    for operation, rule in ACCESS.items():
        method, path = routes[operation]
        id_ = ids["job" if path.startswith("/v1/jobs") else "answer"]
        parts = {"name": "people", "client": ids["analyst"], "version": 1, "id": id_}
        parts |= {name: part.format(**ids) for name, part in rule.path.items()}
        body = json.loads(re.sub(r"{(\w+)}", lambda name: ids[name[1]], json.dumps(rule.body)))
        content = {"data": body, "files": {"file": rule.file}} if rule.file else {"json": body}
        # The owner goes first among those allowed, and a deletion can succeed only once.
        admitted = sorted(rule.allowed, key=lambda caller: caller != "owner")
        for caller in [
            *sorted(EVERYBODY - rule.allowed),
            *admitted[: 1 if method == "delete" else None],
        ]:
            headers = {"Authorization": f"Bearer {keys[caller]}"} if keys[caller] else {}
            reply = http.request(
                method, path.format(**parts), headers=headers, params=rule.query, **content
            )
            if caller in rule.allowed:
                is_right = reply.is_success or reply.status_code == 409
            else:
                is_right = reply.status_code in ((403, 404) if caller in CLIENTS else (401,))
            if not is_right:
                faults.append(f"{operation} by {caller}: {reply.status_code} {reply.text:.200}")
    assert not faults, "\n".join(faults)


def test_a_stranger_cannot_tell_a_dataset_from_none(service, curator, analyst):
    name = curator.upload({"x": [1]}, policy={})
    real, unreal = (analyst.http.get(f"/v1/datasets/{n}/policy") for n in (name, "nothing"))
    assert (real.status_code, real.text.replace(name, "nothing")) == (404, unreal.text)


def test_a_stranger_is_refused_before_the_body_is_looked_at(service):
    reply = httpx.post(f"{service.url}/v1/queries", content=b"{")
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
