"""Synthesis: fidelity, copies, speed and scale. `python -m benchmarks.synthesis [SECTION ...]`"""

import io
import os
import time
from itertools import combinations

import numpy as np
import pandas as pd
import xgboost

import veilstat
from benchmarks.harness import (
    REFERENCE,
    ROOT,
    main,
    peak_memory,
    python_peer,
    report,
    run_peer,
    running_service,
    seconds,
)
from benchmarks.relations import breaches, broken_share, families, patients, sales

COLUMNS = [
    *("PUMA", "AGEP", "SEX", "MSP", "HISP", "RAC1P"),
    *("HOUSING_TYPE", "OWN_RENT", "EDU", "INDP_CAT", "DPHY", "PINCP"),
]
INCOME_CUTS = 1_000 * np.array([0, 5, 10, 20, 30, 40, 50, 75, 100, 200])
SPLITS = int(os.environ.get("SYNTHESIS_SPLITS", "3"))
PEOPLE = int(os.environ.get("SYNTHESIS_PEOPLE", "10000000"))
WIDTH = int(os.environ.get("SYNTHESIS_COLUMNS", "1000"))
PRIVATE = {"method": "dp", "epsilon": 1, "delta": 1e-9, "fresh": True}
MST_ITERATIONS = 500  # a tenth of its default, in its favour


