"""Runs queries with no server or ledger, on a meter of the test's choice."""

from tests.support.local_release import local_release, policy_for
from veilstat.dp.queries.measure import measure
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest


def measurer(settings, version, sql, rules, **fields):
    """A function from a meter to what the query measures with it."""
    policy = policy_for(version, **rules)
    design = prepare(QueryRequest(sql=sql, epsilon=1, **fields))[1](policy)

    def run(meter):
        with local_release(settings, version, policy, meter) as release:
            return measure(design, release)

    run.aggregates = design.query.aggregates
    return run
