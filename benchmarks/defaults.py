"""Answers at epsilon 1 with no bounds and no cap declared, against the true values."""

import re
from dataclasses import dataclass

import duckdb
import numpy as np

from benchmarks.hard_cases import FURTHER, frame_of, reference_cases
from benchmarks.harness import main, report, running_service

TINY_GROUP = 50  # privacy units
_QUERY = re.compile(r"SELECT (?:(\w+), )?(\w+)\((.*?)\) FROM t( WHERE .*)?(?: GROUP BY \w+)?")


@dataclass(frozen=True)
class Truth:
    key: str | None
    groups: list
    values: np.ndarray
    units: np.ndarray
    scored: np.ndarray


@dataclass(frozen=True)
class Score:
    coverage: float
    silently_wrong: float
    absent: float
    error: float
    """The 90th percentile."""
    half_width: float


def _exact(case, sql):
    with duckdb.connect() as database:
        return database.register("t", frame_of(case.table)).execute(sql).fetchall()


def truth_of(case):
    key, function, value, where = _QUERY.fullmatch(case.sql).groups()
    present = f"{case.unit or 1} + 0 * ({'1' if value == '*' else value})"
    units = f"COUNT({'DISTINCT ' * bool(case.unit)}{present})"
    select = f"SELECT {key or 'NULL'} AS key, {function}({value}) AS y, {units} FROM t{where or ''}"
    rows = _exact(case, f"{select} GROUP BY 1 HAVING y IS NOT NULL ORDER BY 1")
    rows = [row for row in rows if not key or row[0] is not None]
    groups, values, sizes = zip(*rows, strict=True)
    scored = np.equal(groups, 1) if case.table.startswith("execs") else np.full(len(rows), True)
    return Truth(key, list(groups), np.array(values, float), np.array(sizes), scored)


def score(truth, draws):
    """`draws` runs over draws, groups, and the value with its interval. NaN is null."""
    values, lows, highs = np.moveaxis(np.array(draws, float)[:, truth.scored], -1, 0)
    true, is_tiny = truth.values[truth.scored], truth.units[truth.scored] < TINY_GROUP
    is_absent, errors = np.isnan(values + lows + highs), np.abs(values - true)
    half_widths = (highs - lows) / 2
    counted = ~is_tiny if len(true) > 1 else slice(None)
    return Score(
        coverage=1 - np.mean((true < lows) | (true > highs)),
        silently_wrong=np.mean(errors > 3 * half_widths),
        absent=is_absent[:, counted].mean(),
        error=np.nanquantile(errors, 0.9),
        half_width=np.nanmedian(half_widths) if not is_absent.all() else np.inf,
    )


def _asked(service, name, case, draws, **options):
    sql, found = case.sql.replace(" FROM t", f" AS y FROM {name}"), []
    for _ in range(draws):
        answer = service.admin.query(sql, epsilon=1, fresh=True, **options)
        pairs = zip(answer.rows, answer.intervals, strict=True)
        found.append([[row["y"], *ends["y"]] for row, ends in pairs])
    return found


def _oracle_error(service, name, case, truth):
    """The least error of any threshold on a unit's total, or else of any stated bounds and cap."""
    key, function, value, where = _QUERY.fullmatch(case.sql).groups()
    unit, where = case.unit or "ROW_NUMBER() OVER ()", where or ""
    amount = 1 if value == "*" else value
    rows = f"(SELECT {unit} AS unit, {key or 'NULL'} AS key, {amount} AS x FROM t{where})"
    if function in ("COUNT", "SUM"):
        totals = _exact(
            case, f"SELECT unit, key, SUM(x) AS y FROM {rows} WHERE x <> 0 GROUP BY ALL"
        )
        units = np.unique([row[0] for row in totals], return_inverse=True)[1]
        groups = [truth.groups.index(row[1]) for row in totals]
        amounts = np.array([row[2] for row in totals], float)
        sizes = np.bincount(units, np.abs(amounts))[units]
        noise = np.random.default_rng(0).laplace(size=(2000, len(truth.groups)))
        return min(
            np.quantile(np.abs(np.bincount(groups, kept) - truth.values + limit * noise), 0.9)
            for limit in np.geomspace(sizes.min(), sizes.max(), 200)
            for kept in [amounts * np.minimum(1, limit / sizes)]
        )
    tails = [0, 0.001, 0.01] + [0.3] * (function == "MEDIAN")
    values, sizes = np.array(
        _exact(case, f"SELECT x, COUNT(*) OVER (PARTITION BY unit) FROM {rows}"), float
    ).T
    caps = np.unique(np.quantile(sizes, [0.5, 0.9, 1]).astype(int)).tolist()
    # The value is a column of its own there, since bounds are stated by column.
    plain = type(case)(case.name, case.table, case.unit, case.sql.replace(f"({value})", "(value)"))
    return min(
        score(
            truth, _asked(service, name, plain, 10, bounds={"value": ends}, max_rows_per_unit=cap)
        ).error
        for ends in (np.quantile(values, [tail, 1 - tail]).tolist() for tail in tails)
        for cap in caps
        if ends[0] < ends[1]
    )


def _upload(service, case, truth):
    value, file = _QUERY.fullmatch(case.sql)[3], service.folder / "case.parquet"
    frame = frame_of(case.table)
    frame.assign(
        value=frame.eval(value) if value.replace(" - ", "").isidentifier() else 0
    ).to_parquet(file)
    columns = {truth.key: {"values": truth.groups}} if truth.key else {}
    return service.admin.upload(file, policy={"privacy_unit": case.unit, "columns": columns})


def _run(cases, draws):
    scores, ratios = [], []
    with running_service(job_workers=0) as service:
        for case in cases:
            truth = truth_of(case)
            name = _upload(service, case, truth)
            found = score(
                truth, _asked(service, name, case, draws if len(truth.groups) < 50 else 20)
            )
            oracle = case.oracle_error or _oracle_error(service, name, case, truth)
            scores.append(found)
            ratios.append([found.error / oracle, found.half_width / oracle])
            most_absent = 0.2 if "MEDIAN" in case.sql else 0.04
            report(
                f"{case.name[:40]:<41}{ratios[-1][0]:5.1f}x, {ratios[-1][1]:4.1f}x",
                f"covers {found.coverage:.1%}, wrong {found.silently_wrong:.1%}, "
                f"open {found.absent:.1%}",
                f"90%, 1%, {most_absent:.0%}",
                found.coverage >= 0.9
                and found.silently_wrong <= 0.01
                and found.absent <= most_absent,
            )
    coverage = np.mean([found.coverage for found in scores])
    report("Mean coverage", f"{coverage:.1%}", "at least 95%", coverage >= 0.95)
    names = "90th-percentile error", "Half-width"
    for what, ratio, goal in zip(names, np.median(ratios, axis=0), (2, 5), strict=True):
        report(
            f"{what} over the oracle's error, median",
            f"{ratio:.2f}",
            f"at most {goal}",
            ratio <= goal,
        )


def reference():
    _run(reference_cases(), draws=200)


def further():
    _run(FURTHER, draws=100)


if __name__ == "__main__":
    main(reference, further)
