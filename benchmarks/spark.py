"""Queries on a master with two workers, against Spark SQL written by hand and Tumult Analytics."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet

from benchmarks.events import HIGH, KEYS, events
from benchmarks.harness import ROOT, main, python_peer, report, run_peer, running_service, seconds
from benchmarks.queries import COLUMNS, TOTALS, asker
from tests.spark.support import register

CAP, ROWS_A_FILE = 20, 2_500_000
MEAN = "SELECT k, AVG(v) FROM {} GROUP BY k"
_CLAMPED = f"(SELECT uid, k, LEAST(GREATEST(v, 0), {HIGH}) AS v FROM events)"
_WEIGHED = "SELECT k, SUM(w), SUM(w * v), SUM(w * v) / SUM(w)"
# The fastest of each kind counts.
BY_HAND = {
    "rows": [TOTALS.format(_CLAMPED)],
    "users": [
        f"""{_WEIGHED} FROM {_CLAMPED} JOIN (
            SELECT uid, LEAST(1, {CAP} / COUNT(*)) AS w FROM events GROUP BY uid
        ) USING (uid) GROUP BY k""",
        f"""{_WEIGHED} FROM (
            SELECT k, v, LEAST(1, {CAP} / COUNT(*) OVER (PARTITION BY uid)) AS w FROM {_CLAMPED}
        ) GROUP BY k""",
    ],
}


@contextmanager
def events_folder(rows):
    """Each file has users of its own."""
    size = min(ROWS_A_FILE, rows // 2)
    with tempfile.TemporaryDirectory() as folder:
        for part in range(rows // size):
            table = events(size, seed=part)
            table = table.set_column(0, "uid", pc.add(table["uid"], part * size))
            pyarrow.parquet.write_table(table, Path(folder) / f"{part}.parquet")
        yield folder


@contextmanager
def cluster():
    script, folder = ROOT / ".ci" / "spark-cluster", tempfile.mkdtemp()
    try:
        yield subprocess.check_output([script, "start", folder], text=True).strip()
    finally:
        subprocess.run([script, "stop", folder], check=True)


@contextmanager
def askers(url, folder, sql):
    with running_service(job_workers=0, spark_url=url, spark_locations=folder) as service:
        by_row, by_user = (
            register(service, {"columns": COLUMNS, "privacy_unit": unit}, folder=folder)
            for unit in (None, "uid")
        )
        yield {
            "rows": asker(service, sql, by_row),
            "users": asker(service, sql, by_user, max_rows_per_unit=CAP),
        }


def by_hand():
    from pyspark.sql.connect.session import SparkSession

    with events_folder(10**8) as folder, cluster() as url, askers(url, folder, TOTALS) as ours:
        spark = SparkSession(url)

        def run(sql):
            spark.read.parquet(folder).createOrReplaceTempView("events")
            spark.sql(sql).toArrow()

        for name, ask in ours.items():
            repeats = 5 if name == "rows" else 1
            time = seconds(ask, repeats=repeats)
            best = min(seconds(lambda sql=sql: run(sql), repeats=repeats) for sql in BY_HAND[name])
            measured = f"{time / best:.2f}x Spark SQL's {best:.1f} s"
            report(f"100M rows, {name}: {time:.1f} s", measured, "at most 1.5x", time <= 1.5 * best)
        spark.client.close()


def tumult():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    python = os.environ["PYSPARK_PYTHON"] = str(python_peer("tumult", "tmlt.analytics==0.21.0"))
    with events_folder(10**6) as folder:
        with cluster() as url, askers(url, folder, MEAN) as ours:
            times = {name: seconds(ask) for name, ask in ours.items()}
        script = Path(__file__).parent / "peers" / "tumult_queries.py"
        for name, theirs in run_peer(python, script, folder, KEYS, HIGH, CAP).items():
            ratio = theirs / times[name]
            measured = f"{ratio:.1f}x faster than its {theirs:.1f} s"
            report(f"1M rows, {name}: {times[name]:.1f} s", measured, "3x", ratio >= 3)


if __name__ == "__main__":
    main(by_hand, tumult)
