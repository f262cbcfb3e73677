"""A small warehouse with text keys, a key of two columns, nulls and rows that lead to nobody.

accounts <- visits <- items, and accounts <- logins. `shops` and `cities` are public. A visit's
`helper` is a second path to an account, which no link declares.
"""

import datetime
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from tests.support.local_release import policy_for, store
from veilstat.dp.queries.measure import measure
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest
from veilstat.dp.queries.results import answer_from
from veilstat.dp.release import Release
from veilstat.privacy.budgets import Charged
from veilstat.privacy.links import Warehouse
from veilstat_server.datasets.links import PublicTables, open_warehouse

KINDS = ["buy", "return", "ask", None]
RULES = {
    "accounts": {"columns": {"tier": {"values": [0, 1, 2, None]}}},
    "visits": {
        "link": {"columns": ["acct"], "to": "accounts", "keys": ["acct"]},
        "columns": {"kind": {"values": KINDS}},
    },
    "items": {"link": {"columns": ["acct", "day"], "to": "visits", "keys": ["acct", "day"]}},
    "logins": {"link": {"columns": ["acct"], "to": "accounts", "keys": ["acct"]}},
    "shops": {"public": True},
    "cities": {"public": True},
}
PRIVATE = ("accounts", "visits", "items", "logins")
UNCLAIMED = "a99"  # rows have this key, and no account does
FIRST_DAY = datetime.date(2024, 1, 1)


def private_rows(seed, accounts, owners, *, strays=()):
    """`strays` are further keys for the rows below the accounts."""
    random, keys = np.random.default_rng(seed), [*accounts, *strays]

    def drawn(options, rows):
        return pa.array(options).take(random.integers(len(options), size=rows))

    def money(rows):
        return pa.array(random.integers(-9, 60, rows) / 10, mask=random.random(rows) < 0.15)

    visits = [(key, day) for key in keys for day in range(4) if random.random() < 0.5]
    items = [(key, day) for key in keys for day in range(5) for _ in range(random.integers(3))]
    logins = [key for key in keys for _ in range(random.integers(4))]
    if len(accounts) == 1:
        visits, items, logins = [*visits, (keys[0], 7)], [*items, (keys[0], 7)], [*logins, keys[0]]
    return {
        "accounts": {
            "acct": accounts,
            "owner": owners,
            "tier": drawn([0, 1, 2, None], len(accounts)),
            "credit": money(len(accounts)),
        },
        "visits": {
            "acct": [key for key, _ in visits],
            "day": [day for _, day in visits],
            "kind": drawn(KINDS, len(visits)),
            "amount": money(len(visits)),
            "shop": drawn([0, 1, 2, 3, 77, None], len(visits)),
            "helper": drawn(["a0", "a1", "a2", UNCLAIMED], len(visits)),
            "seen": drawn([FIRST_DAY + datetime.timedelta(20 * n) for n in range(9)], len(visits)),
        },
        "items": {
            "acct": [key for key, _ in items],
            "day": [day for _, day in items],
            "qty": drawn([1, 2, 3, None], len(items)),
            "price": money(len(items)),
        },
        "logins": {"acct": logins, "secs": drawn([0, 1, 2, 3, 4, None], len(logins))},
    }


def tables(seed=0):
    accounts = [f"a{n}" for n in range(30)]
    found = private_rows(seed, accounts, [*(n % 12 for n in range(29)), None], strays=[UNCLAIMED])
    found["shops"] = {"shop": [0, 1, 2, 3, 4], "city": [1, 1, 2, None, 3], "size": [5, 9, 2, 9, 4]}
    found["cities"] = {"city": [1, 2, 3, 4], "name": ["Oslo", "Riga", "Bern", "Graz"]}
    return {name: pa.table(columns) for name, columns in found.items()}


class LocalWarehouse:
    """Its tables are stored as uploads are, with no server or ledger."""

    def __init__(self, settings, tables, rules=RULES):
        self.settings, self.rules = settings, rules
        self.versions = {name: store(settings, table) for name, table in tables.items()}

    def design(self, sql, unit="acct", root="accounts", **fields):
        policies = {
            name: policy_for(
                version, **self.rules[name], privacy_unit=unit if name == root else None
            )
            for name, version in self.versions.items()
        }
        public = {n: self.versions[n] for n, policy in policies.items() if policy.rules.public}
        warehouse = Warehouse(policies, PublicTables(self.settings, policies, public))
        return prepare(QueryRequest(sql=sql, epsilon=1, **fields))[1](warehouse.policy_of(root))

    @contextmanager
    def release(self, design, meter):
        warehouse = design.joined.warehouse
        with open_warehouse(self.settings, warehouse, warehouse.root, self.versions) as session:
            yield Release("test", 1, warehouse.policy_of(warehouse.root), meter, Charged(), session)

    def answer(self, design, meter):
        with self.release(design, meter) as release:
            return answer_from(design, measure(design, release), release)
