"""Registered tables, through the service and a real cluster."""

import decimal
import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

from tests.spark.support import awkward_table, on_both, register, write_folder
from tests.support.local_release import policy_for
from tests.support.service import Service, free_port, unique_name
from tests.veilstat.dp.heatmaps.support import MAP, MONTHS, SITE, TRACKS, joined, rectangle, tracks
from veilstat.engines.scan import Scan
from veilstat.privacy.plan.terms import Rows, Sum
from veilstat_client import Conflict, Forbidden, InvalidRequest, ServerError
from veilstat_server.datasets.storage import open_rows

MARKER = "zebra-marker"


@pytest.fixture
def admin(spark_service):
    return spark_service.admin


def count(caller, name, where="TRUE", **options):
    answer = caller.query(f"SELECT COUNT(*) FROM {name} WHERE {where}", epsilon=100, **options)
    return answer.rows[0]["count"]


def charges(admin, name):
    return sum(entry["kind"] in ("query", "heatmap") for entry in admin.budgets.ledger(name))


def test_a_curator_and_an_analyst_use_a_table_that_the_admin_registers(spark_service, admin, lake):
    folder, name = lake / unique_name("visits"), unique_name("far")
    for region, size in (("north", 300), ("south", 200)):
        folder.mkdir(exist_ok=True)
        table = {"user": np.arange(size), "paid `$": np.full(size, 7.5), "tags": [["a"]] * size}
        write_folder(lake, table, folder / f"region={region}")
    curator, analyst = map(spark_service.new_caller, ("curator", "analyst"))

    options = ("--folder", folder, "--owner", curator.name, "--json")
    reply = json.loads(admin.cli("datasets", "register", name, *options).stdout)
    assert (reply["rows"], reply["left_out"]) == (500, ["tags"])
    fit = curator.policies.set(
        name,
        privacy_unit="user",
        max_rows_per_unit=2,
        columns={"paid `$": {"bounds": [0, 7]}},
        budget={"epsilon": 1000, "delta": 1e-3},
    )
    assert fit["rows_outside_bounds"] == {"paid `$": 500}
    curator.budgets.grant(name, analyst.name, epsilon=500, delta=1e-4)

    sql = f'SELECT region, COUNT(*) n, AVG("paid `$") a FROM {name} GROUP BY 1 ORDER BY n'
    assert analyst.query(sql, epsilon=100, delta=1e-6).rows == [
        {"region": region, "n": pytest.approx(n, abs=5), "a": pytest.approx(7, abs=0.2)}
        for region, n in (("south", 200), ("north", 300))
    ]
    seen = analyst.datasets.get(name)
    assert (seen["engine"], seen["rows"]) == ("spark", None)
    assert str(folder) not in json.dumps([seen, *admin.budgets.access_log(dataset=name)])

    curator.datasets.delete(name)
    assert len(list(folder.glob("*/*.parquet"))) == 4


def test_answers_stay_stored_until_the_admin_refreshes(spark_service, admin, lake):
    folder = write_folder(lake, {"age": np.arange(100)})
    name = register(spark_service, {}, folder=folder)
    assert count(admin, name) == 100
    shutil.rmtree(folder)
    write_folder(lake, {"secret": np.arange(150), "age": np.arange(150)}, folder)
    assert count(admin, name) == 100
    assert count(admin, name, "age >= 0") == 150

    assert "secret" in admin.cli("datasets", "refresh", name).stdout
    assert admin.datasets.get(name)["columns"] == [{"name": "age", "type": "integer"}]
    assert count(admin, name) == 150
    assert count(admin, name, version=1) == 100
    with pytest.raises(Conflict, match="keeps no earlier rows"):
        count(admin, name, "age > 5", version=1)
    assert charges(admin, name) == 3


