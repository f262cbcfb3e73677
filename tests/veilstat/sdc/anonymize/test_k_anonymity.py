from datetime import date, datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize.kanonymity import lattice, local

KEYS = ["age", "sex", "job"]
JOBS = [[job, "common" if job in "abc" else "rare", "*"] for job in "abcdef"]
AGES = [[age, f"{age // 10}x", f"{age // 30 * 30}-{age // 30 * 30 + 29}"] for age in range(100)]
HIERARCHIES = {"age": AGES, "job": JOBS}


def k_anonymize(**options):
    return {"method": "k_anonymize", "columns": KEYS, "k": 5, "hierarchies": HIERARCHIES} | options


def suppress(columns, k, **options):
    return {"method": "suppress", "columns": columns, "k": k} | options


def test_every_label_lies_above_the_true_value(run, people):
    done = run(people, k_anonymize())
    assert done.k(*KEYS) == done.result.k == 5
    for name, rows in HIERARCHIES.items():
        paths = {row[0]: {*map(str, row), "*"} for row in rows}
        pairs = zip(people[name].to_pylist(), done.column(name), strict=True)
        assert all(label in paths[value] for value, label in pairs)


def label_loss(people, name, rows):
    present = set(people[name].to_pylist())
    covers = {"*": present}
    for row in rows:
        for label in row if row[0] in present else ():
            covers.setdefault(str(label), set()).add(row[0])
    return {label: (len(values) - 1) / (len(present) - 1) for label, values in covers.items()}


def test_the_reported_loss_is_that_of_the_file(run, people):
    done = run(people, k_anonymize(columns=["age", "job"]))
    losses = {name: label_loss(people, name, rows) for name, rows in HIERARCHIES.items()}
    cells = [losses[name][row[name]] for row in done.rows for name in losses]
    assert done.result.information_loss == pytest.approx(np.mean(cells))


@pytest.mark.parametrize(("k", "dropped"), [(3, 0), (4, 0.1), (12, 0.05), (40, 0.3)])
def test_global_recoding_finds_the_optimum(run, people, k, dropped):
    step = k_anonymize(columns=["age", "job"], k=k, recoding="global", max_dropped=dropped)
    losses = {name: label_loss(people, name, rows) for name, rows in HIERARCHIES.items()}
    ages = np.array([[*AGES[age], "*"] for age in people["age"].to_pylist()])
    jobs = np.array([JOBS["abcdef".index(job)] for job in people["job"].to_pylist()])
    feasible = []
    for age, job in product(ages.T, jobs.T):
        _, member, sizes = np.unique(age + "/" + job, return_inverse=True, return_counts=True)
        small = sizes[member] < k
        cost = [(losses["age"][a] + losses["job"][j]) / 2 for a, j in zip(age, job, strict=True)]
        if small.mean() <= dropped:
            feasible.append(np.where(small, 1, cost).mean())
    done = run(people, step)
    assert done.result.information_loss == pytest.approx(min(feasible))
    assert done.k("age", "job") >= k


def test_a_blank_that_no_other_row_has_is_not_anonymous(run):
    table = {"city": ["x", "x", "x", "x"], "job": ["a", "a", "a", "b"]}
    done = run(table, suppress(["city", "job"], 2))
    assert sorted(done.column("job")) == ["*", "*", "a", "a"]
    assert done.result.suppressed_cells == 2


@pytest.mark.parametrize("k", [2, 5, 60])
def test_an_outlier_borrows_no_more_rows_than_it_needs(run, k):
    done = run({"sex": ["f"] * 300 + ["m"] * 300 + ["x"]}, suppress(["sex"], k))
    assert done.result.suppressed_cells == k


def test_an_outlier_among_large_classes_of_a_wide_table_takes_few_rows_with_it(run):
    names = [f"c{number}" for number in range(13)]
    table = dict.fromkeys(names, np.append(np.arange(40).repeat(50), -1))
    assert run(table, suppress(names, 3)).result.suppressed_cells <= 2 * 3 * len(names)


def test_suppressing_every_cell_has_a_defined_result(run):
    done = run({"a": [1, 2, 3], "b": ["x", "y", "z"]}, suppress(["a", "b"], 3), utility="full")
    assert (done.result.k, done.result.information_loss) == (3, 1)
    assert "null" not in done.result.utility_score.model_dump_json()


def test_one_row_is_1_anonymous_and_no_more(run):
    assert run({"a": [7]}, suppress(["a"], 1)).column("a") == ["7"]
    with pytest.raises(InvalidRequest, match="only 1 person, so k = 2 cannot be reached"):
        run({"a": [7]}, suppress(["a"], 2))


def test_no_rows_is_a_clear_refusal(run):
    with pytest.raises(InvalidRequest, match="no rows"):
        run({"a": pa.array([], pa.int64())}, suppress(["a"], 2))


def test_importance_spares_a_column(run):
    table = {"a": [1, 1, 2, 2], "b": [1, 2, 1, 2]}
    for spared in "ab":
        assert "*" not in run(table, suppress(["a", "b"], 2, importance={spared: 5})).column(spared)


