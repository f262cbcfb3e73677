"""Sets of tables: their error on the American Community Survey, and their time."""

import io
import tempfile
import time
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.harness import REFERENCE, main, peak_memory, report, running_service, seconds
from tests.support.local_release import local_release, policy_for, quick_meters, store
from veilstat.dp.tables.measure import measure_set
from veilstat.dp.tables.publication import Publication
from veilstat.dp.tables.requests import design_set
from veilstat.dp.tables.schemas import TablesRequest
from veilstat_server.settings import Settings

# The Census regions, by the states' FIPS codes.
REGIONS = {
    "Northeast": "09 23 25 33 34 36 42 44 50",
    "Midwest": "17 18 19 20 26 27 29 31 38 39 46 55",
    "South": "01 05 10 11 12 13 21 22 24 28 37 40 45 47 48 51 54",
    "West": "02 04 06 08 15 16 30 32 35 41 49 53 56",
}
RANGES = [(0, 18), (18, 65), (65, None), (15, 25), (18, None), (21, None), (62, None)]
BANDS = [5, 10, 15, 18, 20, 21, 22, *range(25, 61, 5), 62, 65, 67, 70, 75, 80, 85]
GAUSSIAN, LAPLACE = {"mechanism": "gaussian", "delta": 1e-6}, {"mechanism": "laplace"}
CASES = {
    "Gaussian": (GAUSSIAN, 13.5, 14),
    "Laplace": (LAPLACE, 14.5, 15),
    "Gaussian, cells weighted equally": (GAUSSIAN | {"weights": "cells"}, 7.5, 12.5),
}
DRAWS, BIAS_DRAWS = 20, 60


def survey():
    columns = ["PUMA", "SEX", "AGEP", "RAC1P", "HISP"]
    rows = pd.read_csv(REFERENCE / "data" / "acs_national2019.csv", usecols=columns)
    declared = {c: {"values": sorted(rows[c].unique().tolist())} for c in columns if c != "AGEP"}
    return rows, declared


def workloads(rows):
    names = {"P": "PUMA", "S": "SEX", "A": "age", "R": "RAC1P", "H": "HISP"}
    first = ["", *"PSARH", "PS", "PA", "PR", "PH", "SA", "RH", "PSA", "SAR", "PSAR"]
    pumas = sorted(rows.PUMA.unique())
    states = {puma[:2]: [p for p in pumas if p[:2] == puma[:2]] for puma in pumas}
    regions = {name: [p for p in pumas if p[:2] in own.split()] for name, own in REGIONS.items()}
    ranges = {f"{low} to {up}": {"at_least": low, "below": up} for low, up in RANGES}
    places = [[], ["region"], ["state"], ["PUMA"]]
    topics = [[], ["SEX"], ["RAC1P"], ["range"], ["SEX", "band"]]
    return {
        "W1": {
            "tables": [[names[letter] for letter in table] for table in first],
            "variables": {"age": {"column": "AGEP", "edges": list(range(5, 86, 5))}},
        },
        "W2": {
            "tables": [place + topic for place, topic in product(places, topics)],
            "variables": {
                "region": {"column": "PUMA", "groups": regions},
                "state": {"column": "PUMA", "groups": states},
                "range": {"column": "AGEP", "ranges": ranges},
                "band": {"column": "AGEP", "edges": BANDS},
            },
        },
    }


def true_table(rows, names, variables):
    """Flat, in the order of the published cells, by way of each row's categories."""
    counted = np.ones((len(rows), 1), dtype=bool)
    for name in names:
        spec = variables.get(name, {"column": name})
        column = rows[spec["column"]]
        if "edges" in spec:
            bands = np.digitize(column, spec["edges"])
            tests = [bands == band for band in range(len(spec["edges"]) + 1)]
        elif "ranges" in spec:
            ends = spec["ranges"].values()
            tests = [column.between(e["at_least"], e["below"] or np.inf, "left") for e in ends]
        else:
            groups = spec.get("groups") or {value: [value] for value in sorted(column.unique())}
            tests = [column.isin(group) for group in groups.values()]
        counted = (counted[:, :, None] & np.column_stack(tests)[:, None]).reshape(len(rows), -1)
    return counted.sum(axis=0)


def published(job, index):
    """Without a remainder that the noise happened to show."""
    cells = pd.read_csv(io.BytesIO(job.read(f"table-{index}.csv")))
    return cells[~cells.isin(["(other)"]).any(axis=1)].dropna()


def accuracy():
    rows, declared = survey()
    with running_service() as service:
        name = service.admin.upload(rows, policy={"columns": declared})
        for position, (title, fields) in enumerate(workloads(rows).items()):
            truths = [true_table(rows, own, fields["variables"]) for own in fields["tables"]]
            for case, (options, *goals) in CASES.items():
                jobs = [
                    service.admin.tables.release(name, epsilon=1, fresh=True, **fields, **options)
                    for _ in range(DRAWS)
                ]
                draws = [[published(job.wait(), i) for job in jobs] for i in range(len(truths))]
                _score(f"{title}, {case}", fields | options, draws, truths, goals[position])


