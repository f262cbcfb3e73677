"""Risk scoring beside sdcMicro and pycanon, and population estimates against known populations."""

import io
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.stats import rankdata

from benchmarks import harness
from benchmarks.harness import REFERENCE, peak_memory, report, run_peer, running_service, seconds
from tests.veilstat.sdc.risk.scoring import microdata_of, read_csv, school_survey
from veilstat.core.coding import code_columns
from veilstat.core.equivalence import equivalence_classes
from veilstat.sdc.risk.population.estimate import PopulationModel, SamplingDesign

SCRIPTS = Path(__file__).with_name("peers")
MILLION = int(os.environ.get("VEILSTAT_BENCH_ROWS", 1_000_000))
SEED = int(os.environ.get("VEILSTAT_BENCH_SEED", 0))
KEYS = [
    "age", "workclass", "education", "marital_status", "occupation", "race", "sex",
    "native_country",
]  # fmt: skip
TWELVE_KEYS = [*KEYS, "relationship", "hours_per_week", "capital_gain", "income"]
ACS_KEYS = [
    "PUMA", "AGEP", "SEX", "MSP", "HISP", "RAC1P", "HOUSING_TYPE", "OWN_RENT", "EDU", "INDP_CAT",
    "DPHY", "PINCP_DECILE",
]  # fmt: skip


def adult():
    return read_csv(REFERENCE / "data" / "adult.csv")


def resampled_adult(rows):
    """Complete rows drawn again, with a tenth of the key cells redrawn from their column."""
    table, rng = adult().drop_null(), np.random.default_rng(SEED)
    drawn = rng.integers(len(table), size=rows)

    def column(name):
        redrawn = rng.random(rows) < (0.1 if name in KEYS else 0)
        return table[name].take(np.where(redrawn, rng.integers(len(table), size=rows), drawn))

    return pa.table({name: column(name) for name in table.column_names})


def assess(caller, dataset, keys, **options):
    body = {"quasi_identifiers": keys, **options}
    reply = caller.http.post(
        f"/v1/datasets/{dataset}/risk", json=body, headers={"Prefer": "wait=600"}
    )
    assert reply.json()["status"] == "done", reply.text
    return reply.json()


def beside_sdcmicro(service, table, keys, **options):
    """The job's time, sdcMicro's times, and the file that it read. Their scores must agree."""
    dataset, file = service.admin.upload(table), service.folder / "table.csv"
    ours = seconds(lambda: assess(service.admin, dataset, keys, **options))
    pyarrow.csv.write_csv(table, file)
    rscript = harness.conda_peer("sdcmicro", "r-sdcmicro") / "Rscript"
    peer = run_peer(rscript, SCRIPTS / "sdcmicro_risk.R", file, *keys)
    job = service.admin.jobs.get(assess(service.admin, dataset, keys)["id"])
    assert (
        read_csv(io.BytesIO(job.read("records.csv")))["suda"].to_numpy().sum() == peer["suda_sum"]
    )
    return ours, peer, file


def report_ratio(what, ours, theirs, least):
    measured = f"{ours:.2f} s against {theirs:.2f} s: {theirs / ours:.1f}x"
    report(what, measured, f"{least}x faster", theirs >= least * ours)


def million():
    with running_service() as service:
        table = resampled_adult(MILLION)
        ours, peer, file = beside_sdcmicro(service, table, KEYS, sensitive=["income"])
        theirs = peer["freq_seconds"] + peer["suda_seconds"]
        report_ratio(f"{MILLION:,} rows, whole job; sdcMicro freqCalc + suda2", ours, theirs, 3)
        python = harness.python_peer("pycanon", "pycanon==1.3.5")
        theirs = run_peer(python, SCRIPTS / "pycanon_k_and_l.py", file, "income", *KEYS)["seconds"]
        report_ratio(f"{MILLION:,} rows, whole job; pycanon k + l", ours, theirs, 10)


def twelve_keys():
    with running_service() as service:
        ours, peer, _ = beside_sdcmicro(service, adult().drop_null(), TWELVE_KEYS)
    report_ratio("45,222 rows, 12 keys, whole job; sdcMicro suda2", ours, peer["suda_seconds"], 2)


def scaling():
    times = []
    with running_service() as service:
        for rows in (MILLION, 10 * MILLION):
            dataset = service.admin.upload(resampled_adult(rows))

            def run(dataset=dataset):
                assess(service.admin, dataset, KEYS, sensitive=["income"])

            with peak_memory(service) as peak:
                times.append(seconds(run, repeats=2))
    ratio = times[1] / times[0]
    report(f"{rows:,} rows", f"{times[1]:.1f} s, {ratio:.1f}x a tenth", "at most 12x", ratio <= 12)
    report("  peak memory", f"{peak['gigabytes']:.2f} GB", "under 4 GB", peak["gigabytes"] < 4)


