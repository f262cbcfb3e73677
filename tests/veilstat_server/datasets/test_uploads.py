import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import unique_name
from veilstat_server.datasets.compaction import parts_to_join


def test_the_reply_says_how_the_file_was_read(sheet):
    data = sheet("Census;\nage;pay\n31;1.234,5\nN;7\n")
    reply = data.reply.json()
    assert data.reply.status_code == 201
    assert (reply["version"], reply["rows"]) == (1, 2)
    assert reply["columns"] == [{"name": "age", "type": "text"}, {"name": "pay", "type": "number"}]
    assert (reply["reading"]["separator"], reply["reading"]["decimal"]) == (";", ",")
    title, code = reply["reading"]["notes"]
    assert "'Census'" in title
    assert "would be numbers without 'N'" in code


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a;b\n1.234;x\n", {}, "`decimal`"),
        ("a,b\n1,2\n", {"mising": ["N"]}, "mising"),
        ("a,b\n1,2\n", {"encoding": "klingon"}, "no such encoding"),
    ],
)
def test_a_refused_upload_leaves_nothing_behind(service, curator, sheet, text, options, cause):
    before = set((service.data_dir / "rows").iterdir())
    data = sheet(text, **options)
    assert data.reply.status_code == 422
    assert cause in data.reply.json()["detail"]
    assert curator.http.get(data.route).status_code == 404
    assert set((service.data_dir / "rows").iterdir()) == before
    assert not service.files("scratch")


def test_an_append_adds_rows_and_a_replacement_starts_afresh(sheet):
    data = sheet("a,b\n1,x\n")
    assert data.add("b;a\ny;2\n").json()["rows"] == 2
    assert "no rows to append" in data.add("a,b\n").json()["detail"]
    assert data.add("a,b\nmany,z\n").status_code == 422
    assert data.add("a,b\n3,z\n", types={"a": "date"}).status_code == 422
    assert data.add("c\n0.5\n", "replace").json()["version"] == 3
    assert [data.rows(n) for n in (1, 2, 3)] == [[(1, "x")], [(1, "x"), (2, "y")], [(0.5,)]]


def test_a_policy_freezes_the_columns_and_what_cells_mean(sheet):
    data = sheet("a;b\n1,5;N\n2;3\n", missing=["N"])
    data.set_policy()
    assert data.add("c\n1\n", "replace").status_code == 422
    assert data.add("a;b\n1.5;1\n", decimal=".").status_code == 409
    assert data.add("a|b\n1.234|N\nTotal|9\n", "replace", missing=["N"], skip_footer=1).is_success
    assert data.rows() == [(1234.0, None)]


def test_a_further_missing_code_keeps_the_earlier_ones(sheet):
    data = sheet("a,b\n1,N\n2,3\n", missing=["N", "-9"])
    data.add("a,b\nN,X\n", missing=["X"])
    data.set_policy()
    data.add("a,b\nX,-9\n", missing=["-9", "N"])
    data.add("a,b\n99,99\nN,X\n", missing={"B": ["99"]})
    data.add("a,b\n99,99\n")
    nothing = (None, None)
    assert data.rows()[2:] == [nothing, nothing, (99, None), nothing, (99, None)]


def test_a_stated_encoding_is_carried_to_the_next_file_and_a_guess_is_not(sheet):
    first, second = "name\nMüller\nJosé\nKöln\n", "name\nHélène\nBesançon\nNîmes\nSète\n"
    guessed = sheet(first.encode("cp1252"))
    assert guessed.reply.json()["reading"]["encoding"] == "windows-1250"
    assert "looks like" in guessed.add(second.encode("cp1252")).json()["reading"]["notes"][0]
    assert guessed.rows()[3] == ("Hélène",)
    stated = sheet(first.encode("cp850"), encoding="cp850")
    stated.add(second.encode("cp850"))
    assert stated.rows()[3] == ("Hélène",)


def test_the_first_batch_with_dates_settles_their_order(sheet):
    data = sheet("day,n\n2021-01-01,1\n")
    data.add("day,n\n12/25/2021,2\n")
    data.add("day,n\n03/04/2021,3\n")
    assert str(data.rows()[-1][0]) == "2021-03-04"