def test_a_catalogue_table_is_read_as_it_is_now_and_without_its_collation(spark_service, spark):
    table = f"census.{unique_name('persons')}"
    spark.sql("CREATE SCHEMA IF NOT EXISTS census")
    spark.sql(f"CREATE TABLE {table} (town STRING COLLATE UTF8_LCASE, born DATE) USING parquet")
    name = register(spark_service, {}, table=table)
    assert count(spark_service.admin, name) == 0
    spark.sql(f"""
        INSERT INTO {table} SELECT
            CASE id WHEN 0 THEN 'OSLO' WHEN 1 THEN string(X'FF') ELSE 'Oslo' END,
            CASE id WHEN 2 THEN date_from_unix_date(2000000000) ELSE DATE '2000-01-01' END
        FROM range(60)
    """)
    sql = f"SELECT town, DATE_TRUNC('month', born) AS born, COUNT(*) n FROM {name} GROUP BY 1, 2"
    answer = spark_service.admin.query(sql, epsilon=100, delta=1e-6)
    assert answer.rows == [{"town": "Oslo", "born": "2000-01-01", "n": 57}]


def test_ids_too_long_for_a_number_stay_apart(spark_service, admin, lake):
    table = {
        "long": pa.array([decimal.Decimal(10**30 + n) for n in range(40)], pa.decimal128(38, 0)),
        "binary": [bytes([255, 128 + n]) for n in range(40)],
    }
    folder = write_folder(lake, table)
    for unit in table:
        rules = {"privacy_unit": unit, "max_rows_per_unit": 1}
        assert count(admin, register(spark_service, rules, folder=folder)) == 40


def test_a_heat_map_is_released_without_its_censored_points(spark_service, admin, lake):
    outside = tracks(300, centre=(10.15, 50.15), spread=0.01)
    inside = tracks(200, centre=(10.5, 50.5), spread=0.01, first_unit=1000)
    censor = {"latitude": "lat", "longitude": "lon", "area": SITE}
    folder = write_folder(lake, joined(outside, inside))
    name = register(spark_service, {"privacy_unit": "user", "censor": censor}, folder=folder)
    job = admin.geo.heatmap(name, **MAP | {"epsilon": 100, "time": MONTHS, "method": "plain"})
    assert job.wait().result["total"] == pytest.approx(300, abs=3)
    assert count(admin, name, max_rows_per_unit=1) == 300


@pytest.mark.parametrize("unit", [None, "who"])
def test_k_l_and_t_are_those_of_an_upload(spark_service, admin, lake, unit):
    table = awkward_table(3, 1500)
    request = {"sensitive": ["name", "x"], "privacy_unit": unit, "recursive_l": 3}
    names = admin.upload(table), register(spark_service, folder=write_folder(lake, table))
    uploaded, registered = (admin.risk.assess(n, ["flag", "n"], **request).wait() for n in names)

    apart = {"suda", "worst_subsets", "direct_identifiers", "notes", "sensitive", "class_sizes"}
    apart |= {"verdict", "tone", "findings"}  # an upload's also speak of its direct identifiers
    assert registered.result["class_sizes"] == uploaded.result["class_sizes"]
    for field in uploaded.result.keys() - apart:
        assert registered.result[field] == pytest.approx(uploaded.result[field]), field
    said = [{job.result["verdict"], *job.result["findings"]} for job in (registered, uploaded)]
    assert len(said[0] & said[1]) >= len(said[0]) - 2
    assert registered.result["tone"] != "good"
    assert any("not searched for identifiers" in sentence for sentence in said[0])
    for column, expected in uploaded.result["sensitive"].items():
        assert registered.result["sensitive"][column] == pytest.approx(expected), column
    assert registered.files == ["report.html"]
    assert b"only classes were counted" in registered.read("report.html")


def test_what_needs_single_rows_is_refused_for_nothing(spark_service, admin, lake):
    folder = write_folder(lake, tracks(20))
    name = register(spark_service, {"privacy_unit": "user"}, folder=folder)
    dp = {"columns": ["speed"], "epsilon": 1, "rows": 10}
    for refused in [
        lambda: admin.datasets.profile(name),
        lambda: admin.datasets.erase(name, 1),
        lambda: admin.datasets.add_version(name, next(folder.iterdir()), mode="replace"),
        lambda: admin.geo.heatmap(name, **MAP | {"grid": None, "h3": 5}),
        lambda: admin.geo.quality(name, **MAP),
        lambda: admin.geo.tracks(name, **TRACKS),
        lambda: admin.risk.assess(name, ["speed"], population_size=1000),
        lambda: admin.synthesis.run(name, method="dp", **dp),
        lambda: admin.anonymization.run(
            name, steps=[{"method": "suppress", "columns": ["speed"], "k": 2}]
        ),
    ]:
        with pytest.raises(InvalidRequest, match="on Spark"):
            refused()
    assert not any(entry["release_id"] for entry in admin.budgets.ledger(name))


