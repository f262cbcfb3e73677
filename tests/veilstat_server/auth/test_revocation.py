"""A revocation also stops the requests that the key had already opened."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.service import Service
from veilstat.core.errors import Unauthorized
from veilstat_server.auth import registry, routes
from veilstat_server.auth.access import Role, authenticate
from veilstat_server.auth.schemas import NewClient
from veilstat_server.settings import Settings


def test_a_body_that_ends_after_the_revocation_is_refused(service):
    name, analyst = service.admin.upload({"x": [1]}, policy={}), service.new_caller("analyst")
    service.admin.budgets.grant(name, analyst.name, epsilon=1)
    body = json.dumps({"sql": f"SELECT COUNT(*) FROM {name}", "epsilon": 0.1}).encode()
    with closing(HTTPConnection("127.0.0.1", service.port, timeout=60)) as line:
        line.putrequest("POST", "/v1/queries")
        line.putheader("Authorization", f"Bearer {analyst.key}")
        line.putheader("Content-Type", "application/json")
        line.putheader("Content-Length", len(body))
        line.endheaders(body[:-1])
        time.sleep(0.2)
        service.admin.clients.revoke_key(analyst.name)
        time.sleep(0.1)  # however late the key was checked, that check is now stale
        line.send(body[-1:])
        assert line.getresponse().status == 401
    assert service.admin.budgets.list(name)["total"]["epsilon_spent"] == 0


def test_a_wait_that_ends_after_the_revocation_gets_no_job(tmp_path):
    with (
        Service(tmp_path, job_workers=0) as service,
        closing(HTTPConnection("127.0.0.1", service.port, timeout=60)) as line,
    ):
        curator = service.new_caller("curator")
        job = curator.risk.assess(curator.upload({"x": [1]}), ["x"])
        headers = {"Authorization": f"Bearer {curator.key}", "Prefer": "wait=50"}
        line.request("GET", f"/v1/jobs/{job.id}", headers=headers)
        time.sleep(0.2)
        service.admin.clients.revoke_key(curator.name)
        service.admin.http.post(f"/v1/jobs/{job.id}/cancel").raise_for_status()
        assert line.getresponse().status == 401


def test_a_key_that_was_just_revoked_cannot_buy_another(database, tmp_path):
    with database.write() as connection:
        key = registry.create_client(connection, "eve", Role.ADMIN)
    admitted = authenticate(database, key)
    with database.write() as connection:
        registry.set_key(connection, "eve", None)
    with pytest.raises(Unauthorized):
        routes.rotate_key("eve", admitted, database, Settings(data_dir=tmp_path))
    with pytest.raises(Unauthorized):
        routes.create_client(NewClient(name="eve_again", role="admin"), admitted, database)
