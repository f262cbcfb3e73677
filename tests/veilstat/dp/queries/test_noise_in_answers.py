"""Thousands of identical groups make thousands of draws of one answer."""

import numpy as np
import pytest

from tests.support.distributions import could_cover, fits
from veilstat.privacy.zcdp import rho_from_epsilon

GROUPS, ROWS = 3000, 300
VALUES = np.round(np.random.default_rng(6).beta(2, 5, ROWS) * 80 + 10, 3)
TRUTH = {
    "COUNT(*)": ROWS,
    "SUM(x)": VALUES.sum(),
    "AVG(x)": VALUES.mean(),
    "VARIANCE(x)": VALUES.var(ddof=1),
    "MEDIAN(x)": np.median(VALUES),
    "SUM(x) / COUNT(*)": VALUES.mean(),
}


@pytest.fixture(scope="module")
def clones(curator):
    table = {
        "k": np.repeat(np.arange(GROUPS), ROWS),
        "x": np.tile(VALUES, GROUPS),
        "user": np.arange(GROUPS * ROWS) // 3,
    }
    columns = {"k": {"values": list(range(GROUPS))}, "x": {"bounds": [10, 90]}}
    by_user = {"privacy_unit": "user", "max_rows_per_unit": 3}
    return {
        1: curator.upload(table, policy={"columns": columns}),
        3: curator.upload(table, policy={"columns": columns} | by_user),
    }


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("cap", [1, 3])
@pytest.mark.parametrize(("aggregate", "sensitivity"), [("COUNT(*)", 1), ("SUM(x)", 90)])
def test_noise_has_the_stated_scale(curator, clones, mechanism, cap, aggregate, sensitivity):
    sql = f"SELECT {aggregate} AS y FROM {clones[cap]} GROUP BY k"
    answers = [
        curator.query(sql, epsilon=0.5, delta=1e-6, mechanism=mechanism, fresh=True)
        for _ in range(2)
    ]
    errors = np.rint([row["y"] - TRUTH[aggregate] for answer in answers for row in answer.rows])
    unit = 1 / 0.5 if mechanism == "laplace" else (2 * rho_from_epsilon(0.5, 1e-6)) ** -0.5
    scale = cap * sensitivity * unit
    assert fits(errors, mechanism, scale)
    assert not fits(errors, mechanism, 1.3 * scale)
    assert not fits(errors, mechanism, 0.7 * scale)


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize(
    ("aggregates", "most"),
    [
        (["COUNT(*)"], 0.99),
        (["COUNT(*)", "SUM(x)", "AVG(x)"], 0.985),
        (["VARIANCE(x)", "AVG(x)"], 0.985),
        (["MEDIAN(x)"], 1),
        (["SUM(x) / COUNT(*)"], 1),
    ],
)
def test_intervals_cover_95_percent(curator, clones, mechanism, aggregates, most):
    selected = ", ".join(f"{aggregate} AS a{i}" for i, aggregate in enumerate(aggregates))
    sql = f"SELECT {selected} FROM {clones[1]} GROUP BY k"
    answer = curator.query(sql, epsilon=1, delta=1e-6, mechanism=mechanism)
    for i, aggregate in enumerate(aggregates):
        low, high = np.array([row[f"a{i}"] for row in answer.intervals]).T
        value, truth = np.array([row[f"a{i}"] for row in answer.rows]), TRUTH[aggregate]
        assert could_cover((low <= truth) & (truth <= high), 0.95, most), aggregate
        shrunk = (value - (value - low) / 8 <= truth) & (truth <= value + (high - value) / 8)
        assert not could_cover(shrunk, 0.95), aggregate


def test_answers_on_the_adult_census_lie_near_the_truth(curator, analyst, reference):
    columns = {"age": {"bounds": [17, 90]}, "sex": {"values": ["Female", "Male"]}}
    name = curator.upload(reference / "data" / "adult.csv", policy={"columns": columns})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    sql = f"SELECT sex, COUNT(*) AS n, AVG(age) AS age FROM {name} WHERE age > 30 GROUP BY sex"
    women, men = analyst.query(sql, epsilon=0.5).rows
    assert (women["n"], men["n"]) == pytest.approx((9785, 23264), abs=60)
    assert (women["age"], men["age"]) == pytest.approx((45.76, 45.58), abs=0.4)
    assert analyst.budgets.get(name)["epsilon_spent"] == 0.5
