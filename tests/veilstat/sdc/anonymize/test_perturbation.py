import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

from veilstat.core.coding import code_column
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize.linkage import link_records
from veilstat.sdc.anonymize.methods import microaggregation


def step(method, *columns, **options):
    return {"method": method, "columns": columns} | options


def test_rounding_takes_halves_away_from_zero(run):
    table = {"a": [14, 15, -25, None], "b": [0.25, 0.31, 1.05, None]}
    done = run(table, step("round", "a", base=10), step("round", "b", base=0.1))
    assert done.column("a") == ["10", "20", "-30", ""]
    assert done.column("b") == ["0.3", "0.3", "1.1", ""]


@pytest.mark.parametrize(
    ("options", "coded"),
    [
        ({"top": 10, "bottom": 2}, ["2", "5", "10", "10", ""]),
        ({"top": 10, "replacement": "mean"}, ["1", "5", "10", "10", ""]),
        ({"top": 4, "replacement": "mean"}, ["1", "22", "22", "22", ""]),
        ({"top_share": 0.25, "bottom_share": 0.25}, ["5", "5", "20", "20", ""]),
    ],
)
def test_top_and_bottom_coding(run, options, coded):
    assert (
        run({"a": [1, 5, 20, 41, None]}, step("top_bottom_code", "a", **options)).column("a")
        == coded
    )


def test_an_infinite_number_must_be_capped_first(run):
    table, noise = {"a": [1.0, 2.0, math.inf]}, step("add_noise", "a", level=1)
    with pytest.raises(InvalidRequest, match="top_bottom_code"):
        run(table, noise)
    assert np.isfinite(run(table, step("top_bottom_code", "a", top=9), noise).numbers("a")).all()


def test_microaggregation_keeps_means_and_groups_k_to_2k_rows(run, people):
    few = people.slice(0, 100)
    done = run(few, step("microaggregate", "income", "savings", k=4))
    assert {len(rows) for rows in done.classes("income", "savings").values()} <= {4, 5, 6, 7}
    true, released = few["income"].to_numpy(), done.numbers("income")
    assert released.mean() == pytest.approx(true.mean())
    assert done.result.losses[0].loss == pytest.approx(np.mean((true - released) ** 2) / true.var())


def test_microaggregation_by_medians_is_not_moved_by_an_outlier(run):
    table = {"a": [1, 2, 4, 50, 101, 103, 110, 150], "b": [1, 2, 3, 4, 91, 92, 93, 94]}
    done = run(table, step("microaggregate", "a", "b", k=4, statistic="median"))
    assert [*done.numbers("a")] == [3] * 4 + [106.5] * 4
    gaps = np.array([[1.0], [np.nan], [2], [9], [np.nan]])
    assert microaggregation.microaggregate(gaps, 5, statistic="median").tolist() == [[2]] * 5


@pytest.mark.parametrize("invariant", [False, True])
def test_pram_within_strata_makes_no_combination_that_was_not_there(run, invariant):
    table = {"area": ["town"] * 2000 + ["farm"] * 2000, "roof": [*"aaab" * 500, *"bccc" * 500]}
    done = run(table, step("pram", "roof", within=["area"], retention=0.6, invariant=invariant))
    sizes = {cell: len(rows) for cell, rows in done.classes("area", "roof").items()}
    common, rare = (1500, 500) if invariant else (1100, 900)
    expected = {
        ("town", "a"): common,
        ("town", "b"): rare,
        ("farm", "b"): rare,
        ("farm", "c"): common,
    }
    assert sizes == pytest.approx(expected, abs=130)
    assert {row["stratum"] for row in done.file("private-transitions.csv")} == {"town", "farm"}
    assert 0 < done.result.linkage.rate < 0.01


def test_microaggregation_finds_natural_groups_of_unequal_size():
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, 100, (12, 3)).repeat([3, 4, 5] * 4, axis=0)
    values = centres + rng.normal(0, 0.01, centres.shape)
    assert np.abs(microaggregation.microaggregate(values, 3) - centres).max() < 0.1


@pytest.mark.parametrize("seed", range(12))
def test_one_column_is_grouped_as_well_as_any_cut_into_runs(seed):
    random = np.random.default_rng(seed)
    k, numbers = 2 + seed % 3, random.lognormal(0, 1, 9 + seed).round(1)

    def least_loss(rest):
        firsts = (rest[:size] for size in range(k, len(rest) + 1))
        losses = (first.var() * len(first) + least_loss(rest[len(first) :]) for first in firsts)
        return min(losses, default=math.inf if len(rest) else 0)

    means = microaggregation.microaggregate(numbers[:, None], k)[:, 0]
    assert np.square(numbers - means).sum() == pytest.approx(least_loss(np.sort(numbers)))
    assert min(Counter(means).values()) >= k


