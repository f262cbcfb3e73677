"""An owner buys a proposal and applies it, and analysts' answers stay true."""

import json

import numpy as np
import pytest

from veilstat_client import Forbidden, InvalidRequest, NotFound, PreconditionFailed

UNITS = 3000


def visits(units=UNITS):
    """Each customer has three visits."""
    random, rows = np.random.default_rng(0), 3 * units
    return {
        "customer": np.arange(rows) // 3,
        "email": [f"c{row // 3}@example.org" for row in range(rows)],
        "town": random.choice(["Aby", "Bole", None], rows).tolist(),
        "member": random.random(rows) < 0.5,
        "code": random.integers(1, 5, rows),
        "shop": random.integers(1000, 1040, rows),
        "spent": random.uniform(10, 100, rows),
        "nothing": np.zeros(rows),
        "age": random.integers(18, 90, rows),
        "secret": ["s"] * rows,
    }


STATED = {"age": {"bounds": [0, 100]}, "secret": {"hidden": True}}
RULES = {"privacy_unit": "customer", "columns": STATED}


@pytest.fixture
def dataset(curator):
    return curator.upload(visits(), policy=RULES)


def test_a_proposal_is_charged_once_and_adds_to_what_is_stated(curator, dataset):
    before = curator.policies.get(dataset)
    proposal = curator.policies.propose(dataset, epsilon=10)
    proposed = proposal["proposed"]
    assert proposed["max_rows_per_unit"] in (4, 8)
    assert proposed["bounds"].keys() == {"code", "shop", "spent"}
    assert proposed["bounds"]["spent"][1] in (128, 256)
    whole = {"town": ["Aby", "Bole", None], "member": [False, True], "code": [1, 2, 3, 4]}
    # Noise makes a whole list seem incomplete one time in fifty.
    assert proposed["values"]
    assert all(values == whole[name] for name, values in proposed["values"].items())
    gaps = {(gap["column"], gap["subject"]) for gap in proposal["not_proposed"]}
    assert gaps >= {("email", "values"), ("nothing", "bounds")}
    assert "secret" not in json.dumps([proposed, proposal["not_proposed"]])
    assert curator.policies.get(dataset) == before

    curator.policies.edit(
        dataset, lambda policy: policy | {"budget": {"epsilon": 50, "delta": 1e-3}}
    )
    with pytest.raises(PreconditionFailed):
        curator.policies.apply(dataset, proposal)
    again = curator.policies.propose(dataset, epsilon=10)
    assert (again["replayed"], again["charged"]["epsilon"], again["proposed"]) == (
        True,
        0,
        proposed,
    )
    assert curator.budgets.list(dataset)["total"]["epsilon_spent"] == 10

    curator.policies.apply(dataset, again)
    after = curator.policies.get(dataset)
    assert after == again["policy"]
    assert (after["budget"]["epsilon"], after["max_rows_per_unit"]) == (50, None)
    assert {name: after["columns"][name] for name in STATED} == before["columns"]
    assert after["columns"]["spent"]["bounds"] is None
    assert after["columns"]["spent"]["proposed_bounds"] == proposed["bounds"]["spent"]


def test_the_command_shows_a_proposal_and_later_edits_keep_it(curator, dataset):
    options = ["policy", "propose", dataset, "-e", 10, "--columns", "spent,email"]
    shown = curator.cli(*options).stdout
    assert "Could not propose values for 'email'. No value has a noisy count of" in shown
    assert "A stored answer: free." in curator.cli(*options, "--apply").stdout
    shown = curator.cli("policy", "set", dataset, "--hide", "email").stdout
    assert "proposed_bounds" in shown
    assert "proposed_max_rows_per_unit" in shown


def test_a_list_that_misses_many_is_not_proposed(curator):
    table = {"job": ["clerk"] * 3000 + [f"job {number}" for number in range(200)]}
    proposal = curator.policies.propose(curator.upload(table, policy={}), epsilon=5)
    assert proposal["proposed"]["values"] == {}
    assert "seem to have rare values" in proposal["not_proposed"][0]["reason"]


def test_a_value_that_no_policy_can_hold_is_not_proposed(curator):
    name = curator.upload({"essay": ["a" * 10_001] * 100 + ["b"] * 100}, policy={})
    proposal = curator.policies.propose(name, epsilon=10)
    assert proposal["proposed"]["values"] == {}


