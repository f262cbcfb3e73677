"""Private synthesis on a real engine, with no server round it."""

from datetime import date, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.audit import EFFORT, epsilon_lower_bound
from tests.support.local_release import RecordingMeter, local_release, meter_for, policy_for, store
from tests.veilstat.sdc.synthesis.people import condition, survey
from veilstat.core.coding import Coded
from veilstat.dp.histograms import Measurer
from veilstat.dp.synthesis import release as private
from veilstat.dp.synthesis.plan import plan_release
from veilstat.dp.synthesis.schemas import PrivateSynthesisRequest, SynthesisRequest
from veilstat.privacy.contributions import ContributionBound, WeightedRows
from veilstat.privacy.plan.terms import GRID
from veilstat.sdc.synthesis.rules import bind_rules

REAL = survey(3_000)[["home", "age", "sex", "status", "income", "weight"]]
DECLARED = {
    "age": {"bounds": [0, 99]},
    "sex": {"values": ["female", "male"]},
    "status": {"values": ["working", "retired", "other", None]},
    "income": {"bounds": [-20_000, 500_000]},
    "weight": {"bounds": [0, 8]},
}
COLUMNS = ["age", "sex", "status", "income"]


class Recorder(RecordingMeter):
    """Records and replays choices too."""

    def choose(self, scores, share):
        choice = super().choose(scores, share)
        if self.script is not None:
            choice = self.script[len(self.records)][2]
        self.records.append((scores.values.copy(), scores.l1, choice))
        return choice


@pytest.fixture
def release(local_settings, monkeypatch, repeatable):
    # By design, noise now and then passes for a far value or a longer tail.
    monkeypatch.setattr("veilstat.dp.synthesis.columns._TAIL_EVIDENCE", 4)
    monkeypatch.setattr("veilstat.dp.synthesis.ranges._SURE", 7)
    monkeypatch.setattr("veilstat.dp.synthesis.ranges._LIKELY", 4.5)

    def run(table, policy, *, script=None, epsilon=3, rows=None, **request):
        if isinstance(table, pd.DataFrame):
            table = pa.Table.from_pandas(table, preserve_index=False)
        version = store(local_settings, table)
        bound = policy_for(version, **policy)
        body = PrivateSynthesisRequest.of(SynthesisRequest(method="dp", epsilon=1, **request))
        plan = plan_release(body, bound)
        meter = meter_for("gaussian", epsilon, selects_keys=bool(plan.selected), kind=Recorder)
        meter.script = script
        with local_release(local_settings, version, bound, meter) as paid:
            model = private.measure(paid, plan)
        assert meter.remaining == 0
        rules = bind_rules(body.as_request().rules, model.variables)
        batches = model.batches(rows or round(model.total), rules, np.random.default_rng())
        return pa.concat_tables(batches).to_pandas(), meter.records

    return run


@pytest.mark.parametrize("columns", [DECLARED, {}], ids=["declared", "estimated"])
def test_shares_and_relations_survive(release, columns):
    people, _ = release(REAL[COLUMNS], {"columns": {c: columns[c] for c in COLUMNS if columns}})
    assert len(people) == pytest.approx(len(REAL), rel=0.05)
    assert set(people.sex.dropna()) == {"female", "male"}
    assert people.age.mean() == pytest.approx(REAL.age.mean(), abs=3)
    assert people.income.median() == pytest.approx(REAL.income.median(), rel=0.2)
    assert (people[people.age >= 70].status == "retired").mean() > 0.8
    assert people[people.age < 10].income.isna().mean() > 0.9


def heavy_unit():
    extreme = [np.inf, -1e308, np.nan, 7.0] * 25
    return REAL.head(100).assign(home=1, income=extreme, status="secret", age=140, weight=1e9)


UNIT = {"privacy_unit": "home"}
WEIGHTED = UNIT | {"weight": "weight", "columns": {"weight": DECLARED["weight"]}}
STATED = {
    "columns": [*COLUMNS, "job"],
    "orders": [["income", "age"]],  # children have no income, so their ages are modelled alone
    "hierarchies": {"status": [["working", "active"], ["retired", None], ["other", None]]},
}


@pytest.mark.parametrize(
    ("policy", "fields"),
    [
        (UNIT | {"max_rows_per_unit": 3, "columns": DECLARED}, {"columns": COLUMNS}),
        (WEIGHTED, {"columns": COLUMNS}),
        ({}, STATED),
    ],
    ids=["declared", "estimated and weighted", "stated, with a row for a unit"],
)
def test_a_unit_moves_nothing_by_more_than_its_sensitivity_and_only_noise_shows_it(
    release, policy, fields
):
    # Many jobs are rare, which earns the column a second partition selection.
    real = REAL.assign(job=np.random.default_rng(0).zipf(1.5, len(REAL)).astype(str))
    real["job"] = "job " + real.job
    people, records = release(real, policy, **fields)
    unit = heavy_unit().assign(job="job 1").head(100 if policy else 1)
    neighbour = pd.concat([unit, real]).sample(frac=1, random_state=0)
    replayed, others = release(neighbour, policy, script=records, **fields)
    moves = []
    for (exact, sensitivity, outcome), (other, _, _) in zip(records, others, strict=True):
        change = np.abs(exact - other)
        moves.append((change.max() if isinstance(outcome, int) else change.sum()) / sensitivity)
    assert 0.99 < max(moves) <= 1
    pd.testing.assert_frame_equal(people, replayed)


