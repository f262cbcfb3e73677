"""Versions that add columns or widen types."""

from datetime import datetime

import pytest

from veilstat.core.errors import Conflict as ServerConflict
from veilstat.ingest.options import ReadOptions
from veilstat.privacy.policy import Rules
from veilstat_client import InvalidRequest
from veilstat_server.datasets import uploads
from veilstat_server.datasets.catalog import find_dataset
from veilstat_server.datasets.column_changes import restored_policy

PEOPLE = "user,n,secret\n" + "".join(f"{user},{user % 3},1\n" for user in range(60))


@pytest.fixture
def people(curator, analyst, sheet):
    data = sheet(PEOPLE)
    columns = {"n": {"values": [0, 1, 2]}, "secret": {"hidden": True}}
    data.set_policy("user", max_rows_per_unit=1, columns=columns)
    curator.budgets.grant(data.name, analyst.name, epsilon=900)
    return data


def count(caller, data, where="true", **options):
    """At this epsilon, noise changes a count less than once in 10^20 times."""
    sql = f"SELECT COUNT(*) AS n FROM {data.name} WHERE {where}"
    return caller.queries.run(sql, epsilon=50, **options).rows[0]["n"]


def test_an_analyst_learns_nothing_of_a_new_column_or_of_a_hidden_ones_type(
    curator, analyst, people
):
    def view():
        routes = ["/policy", f"/budgets/{analyst.name}", "/made-up-rows"]
        replies = [analyst.http.get(people.route + route) for route in routes]
        assert all(reply.is_success for reply in replies)
        with pytest.raises(InvalidRequest) as refusal:
            count(analyst, people, "hiv = 1")
        pages = [(reply.text, reply.headers.get("etag")) for reply in replies]
        columns = analyst.datasets.get(people.name)["columns"]
        return pages, columns, str(refusal.value), count(analyst, people, version=1)

    count(analyst, people, version=1)
    before, original = view(), curator.policies.get(people.name)
    reply = people.add("hiv,user,n,secret\n1,60,0,0.5\n", types={"secret": "number"}).json()
    assert "hidden from analysts until the policy names it" in reply["reading"]["notes"][1]
    assert view() == before

    present = curator.policies.get(people.name)
    assert present["columns"]["hiv"]["hidden"]
    assert present.etag != original.etag
    for policy in (present, original):
        assert curator.policies.set(people.name, **policy)["columns"]["hiv"]["hidden"]
        assert view() == before
    assert count(analyst, people) == 61


def test_a_column_that_the_policy_names_can_be_queried_in_every_version(curator, analyst, people):
    people.add("user,n,secret,a,b\n" + "".join(f"{user},0,1,x,y\n" for user in range(60, 70)))
    curator.cli("policy", "set", people.name, "--show", "b")
    people.set_policy("user", max_rows_per_unit=1, columns={"secret": {"hidden": True}})
    seen = [column["name"] for column in analyst.datasets.get(people.name)["columns"]]
    assert seen == ["user", "n", "b"]
    assert count(analyst, people, "b = 'y'") == 10
    assert count(analyst, people, "b IS NULL", version=1) == 60
    assert people.rows(1)[0] == (0, 0, 1)
    assert "lacks 'a', 'b'" in people.add(PEOPLE).json()["detail"]


def test_a_new_columns_type_must_not_rest_on_a_few_people(curator, people):
    people.add("user,n,secret,pay\n60,0,1,0.5\n")
    with pytest.raises(InvalidRequest, match="'pay' is of type number only because of row 61"):
        people.set_policy("user", columns={"pay": {}})
    people.add("user,n,secret,pay\n61,0,1,2\n", types={"pay": "number"})
    people.set_policy("user", columns={"pay": {}})


def test_a_stated_type_widens_the_column_and_its_policy_and_costs_nothing(curator, analyst, people):
    assert count(analyst, people, "n = 1") == 20
    assert people.add("user,n,secret\n60,1a,1\n").status_code == 422
    assert people.add("user,n,secret\n60,1a,1\n", types={"N": "text"}).is_success
    assert people.add("user,n,secret\n61,1,1\n").is_success
    assert curator.budgets.get(people.name, analyst.name)["epsilon_spent"] == 50
    assert analyst.policies.get(people.name)["columns"]["n"]["values"] == ["0", "1", "2"]
    assert [count(analyst, people, "n = '1'", version=n) for n in (1, 3)] == [20, 21]


