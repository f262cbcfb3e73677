"""Can an analyst tell neighbouring tables apart by time? Part of `make audit`.

It needs Linux and an idle machine. Choose cases with `-k`, and add `-s` to see the figures.

With 200 pairs an AUC has a standard error of 0.029, so by chance one figure in 2,000 lies beyond
0.6. Such a figure is measured again and fails if it does so twice, which leaves all cases together
a false-alarm rate near 1e-5.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import mannwhitneyu

from tests.support.service import Service
from tests.timing.neighbours import JAGGED_AREA, MAP, PROBES, RULES, neighbours

ROWS, PAIRS, MOST_AUC = 130_000, 200, 0.6  # DuckDB's row groups have 122,880 rows
MEASURES = ("clock", "cpu", "second request")
# So small that the answers themselves do not tell the tables apart.
PRICE = {"epsilon": 0.01, "fresh": True}

UNDEFENDED = """
import duckdb
from veilstat.engines import duck
from veilstat.privacy import timing

timing.next_step = lambda elapsed: elapsed
duck.DuckSession.masks_rows = False
duck._OPTIMISERS = {name for name, in duckdb.sql("FROM duckdb_optimizers()").fetchall()}
"""


class Bench:
    """A service that holds the neighbours, an analyst, and a second one who watches."""

    def __init__(self, service, thread, units):
        self.owner, self._thread = service.admin, thread
        self.analyst, self._watcher = (service.new_caller("analyst") for _ in range(2))
        self._processes = service.processes()
        self.datasets = {"uid": {}, None: {}}
        tables = neighbours(ROWS)
        for size, table in tables.items() if "uid" in units else ():
            self._upload(table, size, "uid", RULES)
        # With no unit a query is so quick that it takes many more rows to show any difference.
        for size in (0, 1) if None in units else ():
            parts = [table.select(["salary", "bonus"]) for table in (tables[size], tables[0])]
            self._upload(pa.concat_tables(parts + parts[1:] * 14), size, None, {})

    def _upload(self, table, size, unit, rules):
        """By plain HTTP, which older servers understand too."""
        name, budget = self.owner.upload(table), {"epsilon": 1000, "delta": 1e-3}
        route, policy = f"/v1/datasets/{name}", rules | {"privacy_unit": unit, "budget": budget}
        self.owner.http.put(f"{route}/policy", json=policy).raise_for_status()
        self.owner.http.put(f"{route}/budgets/{self.analyst.name}", json=budget).raise_for_status()
        self.datasets[unit][size] = name

    def query(self, probe, size, caller=None):
        sql = probe.sql.replace(" FROM t", f" FROM {self.datasets[probe.unit][size]}")
        body = {"sql": sql, "delta": 1e-9} | PRICE | probe.options
        (caller or self.analyst).http.post("/v1/queries", json=body).raise_for_status()

    def map(self, fields, size):
        route = f"/v1/datasets/{self.datasets['uid'][size]}/heatmaps"
        job = self.analyst.http.post(
            route, json=MAP | fields | PRICE, headers={"Prefer": "wait=600"}
        )
        assert job.json()["status"] == "done"

    def aucs(self, ask, sizes, pairs):
        """For each of the target's sizes and each measure, against the table without the target."""
        tables = [0, *sizes]
        warm = [self._trial(ask, size, 0)[0] for size in tables * 3]
        pause = min(warm) / 2
        trials = {size: [] for size in tables}
        for _ in range(pairs):
            for size in random.sample(tables, len(tables)):
                trials[size].append(self._trial(ask, size, pause))
        found = {
            (size, measure): round(float(statistic) / pairs**2, 3)
            for size in sizes
            for measure, statistic in zip(
                MEASURES, mannwhitneyu(trials[size], trials[0]).statistic, strict=True
            )
        }
        print(f"\n{np.median(trials[0], axis=0).round(4)} seconds; AUC: {found}")
        return found

    def leaks(self, ask, sizes, pairs=PAIRS):
        first = self.aucs(ask, sizes, pairs)
        suspects = [key for key, auc in first.items() if max(auc, 1 - auc) > MOST_AUC]
        if not suspects:
            return {}
        second = self.aucs(ask, sorted({size for size, _ in suspects}), pairs)
        return {
            key: (first[key], second[key])
            for key in suspects
            if (second[key] if first[key] > 0.5 else 1 - second[key]) > MOST_AUC
        }

    def _trial(self, ask, size, pause):
        used = self._cpu_seconds()
        second = self._thread.submit(self._second_request, pause)
        clock = seconds(ask, size)
        latency = second.result()
        return clock, self._cpu_seconds() - used, latency

    def _second_request(self, pause):
        time.sleep(pause)
        return seconds(lambda: self._watcher.http.get("/v1/datasets").raise_for_status())

    def _cpu_seconds(self):
        """From clock_getcpuclockid(3), since the times in /proc move in steps of 10 ms."""
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in self._processes)


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


@contextmanager
def started(folder, job_workers=0, units=("uid", None), checkout=None):
    service = Service(folder, job_workers=job_workers, checkout=checkout)
    with service, ThreadPoolExecutor(1) as thread:
        yield Bench(service, thread, units)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with started(tmp_path_factory.mktemp("timing")) as running:
        yield running


@pytest.mark.parametrize("name", PROBES)
def test_time_does_not_tell_whether_a_unit_is_there(bench, name):
    probe = PROBES[name]
    sizes = [1, ROWS // 1000] if probe.unit else [1]
    assert bench.leaks(lambda size: bench.query(probe, size), sizes) == {}


@pytest.mark.parametrize("name", ["zone_maps", "capped", "one_person"])
def test_the_analyst_waits_little_longer_than_the_owner(bench, name):
    callers = bench.owner, bench.analyst
    waits = [[seconds(bench.query, PROBES[name], 0, who) for who in callers] for _ in range(30)]
    owner, analyst = np.median(waits, axis=0)
    print(f"\nowner {owner:.4f}, analyst {analyst:.4f} seconds")
    assert analyst <= 1.3 * owner + 0.005


@pytest.mark.parametrize(
    "fields", [{}, {"grid": None, "h3": 4, "censor": JAGGED_AREA}], ids=["grid", "censored_h3"]
)
def test_nor_does_the_time_of_a_map(tmp_path, fields):
    with started(tmp_path, job_workers=1, units=["uid"]) as bench:
        assert bench.leaks(lambda size: bench.map(fields, size), [1, ROWS // 1000]) == {}


def test_the_audit_catches_a_service_without_the_defences(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(UNDEFENDED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with started(tmp_path) as bench:
        leaks = bench.leaks(lambda size: bench.query(PROBES["capped"], size), [1])
    assert (1, "cpu") in leaks
