import numpy as np
import pytest
from pydantic import ValidationError

from tests.veilstat.sdc.synthesis.people import HOUSEHOLDS, SOURCES, TOTALS, condition, run, survey
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.schemas import RuleCondition

REAL = survey(600)
FEW = ["region", "age", "sex", "status"]


def test_rules_hold_in_every_row_even_where_the_data_break_them():
    rules = [
        {
            "if": [condition("age", "<", 25), condition("region", "in", ["north", "east"])],
            "then": [condition("status", "!=", "working"), condition("income", "<=", 12_345.67)],
        },
        {"then": [condition("profit", "<=", other="income"), condition("profit", ">", -2_000)]},
        {"if": [condition("status", "is null")], "then": [condition("role", "=", "child")]},
    ]
    people, result = run(REAL, **HOUSEHOLDS, totals=TOTALS, rules=rules)
    young = people[(people.age < 25) & (people.region != "south")]
    assert young.income.notna().sum() > 50
    assert not (young.status == "working").any()
    assert not (young.income > 12_345.67).any()
    assert not ((people.profit > people.income) | (people.profit <= -2_000)).any()
    assert (people.income.isna() == (people.age < 16)).all()
    assert np.allclose(people[SOURCES].sum(axis=1), people.income.fillna(0))
    real_young = REAL[(REAL.age < 25) & (REAL.region != "south")]
    assert result.rules[0].real_rows == (real_young.status == "working").sum() > 0


@pytest.mark.parametrize(
    ("then", "message"),
    [
        ([condition("age", ">", 200)], "`age > 200` could not be kept"),
        ([condition("sex", "=", "Female")], "'Female', which column 'sex' never holds"),
        ([condition("sex", "<", "male")], "needs a number"),
        ([condition("sex", "<", 3)], "holds no numbers"),
        ([condition("sex", "=", other="region")], "holds no numbers"),
        ([condition("income", ">", 0)], "not among the synthesised columns"),
    ],
)
def test_a_rule_that_cannot_work_is_named(then, message):
    with pytest.raises(InvalidRequest, match=message):
        run(REAL.head(60), columns=FEW, rules=[{"then": then}], method="logit")


@pytest.mark.parametrize(
    "fields",
    [
        condition("a", "="),
        condition("a", "in", 1),
        condition("a", "<", [1]),
        condition("a", "is null", 1),
        condition("a", "<", 1, other="b"),
    ],
)
def test_a_condition_needs_the_operand_of_its_comparison(fields):
    with pytest.raises(ValidationError):
        RuleCondition(**fields)


def test_the_population_meets_known_margins_with_whole_households():
    counts = {("north", "female"): 4_000, ("north", "male"): 3_600, ("east", "female"): 1_500}
    counts |= {("east", "male"): 1_400, ("south", "female"): 900, ("south", "male"): 950}
    margins = [{"where": {"region": r, "sex": s}, "count": n} for (r, s), n in counts.items()]
    margins.append({"where": {"age": [65, 120]}, "count": 2_500})
    margins.append({"where": {"status": None}, "count": 2_000})
    people, result = run(REAL, **HOUSEHOLDS, columns=[*FEW, "size"], margins=margins)
    achieved = [*people.groupby(["region", "sex"]).size()[list(counts)]]
    achieved += [(people.age >= 65).sum(), people.status.isna().sum()]
    assert np.allclose(achieved, [margin["count"] for margin in margins], rtol=0.005)
    assert achieved == [margin.achieved for margin in result.margins]
    assert (people.groupby("home").size() == people.groupby("home")["size"].first()).all()


def test_margins_scale_an_unweighted_sample_without_favouring_large_households():
    margins = [{"where": {"sex": sex}, "count": 5_000} for sex in ("female", "male")]
    people, _ = run(REAL, household="home", columns=FEW, margins=margins)
    assert len(people) == 10_000
    assert len(people) / people.home.nunique() == pytest.approx(len(REAL) / 600, rel=0.03)


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        ([({"region": "west"}, 10)], "No real row has region = 'west'"),
        ([({"sex": "male"}, 100), ({"sex": "male", "region": "east"}, 900)], "cannot all be met"),
    ],
)
def test_margins_that_cannot_be_met_are_named(margins, message):
    with pytest.raises(InvalidRequest, match=message):
        run(REAL, columns=FEW, margins=[{"where": w, "count": n} for w, n in margins])
