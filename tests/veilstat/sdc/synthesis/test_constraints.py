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
