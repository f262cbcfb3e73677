"""Adds the database to a real Superset, then builds and refreshes a dashboard through its API."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.superset.server import PASSWORD, USER, running_superset

REGIONS = ["Coast", "Hills", "King's Vale", "Plains"]
EPSILON = 1
YEAR = "2024-01-01 : 2025-01-01"
OPTIONS = {"columns": ["region"], "metrics": [], "orderby": [["region", True]], "row_limit": 1000}
MONTH = {
    "columnType": "BASE_AXIS",
    "expressionType": "SQL",
    "sqlExpression": "day",
    "label": "day",
    "timeGrain": "P1M",
}
MEAN_PAID = {
    "expressionType": "SIMPLE",
    "aggregate": "AVG",
    "column": {"column_name": "paid"},
    "label": "Mean paid",
}


@pytest.fixture(scope="module")
def visits(curator, analyst):
    random, rows = np.random.default_rng(1), 40_000
    region = random.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    days = random.triangular(0, 200, 366, rows).astype(int).astype("timedelta64[D]")
    frame = pd.DataFrame(
        {
            "region": np.array(REGIONS)[region],
            "day": (np.datetime64("2024-01-01") + days).tolist(),
            "paid": (random.gamma(4, 5, rows) + 8 * region).clip(0, 100).round(2),
            "note": "private",
        }
    )
    columns = {
        "region": {"values": REGIONS},
        "paid": {"bounds": [0, 100]},
        "note": {"hidden": True},
    }
    budget = {"epsilon": 100, "delta": 1e-5}
    curator.datasets.upload("visits", frame)
    curator.policies.set("visits", privacy_unit=None, columns=columns, budget=budget)
    curator.budgets.grant("visits", analyst.name, epsilon=20, delta=1e-6)
    return frame


@pytest.fixture(scope="module")
def spent(curator, visits):
    return lambda: curator.budgets.list("visits")["total"]["epsilon_spent"]


@pytest.fixture(scope="module")
def superset(tmp_path_factory):
    environment = Path(os.environ["VEILSTAT_TEST_SUPERSET"])
    with running_superset(environment, tmp_path_factory.mktemp("superset")) as api:
        yield api


def ok(reply):
    assert reply.is_success, reply.text
    return reply.json()


@pytest.fixture(scope="module")
def database(superset, service, analyst, visits):
    uri = f"veilstat+http://:{analyst.key}@127.0.0.1:{service.port}/?epsilon={EPSILON}"
    body = {"database_name": "Veilstat", "sqlalchemy_uri": uri}
    ok(superset.post("/database/test_connection/", json=body))
    wrong = body | {"sqlalchemy_uri": uri.replace(analyst.key, "wrong")}
    assert superset.post("/database/test_connection/", json=wrong).is_error
    added = ok(superset.post("/database/", json=body))
    assert analyst.key not in json.dumps(ok(superset.get(f"/database/{added['id']}/connection")))
    return added["id"]


@pytest.fixture(scope="module")
def dataset(superset, database):
    body = {"database": database, "schema": "public", "table_name": "visits"}
    return ok(superset.post("/dataset/", json=body))["id"]


def context(dataset, **query):
    return {"datasource": {"id": dataset, "type": "table"}, "queries": [query], "force": True}


def rows_of(superset, dataset, **query):
    return ok(superset.post("/chart/data", json=context(dataset, **query)))["result"][0]["data"]


def test_browsing_is_free(superset, database, dataset, spent):
    before = spent()
    assert ok(superset.get(f"/database/{database}/schemas/"))["result"] == ["public"]
    tables = ok(superset.get(f"/database/{database}/tables/?q=(schema_name:public)"))["result"]
    assert [table["value"] for table in tables] == ["visits"]
    ok(superset.get(f"/database/{database}/table_metadata/?name=visits&schema=public"))
    columns = ok(superset.get(f"/dataset/{dataset}"))["result"]["columns"]
    types = {column["column_name"]: (column["type"], column["is_dttm"]) for column in columns}
    assert types == {"region": ("VARCHAR", False), "day": ("DATE", True), "paid": ("FLOAT", False)}
    listed = ok(superset.get(f"/datasource/table/{dataset}/column/region/values/"))["result"]
    assert listed == REGIONS == [r["region"] for r in rows_of(superset, dataset, **OPTIONS)]
    assert spent() == before


def add_chart(superset, dataset, dashboard, name, form, query):
    form = {"datasource": f"{dataset}__table", "metrics": query["metrics"], **form}
    body = {
        "slice_name": name,
        "viz_type": form["viz_type"],
        "datasource_id": dataset,
        "datasource_type": "table",
        "dashboards": [dashboard],
        "params": json.dumps(form),
        "query_context": json.dumps(context(dataset, **query)),
    }
    return ok(superset.post("/chart/", json=body))["id"]


def add_dashboard(superset, dataset):
    """A bar chart, a time series and a filter on the region. Gives its id and the charts'."""
    dashboard = ok(superset.post("/dashboard/", json={"dashboard_title": "Visits"}))["id"]
    bars = add_chart(
        *(superset, dataset, dashboard, "Mean paid, by region"),
        {"viz_type": "echarts_timeseries_bar", "x_axis": "region", "show_legend": False},
        {"columns": ["region"], "metrics": [MEAN_PAID], "orderby": [[MEAN_PAID, False]]},
    )
    line = add_chart(
        *(superset, dataset, dashboard, "Visits a month"),
        {"viz_type": "echarts_timeseries_line", "x_axis": "day", "time_grain_sqla": "P1M"}
        | {"groupby": ["region"]},
        {
            "columns": [MONTH, "region"],
            "metrics": ["count"],
            "filters": [{"col": "day", "op": "TEMPORAL_RANGE", "val": YEAR}],
            "row_limit": 10_000,
        },
    )
    charts = {f"CHART-{chart}": chart for chart in (bars, line)}
    parts = [
        {"id": "ROOT_ID", "type": "ROOT", "children": ["GRID_ID"]},
        {"id": "GRID_ID", "type": "GRID", "children": ["ROW-1"]},
        {"id": "ROW-1", "type": "ROW", "children": list(charts), "meta": {}},
        *(
            {"id": name, "type": "CHART", "children": []}
            | {"meta": {"chartId": chart, "width": 6, "height": 50}}
            for name, chart in charts.items()
        ),
    ]
    region = {
        "id": "NATIVE_FILTER-region",
        "type": "NATIVE_FILTER",
        "name": "Region",
        "filterType": "filter_select",
        "targets": [{"datasetId": dataset, "column": {"name": "region"}}],
        "controlValues": {"multiSelect": True},
        "defaultDataMask": {},
        "cascadeParentIds": [],
        "scope": {"rootPath": ["ROOT_ID"], "excluded": []},
    }
    layout = {
        "position_json": json.dumps({p["id"]: p for p in parts} | {"DASHBOARD_VERSION_KEY": "v2"}),
        "json_metadata": json.dumps({"native_filter_configuration": [region]}),
        "published": True,
    }
    ok(superset.put(f"/dashboard/{dashboard}", json=layout))
    return dashboard, (bars, line)


