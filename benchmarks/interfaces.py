"""Every feature by plain HTTP, the Python client and the command line, and the first calls."""

import json
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import main, report, running_service, seconds
from benchmarks.shapes import FEW, KEYS, PLACES, POLICY, SUPPRESSION, features, once, visits
from tests.support.service import Service, unique_name

SQL = "SELECT key, COUNT(*), AVG(paid) FROM visits GROUP BY key"


def written(service, rows):
    file = service.folder / "visits.csv"
    pyarrow.csv.write_csv(pa.table(visits(rows)), file)
    return file


def calls(admin, file):
    """For each feature that answers at once, the three ways to ask."""
    query = {"sql": SQL, "epsilon": 1}

    def post(route, **content):
        return admin.http.post(f"/v1/{route}", **content).raise_for_status().json()

    def upload():
        with file.open("rb") as content:
            post("datasets", data={"name": unique_name("copy")}, files={"file": content})

    return {
        "upload": (
            upload,
            lambda: admin.datasets.upload(unique_name("copy"), file),
            lambda: admin.cli("datasets", "upload", unique_name("copy"), file),
        ),
        "profile": (
            lambda: admin.http.get("/v1/datasets/visits/profile").raise_for_status().json(),
            lambda: admin.datasets.profile("visits"),
            lambda: admin.cli("datasets", "profile", "visits"),
        ),
        "plan": (
            lambda: post("queries/plan", json=query),
            lambda: admin.queries.plan(**query),
            lambda: admin.cli("plan", SQL, "--epsilon=1"),
        ),
        "query": (
            lambda: post("queries", json=query | {"fresh": True}),
            lambda: admin.query(**query, fresh=True),
            lambda: admin.cli("query", SQL, "--epsilon=1", "--fresh"),
        ),
        "estimates from devices": (
            lambda: post("collections/devices/estimates", json={}),
            lambda: admin.collections.estimates("devices"),
            lambda: admin.cli("collections", "estimate", "devices"),
        ),
    }


def jobs(admin):
    """For each kind of job, its route, the client's method, the command and the request."""
    places, keys = PLACES | {"fresh": True}, {"quasi_identifiers": KEYS}
    return {
        "heat map": (
            "heatmaps",
            admin.geo.heatmap,
            "heatmap release visits --spec {spec}",
            places | {"grid": [64, 64]},
        ),
        "tracks": (
            "tracks",
            admin.geo.tracks,
            "synthesize-tracks visits --spec {spec}",
            places | {"time": {"column": "at"}, "tracks": 1000},
        ),
        "risk": ("risk", admin.risk.assess, "risk --dataset visits --spec {spec}", keys),
        "suppression": (
            "anonymize",
            admin.anonymization.run,
            "anonymize run visits {spec}",
            {"steps": SUPPRESSION},
        ),
        "search": (
            "anonymize/search",
            admin.anonymization.search,
            f"anonymize search visits -q {','.join(KEYS)} -k 5",
            keys | {"target": {"k": 5}},
        ),
        "synthesis": ("synthesize", admin.synthesis.run, "synthesize visits --spec {spec}", FEW),
        "private synthesis": (
            "synthesize",
            admin.synthesis.run,
            "synthesize visits --spec {spec}",
            FEW | {"method": "dp", "epsilon": 1, "fresh": True},
        ),
        "utility": (
            "utility",
            admin.utility.compare,
            f"utility visits visits --columns {','.join(FEW['columns'])}",
            FEW | {"released": "visits"},
        ),
    }


def ways_to_run(admin, route, start, command, request):
    """Each way waits for the job and saves all of its files."""

    def new_folder():
        folder = admin.service.folder / unique_name("out")
        folder.mkdir()
        return folder

    def by_http():
        reply, folder = admin.http.post(f"/v1/datasets/visits/{route}", json=request), new_folder()
        while (job := reply.raise_for_status().json())["status"] in ("queued", "running"):
            reply = admin.http.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=20"})
        for name in job["files"]:
            (folder / name).write_bytes(admin.http.get(f"/v1/jobs/{job['id']}/files/{name}").read())

    spec = new_folder() / "request.json"
    spec.write_text(json.dumps(request))
    return (
        by_http,
        lambda: start("visits", **request).download_all(new_folder()),
        lambda: admin.cli(*command.format(spec=spec).split(), cwd=new_folder()),
    )


def compare(rows):
    with running_service() as service:
        admin, file = service.admin, written(service, rows)
        admin.datasets.upload("visits", file)
        admin.policies.set("visits", **POLICY)
        admin.collections.create("devices", epsilon=1, values=[f"v{n}" for n in range(100)])
        admin.cli("collections", "simulate", "devices", f"--devices={rows}", "--yes")
        ways = calls(admin, file) | {f: ways_to_run(admin, *job) for f, job in jobs(admin).items()}
        print(f"Seconds by HTTP, the client and the command, on {rows:,} rows:")
        for feature, actions in ways.items():
            actions[0]()
            times = np.median([[once(action) for action in actions] for _ in range(3)], axis=0)
            report(feature, ", ".join(f"{taken:.3f}" for taken in times))


def small():
    compare(1000)


def large():
    compare(300_000)


def first_calls():
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with Service(folder) as service:
            report("First start", f"{time.perf_counter() - start:.2f} s")
            actions = features(service.admin, "visits", written(service, 1000), 0)
            for feature in ("upload", "policy", "count and mean", "risk"):
                report(f"First {feature}", f"{once(actions[feature]):.2f} s")
            report("The command's help", f"{seconds(lambda: service.admin.cli('--help')):.2f} s")


if __name__ == "__main__":
    main(small, large, first_calls)