def test_a_value_that_one_unit_has_is_never_released(release):
    people, _ = release(
        pd.concat([heavy_unit(), REAL]), {"privacy_unit": "home"}, columns=["status"]
    )
    assert set(people.status.dropna()) == {"working", "retired", "other"}


def test_survey_weights_set_the_size_and_the_shares(release):
    policy = {"weight": "weight", "columns": {"weight": DECLARED["weight"]}}
    people, _ = release(REAL[["weight"]].assign(south=REAL.weight > 3), policy)
    assert list(people) == ["south"]
    assert len(people) == pytest.approx(REAL.weight.sum(), rel=0.02)
    assert people.south.mean() == pytest.approx(
        np.average(REAL.weight > 3, weights=REAL.weight), abs=0.02
    )


def test_undeclared_columns_of_every_type_get_a_fitting_domain(release):
    rng, rows = np.random.default_rng(1), 8_000
    days = rng.integers(0, 700, rows)
    real = {
        "year": rng.integers(2001, 2011, rows),
        "code": rng.choice([1, 2, 9], rows),
        "day": [date(2020, 1, 1) + timedelta(int(day)) for day in days],
        "at": pd.Timestamp("2020-01-01") + pd.to_timedelta(days * 86_400 + 77, "s"),
        "loss": -rng.lognormal(5, 1, rows),
        "pay": rng.choice(["N", "0", "x"], rows, p=[0.2, 0.2, 0.6]).astype(object),
        "name": [f"person {i}" for i in range(rows)],
    }
    real["pay"][real["pay"] == "x"] = rng.integers(
        1_000, 90_000, (real["pay"] == "x").sum()
    ).astype(str)
    people, _ = release(pd.DataFrame(real), {}, epsilon=8)
    assert people.year.between(2001, 2010).mean() > 0.97
    assert people.code.isin([1, 2, 9]).mean() > 0.99
    assert people.day.dropna().between(date(2019, 12, 1), date(2022, 1, 1)).mean() > 0.9
    assert people["at"].between("2019-12-01", "2022-01-01").mean() > 0.9
    assert people.loss.median() == pytest.approx(-np.exp(5), rel=0.35)
    assert (people.pay == "N").mean() == pytest.approx(0.2, abs=0.03)
    assert pd.to_numeric(people.pay, errors="coerce").mean() == pytest.approx(34_000, rel=0.15)
    assert people.name.isna().all()


@pytest.mark.parametrize("columns", [DECLARED, {}], ids=["declared", "estimated"])
@pytest.mark.parametrize("epsilon", [0.001, 100])
def test_a_table_with_nobody_in_it_gives_an_ordinary_release(release, columns, epsilon):
    nobody = REAL.head(5).assign(home=np.nan)
    policy = {"privacy_unit": "home", "columns": columns}
    people, _ = release(nobody, policy, epsilon=epsilon, rows=50, columns=COLUMNS)
    assert people.shape == (50, 4)


def test_only_declared_values_are_output(release):
    policy = {
        "columns": {"status": {"values": ["working", "unheard of"]}, "age": {"bounds": [30, 40]}}
    }
    people, _ = release(REAL[["status", "age"]], policy)
    assert set(people.status) <= {"working", "unheard of"}
    assert people.age.dropna().between(30, 40).all()


def test_rules_hold_and_do_not_thin_out_the_ages_beside_their_threshold(release):
    rules = [
        {"if": [condition("age", "<", 16)], "then": [condition("status", "is null")]},
        {"if": [condition("age", ">=", 16)], "then": [condition("status", "is not null")]},
    ]
    people, _ = release(
        REAL, {"columns": DECLARED}, columns=["age", "status"], rules=rules, rows=7_000
    )
    assert len(people) == 7_000
    aged = people.dropna(subset="age")
    assert (aged.status.isna() == (aged.age < 16)).all()
    assert people.age.between(10, 19).mean() == pytest.approx(
        REAL.age.between(10, 19).mean(), abs=0.02
    )


@pytest.mark.parametrize("honest", [True, False])
def test_measured_privacy_loss_is_within_the_charge(honest):
    """A unit of four rows, whose sensitivity the planted bug takes for that of one light row."""

    def draws(rows):
        bound = ContributionBound(4, 4 * GRID if honest else GRID // 4)
        masses = WeightedRows(np.full(rows, GRID), bound)
        measurer = Measurer(meter_for("gaussian", 1), masses, GRID)
        # Each cell gets its own draw, so copies of the one cell are repeats of the release.
        exact = measurer.exact([Coded(np.zeros(rows, dtype=int), 1)])
        exact = bound.totals(exact.values.repeat(4_000 * EFFORT))
        return measurer.measure(exact, Fraction(1)).counts

    assert (epsilon_lower_bound(draws(10), draws(14), 1e-6) <= 1) == honest
