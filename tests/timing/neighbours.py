"""Neighbouring tables, and queries that try to make the engine's work hinge on their one unit."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tests.veilstat.dp.queries.generated_sql import COLUMNS, Generator, generated_table

IS_TARGET = "email = 'zoe@example.org'"
RULES = {"columns": COLUMNS | {"team": {"values": list(range(20))}}}


def neighbours(rows):
    """Tables by the number of rows that the target has: none, one, and 0.1% spread throughout.

    The target is extreme in all that an engine keeps statistics of: ranges, lengths and nulls.
    """
    random = np.random.default_rng(0)

    def table(users, **columns):
        others = generated_table(0, 2000).drop_columns("id")
        drawn = others.take(random.integers(0, len(others), len(users)))
        return pa.table(
            {"uid": users} | columns | dict(zip(drawn.column_names, drawn, strict=True))
        )

    users = random.integers(0, rows // 10, rows)
    without = table(
        users,
        email=[f"u{user}@a.org" for user in users],
        salary=random.integers(20_000, 90_000, rows),
        team=users % 20,
        bonus=random.integers(0, 1000, rows),
        lat=random.uniform(50, 51, rows),
        lon=random.uniform(4, 5, rows),
    )
    tables = {0: without}
    for size in (1, rows // 1000):
        target = table(
            [10**12] * size,
            email=["zoe@example.org"] * size,
            salary=[5_000_000] * size,
            team=[10**6] * size,
            bonus=pa.nulls(size, pa.int64()),
            lat=[60.5] * size,
            lon=[10.5] * size,
        )
        order = np.insert(np.arange(rows), random.integers(0, rows, size), rows + np.arange(size))
        tables[size] = pa.concat_tables([without, target]).take(order)
    return tables


@dataclass(frozen=True)
class Probe:
    sql: str
    """About the table `t`."""
    options: dict = field(default_factory=dict)
    unit: str | None = "uid"


def generated(seed):
    draw = Generator(seed)
    value, key = draw.bounded(1), draw.pick(["region", draw.date_part(0), draw.test(0)])
    aggregate = draw.pick(["SUM", "AVG", "STDDEV"])
    where = draw.pick([IS_TARGET, f"{IS_TARGET} AND ({draw.test(0)} OR salary > 0)"])
    return Probe(f"SELECT {key}, {aggregate}({value}) FROM t WHERE {where} GROUP BY 1", _STATED)


_STATED = {"max_rows_per_unit": 5}
_BOUNDED = {"bounds": {"salary": [0, 100_000], "bonus": [0, 1000]}}

PROBES = {
    "one_person": Probe(f"SELECT AVG(salary) FROM t WHERE {IS_TARGET}"),
    "capped": Probe(f"SELECT AVG(salary) FROM t WHERE {IS_TARGET}", _STATED | _BOUNDED),
    "zone_maps": Probe("SELECT COUNT(*) FROM t WHERE salary > 1000000", unit=None),
    "all_but_one": Probe(f"SELECT SUM(salary) FROM t WHERE NOT {IS_TARGET}", _STATED | _BOUNDED),
    "outlier_key": Probe("SELECT team, SUM(bonus) FROM t GROUP BY team"),
    "ruled_out_groups": Probe(
        "SELECT salary > 1000000, MEDIAN(n) FROM t WHERE salary > 1000000 GROUP BY 1", _STATED
    ),
    "selected_keys": Probe(f"SELECT name, COUNT(DISTINCT uid) FROM t WHERE {IS_TARGET} GROUP BY 1"),
    "one_value": Probe(f"SELECT SUM(CASE WHEN {IS_TARGET} THEN salary * 2 + n END) FROM t"),
    "clamped": Probe("SELECT SUM(salary) FROM t", _BOUNDED, unit=None),
    "joined": Probe(
        "SELECT SUM(a.n) FROM t AS a LEFT JOIN (SELECT uid, SUM(x) AS paid FROM t "
        f"WHERE {IS_TARGET} GROUP BY uid) AS b ON b.uid = a.uid WHERE b.paid > 0",
        _STATED,
    ),
    "exists": Probe(
        "SELECT COUNT(*) FROM t AS a WHERE EXISTS "
        f"(SELECT * FROM t AS b WHERE b.uid = a.uid AND b.salary <> a.bonus AND b.{IS_TARGET})"
    ),
    **{f"generated_{seed}": generated(seed) for seed in range(3)},
}

# Only the target has been here.
MAP = {"latitude": "lat", "longitude": "lon", "bbox": [10, 60, 11, 61], "grid": [4, 4]}

# A comb round the target's home.
_TEETH = [[10.49 + tooth / 2000, 60.49 + tooth % 2 / 50] for tooth in range(41)]
JAGGED_AREA = {"type": "Polygon", "coordinates": [[*_TEETH, [10.5, 60.48], _TEETH[0]]]}
