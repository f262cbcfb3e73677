"""The same rows as an upload and as a registered folder."""

import datetime
import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tests.support.local_release import store
from tests.support.service import unique_name
from veilstat.engines.spark.locations import Location

TEXTS = [
    *(
        "",
        " ",
        "a",
        "a ",
        "A",
        "é",
        "\u3000a\xa0b\ufeff",
        "Straße",
        "STRASSE",
        "İstanbul",
        "ıi",
        "ΟΔΟΣ",
        "ǅ",
    ),
    *("ﬁn", "日本", "😀", "\uffff", "𐐷", "O'Neil", 'say "x"', "back\\slash", "tab\tnul\0", "100%"),
    *("${env:HOME}", ":p0", "{0}", "--", "NULL"),
]
NUMBERS = [
    *(0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999999999999994, 0.1, 1.0, 8.0, 2.0**29, 2.0**-7),
    *(5e-324, 1e-300, 2.0**52 + 1, 2.0**63, -1e19, 1e308, math.inf, -math.inf, math.nan),
]
INTEGERS = [0, 1, -1, 2, 7, -13, 64, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
MOMENTS = [
    datetime.datetime.fromisoformat(text)
    for text in (
        *("0001-01-01", "1582-10-10 12:00", "1899-12-31 23:59:59.999999", "1969-12-31 23:59:59.5"),
        *("2020-02-29 23:30", "2021-01-03 18:15", "2021-03-28 00:59:59", "2021-03-28 01:00"),
        *("2021-10-31 00:30", "2021-10-31 01:30", "2024-12-30", "9999-12-31 23:59:59.999999"),
    )
]


def awkward_table(seed, rows):
    """Each column mixes ordinary values, awkward ones and empty cells."""
    random = np.random.default_rng(seed)

    def column(awkward, ordinary, kind):
        odd = [awkward[i] for i in random.integers(len(awkward), size=rows)]
        picks = random.choice(3, rows, p=[0.5, 0.4, 0.1])
        cells = zip(picks, odd, ordinary, strict=True)
        return pa.array([(first, second, None)[pick] for pick, first, second in cells], kind)

    def moments():
        steps = random.integers(0, 400 * 86400 * 10**6, rows).astype("timedelta64[us]")
        return (np.datetime64("2021-01-01") + steps).tolist()

    days = [moment.date() for moment in MOMENTS]
    in_utc = column(MOMENTS, moments(), pa.timestamp("us")).cast(pa.timestamp("us", "UTC"))
    return pa.table(
        {
            "id": np.arange(rows),
            "who": column(TEXTS[:8], [f"u{n}" for n in random.zipf(1.5, rows)], pa.string()),
            "name": column(TEXTS, random.choice(["red", "Green"], rows).tolist(), pa.string()),
            "x": column(NUMBERS, random.normal(5, 9, rows).tolist(), pa.float64()),
            "single": column(NUMBERS[:10], random.random(rows).round(3).tolist(), pa.float32()),
            "n": column(INTEGERS, random.integers(0, 20, rows).tolist(), pa.int64()),
            "w": column([0.0, -1.0, math.nan], random.uniform(1, 60, rows).tolist(), pa.float64()),
            "flag": column([True], (random.random(rows) < 0.3).tolist(), pa.bool_()),
            "born": column(days, [moment.date() for moment in moments()], pa.date32()),
            "seen": column(MOMENTS, moments(), pa.timestamp("us")),
            "zoned": in_utc.cast(pa.timestamp("us", "America/St_Johns")),
            "lat": column([*NUMBERS, 50.5, 50, 51], random.uniform(50, 51, rows).tolist(), None),
            "lon": column([*NUMBERS, 370.5, 10, 11], random.uniform(10, 11, rows).tolist(), None),
        }
    )


def write_folder(lake, table, folder=None, files=2):
    """Adds the rows to a folder of Parquet files, by default a new one."""
    folder, table = folder or lake / unique_name("folder"), pa.table(table)
    folder.mkdir(exist_ok=True)
    for rows in np.array_split(np.arange(table.num_rows), files):
        pyarrow.parquet.write_table(table.take(rows), folder / f"{unique_name('part')}.parquet")
    return folder


def on_both(settings, lake, table):
    """A version for DuckDB, and one for Spark."""
    uploaded = store(settings, table)
    location = Location("folder", str(write_folder(lake, table)))
    return uploaded, replace(uploaded, parts=(), location=location)


def register(service, policy=None, **place):
    """A policy is row-level, with the largest budget, unless it says otherwise."""
    name = unique_name("far")
    service.admin.datasets.register(name, **{key: str(value) for key, value in place.items()})
    if policy is not None:
        defaults = {"privacy_unit": None, "budget": {"epsilon": 1000, "delta": 1e-3}}
        service.admin.policies.set(name, **defaults | policy)
    return name
