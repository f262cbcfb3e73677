"""Tumult Analytics on a folder of Events. It brings its own Spark, which runs on all cores."""

import json
import sys
import tempfile
import time

from pyspark.sql import SparkSession
from tmlt.analytics import (
    AddOneRow,
    AddRowsWithID,
    KeySet,
    MaxRowsPerID,
    PureDPBudget,
    QueryBuilder,
    Session,
)

folder, keys, high, cap = sys.argv[1], *map(int, sys.argv[2:])


def seconds(spark, change, query):
    events = spark.read.parquet(folder)
    session = Session.from_dataframe(PureDPBudget(10), "events", events, protected_change=change)
    grouped = query.groupby(KeySet.from_dict({"k": list(range(keys))}))
    times = []
    for _ in range(2):
        start = time.perf_counter()
        session.evaluate(grouped.average("v", low=0, high=high), PureDPBudget(1)).collect()
        times.append(time.perf_counter() - start)
    return min(times)


with tempfile.TemporaryDirectory() as warehouse:
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "8",
        "spark.sql.warehouse.dir": warehouse,
        "spark.sql.execution.arrow.pyspark.enabled": "true",
    }
    spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
    capped = QueryBuilder("events").enforce(MaxRowsPerID(cap))
    results = {
        "rows": seconds(spark, AddOneRow(), QueryBuilder("events")),
        "users": seconds(spark, AddRowsWithID("uid"), capped),
    }
    spark.stop()
print(json.dumps(results))
