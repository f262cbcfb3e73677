"""What the SQL driver adds to a query's time, and how well the intervals of pairs cover."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import sqlalchemy
from sqlalchemy.dialects import registry

from benchmarks.harness import main, report, running_service
from tests.support.local_release import meter_for, store
from tests.veilstat.dp.queries.local import measurer
from veilstat_client import dbapi
from veilstat_server.settings import Settings

ROWS = 200_000


def _paired_ratios(ways, repeats):
    """Each way's median time over the first's. They take turns, so that drift hits all alike."""
    times = {name: [] for name in ways}
    for turn in range(repeats + 1):
        for name in np.roll(list(ways), turn):
            start = time.perf_counter()
            ways[name]()
            times[name].append(time.perf_counter() - start)
    plain, *_ = medians = [statistics.median(taken[1:]) for taken in times.values()]
    return plain, {name: median / plain for name, median in zip(ways, medians, strict=True)}


def overhead():
    random = np.random.default_rng(0)
    table = {
        "key": random.integers(0, 4, ROWS),
        "day": np.datetime64("2024-01-01") + random.integers(0, 250, ROWS).astype("m8[D]"),
        "shop": random.integers(0, 200, ROWS),
        "paid": random.uniform(0, 100, ROWS),
    }
    columns = {
        "key": {"values": list(range(4))},
        "day": {"values": np.unique(table["day"]).tolist()},
        "shop": {"values": list(range(200))},
        "paid": {"bounds": [0, 100]},
    }
    registry.register("veilstat.http", "veilstat_client.dialect", "HttpDialect")
    with running_service(job_workers=0) as service:
        admin = service.admin
        name = admin.upload(table, policy={"columns": columns})
        url = f"veilstat+http://:{admin.key}@127.0.0.1:{service.port}/?epsilon=0.1"
        with (
            dbapi.connect(service.url, admin.key, epsilon=0.1) as driver,
            sqlalchemy.create_engine(url).connect() as connection,
        ):
            for keys, rows, repeats in (("key", 4, 300), ("day, shop", 50_000, 9)):
                sql = f"SELECT {keys}, COUNT(*), AVG(paid) FROM {name} GROUP BY {keys}"
                for fresh in (True, False):
                    _compare(admin, driver, connection, sql, fresh, rows, repeats)


def _compare(client, driver, connection, sql, fresh, rows, repeats):
    marked = f"{sql} /* veilstat: fresh=true */" if fresh else sql
    ways = {
        "client": lambda: client.query(sql, epsilon=0.1, fresh=fresh).rows,
        "DB-API": lambda: driver.cursor().execute(marked).fetchall(),
        "SQLAlchemy": lambda: connection.execute(sqlalchemy.text(marked)).all(),
    }
    plain, ratios = _paired_ratios(ways, repeats)
    for way in ("DB-API", "SQLAlchemy"):
        what = f"{rows:,} rows, {'new' if fresh else 'stored'}, by {way}"
        added = ratios[way] - 1
        report(what, f"{added:+.1%} on {1000 * plain:,.1f} ms", "at most 10%", added <= 0.1)


def pairs():
    """1,000 groups with the same rows, and so 1,000 draws of the real noise at epsilon 1."""
    random, groups = np.random.default_rng(0), 1000
    bounds = {"bounds": [0, 1]}
    rules = {"columns": {"k": {"values": list(range(groups))}, "x": bounds, "y": bounds}}
    sql = "SELECT COVAR_SAMP(x, y), CORR(x, y), REGR_SLOPE(y, x) FROM t GROUP BY k"
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder))
        settings.scratch_dir.mkdir()
        settings.rows_dir.mkdir()
        for rows in (100, 1000, 10_000):
            x = random.random(rows)
            y = (x + random.random(rows)) / 2
            table = {"k": np.arange(groups).repeat(rows), "x": np.tile(x, groups)}
            version = store(settings, table | {"y": np.tile(y, groups)})
            run = measurer(settings, version, sql, rules)
            measured = run(meter_for())
            truths = np.cov(x, y)[0, 1], np.corrcoef(x, y)[0, 1], np.polyfit(x, y, 1)[0]
            for aggregate, truth in zip(run.aggregates, truths, strict=True):
                _report_cover(
                    f"{aggregate.function}, {rows:,} rows", measured.estimates[aggregate], truth
                )


def _report_cover(what, estimate, truth):
    low, high = estimate.interval(0.05)
    covered, shown = 1 - np.mean((truth < low) | (truth > high)), ~np.isnan(estimate.values)
    figures = f"{covered:.1%} cover, {1 - shown.mean():.0%} null"
    if shown.any():
        error, width = (np.median(x[shown]) for x in (abs(estimate.values - truth), high - low))
        figures += f"; error {error:.2g}, width {width:.2g}"
    report(what, figures, "at least 95% cover", covered >= 0.95)


if __name__ == "__main__":
    main(overhead, pairs)
