from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from tests.support.local_release import store
from veilstat.ingest import profile as profiling
from veilstat_server.datasets.storage import open_version


def profile(curator, table):
    return {
        found["name"]: found for found in curator.datasets.profile(curator.upload(table))["columns"]
    }


def test_a_profile_agrees_with_numpy(curator):
    random = np.random.default_rng(1)
    table = {
        "age": random.integers(17, 91, 1000),
        "pay": random.lognormal(3, 1, 1000),
        "extreme": random.uniform(-1, 1, 1000) * 1.7e308,
        "close": 1 + np.arange(1000) % 30 * 2.0**-52,
        "id": 2**62 + np.arange(1000),
    }
    for name, found in profile(curator, table).items():
        values = table[name]
        assert (found["min"], found["max"]) == (values.min(), values.max())
        assert found["distinct"] == len(set(values))
        assert found["mean"] == pytest.approx((values / 1000).sum())
        assert found["quartiles"] == np.sort(values)[[249, 499, 749]].tolist()
        *bins, last = found["histogram"]
        assert 5 <= len(bins) <= 20
        for interval in bins:
            assert interval["rows"] == np.sum(
                (values >= interval["low"]) & (values < interval["high"])
            )
        assert last["rows"] == np.sum(values >= last["low"])


def test_every_type_has_a_profile(curator):
    found = profile(
        curator,
        {
            "text": ["b", "a", "b", None] * 10,
            "truth": [True, False, True, True] * 10,
            "ratio": [0.5, float("inf"), None, 1.5] * 10,
            "nothing": [None] * 40,
            "day": [date(9999, 12, 31) - timedelta(n) for n in range(40)],
            "time": [datetime(2021, 1, 1) + timedelta(hours=n) for n in range(40)],
        },
    )
    assert found["text"]["commonest"] == [{"value": "b", "rows": 20}, {"value": "a", "rows": 10}]
    assert found["truth"]["commonest"][0] == {"value": True, "rows": 30}
    ratio = found["ratio"]
    assert (ratio["missing"], ratio["infinite"], ratio["max"]) == (10, 10, 1.5)
    assert (found["nothing"]["missing"], found["nothing"]["min"]) == (40, None)
    assert (found["day"]["max"], found["time"]["min"]) == ("9999-12-31", "2021-01-01T00:00:00")
    for name in ("day", "time"):
        assert [interval["rows"] for interval in found[name]["histogram"]] == [2] * 20


def test_a_profile_covers_the_version_and_columns_asked_for_and_is_logged(curator, sheet):
    data = sheet("a,b\n1,x\n")
    data.add("a,b\n5,y\n")
    for version, highest in ((1, 1), (None, 5)):
        [found] = curator.datasets.profile(data.name, columns=["a"], version=version)["columns"]
        assert found["max"] == highest
    assert curator.http.get(f"{data.route}/profile?column=c").status_code == 422
    log = curator.http.get("/v1/access-log", params={"dataset": data.name})
    assert log.text.count('"profile"') == 2


@pytest.mark.parametrize("rows", [1, 7, 202])
def test_short_and_long_tables_get_the_same_figures(local_settings, monkeypatch, rows):
    random = np.random.default_rng(rows)
    few, many = random.integers(0, 6, rows), random.integers(-(10**5), 10**5, rows)
    columns = {
        "few": few,
        "many": many + 2**60,
        "number": np.where(few == 1, np.inf, many / 8),
        "truth": few > 2,
        "word": np.array(["é", "a", "Z", "😀", "\uffee", "b"])[few],
        "code": np.char.add("x", (many % 50).astype(str)),
        "day": many.astype("datetime64[D]"),
        "time": (many * 10**9 + 1).astype("datetime64[us]"),
    }
    table = {
        name: pa.array(cells, mask=random.random(rows) < 0.2) for name, cells in columns.items()
    }
    table |= {f"no_{name}": pa.nulls(rows, cells.type) for name, cells in table.items()}
    version = store(local_settings, table)

    def figures():
        with open_version(local_settings, version) as session:
            found = list(profiling.profile_columns(session, version.columns, version.columns, rows))
        return [one.model_dump(exclude={"mean"}) for one in found], [one.mean for one in found]

    in_memory, means = figures()
    monkeypatch.setattr(profiling, "_MOST_ROWS_IN_MEMORY", 0)
    assert figures() == (in_memory, pytest.approx(means))
