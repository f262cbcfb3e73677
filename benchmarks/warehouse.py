"""TPC-H as it is written, with the customer as the privacy unit, against DuckDB's exact answers.

VEILSTAT_TPCH_SCALE sets the scale (1 by default), and VEILSTAT_TPCH_DRAWS the answers a query.
"""

import json
import os
import statistics
import subprocess
from contextlib import contextmanager
from functools import partial

import duckdb

from benchmarks.harness import PEERS, main, python_peer, report, run_peer, running_service, seconds
from veilstat_client import InvalidRequest

SCALE = float(os.environ.get("VEILSTAT_TPCH_SCALE", "1"))
DRAWS = int(os.environ.get("VEILSTAT_TPCH_DRAWS", "5"))
PUBLIC = ("nation", "region", "supplier", "part", "partsupp")
LINKS = {
    "orders": {"columns": ["o_custkey"], "to": "customer", "keys": ["c_custkey"]},
    "lineitem": {"columns": ["l_orderkey"], "to": "orders", "keys": ["o_orderkey"]},
}
VALUES = {  # as the specification lists them
    "orders": {"o_orderpriority": ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"]},
    "lineitem": {"l_returnflag": ["A", "N", "R"], "l_linestatus": ["F", "O"]},
}
TARGETS = {1: 0.25, 4: 0.25, 5: 1, 6: 0.25, 7: 1, 8: 15, 9: 2, 12: 0.25, 13: 0.25, 14: 0.25}
TARGETS |= {19: 6, 21: 15, 22: 1}

_TEXTS = """
import json, pathlib, duckdb, duckdb_extension_tpch as package
[file] = pathlib.Path(package.__file__).parent.glob("extensions/*/tpch.duckdb_extension")
duckdb.load_extension(str(file))
print(json.dumps(duckdb.sql("FROM tpch_queries()").fetchall()))
"""


def _tools():
    return python_peer(
        "tpch", "tpchgen-cli==4.0.0", "duckdb==1.5.5", "duckdb-extension-tpch==1.5.5"
    )


def _data(scale):
    folder = PEERS / "tpch" / f"scale-{scale:g}"
    if not (folder / "complete").exists():
        generator = _tools().with_name("tpchgen-cli")
        subprocess.run([generator, "parquet", "-s", str(scale), "--output-dir", folder], check=True)
        (folder / "complete").touch()
    return folder


@contextmanager
def _warehouse(scale):
    """Yields an analyst, DuckDB with the same tables, and the queries by number."""
    texts, folder = dict(run_peer(_tools(), "-c", _TEXTS)), _data(scale)
    with running_service(job_workers=0) as service, duckdb.connect() as exact:
        owner, analyst = service.new_caller("curator"), service.new_caller("analyst")
        budget = {"epsilon": 1000, "delta": 1e-3}
        for name in ("customer", *LINKS, *PUBLIC):
            file = folder / f"{name}.parquet"
            owner.datasets.upload(name, file)
            exact.read_parquet(str(file)).create(name)
            if name in LINKS:
                columns = {column: {"values": v} for column, v in VALUES[name].items()}
                owner.policies.set(name, link=LINKS[name], columns=columns)
            elif name in PUBLIC:
                owner.policies.set(name, public=True)
            else:
                owner.policies.set(name, privacy_unit="c_custkey", budget=budget)
        owner.budgets.grant("customer", analyst.name, **budget)
        yield analyst, exact, texts


def _errors(answer, truth):
    """In percent, for each number of the true answer. One that is withheld counts as 100."""
    noisy = {name for row in answer.intervals for name in row}
    is_noisy = [name in noisy for name in answer.rows[0]]

    def split(row):
        cells = list(zip(row, is_noisy, strict=True))
        return json.dumps([c for c, n in cells if not n], default=str), [c for c, n in cells if n]

    found = dict(split(row.values()) for row in answer.rows)
    for key, numbers in map(split, truth):
        for true, given in zip(numbers, found.get(key, [None] * len(numbers)), strict=True):
            if true:
                yield 100 if given is None else abs(100 * (given / float(true) - 1))


def accuracy():
    with _warehouse(SCALE) as (analyst, exact, texts):
        for number, sql in texts.items():
            # Query 21 is scored on the true top 100, wherever the noise ranks them.
            asked = sql[: sql.upper().rindex("LIMIT")] if number == 21 else sql
            try:
                analyst.queries.plan(sql, epsilon=1)
            except InvalidRequest as refusal:
                report(f"Query {number}", f"refused: {refusal}"[:110], met=number not in TARGETS)
                continue
            truth, target = exact.sql(sql).fetchall(), TARGETS.get(number)
            draws = range(DRAWS if target else 1)
            answers = [analyst.queries.run(asked, epsilon=1, fresh=True) for _ in draws]
            errors = [error for a in answers for error in (_errors(a, truth) if a.rows else [100])]
            error = statistics.median(errors or [100])
            what = f"Query {number}, median relative error"
            report(
                what, f"{error:.3g}%", f"{target}%" if target else "", target and error <= target
            )


def _waits(scale):
    """For each query with a target: the analyst's wait, and DuckDB's."""
    with _warehouse(scale) as (analyst, exact, texts):
        ask = partial(analyst.queries.run, epsilon=1, fresh=True)
        return [
            (
                seconds(partial(ask, sql), repeats=1, warm_up=False),
                seconds(partial(lambda text: exact.sql(text).fetchall(), sql), repeats=1),
            )
            for sql in map(texts.get, TARGETS)
        ]


def speed():
    waits = _waits(SCALE)
    for number, (own, exact) in zip(TARGETS, waits, strict=True):
        report(f"Query {number}", f"{own:.2f} s, DuckDB {exact:.3f} s")
    ratio = statistics.geometric_mean(own / exact for own, exact in waits)
    report("The wait over DuckDB's, geometric mean", f"{ratio:.1f}x", "at most 4x", ratio <= 4)


def growth():
    small, large = (sum(own for own, _ in _waits(scale)) for scale in (SCALE, 10 * SCALE))
    report(
        "Ten times the rows", f"{large / small:.1f}x the time", "at most 12x", large <= 12 * small
    )


if __name__ == "__main__":
    main(accuracy, speed, growth)