@pytest.mark.parametrize("recoding", ["local", "global"])
@pytest.mark.parametrize("steady", [True, False])
def test_k_counts_people_and_not_rows(run, people, recoding, steady):
    visits = people.slice(0, 100).take(np.arange(600) // 6)
    if not steady:
        visits = visits.set_column(3, "job", people["job"])
    done = run(visits, k_anonymize(recoding=recoding), unit="name", keep=["name"])
    smallest = min(len({row["name"] for row in rows}) for rows in done.classes(*KEYS).values())
    assert smallest == done.result.k >= 5


@pytest.mark.parametrize("recoding", ["local", "global"])
def test_l_and_t_hold_in_the_file(run, people, recoding):
    step = k_anonymize(sensitive=["illness"], l=3, t=0.2, recoding=recoding, max_dropped=0.1)
    done = run(people, step)

    def shares(rows):
        return np.mean([[row["illness"] == v for v in ("none", "flu", "gout")] for row in rows], 0)

    whole, classes = shares(done.rows), [shares(rows) for rows in done.classes(*KEYS).values()]
    assert len(classes) > 2
    assert all(one.min() > 0 and np.abs(one - whole).sum() / 2 <= 0.2 + 1e-9 for one in classes)


def test_an_l_that_the_whole_table_lacks_is_refused(run, people):
    with pytest.raises(InvalidRequest, match="diversity in 'illness' than l = 4"):
        run(people, k_anonymize(sensitive=["illness"], l=4))


@pytest.mark.parametrize("seed", range(25))
def test_any_small_table_reaches_what_is_stated(run, seed):
    rng = np.random.default_rng(seed)
    rows, k = int(rng.integers(12, 80)), int(rng.integers(2, 7))
    table = {
        name: pa.array(rng.geometric(rng.uniform(0.1, 0.9), rows), mask=rng.random(rows) < 0.1)
        for name in "abc"
    } | {"secret": np.arange(rows) % 4, "person": rng.permutation(rows) % max(rows // 2, 8)}
    extra = [{}, {"l": 2}, {"t": 0.2}, {"l": 1.8, "l_kind": "entropy"}, {"recoding": "global"}]
    step = {"method": "k_anonymize", "columns": [*"abc"], "k": k, "sensitive": ["secret"]}
    done = run(table, step | extra[seed % 5], unit="person" if seed % 2 else None)
    assert done.k(*"abc") >= done.result.k >= k
    assert len(done.rows) == rows


def test_blocks_and_partial_lattices_still_reach_k(run, monkeypatch):
    monkeypatch.setattr(local, "_BLOCK_RECORDS", 100)
    names = [f"c{number}" for number in range(14)]
    assert 2 ** len(names) > lattice.MAX_NODES
    table = dict(zip(names, np.random.default_rng(0).random((14, 200)) < 0.1, strict=True))
    done = run(table, suppress(names, 3))
    assert done.k(*names) >= 3
    assert done.result.information_loss < 0.15


def test_a_later_step_that_breaks_k_fails_the_recipe(run, people):
    with pytest.raises(InvalidRequest, match=r"k = 1 .* step 1 \(k_anonymize\) states 5"):
        run(people, k_anonymize(), {"method": "sample", "fraction": 0.2})


def generalize(run, values, hierarchy=None, level=1, name="x"):
    step = {"method": "generalize", "columns": [name], "level": level}
    return run(
        {name: values}, step | {"hierarchies": {name: hierarchy} if hierarchy else {}}
    ).column(name)


def test_a_value_that_a_hierarchy_lacks_is_named(run):
    with pytest.raises(InvalidRequest, match="hierarchy for 'x' lacks 'g'"):
        generalize(run, ["a", "g", None], JOBS)


def test_a_missing_cell_is_a_value_under_the_root(run):
    assert generalize(run, ["a", None], JOBS) == ["common", "*"]
    done = run(
        {"x": ["a", "a", None, None, "b", "c"]},
        k_anonymize(columns=["x"], k=2, hierarchies={"x": JOBS}),
    )
    assert done.column("x") == ["a", "a", "", "", "common", "common"]


@pytest.mark.parametrize(
    ("values", "hierarchy", "level", "labels"),
    [
        ([17.0, 2.5], [["17", "old"], ["2.50", "young"]], 1, ["old", "young"]),
        (["B\u00e4cker"], [["Ba\u0308cker ", "food"]], 1, ["food"]),
        ([True, False], [["True", "yes"], [False, "no"]], 1, ["yes", "no"]),
        ([17, 20, -3, 90], None, 1, ["[15, 20)", "[20, 25)", "[-5, 0)", "[90, 95)"]),
        ([0.3, np.inf], {"kind": "intervals", "widths": [0.1]}, 1, ["[0.3, 0.4)", "*"]),
        ([-73.987], {"kind": "coordinates"}, 3, ["[-73.99, -73.98)"]),
        ([date(1987, 11, 3), None], None, 2, ["1987-Q4", "*"]),
        ([date(1987, 11, 3)], {"kind": "dates", "periods": ["decade"]}, 1, ["1980-1989"]),
        ([datetime(2021, 4, 3, 10, 15)], None, 1, ["2021-04-03 10"]),
        (["01234", "98765"], None, 2, ["012**", "987**"]),
        (["a"] * 98 + ["b", "c"], None, 1, ["a"] * 98 + ["b|c"] * 2),
    ],
)
def test_hierarchies_give_these_labels(run, values, hierarchy, level, labels):
    assert generalize(run, values, hierarchy, level) == labels
