"""Anonymisation against anjana and sdcMicro. Every loss is computed here, from the downloaded file.

VEILSTAT_BENCH_ROWS sets the larger size of the `scale` section.
"""

import csv
import io
import os
import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import pandas as pd

from benchmarks.harness import (
    REFERENCE,
    ROOT,
    conda_peer,
    main,
    python_peer,
    report,
    run_peer,
    running_service,
    seconds,
)

DATA = REFERENCE / "data"
SCRIPTS = ROOT / "benchmarks" / "peers"
KEYS = [
    "age",
    "workclass",
    "education",
    "marital_status",
    "occupation",
    "race",
    "sex",
    "native_country",
]
FOUR_KEYS = ["age", "education", "race", "sex"]
NUMBERS = ["age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
CASC_TARGETS = {
    "census": (4.95, 7.7, 11.9),
    "tarragona": (14.9, 20.9, 31.1),
    "eia": (0.42, 1.1, 2.6),
}


class Uploaded:
    def __init__(self, service, table):
        self.table, self.client = table, service.admin
        self.file = service.folder / f"{id(self)}.csv"
        table.to_csv(self.file, index=False)
        self.name = self.client.upload(self.file)

    def run(self, step, **options):
        return self.client.anonymization.run(self.name, [step], **options).read("data.csv")

    def timed(self, step):
        """Seconds from the request to the downloaded file, and that file."""
        files = []
        return seconds(lambda: files.append(self.run(step))), as_text(files[-1])


def as_text(content):
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)


@contextmanager
def adult():
    """The complete rows of the training file."""
    with running_service() as service:
        yield Uploaded(service, pd.read_csv(DATA / "adult.csv")[:32_561].dropna())


def hierarchies():
    texts = {key: (DATA / "hierarchies" / f"{key}.csv").read_text() for key in KEYS}
    return {key: list(csv.reader(text.splitlines()))[1:] for key, text in texts.items()}


def label_loss(original, released):
    total = (len(original) - len(released)) * len(KEYS)
    for key, rows in hierarchies().items():
        present, covers = set(original[key].astype(str)), defaultdict(set)
        for row in rows:
            for label in row:
                covers[label] |= present & {row[0]}
        total += sum(len(covers[label]) - 1 for label in released[key]) / (len(present) - 1)
    return total / len(original) / len(KEYS)


def k_of(released):
    return int(released.value_counts().min())


def sdcmicro(method, data, k, columns):
    rscript = conda_peer("sdcmicro", "r-sdcmicro") / "Rscript"
    return run_peer(rscript, SCRIPTS / "sdcmicro_masking.R", method, data.file, k, *columns)


def report_speed(what, ours, theirs, factor):
    measured = f"{ours:.2f} s against {theirs:.2f} s: {theirs / ours:.1f}x"
    report(what, measured, f"{factor}x", theirs / ours >= factor)


def recoding():
    step = {"method": "k_anonymize", "columns": KEYS, "k": 5, "hierarchies": hierarchies()}
    with adult() as data:
        output = data.file.with_suffix(".anjana")
        script = python_peer("anjana", "anjana==1.2.3"), SCRIPTS / "anjana_k_anonymity.py"
        peer = run_peer(*script, data.file, DATA / "hierarchies", output, *KEYS)
        report("anjana, loss", f"{label_loss(data.table, as_text(output.read_bytes())):.4f}")
        for name, options, target in (
            ("Local recoding", {}, 0.051),
            (
                "One level per column, 5% dropped",
                {"recoding": "global", "max_dropped": 0.05},
                0.293,
            ),
        ):
            elapsed, released = data.timed(step | options)
            loss, k = label_loss(data.table, released), k_of(released)
            report(
                f"{name}, loss", f"{loss:.4f} at k = {k}", f"{target}", loss <= target and k >= 5
            )
            report_speed(f"{name}, time against anjana", elapsed, peer["seconds"], 2)


def suppression():
    with adult() as data:
        for keys, target in ((FOUR_KEYS, 3_900), (KEYS, 32_000)):
            elapsed, released = data.timed({"method": "suppress", "columns": keys, "k": 5})
            cells, k = int((released == "*").sum().sum()), k_of(released)
            measured = f"{cells:,} at k = {k}, in {elapsed:.2f} s"
            report(
                f"Cells suppressed, {len(keys)} keys",
                measured,
                f"{target:,}",
                cells <= target and k >= 5,
            )
            if keys is FOUR_KEYS:
                peer = sdcmicro("suppress", data, 5, keys)
                report("sdcMicro, cells", f"{peer['loss']:,.0f}")
                report_speed("Time against sdcMicro", elapsed, peer["seconds"], 20)


def aggregation_loss(data, columns, k):
    """100 SSE/SST on standardised columns."""
    step = {"method": "microaggregate", "columns": columns, "k": k}
    released = pd.read_csv(io.BytesIO(data.run(step, keep=["row"]))).sort_values("row")
    if k_of(released[columns]) < k:
        raise AssertionError("A group is below k.")
    true = data.table[columns].to_numpy(float)
    return 100 * np.mean(np.square(true - released[columns].to_numpy()) / true.var(axis=0))


