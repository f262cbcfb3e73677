"""Queries that go wrong when bounds or a cap are chosen badly, and the tables that they ask."""

import csv
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.events import events
from benchmarks.harness import REFERENCE


@dataclass(frozen=True)
class Case:
    name: str
    table: str
    """A file of the reference data, or a key of MADE_UP."""
    unit: str | None
    sql: str
    oracle_error: float | None = None


def _whales(count):
    def make(_):
        users = np.repeat(np.arange(20_000 + count), [2] * 20_000 + [500] * count)
        return {"u": users, "g": users % 20}

    return make


def _among(usual, rare, count):
    return lambda _: {"x": np.repeat([float(usual), float(rare)], [50_000, count])}


def _executives(count):
    def make(random):
        pay = [random.uniform(2e4, 6e4, 50_000), random.uniform(5e5, 7e5, count)]
        return {"g": np.repeat([0, 1], [50_000, count]), "x": np.concatenate(pay)}

    return make


def _orders(random):
    sizes = np.minimum(random.zipf(2, 20_000), 2000)
    users = np.repeat(np.arange(len(sizes)), sizes)
    return {"u": users, "x": random.gamma(2, 10, len(users)) * (1 + np.log(sizes[users]))}


def _shops(random):
    """Visits by customer, in shops of very unequal sizes. Some visits are refunds."""
    users = np.repeat(np.arange(30_000), random.geometric(0.15, 30_000))
    shop = np.minimum(random.geometric(0.12, 30_000), 30)[users]
    paid = random.lognormal(2 + shop / 10, 1) * random.choice([1, -1], len(users), p=[0.95, 0.05])
    return {"u": users, "g": shop, "x": paid.round(2)}


MADE_UP = {
    "events": lambda _: events(10**6).to_pandas(),
    **{f"whales{count}": _whales(count) for count in (40, 100)},
    **{f"losses{count}": _among(50, -1e5, count) for count in (40, 200)},
    **{f"zeros{count}": _among(0, 1e4, count) for count in (60, 100)},
    **{f"execs{count}": _executives(count) for count in (40, 100)},
    "pareto": lambda random: {"x": 1e4 * (1 + random.pareto(1.5, 50_000))},
    "claims": lambda random: {
        "x": random.lognormal(9, 1, 50_000) * (random.random(50_000) < 0.002)
    },
    "orders": _orders,
    "offset": lambda random: {"yr": random.integers(2015, 2025, 5000)},
    "shops": _shops,
    "doses": lambda random: {"x": random.lognormal(-14, 0.5, 8000)},
    "seconds": lambda random: {"x": random.integers(1_700_000_000, 1_700_086_400, 20_000)},
    "returns": lambda random: {"x": random.standard_t(3, 30_000) / 100},
}

FURTHER = [
    Case(f"{table.split('.')[0]} {sql[7:].replace(' FROM t', '')}", table, unit, sql)
    for table, unit, sql in [
        ("adult.csv", None, "SELECT SUM(capital_gain) FROM t"),
        ("adult.csv", None, "SELECT race, SUM(capital_loss) FROM t GROUP BY race"),
        ("adult.csv", None, "SELECT education, AVG(hours_per_week) FROM t GROUP BY education"),
        ("adult.csv", None, "SELECT AVG(capital_gain - capital_loss) FROM t"),
        ("adult.csv", None, "SELECT sex, STDDEV(fnlwgt) FROM t GROUP BY sex"),
        ("adult.csv", None, "SELECT race, MEDIAN(fnlwgt) FROM t GROUP BY race"),
        ("testdata.csv", "ori_hid", "SELECT water, COUNT(*) FROM t GROUP BY water"),
        ("testdata.csv", "ori_hid", "SELECT SUM(expend) FROM t"),
        ("testdata.csv", "ori_hid", "SELECT sex, AVG(savings) FROM t GROUP BY sex"),
        ("testdata.csv", "ori_hid", "SELECT MEDIAN(income) FROM t"),
        ("casc_census.csv", None, "SELECT SUM(INTVAL) FROM t"),
        ("casc_census.csv", None, "SELECT AVG(POTHVAL) FROM t"),
        ("casc_census.csv", None, "SELECT VARIANCE(AGI) FROM t"),
        ("casc_tarragona.csv", None, "SELECT AVG(SALES) FROM t"),
        ("casc_eia.csv", "UTILITYID", "SELECT SUM(INDSALES) FROM t"),
        ("gowalla_nyc.tsv.gz", "u", "SELECT AVG(lat) FROM t"),
        ("gowalla_nyc.tsv.gz", "u", "SELECT MEDIAN(lon) FROM t"),
        ("shops", "u", "SELECT g, SUM(x) FROM t GROUP BY g"),
        ("shops", "u", "SELECT g, AVG(x) FROM t GROUP BY g"),
        ("shops", "u", "SELECT SUM(x) FROM t WHERE x < 0"),
        ("doses", None, "SELECT AVG(x) FROM t"),
        ("seconds", None, "SELECT STDDEV(x) FROM t"),
        ("returns", None, "SELECT SUM(x) FROM t"),
        ("returns", None, "SELECT MEDIAN(x) FROM t"),
    ]
]


def reference_cases():
    """Without the ten whales, which no method can see."""
    with (REFERENCE / "expected" / "default_queries.csv").open() as file:
        listed = [row for row in csv.DictReader(file) if not row["name"].startswith("whales10_")]
    return [
        Case(
            row["name"],
            made if (made := row["name"].split("_")[0]) in MADE_UP else row["table"],
            row["unit"] or None,
            row["sql"],
            float(row["oracle_p90_error"]),
        )
        for row in listed
    ]


@cache
def frame_of(table):
    if table in MADE_UP:
        return pd.DataFrame(MADE_UP[table](np.random.default_rng(0)))
    file = REFERENCE / "data" / table
    if table.startswith("gowalla"):
        return pd.read_csv(file, sep="\t", names=["u", "ts", "lat", "lon", "venue"])
    return pd.read_csv(file, na_values=["N"])
