"""Runs queries with no server or ledger, on a meter of the test's choice."""

from app.queries.measure import measure
from app.queries.prepare import prepare
from app.queries.requests import QueryRequest
from tests.support.local_release import local_release, policy_for


def measurer(settings, version, sql, rules, **fields):
    """A function from a meter to what the query measures with it."""
    policy = policy_for(version, **rules)
    design = prepare(QueryRequest(sql=sql, epsilon=1, **fields))[1](policy)

    def run(meter):
        with local_release(settings, version, policy, meter) as release:
            return measure(design, release)

    return run
