"""Keeps expressions off the cluster that would exhaust its driver, which everybody shares."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from veilstat.core.errors import InvalidRequest
from veilstat.core.spatial.areas import Area
from veilstat.engines.censoring import outside
from veilstat.engines.expressions import EMBEDDED_ONLY, ExpressionCompiler
from veilstat.engines.session import Statement
from veilstat.engines.spark.dialect import for_spark
from veilstat.privacy.plan.expressions import Expression, calls_in
from veilstat.privacy.policy import Policy

_FREE_DEPTH, _MOST_EFFORT = 4, 50_000


def check_effort(
    policy: Policy, expressions: Iterable[Expression], areas: Sequence[Area] = ()
) -> None:
    """Spark's parser looks ahead from every bracket to its end, and keeps what it saw."""
    expressions = list(expressions)
    if any(call.operation in EMBEDDED_ONLY for item in expressions for call in calls_in(item)):
        raise InvalidRequest(
            "On Spark there is no %, LN, EXP, SQRT, POWER, SUBSTRING, LENGTH, time zone or "
            "arithmetic on a column of dates, and LIKE takes only 'start%', '%end' and '%part%'."
        )
    compiler = ExpressionCompiler(policy.columns)
    if censor := policy.rules.censor:
        areas = [*areas, censor.area]
    parts = [*map(compiler.compile, expressions), outside(exp.column("y"), exp.column("x"), areas)]
    sql, _ = for_spark(Statement(exp.select(*parts, copy=False)))
    depth = effort = 0
    for bracket in re.findall("[()]", sql):
        depth += 1 if bracket == "(" else -1
        effort += max(depth - _FREE_DEPTH, 0)
    if effort > _MOST_EFFORT:
        raise InvalidRequest(
            "This is too intricate for a table on Spark. Nest fewer operations, split the query, "
            "or censor fewer polygons."
        )
