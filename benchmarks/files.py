"""Loading files, and appending to them. FILES_ROWS sets the size of the large table."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import psutil

from benchmarks.harness import ROOT, main, peak_memory, report, running_service, seconds
from tests.support.service import VEILSTAT, free_port, unique_name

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
    for shape, columns, goal in (("3 numeric columns", EVENTS, 2), ("6 mixed columns", MIXED, 1.7)):
        with csv_file(columns, ROWS) as file, running_service(job_workers=0) as service:
            with peak_memory(service) as peak:
                ours = seconds(lambda: service.admin.datasets.upload(unique_name("data"), file))
            theirs = seconds(lambda: load_with_duckdb(file))
            what = f"{ROWS:,} rows, {shape}, {file.stat().st_size / 1e6:.0f} MB"
        measured = f"{ours:.2f} s, DuckDB {theirs:.2f} s: {ours / theirs:.2f}x"
        report(f"Load {what}", measured, f"at most {goal}x", ours <= goal * theirs)
        report("  peak memory", f"{peak['gigabytes']:.2f} GB", "under 2 GB", peak["gigabytes"] < 2)


def wide():
    kinds = ("range", "range + 0.5", "'town ' || chr(97 + range::INTEGER)", "today() + range::INT")
    columns = ", ".join(f"{kinds[n % len(kinds)]} AS v{n}" for n in range(4000))
    with csv_file(columns, 3) as file, running_service(job_workers=0) as service:
        upload = partial(service.admin.upload, file)
        idle = max(process.memory_info().rss for process in service.processes()) / 1e6
        with peak_memory(service) as peak:
            taken = seconds(upload, warm_up=False)
    most = 1000 * peak["gigabytes"]
    report("Load 3 rows of 4,000 mixed columns", f"{taken:.2f} s", "under 2 s", taken < 2)
    measured = f"{most - idle:.0f} MB, over {idle:.0f} MB when idle"
    report("  peak memory", measured, "under 300 MB", most - idle < 300)


def database():
    """The client is the command, in a process of its own."""
    with postgres() as url, csv_file(MIXED, ROWS) as file:
        psql = ["psql", "--quiet", url, "--command"]
        columns = "u bigint, k bigint, v float8, region text, member bool, seen timestamp"
        subprocess.run([*psql, f"CREATE UNLOGGED TABLE events ({columns})"], check=True)
        subprocess.run([*psql, rf"\copy events FROM '{file}' CSV HEADER"], check=True)
        subprocess.run([*psql, "VACUUM events"], check=True)
        copy = [*psql, rf"\copy events TO '{file}' CSV HEADER"]
        once = partial(seconds, repeats=1, warm_up=False)
        with running_service(job_workers=0) as service:
            copying = once(lambda: subprocess.run(copy, check=True))
            loading = once(lambda: service.admin.upload(file))
            command = [VEILSTAT, "--url", service.url, "--key", service.admin.key, "datasets"]
            command += ["upload", "events", "--database", url, "--query", "SELECT * FROM events"]
            start = time.perf_counter()
            with psutil.Popen(command, stdout=subprocess.DEVNULL) as client:
                held = 0
                while client.poll() is None:
                    held = max(held, client.memory_info().rss / 1e9)
                    time.sleep(0.02)
            ours = time.perf_counter() - start
            assert service.admin.datasets.get("events")["rows"] == ROWS
    ratio = ours / (copying + loading)
    measured = f"{ours:.1f} s, COPY {copying:.1f} s + load {loading:.1f} s: {ratio:.2f}x"
    report(f"Load {ROWS:,} rows from PostgreSQL", measured, "at most 2x", ratio <= 2)
    report("  the client's peak memory", f"{held:.2f} GB", "under 1 GB", held < 1)


@contextmanager
def postgres():
    script, folder = ROOT / ".ci" / "postgres", tempfile.mkdtemp()
    url = subprocess.check_output([script, "start", folder, str(free_port())], text=True)
    try:
        yield url.strip().replace("+psycopg", "")
    finally:
        subprocess.run([script, "stop", folder], check=True)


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
    main(load, wide, database, append, upkeep)
