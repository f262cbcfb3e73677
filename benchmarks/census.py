"""A census of small areas. `python -m benchmarks.census [SECTION ...]`"""

import io
import os
import time

import numpy as np
import pandas as pd

from benchmarks.harness import REFERENCE, main, peak_memory, report, running_service

PEOPLE = int(os.environ.get("CENSUS_PEOPLE", "1000000"))
AREA_PEOPLE = 1_000
SURVEY = REFERENCE / "data" / "eusilcS.csv"
REQUEST = {"household": "db030", "weight": "rb050", "stratum": "db040"}
REQUEST["columns"] = ["db040", "age", "rb090", "pl030", "pb220a", "netIncome"]
AGE_BANDS = {"<15": 14, "15-29": 29, "30-44": 44, "45-59": 59, "60-74": 74, "75+": 200}
TABLES = {
    "ages": (["area", "rb090", "age"], "people"),
    "work": (["db040", "pl030"], "people"),
    "citizens": (["rb090", "pb220a"], "people"),
    "homes": (["db040", "household_size"], "households"),
}


def true_population():
    """The survey's households, drawn into areas of which some are young and some old."""
    real, rng = pd.read_csv(SURVEY), np.random.default_rng(0)
    homes = real.groupby("db030").agg(
        region=("db040", "first"),
        weight=("rb050", "mean"),
        age=("age", "mean"),
        size=("age", "size"),
    )
    drawn = []
    for area, region in enumerate(
        homes.region.sample(PEOPLE // AREA_PEOPLE, replace=True, random_state=0)
    ):
        local = homes[homes.region == region]
        weights = local.weight * np.exp(rng.normal(0, 0.02) * local.age)
        count = rng.uniform(0.5, 1.5) * AREA_PEOPLE / np.average(local["size"], weights=weights)
        chosen = rng.choice(local.index, round(count), p=weights / weights.sum())
        drawn.append(pd.DataFrame({"source": chosen, "area": f"A{area:04}"}))
    placed = pd.concat(drawn, ignore_index=True).rename_axis("db030").reset_index()
    return placed.merge(real.rename(columns={"db030": "source"}), on="source")


def tabulate(people, columns, unit):
    sizes = people.groupby("db030").db030.transform("size").clip(upper=5)
    described = people.assign(
        age=pd.cut(people.age, [-2, *AGE_BANDS.values()], labels=list(AGE_BANDS)),
        household_size=sizes.map({1: "1", 2: "2", 3: "3", 4: "4", 5: "5+"}),
    ).fillna({"pl030": 0, "pb220a": ""})
    counted = described if unit == "people" else described.drop_duplicates("db030")
    counts = counted.groupby(columns, observed=False).size().rename(unit)
    return counts[counts > 0] if "age" not in columns else counts


def areas():
    truth = true_population()
    tables = {name: tabulate(truth, *table) for name, table in TABLES.items()}
    sizes = tabulate(truth, ["area", "db040"], "people")
    with running_service() as service:
        curator, folder = service.new_caller("curator"), service.folder / "margins"
        folder.mkdir()
        for name, table in (tables | {"areas": sizes}).items():
            written = table.reset_index().replace({"pl030": {0: None}})
            written.to_csv(folder / f"{name}.csv", index=False)
        dataset, files = (
            curator.upload(SURVEY),
            {"margin_files": folder, "area_file": folder / "areas.csv"},
        )
        with peak_memory(service) as peak:
            start = time.perf_counter()
            job = curator.synthesis.run(dataset, **REQUEST, **files)
            notes, taken = job.result["notes"], time.perf_counter() - start
        people = pd.read_csv(io.BytesIO(job.read("data.csv")))

    wrong = tabulate(people, ["area", "db040"], "people").sub(sizes, fill_value=0).ne(0).sum()
    report(f"Of {len(sizes):,} areas, those of the wrong size", str(wrong), "0", wrong == 0)
    for name, table in tables.items():
        misses = tabulate(people, *TABLES[name]).sub(table, fill_value=0).abs()[table.index]
        worst = (misses / table.clip(lower=1)).max()
        figures = f"{worst:.2%}; {(misses > table / 100).sum()} of {len(table):,} over 1%"
        report(f"Worst cell of {' by '.join(TABLES[name][0])}", figures, "<= 1%", worst <= 0.01)
    report(f"{len(people):,} people, with the report", f"{taken:.0f} s", "< 60 s", taken < 60)
    report("Peak memory", f"{peak['gigabytes']:.2f} GB", "< 4 GB", peak["gigabytes"] < 4)
    print(*notes, sep="\n")


if __name__ == "__main__":
    main(areas)
