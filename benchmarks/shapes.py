"""Every feature on tables and states that no target names, at one size and at ten times it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from sqlalchemy import insert, select

from benchmarks.harness import main, peak_memory, report, running_service, seconds
from tests.support.service import unique_name
from veilstat_client import VeilstatError
from veilstat_server.db.database import Database
from veilstat_server.ledger.db import entries
from veilstat_server.releases.db import releases

MOST_GROWTH, MOST_SECONDS = 15, 300
MOST_GROWTH_OF_SUPPRESSION, MOST_SEARCH_SECONDS = 12, 60
KEYS = ["age", "kind", "key"]
FEW = {"columns": [*KEYS, "paid"]}
SUPPRESSION = [{"method": "suppress", "columns": KEYS, "k": 3}]
PLACES = {"latitude": "lat", "longitude": "lon", "bbox": [10, 50, 11, 51], "epsilon": 1}
POLICY = {"privacy_unit": "user", "budget": {"epsilon": 1000, "delta": 1e-3}}


def visits(rows):
    random = np.random.default_rng(rows)
    user = random.integers(0, rows // 5, rows)
    return {
        "user": user,
        "key": user * 7 % 40,
        "age": 18 + user * 13 % 70,
        "kind": np.array(["shop", "park", "work", "home"])[random.integers(0, 4, rows)],
        "paid": random.lognormal(3, 1, rows).round(2),
        "lat": random.normal(50.5, 0.1, rows).round(5),
        "lon": random.normal(10.5, 0.1, rows).round(5),
        "at": np.datetime64("2025-01-01") + random.integers(0, 10**7, rows).astype("m8[s]"),
    }


def with_long_keys(rows):
    table = visits(rows)
    for name in ("user", "key"):
        table[name] = pc.utf8_lpad(pa.array(table[name]).cast(pa.string()), 180, "x")
    return table


def with_a_key_for_each_user(rows):
    table = visits(rows)
    return table | {"user": np.arange(rows) // 2, "key": np.arange(rows) // 4}


def with_a_heavy_user(rows):
    table = visits(rows)
    table["user"][::2] = 0
    return table


def with_columns(count):
    random = np.random.default_rng(count)
    return visits(5000) | {f"q{n}": random.integers(0, 9, 5000) for n in range(count - 8)}


SHAPES = {
    "usual": (visits, 100_000),
    "long keys": (with_long_keys, 100_000),
    "a million groups": (with_a_key_for_each_user, 400_000),
    "a heavy user": (with_a_heavy_user, 100_000),
    "wide": (with_columns, 400),
}


def features(client, name, file, user):
    def ask(what):
        sql = f"SELECT key, {what} FROM {name} GROUP BY key"
        return lambda: client.query(sql, epsilon=1, fresh=True)

    def job(start, **fields):
        return lambda: start(name, **fields).wait()

    return {
        "upload": lambda: client.datasets.upload(name, file),
        "profile": lambda: client.datasets.profile(name),
        "policy": lambda: client.policies.set(name, **POLICY),
        "plan": lambda: client.queries.plan(f"SELECT AVG(paid) FROM {name}", epsilon=1),
        "count and mean": ask("COUNT(*), AVG(paid)"),
        "median and distinct": ask("MEDIAN(paid), COUNT(DISTINCT user)"),
        "heat map": job(client.geo.heatmap, **PLACES, grid=[64, 64]),
        "tracks": job(client.geo.tracks, **PLACES, time={"column": "at"}, tracks=1000),
        "risk": job(client.risk.assess, quasi_identifiers=KEYS, sensitive=["paid"]),
        "suppression": job(client.anonymization.run, steps=SUPPRESSION, keep=["paid"]),
        "search": job(client.anonymization.search, quasi_identifiers=KEYS, target={"k": 5}),
        "synthesis": job(client.synthesis.run, **FEW),
        "private synthesis": job(client.synthesis.run, method="dp", epsilon=1, **FEW),
        "utility": job(client.utility.compare, released=name, **FEW),
        "erasure": lambda: client.datasets.erase(name, user),
    }


def features_on(service, table):
    name = unique_name("shape")
    file = service.folder / f"{name}.csv"
    pyarrow.csv.write_csv(pa.table(table), file)
    return features(service.admin, name, file, pa.array(table["user"])[1].as_py())


def once(action):
    return seconds(action, repeats=1, warm_up=False)


def compare(make, size):
    with running_service(job_seconds=MOST_SECONDS) as service:
        for warm_up in features_on(service, visits(1000)).values():
            warm_up()
        small, large = (features_on(service, make(size * factor)) for factor in (1, 10))
        for feature in small:
            try:
                before = once(small[feature])
                with peak_memory(service) as peak:
                    after = once(large[feature])
            except VeilstatError as refusal:
                report(feature, f"refused: {refusal}")
                continue
            measured = f"{before:.2f} s, then {after:.2f} s and {peak['gigabytes']:.1f} GB"
            most = MOST_GROWTH_OF_SUPPRESSION if feature == "suppression" else MOST_GROWTH
            report(feature, measured, f"at most {most}x", after <= most * before)


def prepared(service, table, feature):
    actions = features_on(service, table)
    actions["upload"]()
    actions["policy"]()
    return actions[feature]


def suppression():
    """On every shape, as the median of three runs."""
    with running_service(job_seconds=MOST_SECONDS) as service:
        prepared(service, visits(1000), "suppression")()
        for name, (make, size) in SHAPES.items():
            before, after = (
                seconds(prepared(service, make(size * factor), "suppression"), warm_up=False)
                for factor in (1, 10)
            )
            measured = f"{before:.2f} s, then {after:.2f} s: {after / before:.1f}x"
            most = MOST_GROWTH_OF_SUPPRESSION
            report(name, measured, f"at most {most}x", after <= most * before)


def search():
    with running_service(job_seconds=MOST_SECONDS) as service:
        prepared(service, visits(1000), "search")()
        action = prepared(service, with_a_key_for_each_user(4_000_000), "search")
        with peak_memory(service) as peak:
            elapsed = once(action)
        measured = f"{elapsed:.1f} s and {peak['gigabytes']:.1f} GB"
        met = elapsed <= MOST_SEARCH_SECONDS
        report("4M rows, a million groups", measured, f"at most {MOST_SEARCH_SECONDS} s", met)


def usual():
    compare(*SHAPES["usual"])


def long_keys():
    compare(*SHAPES["long keys"])


def million_groups():
    compare(*SHAPES["a million groups"])


def heavy_user():
    compare(*SHAPES["a heavy user"])


def wide():
    compare(*SHAPES["wide"])


def copy_last_charge(service, copies):
    """Straight into the database, since a million queries would take an hour."""
    database = Database.in_file(service.data_dir / "state.sqlite")
    with database.write() as connection:
        entry = dict(connection.execute(select(entries)).mappings().all()[-1])
        release = dict(connection.execute(select(releases)).mappings().all()[-1])
        del entry["id"]
        for start in range(0, copies, 10**4):
            unique = ("id", "fingerprint", "idempotency_key")
            batch = [
                release | {"serial": n} | {field: unique_name(n) for field in unique}
                for n in range(start, start + 10**4)
            ]
            connection.execute(insert(releases), batch)
            connection.execute(insert(entries), [entry] * len(batch))
    database.close()


def large_state():
    with running_service() as service:
        admin = service.admin
        name = admin.upload(visits(1000), policy={})
        sql = f"SELECT COUNT(*) FROM {name}"
        calls = {
            "query": lambda: admin.query(sql, epsilon=0.01, fresh=True),
            "stored answer": lambda: admin.query(sql, epsilon=0.01),
            "budgets": lambda: admin.budgets.list(name),
            "ledger's first page": lambda: next(admin.budgets.ledger(name)),
            "earlier queries": lambda: admin.http.get(f"/v1/datasets/{name}/queries").json(),
            "datasets": admin.datasets.list,
            "metrics": lambda: admin.http.get("/v1/metrics").raise_for_status(),
            "upload and deletion": lambda: admin.datasets.delete(admin.upload(visits(10))),
        }
        before = {call: seconds(action, repeats=9) for call, action in calls.items()}
        copy_last_charge(service, 10**6)
        for _ in range(1000):
            admin.upload(visits(10), policy={})
        print("When new, and with a million charges and a thousand datasets:")
        for call, action in calls.items():
            report(
                call, f"{1000 * before[call]:.1f} ms, {1000 * seconds(action, repeats=9):.1f} ms"
            )
        service.kill()
        report("restart", f"{once(service.start):.2f} s")


if __name__ == "__main__":
    main(usual, long_keys, million_groups, heavy_user, wide, suppression, search, large_state)