def test_a_retried_append_takes_effect_once(sheet):
    data, key = sheet("a\n1\n"), {"Idempotency-Key": "batch-7"}
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: data.add("a\n2\nNA\n", headers=key).json(), range(3)))
    assert replies[0] == replies[1] == replies[2]
    assert data.add("a\n3\n", headers=key).status_code == 422
    assert data.rows() == [(1,), (2,), (None,)]


def test_many_appends_keep_their_order_in_few_files(sheet):
    data = sheet("n\n0\n")
    for n in range(1, 10):
        data.add(f"n\n{n}\n")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: data.add(f"n\n{n}\n"), range(10, 20)))
    rows = data.rows()
    assert rows[:10] == data.rows(10) == [(n,) for n in range(10)]
    assert sorted(rows) == [(n,) for n in range(20)]
    assert len(data.versions()[20].parts) <= 10


def test_joining_bounds_the_files_of_a_version_and_the_work_of_an_append():
    table, batch, appends = 10**10, 50_000, 5000
    sizes, copied = [table], 0
    for _ in range(appends):
        if count := parts_to_join(sizes):
            sizes[-count:] = [sum(sizes[-count:])]
            copied += sizes[-1]
        sizes.append(batch)
        assert sizes[0] == table
        assert len(sizes) < 40
    assert copied < 8 * batch * appends


def test_only_the_owner_may_see_or_change_the_rows(service, curator, analyst, sheet):
    data = sheet("user,n\n1,2\n")
    data.set_policy("user")
    curator.budgets.grant(data.name, analyst.name, epsilon=1)
    others = {analyst: 403, service.new_caller("auditor"): 403, service.new_caller("curator"): 404}
    for other, status in others.items():
        replies = [
            other.http.get(f"{data.route}/profile"),
            other.http.post(f"{data.route}/erasures", json={"units": [1]}),
            other.http.post(
                f"{data.route}/versions", data={"mode": "append"}, files={"file": b"x"}
            ),
            other.http.post(f"{data.route}/versions/1/undo"),
            other.http.delete(f"{data.route}/versions/1"),
            other.http.delete(f"{data.route}/versions?before=1"),
            other.http.delete(data.route),
        ]
        assert {reply.status_code for reply in replies} == {status}
    assert analyst.datasets.get(data.name)["rows"] is None
    [seen] = analyst.datasets.versions(data.name)
    assert {name for name, value in seen.items() if value} == {"version", "created_at"}


def test_the_python_client_reports_progress(curator, tmp_path):
    file, sent = tmp_path / "table.csv", []
    file.write_text("n\n" + "12345\n" * 40_000)
    assert (
        curator.datasets.upload(unique_name("data"), file, on_progress=sent.append)["rows"]
        == 40_000
    )
    assert 0 < sent[0] < sent[-1] == file.stat().st_size


def test_the_command_line_takes_a_table_from_upload_to_erasure(curator, tmp_path):
    name, file = unique_name("data"), tmp_path / "table.tsv"
    file.write_text("007\tN\tNA\n8\t1,5\tDE\n")
    options = ["--names", "id,pay,land", "--type", "id=integer", "--missing-in", "pay=N"]
    assert "'NA' was kept as text" in curator.cli("datasets", "upload", name, file, *options).stderr
    assert json.loads(curator.cli("datasets", "append", name, file, "--json").stdout)["rows"] == 4
    erased = curator.cli("datasets", "erase", name, "7", "--column", "id", "--yes", "--json")
    assert json.loads(erased.stdout)["rows_erased"] == 2
    assert "DE 100%" in curator.cli("datasets", "profile", name).stdout
    curator.datasets.undo_append(name, 2)
    curator.cli("datasets", "delete-versions", name, "--before", 2, "--yes")
    left = [(one["change"], one["rows"], one["undoes"]) for one in curator.datasets.versions(name)]
    assert left == [("append", 2, None), ("undo", 1, 2)]
