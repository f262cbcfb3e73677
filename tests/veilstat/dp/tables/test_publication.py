"""Sets on a real engine, against the truth."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.tables import true_table
from tests.support.local_release import (
    QuickMeter,
    RecordingMeter,
    local_release,
    meter_for,
    policy_for,
    quick_meters,
    store,
)
from veilstat.core.errors import InvalidRequest
from veilstat.dp.tables import design, measure
from veilstat.dp.tables.files import TableFile
from veilstat.dp.tables.notes import measured_notes
from veilstat.dp.tables.publication import Publication
from veilstat.dp.tables.requests import design_set
from veilstat.dp.tables.ruled_out import without_ruled_out
from veilstat.dp.tables.schemas import TablesRequest


def people(homes=4000):
    random = np.random.default_rng(0)
    home = np.arange(homes).repeat(random.geometric(0.4, homes))
    area = random.choice(12, homes, p=0.7 ** np.arange(12) * 0.3 / (1 - 0.7**12))
    return pd.DataFrame(
        {
            "home": home,
            "area": area[home],
            "sex": random.choice(["f", "m"], len(home)),
            "age": random.integers(0, 90, len(home)),
            "race": random.choice(6, len(home), p=[0.9, 0.08, 0.01, 0.01, 0, 0]),
            "gain": random.normal(0.2, 1, len(home)).round(3),
            "weight": random.uniform(5, 20, len(home)),
            "job": random.choice(["a", "b", "c", None], len(home)),
            "hours": np.where(random.random(len(home)) < 0.3, np.nan, 40),
        }
    )


ROWS = people()
COLUMNS = {
    "area": {"values": list(range(12))},
    "sex": {"values": ["f", "m"]},
    "race": {"values": list(range(6))},
    "weight": {"bounds": [0, 20]},
}
VARIABLES = {
    "region": {"column": "area", "groups": {"core": [0], "rest": list(range(1, 12))}},
    "coast": {"column": "area", "groups": {"east": [0, 2, 4], "west": [1, 3, *range(5, 12)]}},
    "band": {"column": "age", "edges": [18, 65]},
    "range": {
        "column": "age",
        "ranges": {"15+": {"at_least": 15, "below": None}, "0-29": {"at_least": 0, "below": 30}},
    },
}
ALL_RACES = {"race": {"column": "race", "groups": {race: [race] for race in range(6)}}}
TABLES = [[], ["region"], ["race"], ["sex", "coast"], ["range", "area"], ["band", "race", "area"]]


@pytest.fixture(scope="module")
def measured(local_settings):
    stored = store(local_settings, ROWS)

    def run(tables, meter=None, rules=None, variables=VARIABLES, epsilon=100, rows=None, **fields):
        version = stored if rows is None else store(local_settings, rows)
        policy = policy_for(version, **{"columns": COLUMNS} | (rules or {}))
        request = TablesRequest(epsilon=1, tables=tables, variables=variables, **fields)
        planned = design_set(request, policy)
        selects = bool(planned.unlisted_keys)
        meter = meter or meter_for("laplace", epsilon, selects_keys=selects, kind=QuickMeter)
        with local_release(local_settings, version, policy, meter) as release:
            planned = without_ruled_out(planned, release.session)
            publication = Publication(planned, measure.measure_set(planned, release))
        assert meter.remaining == 0
        return publication

    return run


@pytest.fixture(scope="module")
def publish(measured):
    def run(*arguments, **fields):
        publication = measured(*arguments, **fields)
        files = [TableFile("", publication, own) for own in publication.design.wanted]
        return [file.tidy(["n", "low", "high"]).to_pandas() for file in files]

    return run


def test_with_next_to_no_noise_every_kind_of_variable_gives_the_true_table(publish):
    for names, cells in zip(TABLES, publish(TABLES), strict=True):
        assert list(cells) == [*names, "n", "low", "high"]
        assert cells.n.to_numpy() == pytest.approx(
            true_table(ROWS, names, VARIABLES | ALL_RACES), abs=3
        )


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_tables_agree_cover_the_truth_and_empty_cells_do_not_swell_the_total(publish, mechanism):
    draws = [publish(TABLES, meter) for meter in quick_meters(8, mechanism, 0.3)]
    for total, region, race, _, _, detail in draws:
        assert detail.n.dtype == np.int64
        assert detail.n.min() >= 0
        assert total.n[0] == region.n.sum() == detail.n.sum()
        assert detail.groupby("race").n.sum().tolist() == race.n.tolist()
        assert detail.n[detail.area == 0].sum() == region.n[0]
    truths = [true_table(ROWS, names, VARIABLES | ALL_RACES) for names in TABLES]
    pairs = [pair for draw in draws for pair in zip(draw, truths, strict=True)]
    covered = np.concatenate(
        [(cells.low <= truth) & (truth <= cells.high) for cells, truth in pairs]
    )
    assert 0.94 < covered.mean() < 0.995
    half_width = (draws[0][0].high[0] - draws[0][0].low[0]) / 2
    assert abs(np.mean([draw[0].n[0] for draw in draws]) - len(ROWS)) < half_width / 2


def test_rows_outside_a_list_or_missing_stay_in_the_total_under_a_label_of_their_own(publish):
    rules = {"columns": {"job": {"values": ["a", None]}, "age": {"values": [1, 70]}}}
    variables = {
        "long": {"column": "hours", "edges": [35]},
        "few": {"column": "area", "groups": {"first": [0, 1]}},
        "band": VARIABLES["band"],
    }
    tables = [[], ["job"], ["long"], ["few"], ["age"], ["band"]]
    total, job, long, few, age, band = publish(tables, rules=rules, variables=variables)
    jobs = [(ROWS.job == "a").sum(), ROWS.job.isna().sum(), ROWS.job.isin(["b", "c"]).sum()]
    assert job.job.fillna("").tolist() == ["a", "", "(other)"]
    assert job.n.tolist() == pytest.approx(jobs, abs=2)
    assert long.long.fillna("").tolist() == ["<35", ">=35", ""]
    assert long.n[2] == pytest.approx(ROWS.hours.isna().sum(), abs=2)
    assert (few.few.tolist(), age.age.tolist()) == (["first", "(other)"], ["1", "70", "(other)"])
    assert band.n.tolist() == pytest.approx(true_table(ROWS, ["band"], VARIABLES), abs=2)
    assert {own.n.sum() for own in (job, long, few, age, band)} == {total.n[0]}


def test_undeclared_values_are_selected_and_the_rare_ones_counted_together(publish):
    total, areas, homes = publish([[], ["area"], ["home"]], rules={"columns": {}}, epsilon=1)
    assert areas.area.tolist()[:5] == list("01234")
    assert "11" not in areas.area.tolist()
    assert homes.home.tolist() == ["(other)"]
    assert areas.n.sum() == total.n[0] == pytest.approx(len(ROWS), abs=30)


def test_selected_values_are_cut_to_the_limit_by_their_noisy_counts(measured, monkeypatch):
    monkeypatch.setattr(measure, "MAX_CELLS", 8)
    cut = measured([["area"]], rules={"columns": {}})
    assert cut.labels(cut.design.wanted[0][0]) == [*range(6), "(other)"]
    notes = " ".join(measured_notes(cut.design, cut.measured))
    assert "room for only the 6 commonest values of 'area'" in notes


def test_values_that_selection_missed_have_a_line_however_few_their_rows_are(publish):
    rows = {"area": [0] * 500 + [1] * 500 + [2]}
    [areas] = publish([["area"]], rules={"columns": {}}, variables={}, epsilon=1, rows=rows)
    assert areas.area.tolist() == ["0", "1", "(other)"]


def test_a_total_alone_is_a_set(publish):
    [total] = publish([[]])
    assert total.n.tolist() == [len(ROWS)]


def test_categories_that_the_filter_rules_out_are_absent_and_take_nobody(publish):
    where = [
        {"column": "age", "op": ">=", "value": 30},
        {"column": "area", "op": "in", "value": [1, 2]},
    ]
    truth = ROWS[(ROWS.age >= 30) & ROWS.area.isin([1, 2])]
    tables = [["area"], ["region"], ["band"], ["range"], ["sex"]]
    area, region, band, ranges, sex = publish(tables, where=where)
    found = dict(zip(area.area, area.n, strict=True))
    assert found == pytest.approx(truth.area.value_counts().to_dict(), abs=2)
    assert (region.region.tolist(), ranges.range.tolist()) == (["rest"], ["15+"])
    assert band.band.tolist() == ["[18, 65)", ">=65"]
    assert band.n.tolist() == pytest.approx(np.bincount(truth.age >= 65), abs=2)
    assert sex.sex.tolist() == ["f", "m"]


def test_a_filter_that_rules_out_every_category_gives_tables_of_nobody(publish):
    where = [
        {"column": "age", "op": "between", "value": [50, 40]},
        {"column": "area", "op": "=", "value": 99},
    ]
    tables = publish([["area"], ["region", "band"], ["range"]], where=where)
    assert [set(cells.n) for cells in tables] == [{0}] * 3


def test_an_empty_band_appears_though_its_column_has_listed_values(publish):
    variables = {"band": {"column": "age", "edges": [18, 200]}}
    rules = {"columns": {"age": {"values": [1]}}}
    band, _ = publish([["band"], ["age"]], rules=rules, variables=variables)
    assert band.band.tolist() == ["<18", "[18, 200)", ">=200"]


def test_a_value_that_is_spelt_like_a_line_of_the_table_is_told_from_it(measured):
    rows = {"job": ["(other)", "Total", "(missing)", None, "unlisted"] * 50}
    rules = {"columns": {"job": {"values": rows["job"][:4]}}}
    publication = measured([["job"]], rules=rules, variables={}, rows=rows)
    file = TableFile("", publication, publication.design.wanted[0])
    assert file.tidy("abc")["job"].to_pylist() == [*rows["job"][:4], "((other))"]
    stubs = [row[0] for row in file.cross_table("count")]
    assert stubs[1:] == [*rows["job"][:3], "((missing))", "((other))", "(Total)"]


def test_sums_that_are_rounded_to_many_zeros_still_add_up_exactly(publish):
    total, area = publish([[], ["area"]], sum="age", bounds=[-1e9, 1e9], epsilon=0.5)
    assert area.n.sum() == total.n[0]
    assert not (area[["n", "low", "high"]] % 100_000).any(axis=None)


@pytest.mark.parametrize("bound", [1e-90, 1e90])
def test_errors_follow_the_bounds_however_far_those_lie_from_1(measured, bound):
    usual, far = (measured([["sex"]], sum="age", bounds=[0, own]) for own in (1, bound))
    assert far.standard_error([]) / bound == pytest.approx(usual.standard_error([]))


@pytest.mark.parametrize("epsilon", [1, 10])
def test_small_tables_on_many_skewed_columns_have_the_errors_that_are_stated(measured, epsilon):
    """Their joint table is nearly empty and mostly unmeasured, which makes the fit slow."""
    random = np.random.default_rng(0)
    codes = random.geometric(0.6, (5, 50_000)).cumsum(axis=0) % 8
    rows = pd.DataFrame(dict(zip("abcde", codes, strict=True)))
    rules = {"columns": {name: {"values": list(range(8))} for name in rows}}
    tables = [["a", "b"], ["b", "c"], ["c", "d"], ["e"]]
    publication = measured(tables, rules=rules, variables={}, epsilon=epsilon, rows=rows)
    for table in publication.design.wanted:
        moved = publication.values(table) - publication.unbiased(table)
        assert np.sqrt(np.mean(moved**2)) < publication.standard_error(table) + 1


def test_with_cells_weighted_equally_the_total_is_still_sharp_and_unbiased(measured):
    tables = [[], ["race"], ["age", "race", "area"]]
    rules = {"columns": COLUMNS | {"age": {"values": list(range(90))}}}
    meters = quick_meters(4, "gaussian")
    draws = [measured(tables, meter, rules, weights="cells") for meter in meters]
    assert draws[0].standard_error([]) < 5 * draws[0].standard_error(draws[0].design.wanted[2])
    assert abs(np.mean([own.values([]) - own.unbiased([]) for own in draws])) < 2


@pytest.mark.parametrize(
    "fields",
    [{"max_rows_per_unit": 3}, {"count": "units"}, {"sum": "gain", "bounds": [-2, 1]}],
    ids=["rows", "units", "amounts"],
)
def test_a_household_of_extreme_rows_moves_each_margin_by_its_bound_and_no_more(measured, fields):
    large = ROWS[:200].assign(home=-1, gain=-1e300, weight=1e9, age=ROWS.hours[:200] / 2)
    large["area"] += 6  # some of them outside the list
    rules = {"privacy_unit": "home", "max_rows_per_unit": 5, "weight": "weight"}
    meters = [meter_for(kind=RecordingMeter) for _ in range(2)]
    for meter, rows in zip(meters, (ROWS[:200], pd.concat([ROWS[:200], large])), strict=True):
        measured(TABLES[:5], meter, rules, rows=rows.reset_index(drop=True), **fields)
    for (before, bound, _), (after, _, _) in zip(*(own.records for own in meters), strict=True):
        assert 0.999 * bound < np.abs(after - before).sum() <= bound


def test_with_no_cap_the_intervals_cover_the_count_of_all_rows(publish):
    truth = true_table(ROWS, ["region"], VARIABLES)
    draws = [publish([["region"]], one, {"privacy_unit": "home"})[0] for one in quick_meters(10)]
    assert np.mean([(own.low <= truth) & ~(own.high < truth) for own in draws]) >= 0.9
    assert np.mean([own.n for own in draws], axis=0) == pytest.approx(truth, rel=0.03)


def test_too_few_units_to_size_give_no_figures(publish):
    where = [{"column": "home", "op": "<", "value": 3}]
    [cells] = publish([["sex"]], rules={"privacy_unit": "home"}, where=where, epsilon=1)
    assert cells[["n", "high"]].isna().all(axis=None)


SHARE_OF_HOME = 1 / ROWS.groupby("home").home.transform(len)
LOSSES = {"sum": "gain", "bounds": [-6, 6], "where": [{"column": "gain", "op": "<", "value": 0}]}


@pytest.mark.parametrize(
    ("rules", "fields", "truth"),
    [
        ({"privacy_unit": "home"}, {"count": "units"}, SHARE_OF_HOME),
        ({"weight": "weight"}, {}, ROWS.weight),
        (
            {"weight": "weight"},
            {"sum": "age", "bounds": [0, 50]},
            ROWS.weight * ROWS.age.clip(0, 50),
        ),
        ({}, LOSSES, ROWS.gain.clip(upper=0)),
    ],
    ids=["households", "weights", "weighted amounts", "negative amounts"],
)
def test_units_weights_and_amounts_add_up_to_the_truth(publish, rules, fields, truth):
    total, region = publish([[], ["region"]], rules=rules, **fields)
    assert region.n.tolist() == pytest.approx(truth.groupby(ROWS.area > 0).sum().tolist(), rel=1e-3)
    assert region.n.sum() == pytest.approx(total.n[0], abs=1e-9)


@pytest.mark.parametrize(
    ("tables", "fields", "cause"),
    [
        ([["region", "area"]], {}, "come from one column"),
        ([["low"]], {"variables": {"low": {"column": "sex"}}}, "a column 'low' of their own"),
        ([["v"]], {"variables": {"v": {"column": "sex", "edges": [1]}}}, "is of type text"),
        ([[]], {"variables": {"v": {"column": "age", "groups": {"a": [1], "b": [1]}}}}, "twice"),
        ([[]], {"sum": "gain"}, "need bounds for 'gain'"),
        ([["sex"], ["sex", "area"], ["race"], ["band"]], {}, "fit without sex by area; band"),
    ],
)
def test_a_refusal_names_its_cause(publish, monkeypatch, tables, fields, cause):
    monkeypatch.setattr(design, "MAX_CELLS", 40)
    with pytest.raises(InvalidRequest, match=cause):
        publish(tables, **fields)