def test_a_dashboard_is_paid_for_once(superset, dataset, visits, spent):
    dashboard, charts = add_dashboard(superset, dataset)
    chosen = [{"col": "region", "op": "IN", "val": ["King's Vale"]}]

    def refresh():
        replies = [ok(superset.get(f"/chart/{chart}/data/?force=true")) for chart in charts]
        assert not any(reply["result"][0]["is_cached"] for reply in replies)
        filtered = rows_of(superset, dataset, columns=["region"], metrics=["count"], filters=chosen)
        return *(reply["result"][0]["data"] for reply in replies), filtered

    before = spent()
    bars, line, filtered = first = refresh()
    assert spent() == before + 3 * EPSILON
    assert refresh() == first
    assert spent() == before + 3 * EPSILON

    means = visits.groupby("region").paid.mean().sort_values(ascending=False)
    assert [row["region"] for row in bars] == list(means.index)
    assert [row["Mean paid"] for row in bars] == pytest.approx(list(means), abs=1)
    assert filtered == [{"region": REGIONS[2], "count": pytest.approx(8000, rel=0.05)}]
    months = pd.DataFrame(line).groupby("day")["count"].sum()
    assert list(pd.to_datetime(months.index, unit="ms").month) == list(range(1, 13))
    true = visits.groupby(pd.to_datetime(visits.day).dt.month).size()
    assert list(months) == pytest.approx(list(true), abs=80)

    if file := os.environ.get("VEILSTAT_TEST_SCREENSHOT"):
        draw_twice(superset, dashboard, file, spent)


def draw_twice(superset, dashboard, file, spent):
    """The browser writes the charts' queries itself."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        origin = str(superset.base_url.copy_with(path="/"))
        page = browser.new_page(base_url=origin, viewport={"width": 1280, "height": 580})
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.set_default_timeout(180_000)
        page.request.post("/login/", form={"username": USER, "password": PASSWORD})
        totals = []
        for _ in range(2):
            page.goto(f"/superset/dashboard/{dashboard}/?expand_filters=1")
            page.locator("canvas").nth(1).wait_for()
            totals.append(spent())
        assert totals[0] == totals[1]
        page.wait_for_timeout(3000)  # the charts are animated
        page.screenshot(path=file)


def test_top_series_and_a_dataset_made_of_a_query(superset, database, dataset, spent):
    top = {"series_columns": ["region"], "series_limit": 2, "series_limit_metric": "count"}
    rows = rows_of(superset, dataset, columns=[MONTH, "region"], metrics=["count"], **top)
    assert {row["region"] for row in rows} == set(REGIONS[:2])

    before = spent()
    sql = "SELECT region, COUNT(*) AS n FROM visits GROUP BY region /* veilstat: epsilon=0.5 */"
    body = {"database": database, "schema": "public", "table_name": "totals", "sql": sql}
    virtual = ok(superset.post("/dataset/", json=body))["id"]
    assert spent() == before
    total = MEAN_PAID | {"aggregate": "SUM", "column": {"column_name": "n"}, "label": "n"}
    rows = rows_of(superset, virtual, columns=["region"], metrics=[total], orderby=[[total, False]])
    assert ([row["region"] for row in rows], spent()) == (REGIONS, before + 0.5)


def test_sql_lab_shows_intervals_and_a_spent_budget(superset, database):
    def run(sql):
        return superset.post("/sqllab/execute/", json={"database_id": database, "sql": sql})

    sql = "SELECT VAR(paid) AS v, CORR(paid, paid / 2) AS r FROM visits"
    [row] = ok(run(f"-- veilstat: intervals=true\n{sql}"))["data"]
    assert list(row) == ["v", "r", "v_low", "v_high", "r_low", "r_high"]
    assert "budget is exhausted" in run(f"{sql} /* veilstat: epsilon=50 */").text
    assert "Rows are never released" in run("SELECT * FROM visits").text