def test_a_table_that_cannot_be_read_costs_nothing(spark_service, admin, lake):
    folder = write_folder(lake, {"age": np.arange(10)})
    name = register(spark_service, {}, folder=folder)
    assert count(admin, name) == 10
    shutil.rmtree(folder)
    for cause in ("PATH_NOT_FOUND", "no longer has a column 'age' of type integer"):
        with pytest.raises(ServerError, match="Nothing was charged") as refusal:
            count(admin, name, "age > 3")
        assert str(folder) not in str(refusal.value)
        with pytest.raises((ServerError, Conflict), match=cause):
            admin.datasets.refresh(name)
        assert count(admin, name) == 10
        write_folder(lake, {"age": ["ten"]}, folder, files=1)
    assert charges(admin, name) == 1


def test_an_unreadable_cell_fails_alike_under_every_filter_and_shows_no_text(
    spark_service, admin, spark, lake
):
    folder = write_folder(lake, {"pay": [50], "age": ["30"]}, files=1)
    view = f"census.{unique_name('view')}"
    spark.sql("CREATE SCHEMA IF NOT EXISTS census")
    spark.sql(f"CREATE VIEW {view} AS SELECT pay, BIGINT(age) AS age FROM parquet.`{folder}`")
    names = register(spark_service, {}, table=view), register(spark_service, {}, folder=folder)

    for name, age, column in zip(names, (MARKER, 1), ("age > 0", "age > ''"), strict=True):
        write_folder(lake, {"pay": [70], "age": [age]}, folder, files=1)
        for where in ("pay > 65", "pay > 75"):
            for condition in (f"{where} AND {column}", f"CASE WHEN {where} THEN {column} END"):
                with pytest.raises(ServerError) as failure:
                    count(admin, name, condition)
                assert "Spark failed" not in str(failure.value)
    with pytest.raises(ServerError, match="Spark failed with"):
        admin.datasets.refresh(names[0])
    assert "CAST_INVALID_INPUT" in spark_service.log
    assert MARKER not in spark_service.log


def test_only_the_groups_that_were_asked_for_leave_the_cluster(both_engines, lake):
    _, version = on_both(both_engines, lake, {"key": np.arange(5000)})
    policy, fetched = policy_for(version), []
    with open_rows(both_engines, version) as session:
        scan, run = Scan(session, policy, Rows()), session.run
        session.run = lambda statement: fetched.append(run(statement)) or fetched[-1]
        sums = scan.sums(policy.columns, pa.table({"k": [7]}), [Sum(1)])
    assert (sums.tolist(), [table.num_rows for table in fetched]) == ([[1]], [1])


def test_a_query_is_stopped_at_the_time_limit(spark_url, spark, tmp_path):
    view = f"census.{unique_name('view')}"
    spark.sql("CREATE SCHEMA IF NOT EXISTS census")
    spark.sql(f"CREATE VIEW {view} AS SELECT 'quick' AS text")
    settings = {"spark_url": spark_url, "spark_locations": "census", "job_workers": 0}
    with Service(tmp_path, **settings) as service:
        name = register(service, {}, table=view)
    slow = "sha2(repeat(string(id), 1000000), 512)"
    spark.sql(f"CREATE OR REPLACE VIEW {view} AS SELECT {slow} AS text FROM range(1000000)")
    with Service(tmp_path, **settings, query_seconds=15) as service:
        with pytest.raises(ServerError, match="charge stands"):
            count(service.admin, name, "text = 'a'")
        assert "TIME_LIMIT" in service.log
    # Left running, the query would hold every core of the cluster for many minutes.
    spark.sql(f"CREATE OR REPLACE VIEW {view} AS SELECT string(id) AS text FROM range(7)")
    with Service(tmp_path, **settings, query_seconds=120) as service:
        assert count(service.admin, name) == 7