def microaggregation():
    with running_service() as service:
        for name, targets in CASC_TARGETS.items():
            table = pd.read_csv(DATA / f"casc_{name}.csv").select_dtypes("number")
            table = table.drop(columns=["YEAR", "MONTH"], errors="ignore")
            data = Uploaded(service, table.assign(row=range(len(table))))
            for k, target in zip((3, 5, 10), targets, strict=True):
                loss = aggregation_loss(data, list(table), k)
                report(f"{name}, k = {k}, loss", f"{loss:.3f}", f"{target}", loss <= target)


def adult_microaggregation():
    with running_service() as service:
        table = pd.read_csv(DATA / "adult.csv")
        data = Uploaded(service, table[NUMBERS].assign(row=range(len(table))))
        peer, loss = sdcmicro("mdav", data, 3, NUMBERS), aggregation_loss(data, NUMBERS, 3)
        report(
            "Adult, k = 3, loss",
            f"{loss:.3f}",
            f"sdcMicro's {peer['loss']:.3f}",
            loss <= peer["loss"],
        )
        elapsed, _ = data.timed({"method": "microaggregate", "columns": NUMBERS, "k": 3})
        report_speed("Time against sdcMicro", elapsed, peer["seconds"], 5)


def search():
    with running_service() as service:
        name, out = service.admin.upload(DATA / "adult.csv"), service.folder / "out"
        options = [
            "-q",
            ",".join(KEYS),
            "-k",
            5,
            "--keep",
            "income",
            "--hierarchies",
            DATA / "hierarchies",
        ]
        start = time.perf_counter()
        printed = service.admin.cli(
            "anonymize", "search", name, *options, "--pick", "best", "-o", out
        )
        elapsed = time.perf_counter() - start
        print(printed.stdout)
        script = python_peer("pycanon", "pycanon==1.3.5"), SCRIPTS / "pycanon_file_k.py"
        k = run_peer(*script, out / "data.csv", *KEYS)["k"]
        report(
            "Search to file on the command line, k by pycanon",
            f"{k}, in {elapsed:.1f} s",
            "5",
            k >= 5,
        )


def resampled_adult(rows):
    """Complete rows drawn again, with a tenth of the cells redrawn from their column."""
    rng, complete = np.random.default_rng(0), pd.read_csv(DATA / "adult.csv").dropna()
    table = complete.iloc[rng.integers(len(complete), size=rows)].reset_index(drop=True)
    for name in dict.fromkeys(KEYS + NUMBERS):
        table[name] = table[name].where(rng.random(rows) > 0.1, rng.choice(complete[name], rows))
    homes = np.arange(rows) // 3
    return table.assign(person=10**9 + np.arange(rows), home=homes, town=homes % 200)


def scale():
    person = {"columns": ["person"]}
    keys, numbers = {"columns": KEYS}, {"columns": NUMBERS}
    labelled = keys | {"hierarchies": hierarchies()}
    steps = {
        "pseudonymize": person,
        "tokenize": person,
        "encrypt": person,
        "round": numbers | {"base": 10},
        "top_bottom_code": numbers | {"top_share": 0.01},
        "generalize": labelled,
        "suppress": keys | {"k": 5},
        "k_anonymize": labelled | {"k": 5},
        "k_anonymize global": labelled | {"k": 5, "recoding": "global", "max_dropped": 0.05},
        "microaggregate": numbers | {"k": 3},
        "add_noise": numbers | {"level": 0.2, "correlated": True},
        "pram": {"columns": ["occupation", "education"], "invariant": True},
        "randomized_response": {"columns": ["income"], "epsilon": 1},
        "sample": {"fraction": 0.1, "household": "home"},
        "decompose": {"tables": {"who": KEYS, "pay": ["income"]}},
        "shuffle": {"columns": ["income"], "within": ["sex"], "key": "default"},
        "rank_swap": numbers,
        "swap_records": {"columns": ["town"], "household": "home", "quasi_identifiers": FOUR_KEYS},
    }
    rows = int(os.environ.get("VEILSTAT_BENCH_ROWS", 1_000_000))
    with running_service() as service:
        small, large = (Uploaded(service, resampled_adult(size)) for size in (rows // 10, rows))
        small.run({"method": "shuffle", "columns": ["income"]})
        for name, options in steps.items():
            step = {"method": name.split()[0]} | options
            short, long = (
                seconds(lambda data=data, step=step: data.run(step), repeats=1, warm_up=False)
                for data in (small, large)
            )
            measured = f"{short:.2f} s and {long:.2f} s: {long / short:.1f}x"
            report(f"{name}, {rows // 10:,} and {rows:,} rows", measured, "15x", long <= 15 * short)


if __name__ == "__main__":
    main(recoding, suppression, microaggregation, adult_microaggregation, search, scale)
