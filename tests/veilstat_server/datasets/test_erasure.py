"""Erasing people, and deleting versions and datasets."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import unique_name
from veilstat_client import Conflict, InvalidRequest, NotFound
from veilstat_server.datasets.storage import stored_table


def test_a_unit_is_erased_from_every_version_and_from_the_disk(service, curator, sheet):
    zoe = unique_name("Zoë")
    data = sheet("user,n\nann,0\n")
    untouched_result = data.exact_job()
    data.add(f"user,n\n{zoe},1\nbo,2\n,3\n")
    data.add(f"user,n\n{zoe},4\n")
    data.set_policy("user")
    result, old_files = data.exact_job(), data.files()
    assert service.files_holding(zoe)

    reply = curator.datasets.erase(data.name, f" {zoe}".replace("ë", "e\u0308"), "nobody")

    assert (reply["rows_erased"], reply["versions"], reply["jobs_deleted"]) == (2, [2, 3], 1)
    assert data.rows(2) == data.rows(3) == [("ann", 0), ("bo", 2), (None, 3)]
    assert [version["rows"] for version in curator.datasets.versions(data.name)] == [1, 3, 3]
    assert not service.files_holding(zoe)
    assert len([file for file in old_files if file.exists()]) == 1
    assert curator.http.get(result).status_code == 404
    assert curator.http.get(untouched_result).status_code == 200
    assert zoe not in service.log


def test_an_analyst_cannot_tell_that_somebody_was_erased(curator, analyst, sheet):
    data = sheet("user\n" + "".join(f"{n}\n" for n in range(100)))
    data.set_policy("user", max_rows_per_unit=1)
    curator.budgets.grant(data.name, analyst.name, epsilon=200)
    sql = f"SELECT COUNT(*) AS n FROM {data.name}"
    analyst.queries.run(sql, epsilon=100)

    def view():
        routes = ["", "/versions", "/ledger", "/policy", f"/budgets/{analyst.name}"]
        pages = [analyst.http.get(data.route + route).text for route in routes]
        return pages, analyst.queries.run(sql, epsilon=100).rows

    before = view()
    curator.datasets.erase(data.name, 7, "8")
    assert view() == before
    assert analyst.queries.run(sql, epsilon=100, fresh=True).rows == [{"n": 98}]


def test_a_reader_that_chose_its_version_before_an_erasure_still_gets_rows(curator, sheet):
    data = sheet("user\n1\n2\n3\n")
    chosen = data.versions()[1]
    for user in (1, 2):
        curator.datasets.erase(data.name, user, column="user")
    assert stored_table(data.settings, "", chosen).read().to_pydict() == {"user": [3]}


def test_erasures_and_appends_at_once_lose_and_restore_nothing(curator, sheet):
    data = sheet("user\n" + "".join(f"{n}\n" for n in range(8)))
    for n in range(100, 106):
        data.add(f"user\n{n}\n")
    with ThreadPoolExecutor(4) as pool:
        acts = []
        for n in range(6):
            acts.append(pool.submit(data.add, f"user\n{106 + n}\n"))
            acts.append(pool.submit(curator.datasets.erase, data.name, n, column="user"))
    assert not any(act.exception() for act in acts)
    assert sorted(data.rows()) == [(n,) for n in (6, 7, *range(100, 112))]
    assert all(min(data.rows(number)) == (6,) for number in data.versions())


def test_versions_with_other_columns_are_searched_or_named(curator, sheet):
    data = sheet("name\nann\n")
    data.add("n,user\n0,7\n0,x\n", "replace")
    data.add("user\n7\n8\n", "replace")
    with pytest.raises(InvalidRequest, match="`column`"):
        curator.datasets.erase(data.name, 7)
    with pytest.raises(InvalidRequest, match="does not fit 'user'"):
        curator.datasets.erase(data.name, "ann", column="user")
    with pytest.raises(Conflict, match="Version 1 has no column 'user'"):
        curator.datasets.erase(data.name, 7, column="user")
    curator.datasets.delete_version(data.name, 1)
    curator.datasets.erase(data.name, 7, column="user")
    assert (data.rows(2), data.rows(3)) == ([(0, "x")], [(8,)])


def test_deleting_versions_removes_the_files_that_no_other_needs(curator, sheet):
    data = sheet("n\n1\n")
    result = data.exact_job()
    data.add("n\n2\n")
    first_files = data.files()
    data.add("n\n3\n", "replace")

    assert curator.datasets.delete_version(data.name, 1)["jobs_deleted"] == 1
    assert curator.http.get(result).status_code == 404
    assert data.rows(2) == [(1,), (2,)]
    with pytest.raises(NotFound):
        curator.datasets.delete_version(data.name, 1)
    with pytest.raises(Conflict, match="is the latest"):
        curator.datasets.delete_versions(data.name, before=4)
    assert curator.datasets.delete_versions(data.name, before=3)["versions"] == [2]
    assert not any(file.exists() for file in first_files)
    assert data.add("n\n4\n").json()["version"] == 4


def test_deleting_a_dataset_removes_its_files_and_keeps_its_ledger(curator, sheet):
    data = sheet("n\n1\n")
    data.set_policy()
    curator.queries.run(f"SELECT COUNT(*) FROM {data.name}", epsilon=0.25)
    files, result = data.files(), data.exact_job()
    curator.datasets.delete(data.name)
    assert not any(file.exists() for file in files)
    assert curator.http.get(result).status_code == 404
    curator.http.post("/v1/datasets", data={"name": data.name}, files={"file": b"n\n2\n"})
    assert 0.25 in [entry["epsilon"] for entry in curator.budgets.ledger(data.name)]


def test_ids_that_match_nobody_are_named_in_the_reply_and_counted_in_the_log(curator, sheet):
    data = sheet("user\nP-00\nP-01\n")
    data.add("user\nP-01\nP-02\n", "replace")

    reply = curator.datasets.erase(data.name, "P-01", "p-02", "P-00", "p-02", column="user")

    assert (reply["unmatched"], reply["versions"]) == (["p-02"], [1, 2])
    event = next(curator.budgets.access_log(dataset=data.name))
    assert (event["action"], event["detail"]) == ("erase", "ids: 2 matched, 1 unmatched")


@pytest.mark.parametrize(
    ("old", "new", "unit"),
    [
        ("1.002;0\nx;0", "1002;0\n7;0", 1002),
        ("1 002;0\nx;0", "1002;0\n7;0", "1002"),
        ("001002;0\nx;0", "1002;0\n7;0", 1002),
        ("1.200;0\n2.5;0", "1200;0\n7;0", 1200),
        ("1002;0\n7;0", "1.002;0\nx;0", "1.002"),
        ("1002;0\n7;0", "1.002;0\nx;0", 1002),
        ("31.01.2020;0\nx;0", "2020-01-31;0\n2020-02-01;0", "2020-01-31"),
    ],
)
def test_a_version_that_read_an_id_otherwise_stops_the_erasure(curator, sheet, old, new, unit):
    data = sheet(f"user;n\n{old}\n", types={"user": "text"} if "x" in old else {}, decimal=".")
    data.start_afresh(f"user;n\n{new}\n", types={"user": "text"} if "x" in new else {})
    with pytest.raises(Conflict, match="Version 1 read 'user' otherwise"):
        curator.datasets.erase(data.name, unit, column="user")
    assert len(data.rows(1)) == len(data.rows(2)) == 2


def test_an_id_is_erased_in_every_form_that_is_given_and_no_other(curator, sheet):
    data = sheet("user;n\n1.002;0\n10020;0\nx;0\n", types={"user": "text"})
    data.start_afresh("user\n1002\n10020\n")
    assert not curator.datasets.erase(data.name, 1002, "1.002", "x", column="user")["unmatched"]
    assert (data.rows(1), data.rows(2)) == ([("10020", 0)], [(10020,)])


def test_the_command_fails_if_an_id_matched_nobody(curator, sheet):
    data = sheet("user\nP-01\nP-02\nP-03\n")
    erase = "datasets", "erase", data.name, "--column", "user", "--yes"
    result = curator.cli(*erase, "P-01", "p-02", check=False)
    assert (result.returncode, "ids: p-02. The others were erased" in result.stderr) == (1, True)
    curator.cli(*erase, "P-02")
    assert data.rows() == [("P-03",)]


@pytest.mark.parametrize(
    ("ids", "old", "new", "unit", "misread"),
    [
        ("Hélène\nZoé", {"encoding": "cp1250"}, {"encoding": "cp1252"}, "Hélène", "Hélčne"),
        ("1.002\n3.004", {"decimal": "."}, {"decimal": ","}, 1002, 1.002),
        (
            "1/2/2020\n3/4/2020",
            {"date_order": "mdy"},
            {"date_order": "dmy"},
            "2020-02-01",
            "2020-01-02",
        ),
    ],
    ids=["encoding", "decimal mark", "date order"],
)
def test_an_id_that_was_misread_as_the_same_type_stops_the_erasure(
    curator, sheet, ids, old, new, unit, misread
):
    text = ("user;n\n" + "".join(f"{one};0\n" for one in ids.split())).encode("cp1252")
    types = {"user": "number"} if "decimal" in old else {}
    data = sheet(text, types=types, **old)
    data.start_afresh(text, types=types, **new)
    with pytest.raises(Conflict, match=f"Version 1 has the id '{misread}'"):
        curator.datasets.erase(data.name, unit, column="user")
    assert not curator.datasets.erase(data.name, unit, misread, column="user")["unmatched"]
    assert len(data.rows(1)) == len(data.rows(2)) == 1


def test_ids_that_one_file_tells_apart_are_different_people(curator, sheet):
    data = sheet("user\nHélène\nHélčne\n")
    data.add("user\nHélčne\n", "replace")
    assert curator.datasets.erase(data.name, "Hélène", column="user")["versions"] == [1]


def test_records_of_files_lose_the_values_in_their_recipes(service, curator, sheet):
    town = unique_name("town")
    data = sheet(f"user,town\n1,{town}\n2,Ely\n3,Ely\n")
    step = {"method": "generalize", "columns": ["town"]}
    hierarchies = {"town": [[town, "south"], ["Ely", "south"]]}
    job = curator.anonymization.run(data.name, [step | {"hierarchies": hierarchies}]).wait()
    before = curator.records.get(job.id)

    curator.datasets.erase(data.name, 1, column="user")

    recipe = {"steps": [step | {"hierarchies": "(erased)"}]}
    assert curator.records.get(job.id) == before | {"recipe": recipe}
    assert not service.files_holding(town)