def test_a_table_whose_sums_could_overflow_is_refused(spark_service, spark):
    view = f"census.{unique_name('view')}"
    spark.sql("CREATE SCHEMA IF NOT EXISTS census")
    spark.sql(f"CREATE VIEW {view} AS SELECT id FROM range(1)")
    name = register(spark_service, {}, table=view)
    spark.sql(f"CREATE OR REPLACE VIEW {view} AS SELECT id FROM range(4000000001)")
    with pytest.raises(ServerError, match="charge stands"):
        count(spark_service.admin, name)
    response = spark_service.admin.http.post("/v1/registrations", json={"name": "a", "table": view})
    assert response.status_code == 413


def test_stored_answers_outlast_the_cluster_and_its_allowed_locations(spark_url, lake, tmp_path):
    settings = {"spark_url": spark_url, "spark_locations": lake, "job_workers": 0}
    with Service(tmp_path, **settings) as service:
        name = register(service, {}, folder=write_folder(lake, {"age": np.arange(10)}))
        assert count(service.admin, name) == 10
        service.process.terminate()
        service.process.wait(timeout=60)
    for change in ({"spark_url": f"sc://127.0.0.1:{free_port()}"}, {"spark_locations": "census"}):
        with Service(tmp_path, **settings | change) as service:
            assert count(service.admin, name) == 10
            with pytest.raises(ServerError, match="Nothing was charged"):
                count(service.admin, name, "age > 3")
            with pytest.raises((ServerError, Forbidden)):
                service.admin.datasets.refresh(name)


LARGEST_FILTERS = {
    "list": f"word IN ({', '.join(repr(f'w{n}') for n in range(10_000))})",
    "chain": " OR ".join(f"word = 'w{n}'" for n in range(600)),
    "arithmetic": " OR ".join(f"FLOOR(n / 1) = {n}" for n in range(150)),
    "cases": "CASE " + "".join(f"WHEN LOWER(word) = 'w{n}' THEN 1 " for n in range(70)) + "END = 1",
    "nested rounding": f"{'CEIL(FLOOR(' * 14}n{'))' * 14} < 99",
    "nested division": f"{'n / (' * 6}n{')' * 6} >= 0 OR n = 0",
    "nested buckets": f"{'WIDTH_BUCKET(' * 3}n{', 0, 1, 10)' * 3} >= 0",
    "nested text": f"{'LOWER(UPPER(' * 14}word{'))' * 14} LIKE 'w%'",
}


@pytest.mark.parametrize("shape", LARGEST_FILTERS)
def test_the_largest_filters_leave_the_cluster_standing(spark_service, admin, lake, shape):
    folder = write_folder(lake, {"n": np.arange(50), "word": [f"w{n}" for n in range(50)]})
    assert count(admin, register(spark_service, {}, folder=folder), LARGEST_FILTERS[shape]) == 50


def test_what_would_exhaust_the_driver_is_refused_for_nothing(spark_service, admin, lake):
    name = register(spark_service, {}, folder=write_folder(lake, tracks(5)))
    buckets = f"{'WIDTH_BUCKET(' * 5}speed{', 0, 1, 10)' * 5}"
    islands = [
        rectangle(10 + n / 500, 50, 10.001 + n / 500, 50.01)["coordinates"] for n in range(390)
    ]
    for refused in [
        lambda: count(admin, name, f"{buckets} > 0"),
        lambda: admin.query(f"SELECT AVG({buckets}) FROM {name}", epsilon=1),
        lambda: admin.geo.heatmap(
            name, **MAP, censor={"type": "MultiPolygon", "coordinates": islands}
        ),
    ]:
        with pytest.raises(InvalidRequest, match="too intricate"):
            refused()
    assert charges(admin, name) == 0