def test_microaggregation_in_blocks_reaches_k(monkeypatch):
    monkeypatch.setattr(microaggregation, "_ANNEALING_BLOCK", 200)
    points = np.random.default_rng(0).lognormal(0, 2, (1001, 2)).round()
    sizes = microaggregation.group_points(points, 7, effort=0.01).counts()
    assert 7 <= sizes.min() <= sizes.max() < 14


@pytest.mark.parametrize("k", [2, 7])
def test_plain_cuts_serve_a_large_table_only_where_they_lose_next_to_nothing(monkeypatch, k):
    monkeypatch.setattr(microaggregation, "_LARGE_TABLE_ROWS", 100)
    sparse = np.random.default_rng(k).lognormal(0, 1, (1003, 2)).round(1)
    dense = sparse / 1000
    cuts = microaggregation._cut_down(dense, k)
    assert k <= cuts.counts().min() <= cuts.counts().max() < 2 * k
    assert np.array_equal(microaggregation.group_points(dense, k, effort=0.01).codes, cuts.codes)
    searched = microaggregation.group_points(sparse, k, effort=0.01)
    losses = [microaggregation._mean_loss(sparse, groups) for groups in (searched, cuts)]
    assert losses[0] < losses[1] < 0.1 * sparse.var()


def test_microaggregation_covers_missing_cells_strata_and_people(run, people):
    visits = people.slice(0, 40).take(np.arange(120) // 3)
    visits = visits.set_column(
        5, "savings", pa.array(np.arange(120.0), mask=np.arange(120) % 11 == 0)
    )
    done = run(
        visits,
        step("microaggregate", "age", "savings", k=3, within=["sex"]),
        unit="name",
        keep=["name"],
    )
    classes = done.classes("age", "savings", "sex").values()
    assert min(len({row["name"] for row in rows}) for rows in classes) >= 3
    assert len(classes) > 3


@pytest.mark.parametrize("correlated", [False, True])
def test_noise_has_the_stated_size_and_correlation(run, correlated):
    a, b = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 8], [8, 100]], 4000).T
    done = run(
        {"a": a, "b": b},
        step("add_noise", "a", "b", level=0.5, correlated=correlated, keep_signs=False),
        quasi_identifiers=["id"],
    )
    noise = np.array([done.numbers("a") - a, done.numbers("b") - b])
    assert noise.std(axis=1) == pytest.approx([0.5 * a.std(), 0.5 * b.std()], rel=0.07)
    assert np.corrcoef(noise)[0, 1] == pytest.approx(0.8 * correlated, abs=0.1)


def test_two_runs_draw_different_noise_and_no_request_can_seed_it(run, people):
    noise = step("add_noise", "income", level=0.1)
    assert not {*run(people, noise).column("income")} & {*run(people, noise).column("income")}
    with pytest.raises(ValidationError, match="seed"):
        run(people, noise | {"seed": 1})


def test_heavy_noise_lowers_the_linkage_risk(run, people):
    light, heavy = (
        run(people, step("add_noise", "income", "savings", level=x)).result for x in (0.001, 2)
    )
    assert light.k == heavy.k == 1
    assert light.risk > 0.9
    assert heavy.risk < 0.05


def test_linkage_of_unchanged_records_is_one_over_their_class_size(people):
    keys = people.select(["age", "sex", "job"])
    classes = len({tuple(row.values()) for row in keys.to_pylist()})
    linkage = link_records(keys, keys)
    assert linkage.rate == linkage.high == pytest.approx(classes / 600)


def test_linkage_counts_any_row_of_the_right_person():
    table = pa.table({"x": [1.0] * 5 + [2.0] * 5})
    assert link_records(table, table).rate == pytest.approx(0.2)
    assert link_records(table, table, code_column(table["x"])).rate == 1


def test_linkage_is_not_fooled_by_one_very_noisy_column():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 500))
    released = pa.table({"a": a, "b": b + rng.normal(0, 5, 500)})
    assert link_records(pa.table({"a": a, "b": b}), released).rate > 0.6


SKEWED = {"x": ["a"] * 16_000 + ["b"] * 3_000 + ["c"] * 1_000}


def test_only_invariant_pram_keeps_the_counts(run):
    plain, invariant = (
        run(SKEWED, step("pram", "x", retention=0.7, invariant=i)) for i in (False, True)
    )
    assert plain.result.information_loss == pytest.approx(0.3, abs=0.02)
    assert Counter(plain.column("x"))["c"] > 3000
    assert Counter(invariant.column("x")) == pytest.approx(Counter(SKEWED["x"]), abs=400)
    assert invariant.result.information_loss > 0.2