def _score(title, fields, draws, truths, goal):
    pairs = list(zip(draws, truths, strict=True))
    errors = [np.array([cells["count"] - truth for cells in own]) for own, truth in pairs]
    weights = [truth.size if fields.get("weights") == "cells" else 1 for truth in truths]
    rmse = np.sqrt(np.average([np.mean(own**2) for own in errors], weights=weights))
    report(f"{title}: RMSE", f"{rmse:.1f}", f"at most {goal}", rmse <= goal)
    covered = [[(c.low <= truth) & (truth <= c.high) for c in own] for own, truth in pairs]
    by_draw = np.mean([np.mean(own, axis=1) for own in covered], axis=0)
    coverage, margin = by_draw.mean(), 2 * by_draw.std(ddof=1) / len(by_draw) ** 0.5
    measured = f"{coverage:.1%}, give or take {margin:.1%}"
    report("  coverage, mean over tables", measured, "95%", coverage + margin >= 0.95)


def bias():
    """Against the unbiased estimate of the same draw, which takes most of the chance out of it."""
    rows, declared = survey()
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=folder)
        settings.scratch_dir.mkdir()
        settings.rows_dir.mkdir()
        version = store(settings, rows)
        policy = policy_for(version, columns=declared)
        for (title, fields), (case, (options, *_)) in product(
            workloads(rows).items(), CASES.items()
        ):
            design = design_set(TablesRequest(epsilon=1, **fields, **options), policy)
            margins = [own for own in design.wanted if len(own) < 2]
            sizes = [
                len(true_table(rows, [v.name for v in own], fields["variables"])) for own in margins
            ]
            gaps = []
            for meter in quick_meters(BIAS_DRAWS, options["mechanism"]):
                with local_release(settings, version, policy, meter) as release:
                    draw = Publication(design, measure_set(design, release))
                gaps.append([np.ravel(draw.values(own) - draw.unbiased(own)) for own in margins])
            means = [np.mean([own[i][:n] for own in gaps], axis=0) for i, n in enumerate(sizes)]
            total, worst = means[0][0], max(np.mean(own**2) ** 0.5 for own in means[1:])
            measured = f"total {total:.1f}; worst one-way table {worst:.1f}"
            report(f"{title}, {case}", measured, "at most 6", max(abs(total), worst) <= 6)
            report("  worst one-way cell", f"{np.abs(np.concatenate(means)).max():.1f}")


def speed():
    rows, declared = survey()
    with running_service() as service:
        name = service.admin.upload(rows, policy={"columns": declared})
        for (title, fields), options in product(workloads(rows).items(), (GAUSSIAN, LAPLACE)):
            body = fields | options | {"epsilon": 1, "fresh": True}
            taken = seconds(lambda body=body: service.admin.tables.release(name, **body).wait())
            report(f"{title}, {options['mechanism']}", f"{taken:.1f} s", "under 3 s", taken < 3)


def geography():
    random, size = np.random.default_rng(0), 10**7
    shares = {"area": random.lognormal(0, 1, 3000), "race": 0.4 ** np.arange(9), "sex": np.ones(2)}
    rows = {name: random.choice(len(p), size, p=p / p.sum()) for name, p in shares.items()}
    rows["age"] = random.triangular(0, 30, 100, size).astype(int)
    districts = np.split(np.arange(3000), np.sort(random.choice(2999, 99, replace=False) + 1))
    regions = [np.concatenate(districts[start : start + 10]) for start in range(0, 100, 10)]
    variables = {
        name: {"column": "area", "groups": {str(i): own.tolist() for i, own in enumerate(groups)}}
        for name, groups in (("district", districts), ("region", regions))
    } | {"band": {"column": "age", "edges": list(range(5, 86, 5))}}
    places = [[], ["region"], ["district"], ["area"]]
    tables = [place + topic for place in places for topic in ([], ["sex", "band", "race"])]
    declared = {name: {"values": list(range(len(p)))} for name, p in shares.items()}
    with running_service() as service:
        name = service.admin.upload(rows, policy={"columns": declared})
        with peak_memory(service) as peak:
            start = time.perf_counter()
            body = {"tables": tables, "variables": variables, "epsilon": 1} | GAUSSIAN
            job = service.admin.tables.release(name, **body).wait()
            taken = time.perf_counter() - start
        errors = published(job, 6)["count"] - np.bincount(rows["area"], minlength=3000)
    held = peak["gigabytes"]
    measured, met = f"{taken:.0f} s, {held:.1f} GB", taken < 120 and held < 4
    report("3,000 areas by sex, age and race, 10M rows", measured, "2 minutes, 4 GB", met)
    report(
        "  error of the total; RMSE of an area", f"{errors.sum()}; {np.mean(errors**2) ** 0.5:.1f}"
    )


if __name__ == "__main__":
    main(accuracy, bias, speed, geography)
