"""Writes this version's archive: a small data directory, and what its service said about it.

    python -m tests.stored.write

The archive is named for the version. Rewrite it until that version is released, and never after:
`test_archives.py` opens every archive in this folder. All rows and keys in it are made up.
"""

import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tests.stored.transcript import Recorder
from tests.support.service import VEILSTAT, Service
from veilstat_server.cli.demo.tables import CITY, SEXES, census, checkins

PEOPLE = "/v1/datasets/people"
VISITS = "/v1/datasets/visits"
CARDS = {1: "4000-0011", 2: "4000-0022"}
RECIPE = [
    {"method": "pseudonymize", "columns": ["person"], "key": "people"},
    {"method": "encrypt", "columns": ["card"], "key": "cards"},
    {"method": "tokenize", "columns": ["region"]},
]
MAP = {"latitude": "latitude", "longitude": "longitude", "bbox": CITY, "grid": [4, 4], "epsilon": 1}


def main():
    archive = Path(__file__).with_name(f"{version('veilstat')}.tar.xz")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with Service(folder) as service:
            recorder = Recorder(service)
            add_clients(recorder)
            add_datasets(recorder)
            add_releases(recorder)
            add_exact_results(recorder)
            add_collections(recorder)
        subprocess.run(
            [VEILSTAT, "hold", "place", "--data-dir", folder / "data"],
            check=True,
            capture_output=True,
        )
        with Service(folder, job_workers=0) as recorder.service:
            leave_work_unfinished(recorder)
            never_expire(folder / "data")
            read_everything(recorder)
            transcript = recorder.finish()
        require_a_row_in_every_table(folder / "data")
        (folder / "transcript.json").write_text(transcript.model_dump_json(indent=1))
        with tarfile.open(archive, "w:xz") as target:
            for name in ("transcript.json", "data"):
                target.add(folder / name, name, filter=anonymous)
    print(f"Wrote {archive.name}: {archive.stat().st_size:,} bytes.")


def add_clients(recorder):
    clients, roles = recorder.service.admin.clients, {"owner": "curator", "auditor": "auditor"}
    for name in ("owner", "auditor", "analyst", "rotated", "revoked", "deleted"):
        recorder.transcript.keys[name] = clients.create(name, role=roles.get(name, "analyst"))[
            "key"
        ]
        recorder.will_read(name, "/v1/me")
    clients.rotate_key("rotated")
    clients.revoke_key("revoked")


def add_datasets(recorder):
    random, owner = np.random.default_rng(0), recorder.caller("owner")

    def people(first, count):
        table = census(count, random).to_pandas()
        table["person"] = range(first, first + count)
        table["card"] = [CARDS.get(person, f"5000-{person:04}") for person in table["person"]]
        table["income"] += 0.5
        table["retired"] = table["work"] == "Retired"
        table["born"] = [f"{2026 - age}-01-01" for age in table["age"]]
        return table.to_csv(index=False, sep=";", decimal=",")

    def upload(route, content, **form):
        recorder.post("owner", route, form=form, file=content)

    upload("/v1/datasets", people(0, 10), name="people")
    upload(f"{PEOPLE}/versions", people(0, 30), mode="replace")
    upload(f"{PEOPLE}/versions", people(30, 10), mode="append")
    owner.datasets.delete_version("people", 1)
    columns = {"age": {"bounds": [18, 90]}, "sex": {"values": SEXES}, "card": {"hidden": True}}
    for epsilon in (10, 20):
        budget = {"epsilon": epsilon, "delta": 1e-5}
        owner.policies.set(
            "people", privacy_unit="person", max_rows_per_unit=1, budget=budget, columns=columns
        )
        columns["income"] = {"bounds": [0, 1e5]}
    owner.datasets.erase("people", 35)

    upload("/v1/datasets", checkins(20, random).to_pandas().to_csv(index=False), name="visits")
    site = [[9.9, 53.5], [9.92, 53.5], [9.92, 53.52], [9.9, 53.5]]
    area = {"type": "Polygon", "coordinates": [site]}
    owner.policies.set(
        "visits",
        privacy_unit="user_id",
        max_rows_per_unit=6,
        budget={"epsilon": 20, "delta": 1e-6, "accounting": "zcdp"},
        censor={"latitude": "latitude", "longitude": "longitude", "area": area},
    )
    for name, epsilon in (("people", 8), ("visits", 16)):
        for client in ("analyst", "deleted"):
            owner.budgets.grant(name, client, epsilon=epsilon, delta=1e-6)

    (file := recorder.service.folder / "gone.csv").write_text("x\n1\n2\n")
    owner.datasets.upload("gone", file)
    owner.policies.set("gone", privacy_unit=None, budget={"epsilon": 1})
    owner.query("SELECT COUNT(*) FROM gone", epsilon=0.75)
    owner.datasets.delete("gone")