def survey():
    table, options = school_survey(102_072, 4_159, 3_040, 27), {"population_size": 27_000_000}
    keys, results = table.column_names, []
    with running_service() as service:
        dataset = service.admin.upload(table)

        def run(keys=keys, **more):
            results.append(assess(service.admin, dataset, keys, **options, **more)["result"])

        run(keys[:5], max_msu_size=1)
        run(max_msu_size=1, cluster="class")
        with peak_memory(service) as peak:
            taken = seconds(run, repeats=1, warm_up=False)
    plain, clustered, padded = (one["population_uniqueness"]["estimate"] for one in results)
    measured, met = (
        f"{taken:.1f} s, {peak['gigabytes']:.2f} GB",
        taken < 60 and peak["gigabytes"] < 2,
    )
    report("102,072 pupils, 8 keys, population 27 million", measured, "60 s, 2 GB", met)
    measured = f"{plain:.4f} and {padded:.4f}"
    report("  without and with three determined keys", measured, "equal", plain == padded)
    report("  with the class as cluster", f"{clustered:.4f}")


def trial(population, keys, fraction, rng):
    """An estimate from one sample, the truth, and (scores, truth) in and outside the sample."""
    unique = equivalence_classes(code_columns(population, keys)).fk == 1
    order, size = rng.permutation(len(population)), round(fraction * len(population))
    inside, outside = order[:size], order[size : size + 1000]
    data = microdata_of(population.select(keys).take(inside))
    others = data.code_records(population.select(keys).take(outside).to_pylist())
    classes = equivalence_classes(data.key_codes)
    ordered = [key.ordered for key in data.keys]
    design = SamplingDesign(len(population))
    model = PopulationModel(data.key_codes, ordered, classes, classes.sizes, design, others)
    probabilities = model.probabilities().unique
    # Somebody outside the sample is not unique if a member of it has the same values.
    whole = equivalence_classes(code_columns(population, keys)).of_row.codes
    strangers = probabilities[classes.of_row.size :] * ~np.isin(whole[outside], whole[inside])
    scored = (probabilities[classes.of_row.codes], unique[inside]), (strangers, unique[outside])
    return model.uniqueness, unique.mean(), scored


def auc(scores, unique):
    return (rankdata(scores)[unique].mean() - (unique.sum() + 1) / 2) / (~unique).sum()


def report_accuracy(name, population, key_sets, targets, *, judge_records):
    rng = np.random.default_rng(SEED)
    for fraction, target in targets.items():
        trials = [trial(population, keys, fraction, rng) for keys in key_sets]
        error, *by_model = (
            np.mean([abs(getattr(found, model) - truth) for found, truth, _ in trials])
            for model in ("estimate", "latent_class", "copula", "pitman_yor")
        )
        covered = np.mean([found.low <= truth <= found.high for found, truth, _ in trials])
        what = f"{name}, {fraction:.0%} samples, {len(trials)} key sets: mean absolute error"
        report(what, f"{error:.4f}", f"at most {target}", error <= target)
        report("  latent classes, copula, Pitman-Yor", ", ".join(f"{e:.4f}" for e in by_model))
        report("  intervals that hold the truth", f"{covered:.0%}")
        for side, who in enumerate(("in the sample", "outside it")):
            pairs = [scored[side] for *_, scored in trials]
            mean_auc = np.mean([auc(*pair) for pair in pairs if 0 < pair[1].mean() < 1])
            scores, unique = map(np.concatenate, zip(*pairs, strict=True))
            false, recall = 1 - unique[scores > 0.95].mean(), np.mean(scores[unique] > 0.95)
            goal = ("AUC 0.92, 7% false", mean_auc >= 0.92 and false <= 0.07)
            measured = f"AUC {mean_auc:.3f}; above 0.95: {false:.1%} false, recall {recall:.0%}"
            report(f"  records {who}", measured, *(goal if judge_records else ()))


def population_adult():
    listed = read_csv(REFERENCE / "expected" / "population_uniqueness.csv").to_pylist()
    key_sets = [row["keys"].split("+") for row in listed if (row["frac"], row["rep"]) == (0.01, 0)]
    targets = {0.01: 0.020, 0.1: 0.014}
    report_accuracy("Adult", adult()[:32_561], key_sets, targets, judge_records=True)


def population_acs():
    rng = np.random.default_rng(SEED)
    key_sets = [rng.choice(ACS_KEYS, 2 + draw % 9, replace=False).tolist() for draw in range(27)]
    table = read_csv(REFERENCE / "data" / "acs_national2019.csv")
    report_accuracy("ACS", table, key_sets, {0.01: 0.04, 0.1: 0.02}, judge_records=False)


if __name__ == "__main__":
    harness.main(million, twelve_keys, scaling, survey, population_adult, population_acs)
