"""Awkward requests to the job routes end in a result or in a refusal that names the cause."""

import datetime as dt
import json
import math

import pyarrow as pa
import pytest
from pydantic import ValidationError

from veilstat.sdc.utility.schemas import UtilityRequest

ROWS = 40
AWKWARD = {
    "<script>": ["<script>", "=1+1", "", "x\0y"],
    "=1+1": [1.5, math.inf, -math.inf, 1e308],
    'a"b': [dt.date.min, dt.date.max, None, dt.date(2020, 2, 29)],
    "constant": [2**63 - 1] * 4,
}


@pytest.fixture(scope="module")
def dataset(curator):
    columns = {name: values * (ROWS // 4) for name, values in AWKWARD.items()}
    return curator.upload(columns | {"empty": pa.nulls(ROWS, pa.float64())}, policy={})


@pytest.fixture(scope="module")
def post(curator, dataset):
    def post(route, **body):
        return curator.http.post(
            f"/v1/datasets/{dataset}/{route}",
            content=json.dumps(body),
            headers={"Content-Type": "application/json", "Prefer": "wait=120"},
        ).json()

    return post


def test_each_exact_job_copes_with_awkward_columns(post, dataset):
    columns = [*AWKWARD, "empty"]
    jobs = [
        post("risk", quasi_identifiers=columns),
        post("utility", released=dataset),
        post("anonymize", steps=[{"method": "k_anonymize", "columns": columns, "k": 15}]),
        post("synthesize", method="logit"),
    ]
    assert [(job["status"], job["error"]) for job in jobs] == [("done", None)] * len(jobs)


def test_half_a_character_is_refused_wherever_it_stands(post, dataset):
    for hierarchies in ({"<script>": [["\ud83d", "*"]]}, {"\ud83d": [["a", "*"]]}):
        step = {"method": "generalize", "columns": ["<script>"], "level": 1}
        for refusal in (
            post("utility", released=dataset, hierarchies=hierarchies),
            post("anonymize", steps=[step | {"hierarchies": hierarchies}]),
        ):
            assert refusal["status"] == 422
            assert "half of a character" in refusal["detail"]


def test_a_code_length_past_any_code_is_refused(post):
    hierarchies = {"<script>": {"kind": "codes", "lengths": [2**63]}}
    step = {"method": "generalize", "columns": ["<script>"], "level": 1, "hierarchies": hierarchies}
    assert post("anonymize", steps=[step])["field"].endswith("lengths.0")


def test_a_risk_target_next_to_nothing_is_merely_out_of_reach(post):
    job = post("anonymize/search", quasi_identifiers=["<script>"], target={"risk": 5e-324})
    assert job["error_code"] in (None, "invalid_request")


@pytest.mark.parametrize("hierarchies", [{"age": [0] * 99}, dict.fromkeys(map(str, range(99)), 0)])
def test_checking_stops_at_the_first_bad_item_so_that_a_refusal_takes_little_memory(hierarchies):
    with pytest.raises(ValidationError) as refusal:
        UtilityRequest(released="other", hierarchies=hierarchies)
    assert refusal.value.error_count() == 1


def test_half_a_character_in_a_value_of_any_type_is_named_by_its_field(post):
    refusal = post("risk", quasi_identifiers=["x"], population_size=99, records=[{"x": "\ud83d"}])
    assert refusal["field"] == "records.0.x"
