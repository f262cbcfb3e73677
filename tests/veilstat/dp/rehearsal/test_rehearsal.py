import csv
from collections import Counter
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilstat.core.columns import Column, ColumnType
from veilstat.dp.rehearsal.rows import made_up_column
from veilstat.privacy.policy import Rules, bind_policy
from veilstat_client import InvalidRequest, NotFound

RULES = {
    "privacy_unit": "person",
    "columns": {
        "age": {"bounds": [18, 90]},
        "town": {"values": ["Aa", "=Bb", None]},
        "secret": {"hidden": True, "values": ["classified"]},
    },
}


def people(rows, marker):
    row = {"person": marker, "age": rows, "town": marker, "secret": marker, "note": marker}
    row |= {"pay": 0.5, "ill": True, "born": date(1980, 1, rows), "seen": datetime(2001, 1, rows)}
    return {name: [value] * rows for name, value in row.items()}


@pytest.fixture(scope="module")
def share(curator, analyst):
    def with_analyst(table, rules):
        name = curator.upload(table, policy=rules)
        curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-6)
        return name

    return with_analyst


@pytest.fixture(scope="module")
def dataset(share):
    return share(people(3, "marker"), RULES)


def test_made_up_rows_have_the_public_shape(analyst, dataset):
    rows = analyst.rehearsal.rows(dataset, 500)
    assert list(rows[0]) == [column["name"] for column in analyst.datasets.get(dataset)["columns"]]
    assert {row["town"] for row in rows} == {"Aa", "=Bb", None}
    assert {row["age"] for row in rows} <= set(range(18, 91))
    assert set(Counter(row["person"] for row in rows).values()) == {2, 3}
    assert {row["ill"] for row in rows} == {True, False}
    assert datetime.fromisoformat(rows[0]["seen"]).tzinfo


def test_made_up_rows_depend_on_neither_the_rows_nor_hidden_columns(analyst, share, dataset):
    other = people(20, "another")
    del other["secret"]
    public = {name: rules for name, rules in RULES["columns"].items() if name != "secret"}
    twin = share(other, RULES | {"columns": public})
    assert analyst.rehearsal.rows(twin) == analyst.rehearsal.rows(dataset)


def test_a_rehearsal_measures_the_made_up_rows_and_is_free(analyst, curator, dataset):
    sql = f"SELECT town, COUNT(*) AS n FROM {dataset} GROUP BY town"
    answer = analyst.rehearsal.query(sql, epsilon=10, made_up_rows=900, max_rows_per_unit=3)
    towns = Counter(row["town"] for row in analyst.rehearsal.rows(dataset, 900))
    assert {row["town"]: row["n"] for row in answer.rows} == pytest.approx(towns, abs=10)
    assert answer.body["cost"]["epsilon"] == 10
    assert curator.budgets.list(dataset)["total"]["epsilon_spent"] == 0
    assert list(analyst.queries.history(dataset)) == []


def test_a_rehearsal_needs_none_of_the_datasets_files(service, analyst, share):
    before = set((service.data_dir / "rows").iterdir())
    name = share(people(2, "marker"), RULES)
    [file] = set((service.data_dir / "rows").iterdir()) - before
    aside = file.rename(service.folder / file.name)
    try:
        sql = f"SELECT note, MEDIAN(pay) FROM {name} WHERE born < '2022-01-01' GROUP BY note"
        rows = analyst.rehearsal.query(sql, epsilon=1).rows
    finally:
        aside.rename(file)
    assert {row["note"] for row in rows} == {f"value {number}" for number in range(1, 6)}


def test_hidden_units_weights_and_coordinates_still_rehearse(analyst, share):
    area = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 2], [0, 0]]]}
    hidden = {name: {"hidden": True} for name in ("person", "pay")}
    rules = {
        "privacy_unit": "person",
        "max_rows_per_unit": 3,
        "weight": "age",
        "columns": hidden | {"age": {"hidden": True, "bounds": [1, 3]}},
        "censor": {"latitude": "pay", "longitude": "pay", "area": area},
    }
    name = share(people(2, "marker"), rules)
    [row] = analyst.rehearsal.query(f"SELECT COUNT(*) AS n FROM {name}", epsilon=1).rows
    assert row["n"] == pytest.approx(20_000, rel=0.05)


def test_a_rehearsal_is_refused_where_a_query_would_be(service, analyst, dataset):
    with pytest.raises(InvalidRequest, match="no column 'secret'"):
        analyst.rehearsal.query(f"SELECT COUNT(secret) FROM {dataset}", epsilon=1)
    stranger = service.new_caller("analyst")
    with pytest.raises(NotFound):
        stranger.rehearsal.rows(dataset)
    with pytest.raises(NotFound):
        stranger.rehearsal.query(f"SELECT COUNT(*) FROM {dataset}", epsilon=1)


def test_too_many_cells_are_refused(analyst, share):
    name = share({f"c{number}": [1] for number in range(250)}, {})
    with pytest.raises(InvalidRequest, match="at most 8,000 rows"):
        analyst.rehearsal.rows(name, 10_000)


def test_the_command_line_rehearses_and_writes_safe_csv(analyst, dataset):
    shown = analyst.cli("rehearse", f"SELECT AVG(age) FROM {dataset}", "-e", 0.5).stdout
    assert "on 10,000 made-up rows. The real query would cost epsilon 0.5" in shown
    text = analyst.cli("made-up-rows", dataset, "--rows", 50, "--csv").stdout
    assert {row["town"] for row in csv.DictReader(text.splitlines())} == {"Aa", "'=Bb", ""}


@given(
    st.sampled_from([ColumnType.INTEGER, ColumnType.NUMBER]),
    st.lists(st.floats(-1e100, 1e100), min_size=2, max_size=2).map(sorted),
)
def test_numbers_keep_to_any_bounds(kind, bounds):
    low, high = bounds if bounds[1] - bounds[0] >= 1e-100 else (0.0, 1e-100)
    column = Column("x", kind)
    rules = Rules(privacy_unit=None, columns={"x": {"bounds": [low, high]}})
    values = made_up_column(bind_policy(rules, (column,)), column, 50).to_pylist()
    if kind is ColumnType.NUMBER or (high - low >= 1 and -1e18 < low < high < 1e18):
        assert all(low <= value <= high for value in values)