def test_bounds_alone_need_no_delta(curator):
    name = curator.upload(visits(), policy=RULES | {"budget": {"epsilon": 10}})
    with pytest.raises(InvalidRequest, match="need a delta"):
        curator.policies.propose(name, epsilon=5)
    proposal = curator.policies.propose(name, epsilon=5, mechanism="laplace", values=False)
    assert proposal["charged"] == {"epsilon": 5, "delta": 0}
    assert "spent" in proposal["proposed"]["bounds"]


def test_refusals_are_free(curator, analyst, dataset):
    with pytest.raises(NotFound):
        analyst.policies.propose(dataset, epsilon=1)
    curator.budgets.grant(dataset, analyst.name, epsilon=5, delta=1e-6)
    with pytest.raises(Forbidden):
        analyst.policies.propose(dataset, epsilon=1)
    for column, cause in [("secret", "no column"), ("customer", "nothing to propose")]:
        with pytest.raises(InvalidRequest, match=cause):
            curator.policies.propose(dataset, epsilon=1, columns=[column])
    assert curator.budgets.list(dataset)["total"]["epsilon_spent"] == 0
    stated = curator.upload({"x": [1.5]}, policy={"columns": {"x": {"bounds": [0, 2]}}})
    with pytest.raises(InvalidRequest, match="already states"):
        curator.policies.propose(stated, epsilon=1)


@pytest.mark.parametrize(("high", "is_open"), [(1, False), (1e-4, True)])
def test_proposals_that_are_far_too_low_clamp_and_cap_nothing(curator, high, is_open):
    table = visits(20_000)
    columns = {"shop": {"values": list(range(1000, 1040))}, "spent": {"proposed_bounds": [0, high]}}
    rules = {"privacy_unit": "customer", "proposed_max_rows_per_unit": 1, "columns": columns}
    name = curator.upload(table, policy=rules)
    answer = curator.query(f"SELECT shop, SUM(spent) AS s FROM {name} GROUP BY shop", epsilon=20)
    assert (answer.body["bounds"], answer.body["caps"]) == ([], [])
    if is_open:
        assert {row["s"][1] for row in answer.intervals} == {None}
    else:
        truth = np.bincount(table["shop"] - 1000, table["spent"])
        assert np.median(np.abs([row["s"] for row in answer.rows] / truth - 1)) < 0.02


@pytest.mark.parametrize(("unit", "outside"), [(None, 900), ("u", 300)])
def test_an_answer_measures_what_a_proposed_list_misses(curator, analyst, unit, outside):
    table = {"u": np.arange(3000) // 3, "town": ["Aby"] * 2100 + ["New"] * 600 + [None] * 300}
    rules = {"privacy_unit": unit, "columns": {"town": {"proposed_values": ["Aby", "Bole"]}}}
    name = curator.upload(table, policy=rules)
    curator.budgets.grant(name, analyst.name, epsilon=500, delta=1e-6)

    def ask(where="", **options):
        sql = f"SELECT town, COUNT(*) FROM {name} {where} GROUP BY town"
        answer = analyst.query(sql, epsilon=100, **options)
        return answer, [row["town"] for row in answer.rows]

    answer, towns = ask()
    assert (towns, answer.charged["delta"]) == (["Aby", "Bole"], 0)
    assert answer.body["threshold"] == pytest.approx(outside, abs=5)
    assert "Groups are missing" in answer.notes[0]
    assert sum(part["share"] for part in answer.body["split"]) == pytest.approx(1)
    assert ask("WHERE u < 700")[0].body["threshold"] <= 5
    assert ask(select_groups=True)[1] == ["Aby", "New", None]
    assert ask("WHERE town IN ('New')")[1] == ["New"]


def test_a_policy_with_no_proposals_reads_as_it_did(curator, dataset):
    assert "proposed" not in json.dumps(curator.policies.get(dataset))


def test_a_column_that_is_mostly_missing_gets_bounds(curator):
    rows = np.arange(200 * 100)
    table = {"customer": rows // 100, "refund": np.where(rows % 100, np.nan, 50.0)}
    name = curator.upload(table, policy={"privacy_unit": "customer", "max_rows_per_unit": 100})
    proposal = curator.policies.propose(name, epsilon=1, mechanism="laplace", values=False)
    low, high = proposal["proposed"]["bounds"]["refund"]
    assert low <= 50 <= high