def add_releases(recorder):
    for question in (
        {"sql": "SELECT sex, COUNT(*), AVG(age) FROM people GROUP BY sex", "epsilon": 0.1},
        {"sql": "SELECT work, COUNT(*) FROM people GROUP BY work", "epsilon": 0.2, "delta": 1e-7},
        {"sql": "SELECT COUNT(*) FROM visits", "epsilon": 0.5, "mechanism": "gaussian"},
    ):
        answer = recorder.post("analyst", "/v1/queries", question)
        recorder.will_read("analyst", f"/v1/queries/{answer['id']}")
    recorder.caller("deleted").query("SELECT COUNT(*) FROM people", epsilon=0.3)
    recorder.service.admin.clients.delete("deleted")

    synthesis = {"method": "dp", "columns": ["age", "sex"], "rows": 20, "epsilon": 1}
    for route, body in ((f"{PEOPLE}/synthesize", synthesis), (f"{VISITS}/heatmaps", MAP)):
        recorder.caller("analyst").jobs.get(recorder.post("analyst", route, body)["id"]).wait()


def add_exact_results(recorder):
    owner = recorder.caller("owner")
    owner.anonymization.create_key("cards", secret=bytes(range(32)))
    owner.anonymization.save_recipe("masking", RECIPE, keep=["age"])
    recorder.transcript.jobs["masking"] = (
        owner.anonymization.run("people", recipe="masking").wait().id
    )
    owner.risk.assess("people", ["age", "sex"]).wait()


def add_collections(recorder):
    collections = recorder.caller("owner").collections
    grid = {"bbox": CITY, "columns": 2, "rows": 2}
    rappor = {"k": 16, "h": 2, "m": 2}
    for name, design, reports in (
        ("os", {"mechanism": "rr", "values": ["a", "b"]}, {"values": [0, 1, 1, 1] * 25}),
        ("apps", {"mechanism": "oue", "values": ["a", "b", "c"]}, {"bits": ["05", "01"]}),
        ("home", {"mechanism": "rappor", "rappor": rappor}, {"cohorts": [1], "bits": ["00a4"]}),
        ("places", {"mechanism": "staircase", "grid": grid}, {"values": [3, 0, 3]}),
    ):
        recorder.transcript.keys[name] = collections.create(name, epsilon=8, **design)["report_key"]
        recorder.post(name, f"/v1/collections/{name}/reports", reports)
        recorder.will_read(name, f"/v1/collections/{name}/config")
    collections.rotate_key("os")
    collections.create("closed", epsilon=1, values=["a", "b"])
    collections.update("closed", closed=True)
    recorder.will_read("owner", "/v1/collections/home/counts.csv")


def leave_work_unfinished(recorder):
    """A hold from which all names but `gone` are settled, and a waiting job of each sort."""
    admin = recorder.caller("admin")
    for name, unit in (("people", "epsilon"), ("visits", "rho")):
        total = admin.budgets.list(name)["total"]
        stated = {unit: total[f"{unit}_spent"] + 0.125, "delta": total["delta_spent"]}
        admin.operations.state_spending(name, **stated)
    recorder.transcript.jobs["paid"] = (
        recorder.caller("analyst").geo.heatmap("visits", **MAP | {"grid": [2, 2]}).id
    )
    recorder.caller("owner").risk.assess("people", ["age"]).cancel()
    (file := recorder.service.folder / "sample.csv").write_text("age\n20\n20\n30\n")
    recorder.transcript.jobs["exact"] = recorder.caller("owner").risk.assess_file(file, ["age"]).id


def read_everything(recorder):
    read = recorder.will_read
    read("admin", "/v1/clients", "/v1/hold")
    read("owner", "/v1/datasets", "/v1/recipes", "/v1/masking-keys", "/v1/collections")
    for dataset in (PEOPLE, VISITS):
        read("owner", f"{dataset}/versions", f"{dataset}/profile", f"{dataset}/policy")
        read("auditor", f"{dataset}/budgets", f"{dataset}/ledger")
        read("analyst", f"{dataset}/policy", f"{dataset}/queries")
    read("owner", f"{PEOPLE}/profile?version=2")
    for name in ("owner", "analyst"):
        for job in recorder.caller(name).jobs.list():
            if job["status"] != "queued":
                route = f"/v1/jobs/{job['id']}"
                read(name, route, *(f"{route}/files/{file}" for file in job["files"]))


def never_expire(data_dir):
    """So that the archive reads the same in any year."""
    with closing(sqlite3.connect(data_dir / "state.sqlite")) as state, state:
        for table in ("jobs", "report_keys"):
            state.execute(
                f"UPDATE {table} SET expires_at = '2999' || substr(expires_at, 5) "
                "WHERE expires_at IS NOT NULL"
            )
        state.execute("UPDATE report_receipts SET expires = strftime('%s', '2999-01-01')")


def require_a_row_in_every_table(data_dir):
    with closing(sqlite3.connect(data_dir / "state.sqlite")) as state:
        for (table,) in state.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            if not state.execute(f"SELECT 1 FROM {table}").fetchone():
                raise SystemExit(f"The table {table} is empty. Add something that fills it.")


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    main()
