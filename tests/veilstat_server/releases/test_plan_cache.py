import asyncio
from datetime import timedelta

import pytest

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.requests import QueryRequest
from veilstat.privacy.policy import Rules, bind_policy
from veilstat_server.db.schema import now
from veilstat_server.features.queries import plan_cache


def policy_with(**rules):
    rules = Rules.model_validate({"privacy_unit": None, "columns": {"x": rules}})
    return bind_policy(rules, (Column(name="x", type=ColumnType.NUMBER),))


def test_a_plan_is_reused_only_for_the_same_client_request_policy_and_day(monkeypatch):
    def plan(client, policy, least=0, **fields):
        sql = "SELECT SUM(x) FROM t WHERE x > ?"
        request = QueryRequest(sql=sql, parameters=[least], epsilon=1, **fields)
        names, design = asyncio.run(plan_cache.prepare_once(client, request, 1000))
        assert names == ("t",)
        return design(policy)

    policy = policy_with(bounds=[0, 9])
    first = plan("ana", policy)
    assert plan("ana", policy) is first
    assert plan("ana", policy, least=1).canonical() != first.canonical()
    with monkeypatch.context() as later:
        later.setattr(plan_cache, "now", lambda: now() + timedelta(days=1))
        assert plan("ana", policy) is not first
    assert plan("bob", policy) is not first
    assert list(plan("ana", policy, bounds={"x": [0, 1]}).bounds.values()) == [(0, 1)]
    assert list(plan("ana", policy_with(bounds=[0, 5])).bounds.values()) == [(0, 5)]
    with pytest.raises(InvalidRequest, match="'x'"):
        plan("ana", policy_with(hidden=True))