def halves(seed):
    everybody = pd.read_csv(REFERENCE / "data" / "acs_national2019.csv")[COLUMNS]
    shuffled = everybody.sample(frac=1, random_state=seed)
    return shuffled[: len(shuffled) // 2], shuffled[len(shuffled) // 2 :]


def income(people):
    return pd.to_numeric(people.PINCP, errors="coerce")


def banded(people):
    bands = np.digitize(income(people), INCOME_CUTS, right=True)
    return people.assign(
        AGEP=np.minimum(people.AGEP // 5, 18), PINCP=np.where(income(people).isna(), -1, bands)
    ).astype(str)


def tv3(first, second):
    """The mean total-variation distance over all three-way tables of banded rows."""
    codes = {name: column.factorize()[0] for name, column in pd.concat([first, second]).items()}
    signed = np.append(np.full(len(first), 1 / len(first)), np.full(len(second), -1 / len(second)))
    tables = (
        np.bincount(codes[a] * 1024 + codes[b] * 32 + codes[c], signed)
        for a, b, c in combinations(COLUMNS, 3)
    )
    return np.mean([np.abs(table).sum() / 2 for table in tables])


def quality(synthetic, training, other):
    """TV3, excess copies in points, and the percentage of impossible rows."""

    def records(people):
        spelt = people.assign(PINCP=income(people).astype(float).fillna(np.inf)).astype(str)
        return pd.util.hash_pandas_object(spelt, index=False)

    unique = records(training).drop_duplicates(keep=False)
    excess = records(synthetic).isin(unique).mean() - records(other).isin(unique).mean()
    child = synthetic.AGEP < 15
    impossible = (child != (synthetic.MSP == "N")) | (child != income(synthetic).isna())
    return tv3(banded(synthetic), banded(other)), 100 * excess, 100 * impossible.mean()


def upload(curator, people, **options):
    file = curator.service.folder / "people.csv"
    people.to_csv(file, index=False)
    return curator.upload(file, **options)


def synthesise(curator, dataset, **request):
    route = f"/v1/datasets/{dataset}/synthesize"
    job = curator.http.post(route, json=request, headers={"Prefer": "wait=600"}).json()
    assert job.get("status") == "done", job
    return curator.jobs.get(job["id"])


def rows(job):
    return pd.read_csv(io.BytesIO(job.read("data.csv")))


def age_rules(no_income):
    def rule(age, op):
        income = {"op": "is null" if op == "=" else "is not null"}
        if no_income is not None:
            income = {"op": op, "value": no_income}
        then = [{"column": "MSP", "op": op, "value": "N"}, {"column": "PINCP", **income}]
        return {"if": [{"column": "AGEP", "op": age, "value": 15}], "then": then}

    return [rule("<", "="), rule(">=", "!=")]


def plain_xgboost(training):
    """The baseline: a classifier of depth 4 and 30 rounds for each column in turn."""
    rng, labels = np.random.default_rng(), banded(training)
    labels = labels.astype({"AGEP": int, "PINCP": int})
    codes = np.column_stack([column.factorize(sort=True)[0] for _, column in labels.items()])
    made = rng.choice(codes[:, 0], (len(codes), 1))
    for column in range(1, len(COLUMNS)):
        model = xgboost.XGBClassifier(max_depth=4, n_estimators=30)
        model.fit(codes[:, :column], codes[:, column])
        below = model.predict_proba(made).cumsum(axis=1)[:, :-1] < rng.random((len(made), 1))
        made = np.column_stack([made, below.sum(axis=1)])
    return made


def models():
    with running_service() as service:
        curator = service.new_caller("curator")
        splits = [(*pair, upload(curator, pair[0])) for pair in map(halves, range(SPLITS))]

        def measured(count=SPLITS, **request):
            scores = [
                quality(rows(synthesise(curator, name, report=False, **request)), training, other)
                for training, other, name in splits[:count]
            ]
            return np.mean(scores, axis=0)

        floor = np.mean([tv3(banded(training), banded(other)) for training, other, _ in splits])
        distance, excess, impossible = measured()
        report("TV3", f"{distance:.4f} (the floor is {floor:.4f})", "<= 0.069", distance <= 0.069)
        report("Excess copies", f"{excess:+.2f} points", "<= 0.5", excess <= 0.5)
        report("Impossible rows, no rules", f"{impossible:.3f}%", "<= 0.1%", impossible <= 0.1)
        impossible = measured(1, rules=age_rules("N"))[2]
        report("Impossible rows, with rules", f"{impossible:.3f}%", "0", impossible == 0)
        for request in ({"method": "forest"}, {"method": "logit"}, {"amounts": "regression"}):
            figures = "{:.4f}, {:+.2f} points, {:.3f}%".format(*measured(1, **request))
            report(f"TV3, copies and impossible rows: {' '.join(request.values())}", figures)

        training, _, name = splits[0]
        baseline = seconds(lambda: plain_xgboost(training))
        ours = seconds(lambda: synthesise(curator, name, report=False))
        timing = f"{ours:.2f} s against {baseline:.2f} s: {baseline / ours:.1f}x"
        report("Time, against a plain XGBoost script", timing, "2x", baseline >= 2 * ours)
        report("Time with the report", f"{seconds(lambda: synthesise(curator, name)):.2f} s")


def upload_declared(curator, people):
    everybody = pd.concat(halves(0))
    declared = {name: {"values": sorted(set(everybody[name].tolist()))} for name in COLUMNS}
    declared |= {"AGEP": {"bounds": [0, 99]}, "PINCP": {"bounds": [-10_000, 1_500_000]}}
    return upload(curator, people, missing={"PINCP": ["N"]}, policy={"columns": declared})


def private():
    with running_service() as service:
        curator = service.new_caller("curator")
        scores, undeclared = [], []
        for training, other in map(halves, range(SPLITS)):
            name = upload_declared(curator, training)
            scores.append(quality(rows(synthesise(curator, name, **PRIVATE)), training, other))
            people = rows(synthesise(curator, upload(curator, training, policy={}), **PRIVATE))
            whole = training.select_dtypes(int).columns
            filled = people.fillna(dict.fromkeys(whole, -1)).astype(dict.fromkeys(whole, int))
            undeclared.append(tv3(banded(filled.fillna("empty")), banded(other)))
        distance, _, impossible = np.mean(scores, axis=0)
        report("TV3 at (1, 1e-9), declared", f"{distance:.4f}", "<= 0.115", distance <= 0.115)
        distance = np.mean(undeclared)
        report("TV3, nothing declared", f"{distance:.4f}", "<= 0.135", distance <= 0.135)
        report("Impossible rows, no rules", f"{impossible:.2f}%")
        ruled = rows(synthesise(curator, name, **PRIVATE, rules=age_rules(None)))
        distance, _, impossible = quality(ruled, training, other)
        figures = f"{distance:.4f}, {impossible:.2f}%"
        report("With rules: TV3, impossible rows", figures, "0%", impossible == 0)


def private_speed():
    training, other = halves(0)
    with running_service() as service:
        curator = service.new_caller("curator")
        name = upload_declared(curator, training)
        ours = seconds(lambda: synthesise(curator, name, **PRIVATE), warm_up=False)
        coded = {name: column.factorize() for name, column in banded(training).items()}
        source, target = service.folder / "codes.csv", service.folder / "mst.csv"
        pd.DataFrame({name: codes for name, (codes, _) in coded.items()}).to_csv(
            source, index=False
        )
        script = ROOT / "benchmarks" / "peers" / "dpmm_mst.py"
        theirs = run_peer(python_peer("dpmm", "dpmm"), script, source, target, MST_ITERATIONS)
        made = pd.read_csv(target)
        labels = pd.DataFrame({name: values[made[name]] for name, (_, values) in coded.items()})
        report("TV3 of dpmm's MST", f"{tv3(labels, banded(other)):.4f}")
        ratio = theirs["seconds"] / ours
        timing = f"{ours:.1f} s against {theirs['seconds']:.1f} s: {ratio:.1f}x"
        report(f"Time, against MST at {MST_ITERATIONS:,} iterations", timing, "5x", ratio >= 5)


def households():
    file = REFERENCE / "data" / "eusilcS.csv"
    real = pd.read_csv(file)
    sources = [name for name in real if name.startswith("py")]
    request = {"household": "db030", "weight": "rb050", "stratum": "db040"}
    request["totals"] = [{"total": "netIncome", "components": sources}]
    with running_service() as service:
        curator = service.new_caller("curator")
        people = rows(synthesise(curator, curator.upload(file), **request))
        groups = ["db040", "rb090"]
        off = (people.groupby(groups).size() / real.groupby(groups).rb050.sum() - 1).abs().max()
        report("Worst total by region and sex", f"{off:.2%} off", "<= 2%", off <= 0.02)
        gap = (people[sources].sum(axis=1) - people.netIncome).abs().max()
        report("Components less their total", f"at most {gap:.0e}", "under a cent", gap < 0.005)

        def compositions(rows):
            members = rows.sort_values(["age", "rb090"]).astype({"age": str})
            described = (members.age + members.rb090).groupby(members.db030).sum()
            return members.groupby("db030").db040.first() + described

        chosen = real.db030.isin(real.db030.drop_duplicates().sample(frac=0.5, random_state=0))
        job = synthesise(curator, upload(curator, real[chosen]), **request, rows=int(chosen.sum()))
        known = compositions(real[chosen])
        copied, chance = (compositions(r).isin(known).mean() for r in (rows(job), real[~chosen]))
        shares = f"{100 * (copied - chance):+.1f} points ({copied:.1%} against {chance:.1%})"
        report("Excess copied households", shares, "<= 5", copied - chance <= 0.05)


def relations():
    """With default settings, on each reference table and on generated ones."""
    tables = {
        file.stem: pd.read_csv(file, low_memory=False)
        for file in (REFERENCE / "data").glob("*.csv")
    }
    tables |= {"patients": patients(5_000), "sales": sales(20_000), "families": families(2_000)}
    kinship = {"testdata": ("ori_hid", "relat", "age"), "families": ("household", "kinship", "age")}
    for name, real in sorted(tables.items()):
        shares = []
        for keep in (True, False):
            made = veilstat.synthesize(real, report=False, relations=keep)
            serial = [c["column"] for c in made.result["columns"] if c["treatment"] == "replaced"]
            people = made.data if name in kinship else made.data.drop(columns=serial)
            found = breaches(real, people, kinship.get(name))
            shares.append(broken_share(found))
        figures = f"{shares[0]:.3%} ({shares[1]:.1%} with `relations` off)"
        report(
            f"{name}: rows that break any of {len(found)}", figures, "<= 0.1%", shares[0] <= 0.001
        )


def wide():
    """Answers on a scale and amounts, of which the last is a sum of far columns."""
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(1_000, 20))[:, rng.integers(20, size=WIDTH - 1)]
    scores = pd.DataFrame(traits + rng.normal(size=traits.shape)).add_prefix("v")
    real = (scores.clip(-2, 2).round() + 3).astype(int)
    real[real.columns[::5]] = (1_000 * np.exp(scores.iloc[:, ::5] / 2)).round(2)
    terms = list(real.columns[: WIDTH - 1 : 5][[0, WIDTH // 10, -1]])
    real = real.copy().assign(total=real[terms].sum(axis=1).round(2))
    start = time.perf_counter()
    people = veilstat.synthesize(real).data
    report(f"1,000 rows of {WIDTH:,} columns", f"{time.perf_counter() - start:.0f} s")
    broken = ((people[terms].sum(axis=1) - people.total).abs() > 0.005).mean()
    report("Rows that break the sum", f"{broken:.3%}", "<= 0.1%", broken <= 0.001)


def scale():
    with running_service() as service:
        curator = service.new_caller("curator")
        name = upload(curator, halves(0)[0])
        times = {}
        for people in (1_000, PEOPLE // 10, PEOPLE):
            with peak_memory(service) as peak:
                start = time.perf_counter()
                assert synthesise(curator, name, rows=people, report=False).result["rows"] == people
                times[people] = time.perf_counter() - start
        ratio, memory = times[PEOPLE] / times[PEOPLE // 10], peak["gigabytes"]
        timing = f"{times[PEOPLE]:.0f} s, {ratio:.1f}x the time of a tenth"
        report(f"{PEOPLE:,} people", timing, "linear (<= 12x)", ratio <= 12)
        report("Peak memory", f"{memory:.2f} GB", "< 4 GB", memory < 4)


if __name__ == "__main__":
    main(models, private, private_speed, households, relations, wide, scale)
