"""Kills one of the two workers that `.ci/spark` started, so it must run last."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.spark.support import register, write_folder
from tests.support.service import unique_name

PEOPLE, ROWS_EACH = 20_000, 10


def test_a_query_survives_the_loss_of_a_worker(spark_service, spark, lake):
    cluster = Path(os.environ["VEILSTAT_TEST_SPARK_DIR"])
    folder = write_folder(lake, {"user": np.arange(PEOPLE * ROWS_EACH) % PEOPLE}, files=16)
    view = f"census.{unique_name('slow')}"
    spark.sql("CREATE SCHEMA IF NOT EXISTS census")
    spark.sql(f"""
        CREATE VIEW {view} AS SELECT user, length(sha2(repeat(string(user), 4000), 512)) AS digits
        FROM parquet.`{folder}`
    """)
    name = register(spark_service, {"privacy_unit": "user", "max_rows_per_unit": 3}, table=view)
    log = max((cluster / "worker-1").glob("*/*/stderr"))

    def is_in_a_long_task():
        before = log.read_bytes()
        time.sleep(0.5)
        is_running = before.rfind(b"Running task") > before.rfind(b"Finished task")
        return is_running and b"Finished task" not in log.read_bytes()[len(before) :]

    with ThreadPoolExecutor() as pool:
        sql = f"SELECT COUNT(*) AS n FROM {name} WHERE digits > 0"
        asking = pool.submit(spark_service.admin.query, sql, epsilon=100)
        while not asking.done() and not is_in_a_long_task():
            pass
        os.killpg(int((cluster / "worker-1.pid").read_text()), signal.SIGKILL)
        assert not asking.done()
        [row] = asking.result().rows
    assert abs(row["n"] - 3 * PEOPLE) <= 1
    assert "Lost executor" in (cluster / "connect.log").read_text()
