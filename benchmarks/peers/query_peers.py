"""Times one DP library on an Events file, loading excluded. `query_peers.py PEER FILE REPEATS`."""

import json
import statistics
import sys
import time
import warnings

import numpy as np
import pyarrow.parquet

KEYS, HIGH, CAP = 100, 200.0, 20


def opendp(table):
    import opendp.prelude as dp
    import polars as pl

    dp.enable_features("contrib")
    frame = pl.from_arrow(table).lazy()
    keys = pl.LazyFrame({"k": range(KEYS)})
    value = pl.col("v").fill_nan(0.0).fill_null(0.0)

    def release(by_user, *aggregates):
        unit = dp.unit_of(contributions=1, identifier="uid" if by_user else None)
        context = dp.Context.compositor(
            data=frame,
            privacy_unit=unit,
            privacy_loss=dp.loss_of(epsilon=1.0),
            split_evenly_over=1,
            margins=[dp.polars.Margin(max_length=table.num_rows // 20)],
        )
        query = context.query()
        if by_user:
            query = query.truncate_per_group(CAP)
        return query.group_by("k").agg(*aggregates).with_keys(keys).release().collect().sort("k")

    def totals(by_user):
        result = release(by_user, dp.len(), value.dp.sum((0.0, HIGH)))
        return result["v"] / result["len"]

    candidates = list(np.linspace(0, HIGH, 401))
    return {
        "rows": lambda: totals(False),
        "users": lambda: totals(True),
        "median": lambda: release(False, value.dp.median(candidates))["v"],
    }


def smartnoise(table):
    import snsql

    frame = table.to_pandas()

    def reader(by_user):
        columns = {
            "uid": {"type": "int", "private_id": by_user},
            "k": {"type": "int"},
            "v": {"type": "float", "lower": 0.0, "upper": HIGH},
        }
        options = {
            "row_privacy": not by_user,
            "censor_dims": False,
            "max_ids": CAP if by_user else 1,
        }
        metadata = {"events": {"public": {"events": options | columns}}}
        # Its epsilon is for each measured column: here a count and a sum.
        return snsql.from_df(frame, privacy=snsql.Privacy(epsilon=0.5, delta=0), metadata=metadata)

    def totals(connection):
        sql = "SELECT k, COUNT(v), SUM(v), AVG(v) FROM public.events GROUP BY k ORDER BY k"
        return [row[3] for row in connection.execute(sql)[1:]]

    by_row, by_user = reader(False), reader(True)
    return {"rows": lambda: totals(by_row), "users": lambda: totals(by_user)}


def per_group(table, measure):
    """These libraries have no GROUP BY, so the caller's grouping is part of their time."""
    frame = table.to_pandas()
    return lambda: [measure(values.to_numpy()) for _, values in frame.groupby("k")["v"]]


def diffprivlib(table):
    from diffprivlib import tools

    def totals(values):
        count = tools.count_nonzero(np.ones(len(values)), epsilon=0.5)
        return tools.sum(values, epsilon=0.5, bounds=(0, HIGH)) / count

    def median(values):
        return tools.median(values, epsilon=1, bounds=(0, HIGH))

    return {"rows": per_group(table, totals), "median": per_group(table, median)}


def python_dp(table):
    from pydp.algorithms import laplacian

    bounded = {"lower_bound": 0, "upper_bound": HIGH, "dtype": "float"}

    def totals(values):
        listed = values.tolist()
        count = laplacian.Count(epsilon=0.5, dtype="float").quick_result(listed)
        return laplacian.BoundedSum(epsilon=0.5, **bounded).quick_result(listed) / count

    def median(values):
        return laplacian.Median(epsilon=1, **bounded).quick_result(values.tolist())

    return {"rows": per_group(table, totals), "median": per_group(table, median)}


def main(peer, file, repeats):
    warnings.simplefilter("ignore")
    results = {}
    for name, query in globals()[peer](pyarrow.parquet.read_table(file)).items():
        times, answers = [], []
        for _ in range(int(repeats)):
            start = time.perf_counter()
            answers.append([float(value) for value in query()])
            times.append(time.perf_counter() - start)
        results[name] = {"seconds": statistics.median(times), "answers": answers}
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
