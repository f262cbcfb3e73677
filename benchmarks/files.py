"""Loading files, and appending to them. FILES_ROWS sets the size of the large table."""

import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb

from benchmarks.harness import main, peak_memory, report, running_service, seconds
from tests.support.service import unique_name

ROWS = int(os.environ.get("FILES_ROWS", 10_000_000))
EVENTS = "hash(range) % 1000000 AS user, hash(range, 1) % 100 AS k, round(random() * 200, 4) AS v"
MIXED = (
    f"{EVENTS}, 'region ' || hash(range, 2) % 40 AS region, random() < 0.3 AS member, "
    "TIMESTAMP '2020-01-01' + to_seconds(hash(range, 3) % 100000000) AS seen"
)


@contextmanager
def csv_file(columns, rows):
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        file = Path(folder) / "table.csv"
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SELECT setseed(0.5)")
        connection.execute(f"COPY (SELECT {columns} FROM range({rows})) TO '{file}'")
        yield file


def load_with_duckdb(file):
    target = file.with_name("peer.duckdb")
    with duckdb.connect(target) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"CREATE TABLE loaded AS FROM read_csv('{file}')")
    target.unlink()


def load():
    """Veilstat's time includes sending the file, and syncing the result to the disk."""
    for shape, columns in (("3 numeric columns", EVENTS), ("6 mixed columns", MIXED)):
        with csv_file(columns, ROWS) as file, running_service(job_workers=0) as service:
            with peak_memory(service) as peak:
                ours = seconds(lambda: service.admin.datasets.upload(unique_name("data"), file))
            theirs = seconds(lambda: load_with_duckdb(file))
            what = f"{ROWS:,} rows, {shape}, {file.stat().st_size / 1e6:.0f} MB"
        measured = f"{ours:.2f} s, DuckDB {theirs:.2f} s: {ours / theirs:.2f}x"
        report(f"Load {what}", measured, "at most 2x", ours <= 2 * theirs)
        report("  peak memory", f"{peak['gigabytes']:.2f} GB", "under 2 GB", peak["gigabytes"] < 2)


def append():
    appends, costs = 100, {}
    with running_service(job_workers=0) as service, csv_file(EVENTS, 100) as batch:
        owner = service.admin
        for rows in (ROWS // 1000, ROWS):
            with csv_file(EVENTS, rows) as file:
                name = owner.upload(file, policy={"columns": {"v": {"bounds": [0, 200]}}})

            def query(name=name):
                owner.queries.run(f"SELECT AVG(v) FROM {name}", epsilon=0.1, fresh=True)

            before, times = seconds(query, repeats=9), []
            for _ in range(appends):
                start = time.perf_counter()
                owner.datasets.add_version(name, batch, mode="append")
                times.append(time.perf_counter() - start)
            after = seconds(query, repeats=9)
            costs[rows] = statistics.mean(times)
            measured = f"mean {1000 * costs[rows]:.0f} ms, slowest {1000 * max(times):.0f} ms"
            report(f"Append 100 rows to {rows:,}, {appends} times", measured)
            report("  a query before and after", f"{1000 * before:.0f} ms, {1000 * after:.0f} ms")
    ratio = costs[ROWS] / costs[ROWS // 1000]
    report("An append to a table 1,000 times as large", f"{ratio:.2f}x", "no slower", ratio < 1.5)


def upkeep():
    with csv_file(MIXED, ROWS) as file, running_service(job_workers=0) as service:
        datasets, name = service.admin.datasets, service.admin.upload(file)
        acts = {
            "Profile": lambda: datasets.profile(name),
            "Erase 100 units from": lambda: datasets.erase(name, *range(100), column="user"),
        }
        for what, act in acts.items():
            measured = f"{seconds(act, repeats=1, warm_up=False):.2f} s"
            report(f"{what} {ROWS:,} rows, 6 mixed columns", measured)


if __name__ == "__main__":
    main(load, append, upkeep)
