"""Queries on the Events workload, against plain DuckDB and four DP libraries."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet

from benchmarks.events import HIGH, KEYS, events
from benchmarks.harness import (
    main,
    peak_memory,
    python_peer,
    report,
    run_peer,
    running_service,
    seconds,
)
from benchmarks.load import ROUNDS, bare_server, requests_per_second

PEERS = {
    "opendp": ["opendp[polars]==0.16.0", "pyarrow"],
    "smartnoise": ["smartnoise-sql==1.0.10", "pyarrow"],
    "diffprivlib": ["diffprivlib==0.6.6", "scikit-learn<1.6", "pandas", "pyarrow"],
    "python_dp": ["python-dp==1.1.5", "pandas", "pyarrow"],
}
COLUMNS = {"k": {"values": list(range(KEYS))}, "v": {"bounds": [0, HIGH]}}
TOTALS = "SELECT k, COUNT(*), SUM(v), AVG(v) FROM {} GROUP BY k"
MEDIAN = "SELECT k, MEDIAN(v) FROM {} GROUP BY k"
BY_UNIT = """
    SELECT k, SUM(n), SUM(total), SUM(total) / SUM(n)
    FROM (SELECT uid, k, COUNT(*) AS n, SUM(v) AS total FROM events GROUP BY uid, k) GROUP BY k
"""
WEIGHTED = """
    SELECT k, SUM(w), SUM(w * v), SUM(w * v) / SUM(w) FROM events
    JOIN (SELECT uid, LEAST(1, 20 / COUNT(*)) AS w FROM events GROUP BY uid) USING (uid) GROUP BY k
