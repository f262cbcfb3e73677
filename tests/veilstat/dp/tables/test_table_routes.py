"""Sets of tables as an analyst meets them: through the client and the command line."""

import io
import json
import re
from pathlib import Path

import openpyxl
import pytest

from veilstat_client import InvalidRequest, QuotaExceeded

FORMULA = "=1+1<b>"
ROWS = {"sex": [FORMULA, "m"] * 3000, "age": list(range(100)) * 60}
PAGE = (Path(__file__).parents[4] / "docs" / "tables.md").read_text()
SET = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])


@pytest.fixture(scope="module")
def name(curator, analyst):
    rows = ROWS | {"district": ["n1", "n2", "s1"] * 2000}
    name = curator.upload(rows, policy={"columns": {"sex": {"values": [FORMULA, "m"]}}})
    curator.budgets.grant(name, analyst.name, epsilon=100, delta=1e-4)
    return name


def spent(analyst, name):
    return analyst.budgets.get(name, analyst.name)["epsilon_spent"]


def test_one_charge_buys_files_that_agree_with_the_errors_that_the_plan_foretold(analyst, name):
    before, plan = spent(analyst, name), analyst.tables.plan(name, **SET)
    job = analyst.tables.release(name, **SET)
    assert job.files == sorted(
        ["report.html", "tables.xlsx", *(t["file"] for t in job.result["tables"])]
    )
    assert analyst.tables.release(name, **SET).id == job.id
    assert spent(analyst, name) == before + 1
    for planned, table in zip(plan["tables"], job.result["tables"], strict=True):
        if planned["cells"] == table["cells"]:  # unless the noise showed an empty remainder
            assert planned["standard_error"] == pytest.approx(table["standard_error"])

    cells = job.to_frame("table-2.csv").set_index(["sex", "band"])["count"]
    assert cells[FORMULA, "[18, 65)"] == pytest.approx(1380, abs=250)
    assert cells.sum() == job.result["total"]
    sheet = openpyxl.load_workbook(io.BytesIO(job.read("tables.xlsx")))["table-2"]
    header, first, *_, last = sheet.iter_rows(min_row=4)
    assert [cell.value for cell in header[:4]] == ["sex", "<18", "[18, 65)", ">=65"]
    assert (first[0].value, first[0].data_type) == (FORMULA, "s")
    assert first[-1].value == cells[FORMULA].sum()
    assert (last[0].value, last[-1].value) == ("Total", job.result["total"])
    assert b"=1+1&lt;b&gt;" in job.read("report.html")
    assert b"'=1+1" in job.read("table-1.csv")


def test_a_plan_finds_the_least_epsilon_that_buys_an_error(analyst, name):
    fields = SET | {"epsilon": None}
    plan = analyst.tables.plan(name, **fields, standard_error=2)
    assert 1.9 < max(table["standard_error"] for table in plan["tables"]) <= 2
    with pytest.raises(InvalidRequest, match="depend on the data"):
        analyst.tables.plan(name, tables=[["age"]], standard_error=2)


def test_a_set_that_is_too_large_is_refused_free(analyst, name):
    before = spent(analyst, name)
    fine = {
        c: {"column": c, "groups": {str(i): [str(i)] for i in range(2500)}}
        for c in ("sex", "district")
    }
    with pytest.raises(InvalidRequest, match="would fit without sex by district"):
        analyst.tables.release(name, tables=[["sex"], [*fine]], variables=fine, epsilon=1)
    assert spent(analyst, name) == before


def test_a_set_is_counted_against_the_quota_before_the_charge(service, curator, name):
    payer = service.new_caller("analyst")
    curator.budgets.grant(name, payer.name, epsilon=1)
    service.admin.clients.set_quota(payer.name, 10_000)
    bands = {"band": {"column": "age", "edges": list(range(200))}}
    with pytest.raises(QuotaExceeded):
        payer.tables.release(name, tables=[["sex", "band"]], variables=bands, epsilon=1)
    assert spent(payer, name) == 0


def test_too_many_edges_are_refused_free_where_the_column_is_selected_too(analyst, name):
    before = spent(analyst, name)
    bands = {
        f"band{i}": {"column": "age", "edges": [edge + i / 4 for edge in range(200)]}
        for i in range(4)
    }
    with pytest.raises(InvalidRequest, match="steps a row"):
        analyst.tables.release(name, tables=[["age"], *zip(bands)], variables=bands, epsilon=1)
    assert spent(analyst, name) == before


def test_a_plan_warns_if_selected_values_may_not_fit(analyst, name):
    variables = {"fine": {"column": "sex", "groups": {str(i): [str(i)] for i in range(3000)}}}
    small, large = (
        " ".join(analyst.tables.plan(name, tables=own, variables=variables, epsilon=1)["notes"])
        for own in ([["age", "district"]], [["age", "district"], ["fine"]])
    )
    assert "A value of 'age', 'district' will need a noisy count of" in small
    assert "no room" not in small
    assert "no room for 50 values" in large


def test_filtered_tables_say_whom_they_count_and_have_the_planned_cells(analyst, name):
    either = [{"column": "sex", "op": "in", "value": ["m"]}, {"column": "sex", "op": "is null"}]
    where = [{"column": "age", "op": "between", "value": [18, 70]}, {"any": either}]
    fields = SET | {"where": where, "epsilon": 20, "sum": "age", "bounds": [0, 100]}
    assert analyst.tables.plan(name, **fields)["tables"][2]["cells"] == 2
    job = analyst.tables.release(name, **fields)
    note = "only the rows where age between 18 and 70 and (sex in ('m') or sex is null)."
    assert note in job.result["notes"][0]
    assert "age between 18 and 70" in job.read("report.html").decode()
    assert not {FORMULA, "<18"} & {*job.to_frame("table-2.csv").to_numpy().ravel().astype(str)}


def test_a_report_gives_sums_to_their_last_decimal(curator):
    name = curator.upload(
        {"paid": [0.123, 0.456] * 2000, "is_new": [True, False] * 2000}, policy={}
    )
    job = curator.tables.release(name, tables=[["is_new"]], sum="paid", bounds=[0, 1], epsilon=5)
    assert f">{job.to_frame('table-0.csv')['sum'][0]:.2f}<" in job.read("report.html").decode()


def test_the_command_releases_tables_of_bands_and_undeclared_values(analyst, name, tmp_path):
    options = "-t", "", "-t", "district,band", "--bands", "band=age:18,65", "--where", "age < 50"
    options += "--weights", "1,5"
    assert "district by band" in analyst.cli("tables", "plan", name, *options, "-e", 5).stdout
    shown = analyst.cli("tables", "release", name, *options, "-e", 5, "--out", tmp_path).stdout
    assert "Charged epsilon 5" in shown
    header, first, *_ = (tmp_path / "table-1.csv").read_text().replace('"', "").splitlines()
    assert header == "district,band,count,low,high"
    assert first.startswith("n1,<18,3")
