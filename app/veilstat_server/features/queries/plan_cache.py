"""Remembers the plans of short queries, which follow from the request, the policy and the date.

Each client has its own entries, or the speed of a reply would tell what another has asked.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial

from anyio import to_thread

from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest
from veilstat.privacy.policy import Policy
from veilstat_server.db.schema import now

_MOST_REMEMBERED = 256
_MOST_CHARACTERS, _MOST_VALUES = 2000, 50
_MOST_GROUPS = 1000  # a plan lists its keys' values

Design = Callable[[Policy], MeasurementPlan]


@dataclass(frozen=True)
class _Remembered:
    names: tuple[str, ...]
    policy: Policy
    """A process keeps one object for each version of a policy."""
    plan: MeasurementPlan


_remembered: dict[tuple[str, str, int, date], _Remembered] = {}


async def prepare_once(
    client_id: str, request: QueryRequest, max_cells: int
) -> tuple[tuple[str, ...], Design]:
    """As `prepare`, off the event loop."""
    parse = partial(prepare, request, max_cells)
    if not _is_short(request):
        return await to_thread.run_sync(parse)
    today = now().date()  # in UTC, which is what CURRENT_DATE stands for
    key = (client_id, json.dumps(request.model_dump(mode="json")), max_cells, today)
    known = _remembered.get(key)
    names, design = (known.names, None) if known else await to_thread.run_sync(parse)

    def plan_for(policy: Policy) -> MeasurementPlan:
        if known and known.policy is policy:
            return known.plan
        plan = (design or parse()[1])(policy)
        if plan.declared_groups <= _MOST_GROUPS and not plan.joined:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[key] = _Remembered(names, policy, plan)
        return plan

    return names, plan_for


def _is_short(request: QueryRequest) -> bool:
    given = request.parameters
    if request.sql is None or len(given) + len(request.bounds) > _MOST_VALUES:
        return False
    parts = [
        request.sql,
        *request.bounds,
        *given,
        *(given.values() if isinstance(given, dict) else ()),
    ]
    return sum(len(part) for part in parts if isinstance(part, str)) <= _MOST_CHARACTERS