"""


def load(service, table):
    """The Parquet file, and its datasets without and with a privacy unit."""
    file = service.folder / "events.parquet"
    pyarrow.parquet.write_table(table, file)
    policies = ({"columns": COLUMNS, "privacy_unit": unit} for unit in (None, "uid"))
    return file, *(service.admin.upload(file, policy=policy) for policy in policies)


def asker(service, sql, name, **options):
    """As an analyst, whose answers are held until the next step of the schedule."""
    analyst = service.new_caller("analyst")
    service.admin.budgets.grant(name, analyst.name, epsilon=100, delta=1e-4)
    return lambda: analyst.query(sql.format(name), epsilon=1, fresh=True, **options)


def peer_results(peer, file, repeats):
    script = Path(__file__).parent / "peers" / "query_peers.py"
    return run_peer(python_peer(peer, *PEERS[peer]), script, peer, file, repeats)


def speed_at(rows, peer_repeats):
    with running_service(job_workers=0) as service:
        file, by_row, by_user = load(service, events(rows))
        ours = {
            "rows": asker(service, TOTALS, by_row),
            "users": asker(service, TOTALS, by_user, max_rows_per_unit=20),
            "median": asker(service, MEDIAN, by_row),
        }
        plain = {
            "rows": TOTALS.format("events"),
            "users": WEIGHTED,
            "median": MEDIAN.format("events"),
        }
        times = {name: seconds(ask, repeats=9) for name, ask in ours.items()}
        with duckdb.connect(service.folder / "plain.duckdb") as database:
            database.execute("CREATE TABLE events AS FROM read_parquet(?)", [str(file)])
            database.execute("CHECKPOINT")
            for name, sql in plain.items():
                exact = seconds(lambda sql=sql: database.execute(sql).fetchall(), repeats=9)
                ratio = times[name] / exact
                target = ("at most 2x", ratio <= 2) if rows >= 10**7 else ()
                report(
                    f"{rows:,} rows, {name}: {times[name]:.3f} s",
                    f"{ratio:.2f}x DuckDB's {exact:.3f} s",
                    *target,
                )
        for peer in PEERS:
            goal = 10 if peer in ("opendp", "smartnoise") else 2
            for name, result in peer_results(peer, file, peer_repeats).items():
                ratio = result["seconds"] / times[name]
                measured = f"{ratio:.1f}x faster than its {result['seconds']:.3f} s"
                report(
                    f"{rows:,} rows, {name}, against {peer}", measured, f"{goal}x", ratio >= goal
                )


def million():
    speed_at(10**6, peer_repeats=3)


def ten_million():
    speed_at(10**7, peer_repeats=1)


def undeclared():
    with running_service(job_workers=0) as service:
        file = service.folder / "events.parquet"
        pyarrow.parquet.write_table(events(10**7), file)
        policy = {"privacy_unit": "uid", "columns": {"k": COLUMNS["k"]}}
        taken = seconds(
            asker(service, TOTALS, service.admin.upload(file, policy=policy)), repeats=9
        )
        with duckdb.connect(service.folder / "plain.duckdb") as database:
            database.execute("CREATE TABLE events AS FROM read_parquet(?)", [str(file)])
            database.execute("CHECKPOINT")
            exact = seconds(lambda: database.execute(BY_UNIT).fetchall(), repeats=9)
    what = f"10M rows, users, no bounds or cap: {taken:.3f} s"
    report(what, f"{taken / exact:.2f}x DuckDB's {exact:.3f} s", "at most 3x", taken <= 3 * exact)


def exact_answers(table):
    sql = "SELECT COUNT(*), AVG(v), MEDIAN(v) FROM events GROUP BY k ORDER BY k"
    with duckdb.connect() as database:
        columns = np.array(database.register("events", table).execute(sql).fetchall()).T
    return dict(zip(("COUNT(*)", "AVG(v)", "MEDIAN(v)"), columns, strict=True))


def rmse(service, name, aggregate, truth, runs, **options):
    ask = asker(service, f"SELECT {aggregate} AS y FROM {{}} GROUP BY k", name, **options)
    answers = np.array([[row["y"] for row in ask().rows] for _ in range(runs)], float)
    return np.sqrt(np.nanmean((answers - truth[aggregate]) ** 2))


def accuracy():
    table = events(10**6, seed=1)
    truth = exact_answers(table)
    with running_service(job_workers=0) as service:
        file, by_row, _ = load(service, table)
        for aggregate, goal in (("AVG(v)", 0.026), ("MEDIAN(v)", 0.012)):
            error = rmse(service, by_row, aggregate, truth, runs=20)
            report(f"Row-level {aggregate}, RMSE", f"{error:.4f}", f"at most {goal}", error <= goal)
        for peer in PEERS:
            results = peer_results(peer, file, 5)
            for name, aggregate in (("rows", "AVG(v)"), ("median", "MEDIAN(v)")):
                if name in results:
                    errors = np.array(results[name]["answers"]) - truth[aggregate]
                    report(f"  {peer}: {aggregate}", f"{np.sqrt(np.mean(errors**2)):.4f}")


def caps():
    fixed = [1, 2, 3, 4, 6, 9, 13, 20, 30, 45, 70, 100, 150, 220, 330, 500, 750, 1100, 1600, 2400]
    with running_service(job_workers=0) as service:
        for skew in (0.5, 1.2, 1.8):
            table = events(10**6, skew=skew, seed=2)
            truth, (_, _, name) = exact_answers(table), load(service, table)
            goals = (1.1, 1.0) if skew == 1.2 else (1.2, 1.4)
            for aggregate, goal in zip(("COUNT(*)", "AVG(v)"), goals, strict=True):
                errors = {
                    c: rmse(service, name, aggregate, truth, 5, max_rows_per_unit=c) for c in fixed
                }
                best, chosen = (
                    min(errors, key=errors.get),
                    rmse(service, name, aggregate, truth, 20),
                )
                ratio = chosen / errors[best]
                measured = f"{ratio:.2f}x the {errors[best]:.3g} of cap {best}"
                report(
                    f"Skew {skew}, {aggregate}, no cap stated: RMSE {chosen:.3g}",
                    measured,
                    f"at most {goal}x",
                    ratio <= goal,
                )


def rate():
    """With 16 clients. A new query has another constant in its filter, and so a plan of its own."""
    with running_service(job_workers=0) as service, bare_server() as bare_url:
        _, name, _ = load(service, events(1000))

        def per_second(url, constant):
            sql = f"SELECT COUNT(*) FROM {name} WHERE v > {constant}"
            body = json.dumps({"sql": sql, "epsilon": 0.001, "fresh": True})
            return requests_per_second(service, url, service.admin.key, body, connections=16)

        route = f"{service.url}/v1/queries"
        runs = [(f"{bare_url}/def", "20"), (route, "20.SERIAL"), (route, "20")]
        bare, *rates = np.median(
            [[per_second(*run) for run in runs] for _ in range(ROUNDS)], axis=0
        )
    for which, ours in zip(("each new", "one repeated"), rates, strict=True):
        what = f"Small charged queries a second, {which}: {ours:,.0f}"
        measured = f"{ours / bare:.3f} of a bare route's {bare:,.0f}"
        report(what, measured, "at least 0.1", ours >= bare / 10)


def memory():
    with running_service(job_workers=0) as service:
        file = service.folder / "events.parquet"
        with pyarrow.parquet.ParquetWriter(file, events(10).schema) as writer:
            for part in range(10):
                table = events(10**7, seed=part)
                writer.write_table(
                    table.set_column(0, "uid", [table["uid"].to_numpy() * 10 + part])
                )
        name = service.admin.upload(file, policy={"privacy_unit": "uid"})
        sql = "SELECT k, COUNT(*), AVG(v), MEDIAN(v), COUNT(DISTINCT uid) FROM {} GROUP BY k"
        with peak_memory(service) as peak:
            taken = seconds(asker(service, sql, name), repeats=1, warm_up=False)
    held = peak["gigabytes"]
    report(
        f"100M rows, nothing declared: {taken:.0f} s", f"{held:.2f} GB", "at most 4 GB", held <= 4
    )


if __name__ == "__main__":
    main(million, ten_million, undeclared, accuracy, caps, rate, memory)