def test_randomized_response_has_the_odds_of_its_epsilon(run):
    done = run(SKEWED, step("randomized_response", "x", epsilon=1))
    answers = Counter(done.column("x")[:16_000])
    assert math.log(answers["a"] / answers["b"]) == pytest.approx(1, abs=0.13)
    assert float(done.file("private-transitions.csv")[0]["chance"]) == pytest.approx(
        math.e / (math.e + 2)
    )


def test_pram_follows_a_given_matrix_and_checks_it(run):
    table, matrix = {"x": ["a", "b", None]}, {"a": {"b": 1}, "b": {"a": 1}}
    assert run(table, step("pram", "x", matrices={"x": matrix})).column("x") == ["b", "a", ""]
    with pytest.raises(InvalidRequest, match=r"probabilities for 'b' add up to 0\.5"):
        run(table, step("pram", "x", matrices={"x": matrix | {"b": {"a": 0.5}}}))


def test_sampling_keeps_households_whole_and_the_population_total(run):
    table = {"home": np.arange(600) // 3 + 1000, "w": np.full(600, 10.0)}
    done = run(table, {"method": "sample", "fraction": 0.25, "household": "home", "weight": "w"})
    homes = done.classes("home")
    assert len(homes) == 50
    assert all(
        len({int(row["id"]) // 3 for row in rows}) == 1 and len(rows) == 3
        for rows in homes.values()
    )
    assert max(int(home) for (home,) in homes) < 1000
    assert done.numbers("w").sum() == 6000


def test_weights_lower_the_expected_reidentifications_but_not_the_match_rate(run):
    table = {"x": [1, 1, 2, 2], "w": [100] * 4}
    result = run(table, step("suppress", "x", k=2), weight="w").result
    assert result.risk == 0.5
    assert result.risk_after.global_risk < 0.01


def test_sampling_does_not_always_take_those_alone_in_their_stratum(run):
    done = run(
        {"x": np.arange(400)},
        {"method": "sample", "fraction": 0.25, "within": ["x"]},
        keep=["id", "x"],
    )
    assert 45 < len(done.rows) < 160
    assert set(done.numbers("sampling_weight")) == {4}


def test_shuffling_stays_within_generalised_groups(run, people):
    done = run(
        people, step("generalize", "age", level=3), step("shuffle", "income", within=["age"])
    )
    true = people["income"].to_numpy()
    for rows in done.classes("age").values():
        assert sorted(float(row["income"]) for row in rows) == sorted(
            true[[int(row["id"]) for row in rows]]
        )
    assert np.mean(done.numbers("income") == true) < 0.05


def test_a_keyed_shuffle_is_undone_by_its_key_alone(run, people):
    shuffle = step("shuffle", "name", within=["sex"], key="default")
    rows = run(people, shuffle, keep=["id", "name"]).rows
    table = {"row": [row["id"] for row in rows]} | {
        n: [row[n] for row in rows] for n in ("name", "sex", "shuffle_id")
    }

    def restored(key):
        undone = run(table, shuffle | {"method": "unshuffle", "key": key}, keep=["row"])
        return sum(row["name"] == f"Person {row['row']}" for row in undone.rows)

    assert sum(row["name"] == f"Person {row['id']}" for row in rows) < 20
    assert restored("default") == 600
    assert restored("other") < 20


def test_a_keyed_shuffle_that_could_not_be_undone_is_refused(run, people):
    with pytest.raises(ValidationError, match="could not be undone after sample"):
        run(people, step("shuffle", "name", key="default"), {"method": "sample", "fraction": 0.5})


def test_rank_swapping_swaps_pairs_inside_the_window(run):
    ranks = run(
        {"x": [*range(1000), None]}, step("rank_swap", "x", window=0.03), keep=["id", "x"]
    ).numbers("x")
    assert np.isnan(ranks[-1])
    partner = ranks[:-1].astype(int)
    distance = np.abs(partner - np.arange(1000))
    assert (partner[partner] == np.arange(1000)).all()
    assert distance.max() <= 30
    assert distance.mean() > 10
    assert np.mean(distance == 0) < 0.04


def test_record_swapping_moves_households_at_risk_and_keeps_place_totals(run):
    sizes = np.arange(120) % 3 + 1
    home = np.arange(120).repeat(sizes)
    table = {"home": home, "town": home // 30, "job": np.where(home % 25 == 0, home, -1)}
    swap = step("swap_records", "town", household="home", quasi_identifiers=["job"], k=4, rate=0.2)
    towns = run(table, swap).numbers("town")
    moved = towns != table["town"]
    assert moved[home % 25 == 0].all()
    assert len(set(home[moved])) == 24
    assert len(set(zip(home, towns, strict=True))) == 120
    assert Counter(towns) == Counter(table["town"])
