"""One more privacy unit moves no vector of a proposal by more than its sensitivity."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.local_release import (
    RecordingMeter,
    local_release,
    meter_for,
    policy_for,
    store,
)
from tests.veilstat.dp.queries.local import measurer
from veilstat.dp.proposals.measure import propose
from veilstat.dp.proposals.plan import plan_proposal
from veilstat.dp.proposals.schemas import ProposalRequest

pytestmark = pytest.mark.slow

SCHEMA = pa.schema({"u": pa.int64(), "code": pa.int64(), "x": pa.float64(), "town": pa.string()})
ROW = st.fixed_dictionaries(
    {
        "code": st.sampled_from([1, 2, 3, -(2**63), None]),
        "x": st.one_of(st.floats(-12, 12), st.sampled_from([None, math.nan, math.inf, 5e-324])),
        "town": st.sampled_from(["Aby", "Bole", "Rare", None]),
    }
)
# Many units have each common key, so the newcomer makes no key a candidate: delta covers that.
OTHERS = [
    {"u": unit, "code": 1 + unit % 2, "x": unit / 9, "town": ["Aby", "Bole"][unit % 2]}
    for unit in range(1, 81)
]


@st.composite
def neighbours(draw):
    unit = draw(st.sampled_from([None, "u"]))
    newcomer = draw(st.lists(ROW, min_size=1, max_size=12 if unit else 1))
    rows = OTHERS + [{"u": 0} | row for row in newcomer]
    return unit, [pa.Table.from_pylist(table, SCHEMA) for table in (OTHERS, rows)]


def scripted_meters(mechanism):
    meters = [meter_for(mechanism, 100, selects_keys=True, kind=RecordingMeter) for _ in range(2)]
    meters[1].script = meters[0].records
    return meters


def assert_within_sensitivity(meters):
    for (first, stated, _), (second, also_stated, _) in zip(
        *(meter.records for meter in meters), strict=True
    ):
        assert stated == also_stated
        if first.ndim == 1:  # candidates come in the engine's order
            first, second = np.sort(first), np.sort(second)
        assert np.abs(first - second).sum() <= stated


@settings(max_examples=20, phases=[Phase.generate])
@given(neighbours(), st.sampled_from(["laplace", "gaussian"]))
def test_a_unit_moves_each_measurement_of_a_proposal_within_its_sensitivity(
    local_settings, case, mechanism
):
    (unit, tables), meters, findings = case, scripted_meters(mechanism), []
    for table, meter in zip(tables, meters, strict=True):
        version = store(local_settings, table)
        policy = policy_for(version, privacy_unit=unit, columns={"u": {"hidden": True}})
        with local_release(local_settings, version, policy, meter) as release:
            findings.append(propose(plan_proposal(ProposalRequest(epsilon=1), policy), release))
    assert_within_sensitivity(meters)
    # The cap, two pairs of bounds, and two lists with their checks.
    assert (len(meters[0].records), meters[0].remaining) == (bool(unit) + 6, 0)
    assert findings[0] == findings[1], "Something other than the noisy values got out."


@settings(max_examples=15, phases=[Phase.generate])
@given(neighbours())
def test_a_unit_counts_once_among_those_that_proposed_lists_miss(local_settings, case):
    (unit, tables), meters = case, scripted_meters("laplace")
    columns = {"town": {"proposed_values": ["Aby", None]}, "code": {"proposed_values": [1, 2]}}
    sql = "SELECT COUNT(*) FROM t GROUP BY town, code"
    for table, meter in zip(tables, meters, strict=True):
        version = store(local_settings, table)
        measurer(local_settings, version, sql, {"privacy_unit": unit, "columns": columns})(meter)
    assert_within_sensitivity(meters)
    assert meters[0].records[0][0].tolist() == [40]
