"""A job's own overhead, and the utility report as tables grow."""

import numpy as np
import pyarrow.csv

from benchmarks.harness import REFERENCE, main, peak_memory, report, running_service, seconds


def _compare(curator, original, released):
    reply = curator.http.post(
        f"/v1/datasets/{original}/utility",
        json={"released": released},
        headers={"Prefer": "wait=600"},
    )
    assert reply.json()["status"] == "done", reply.text


def latency():
    with running_service() as service:
        name = service.admin.upload({"x": [1, 2, 3]})
        taken = seconds(lambda: _compare(service.admin, name, name), repeats=51)
        report("A job on three rows, from request to finish", f"{1000 * taken:.0f} ms")


def utility(sizes=(50_000, 1_000_000)):
    """Two resamples of Adult's 15 columns, loading and the report included."""
    adult = pyarrow.csv.read_csv(REFERENCE / "data" / "adult.csv")
    random = np.random.default_rng(0)
    with running_service() as service:
        for rows in sizes:
            samples = [adult.take(random.integers(len(adult), size=rows)) for _ in range(2)]
            names = [service.admin.upload(sample) for sample in samples]
            with peak_memory(service) as peak:
                taken = seconds(lambda names=names: _compare(service.admin, *names), repeats=1)
            report(f"Utility report, {rows:,} rows", f"{taken:.2f} s, {peak['gigabytes']:.1f} GB")


if __name__ == "__main__":
    main(latency, utility)
