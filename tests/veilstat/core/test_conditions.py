"""A query's filter and a synthesis rule select the same rows."""

import numpy as np
import pyarrow as pa
import pytest

from veilstat.sdc.synthesis.rules import bind_rules
from veilstat.sdc.synthesis.schemas import Rule
from veilstat.sdc.synthesis.variables import Variable

# One cell of each kind, and how many rows hold it: a count then tells which kinds were selected.
CELLS = {"town": ["Aby", "Bo", None], "hours": [10, 40, None]}
COPIES = [100, 200, 400]
CASES = [
    # The condition, the kinds that it selects, and those that break it as a `then`.
    (("town", "=", "Aby"), [0], [1, 2]),
    (("town", "<>", "Aby"), [1], [0]),
    (("town", "in", ["Aby", "Bo"]), [0, 1], [2]),
    (("town", "NOT IN", ["Bo"]), [0], [1]),
    (("town", "is null", None), [2], [0, 1]),
    (("hours", "is not null", None), [0, 1], [2]),
    (("hours", "!=", 10), [1], [0]),
    (("hours", "<", 40), [0], [1]),
    (("hours", ">=", 10), [0, 1], []),
]


def condition(parts):
    return dict(zip(("column", "op", "value"), parts, strict=True))


@pytest.mark.parametrize(("parts", "selected", "breaking"), CASES)
def test_a_rule_selects_and_is_broken_by_these_cells(parts, selected, breaking):
    name, levels = parts[0], np.arange(3)
    variable = Variable(name, pa.array(CELLS[name]), levels, ordered=False)
    frame = {name: variable.draw(levels, np.random.default_rng(0))}
    rule = Rule(given=[condition(parts)], then=[condition(parts)])
    (bound,) = bind_rules([rule], {name: variable})
    assert np.flatnonzero(bound.given[0].holds(frame)).tolist() == selected
    (always,) = bind_rules([Rule(then=rule.then)], {name: variable})
    assert np.flatnonzero(~always.holds(frame)).tolist() == breaking


def test_a_filter_selects_the_same_cells(curator):
    dataset = curator.upload(pa.table(CELLS).take(np.repeat(np.arange(3), COPIES)), policy={})
    for parts, selected, _ in CASES:
        answer = curator.query(
            dataset=dataset,
            aggregates=[{"function": "count", "as": "n"}],
            where=[condition(parts)],
            epsilon=100,
        )
        assert answer.rows[0]["n"] == pytest.approx(sum(COPIES[at] for at in selected), abs=10)
