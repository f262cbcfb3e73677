"""Answers that follow from the policy and the request alone, and so cost nothing."""

from typing import Any

import pyarrow as pa

from veilstat.dp.queries.answers import Answer
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.measure import Measured
from veilstat.dp.queries.results import result_columns, shown_rows
from veilstat.engines.allowed_groups import allowed_groups
from veilstat.engines.duck import engine_for
from veilstat.engines.groups import all_combinations
from veilstat.engines.settings import EngineSettings
from veilstat.privacy.budgets import Charged
from veilstat.privacy.noise import Mechanism

_LISTED = "These are the values that the policy or the query lists, whether or not a row has them."


def free_answer(design: MeasurementPlan, mechanism: Mechanism, settings: EngineSettings) -> Answer:
    """Precondition: `design.is_free`. No dataset's file is attached to the session."""
    query, groups = design.query, pa.table({})
    rows: list[dict[str, Any]] = []
    if query.presentation.limit != 0:
        with engine_for(settings).session() as session:
            if query.keys:
                groups = allowed_groups(session, query, all_combinations(query.keys, None))
            rows, _ = shown_rows(query, Measured(groups), session)
    return Answer.model_construct(
        id=None,
        **result_columns(query),
        rows=rows,
        intervals=[{} for _ in rows],
        charged=Charged(),
        replayed=False,
        version=None,
        mechanism=mechanism,
        notes=[_LISTED] if rows and query.keys else [],
        threshold=None,
        bounds=[],
        caps=[],
        split=[],
    )