def test_a_hidden_column_becomes_text_unnoticed_once_its_type_was_stated(curator, sheet):
    data = sheet("n,code\n1,7\n", types={"code": "integer"})
    data.set_policy(columns={"code": {"hidden": True, "values": [7]}})
    sql = f"SELECT COUNT(*) FROM {data.name}"
    curator.queries.run(sql, epsilon=1)
    assert data.add("n,code\n2,7a\n", types={"code": "text"}).is_success
    assert curator.policies.get(data.name)["columns"]["code"]["values"] == ["7"]
    assert curator.queries.run(sql, epsilon=1, version=1).body["replayed"]


def test_a_type_stays_where_something_rests_on_it(curator, sheet):
    data = sheet(f"user,age,big,secret,size,rate\n1,2,{2**53 + 1},4,5,0.5\n")
    data.set_policy("user", columns={"age": {"bounds": [0, 9]}, "secret": {"hidden": True}})
    curator.datasets.describe(data.name, {"size": {"scale": "quantity"}})
    files = data.files()
    for column, kind, cause in [
        ("user", "number", "privacy unit"),
        ("age", "text", "columns.age.bounds"),
        ("big", "number", "would round"),
        ("secret", "text", "It is hidden"),
        ("size", "text", "description"),
        ("rate", "integer", "cannot change"),
        ("age", "boolean", "only widen it, to number or text"),
    ]:
        reply = data.add("user,age,big,secret,size,rate\n1,2,3,4,5,6\n", types={column: kind})
        assert reply.status_code in (409, 422)
        assert cause in reply.json()["detail"]
    assert data.files() == files


def test_one_person_cannot_decide_how_the_others_are_spelt_as_text(sheet):
    """Without that person the column is of integers, and is widened with NA as missing."""
    data = sheet("n\nx\nNA\n" + "".join(f"{n}\n" for n in range(60)))
    data.add("n\ny\n", types={"n": "text"})
    with pytest.raises(InvalidRequest, match="'n' is of type text only because"):
        data.set_policy()
    data.set_policy(columns={"n": {"hidden": True}})
    data.add("n\nz\n", types={"n": "text"})
    with pytest.raises(InvalidRequest, match="'n' is of type text only because"):
        data.set_policy()


def test_erasure_and_undoing_reach_across_a_change_of_columns(curator, sheet):
    data = sheet("user,n,day\n1,1,2026-01-01\n")
    data.add("user,n,day\n2,2,2026-01-02\n1,3,2026-01-03\n")
    wider = {"n": "number", "day": "timestamp"}
    data.add("user,n,day,new\n3,0.5,2026-01-04 10:00,x\n", types=wider)
    assert curator.datasets.erase(data.name, 1, column="user")["versions"] == [1, 2, 3]
    last = (3, 0.5, datetime(2026, 1, 4, 10), "x")
    assert data.rows(3) == [(2, 2.0, datetime(2026, 1, 2), None), last]
    assert curator.datasets.undo_append(data.name, 2)["rows_removed"] == 1
    assert (data.rows(1), data.rows(4)) == ([], [last])


def test_exact_synthesis_leaves_a_new_column_out_by_default(curator, people):
    people.add("user,n,secret,hiv\n60,0,1,1\n")
    body, wait = {"method": "logit", "rows": 5}, {"Prefer": "wait=200"}
    job = curator.http.post(f"{people.route}/synthesize", json=body, headers=wait).json()
    header = curator.http.get(f"/v1/jobs/{job['id']}/files/data.csv").text.splitlines()[0]
    assert set(header.lstrip("\ufeff").split(",")) == {"user", "n"}


def test_a_policy_from_after_a_backup_applies_to_the_columns_that_were_restored(
    database, settings, owner, tmp_path
):
    (file := tmp_path / "upload").write_text("a\n1\n")
    uploads.create_dataset(database, settings, owner, "d", file, filename="", options=ReadOptions())
    with database.read() as connection:
        dataset = find_dataset(connection, "d")
    columns = {"a": {"hidden": True}, "later": {"bounds": [0, 1]}}
    assert restored_policy(Rules(privacy_unit=None, columns=columns), dataset).visible == ()
    with pytest.raises(ServerConflict, match="changed after the backup"):
        restored_policy(Rules(privacy_unit=None, weight="later", columns=columns), dataset)
