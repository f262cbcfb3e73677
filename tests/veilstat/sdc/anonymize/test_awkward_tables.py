"""Every method on every awkward column gives a file with finite figures, or a clear refusal."""

import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize.report import release_report

COLUMNS = {
    "one row": [5],
    "constant": [1.5] * 6,
    "empty numbers": pa.array([None] * 6, pa.float64()),
    "empty text": pa.array([None] * 6, pa.string()),
    "extremes": [float("nan"), float("inf"), -1e308, 1e-300, -0.0, 0.0],
    "tiny": [1e-200, 2e-200, 3e-200, 4e-200, None, 6e-200],
    "long integers": [2**63 - 1, -(2**63), 0, 1, 2, None],
    "truths": [True, False, None, True, True, False],
    "dates": [date(1, 1, 1), date(9999, 12, 31), None, *[date(2020, 2, 29)] * 3],
    "times": [datetime(2020, 1, 1, 0, 0, 0, micro) for micro in (0, 1, 500_000)] * 2,
    "zoned": [datetime(2020, 1, day, tzinfo=UTC) for day in range(1, 7)],
    "text": ["*", "", None, 'a,"b"\nc', "=x", "ü"],
}
STEPS = [
    {"method": "pseudonymize"},
    {"method": "tokenize"},
    {"method": "encrypt"},
    {"method": "round", "base": 0.1},
    {"method": "top_bottom_code", "top_share": 0.2, "bottom": 0, "replacement": "mean"},
    {"method": "generalize"},
    {"method": "recode", "breaks": [0, 2]},
    {"method": "merge_categories", "groups": {"none": [None]}},
    {"method": "suppress_to_risk", "risk": 0.5},
    {"method": "microaggregate", "k": 2, "statistic": "median"},
    {"method": "suppress", "k": 1},
    {"method": "k_anonymize", "k": 2},
    {"method": "k_anonymize", "k": 2, "recoding": "global", "max_dropped": 0.5},
    {"method": "microaggregate", "k": 1},
    {"method": "microaggregate", "k": 2},
    {"method": "add_noise", "level": 1, "correlated": True},
    {"method": "pram", "invariant": True},
    {"method": "randomized_response", "epsilon": 100},
    {"method": "shuffle", "key": "default"},
    {"method": "rank_swap"},
    {"method": "swap_records", "quasi_identifiers": ["id"]},
]
ANY_TYPE = {"pseudonymize", "tokenize", "generalize", "suppress", "pram", "shuffle", "swap_records"}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_method_has_a_defined_result(run, name):
    for step in STEPS:
        try:
            done = run({"x": COLUMNS[name]}, step | {"columns": ["x"]})
        except InvalidRequest as refusal:
            assert step["method"] not in ANY_TYPE, refusal  # noqa: PT017
            assert refusal.detail.startswith("Step 1"), (step, refusal)  # noqa: PT017
            continue
        json.dumps(done.result.model_dump(), allow_nan=False)
        assert 0 <= done.result.information_loss <= 1
        assert len(done.rows) == done.result.rows > 0
        assert "nan" not in release_report(done.release).html().lower().split()


@pytest.mark.parametrize("first", [STEPS[at] for at in (0, 3, 5, 8, 10, 11, 12)])
def test_steps_on_one_column_can_follow_each_other(run, first):
    table = {"x": [1, 2, 3, 40, 50, None, 7, 7]}
    for second in STEPS[::2]:
        try:
            done = run(table, first | {"columns": ["x"]}, second | {"columns": ["x"]})
        except InvalidRequest:
            continue
        assert 0 <= done.result.information_loss <= 1
        assert done.result.k is None or done.result.k == done.k(*done.result.quasi_identifiers)
