"""Access is checked when a release is charged or read, and not only when it was asked for."""

from contextlib import ExitStack, closing

import pytest

from veilstat.core.errors import NotFound, Unauthorized
from veilstat.dp.requests import ReleaseRequest
from veilstat_server.auth.access import authenticate
from veilstat_server.db.database import Database
from veilstat_server.releases.charging import ReleaseCall, ReleasePlan, replay_or_charge
from veilstat_server.settings import Settings

MAP = {"latitude": "y", "longitude": "x", "bbox": [0, 0, 1, 1], "grid": [2, 2], "epsilon": 0.1}


@pytest.mark.parametrize("is_job", [False, True])
@pytest.mark.parametrize("moment", ["waiting", "planning"])
@pytest.mark.parametrize(("loss", "refusal"), [("key", Unauthorized), ("budget", NotFound)])
def test_a_request_that_loses_access_on_its_way_is_not_charged(
    service, curator, loss, refusal, moment, is_job
):
    name, analyst = curator.upload({"x": [1]}, policy={}), service.new_caller("analyst")
    curator.budgets.grant(name, analyst.name, epsilon=1)
    settings = Settings(data_dir=service.data_dir)

    def lose_access(now):
        if now == moment and loss == "key":
            service.admin.clients.revoke_key(analyst.name)
        elif now == moment:
            curator.budgets.withdraw(name, analyst.name)

    def make_plan(_policy):
        lose_access("planning")
        return ReleasePlan("canonical", "summary")

    queue_job = (lambda *_: pytest.fail("A job was queued.")) if is_job else None
    with closing(Database.open(settings)) as database:
        admitted = authenticate(database, analyst.key)
        call = ReleaseCall(admitted, "query", name, ReleaseRequest(epsilon=0.5), None)
        lose_access("waiting")
        with pytest.raises(refusal):
            replay_or_charge(database, settings, call, make_plan, ExitStack(), queue_job)
    assert curator.budgets.list(name)["total"]["epsilon_spent"] == 0


def test_a_withdrawn_budget_closes_the_results_of_paid_jobs(curator, analyst):
    name = curator.upload({"x": [0.5], "y": [0.5]}, policy={})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    route, wait = f"/v1/datasets/{name}/heatmaps", {"Prefer": "wait=200"}
    paid, own = (who.http.post(route, json=MAP, headers=wait).json() for who in (analyst, curator))

    def statuses(caller, job):
        routes = (f"/v1/jobs/{job['id']}{end}" for end in ("", "/files/cells.csv"))
        return {caller.http.get(route).status_code for route in routes}

    assert statuses(analyst, paid) == {200}
    curator.budgets.withdraw(name, analyst.name)
    assert (statuses(analyst, paid), statuses(curator, own)) == ({404}, {200})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    assert statuses(analyst, paid) == {200}
