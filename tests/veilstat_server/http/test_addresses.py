"""Addresses and names that lead nowhere."""

import pytest

from tests.support.service import Service


@pytest.mark.parametrize("path", ["/v1/datasets/", "/v1/collections/os/config/", "/docs/"])
def test_a_trailing_slash_is_not_redirected(curator, path):
    reply = curator.http.get(path, headers={"X-Forwarded-Proto": "https"})
    assert (reply.status_code, reply.headers.get("location")) == (404, None)


def test_a_wait_in_a_second_prefer_header_is_heeded(curator):
    route = f"/v1/datasets/{curator.upload({'x': [1, 2]})}/risk"
    headers = [("Prefer", "respond-async"), ("Prefer", "wait=200")]
    reply = curator.http.post(route, json={"quasi_identifiers": ["x"]}, headers=headers)
    assert reply.json()["status"] == "done"


@pytest.fixture(params=["sqlite", "postgresql"])
def admin(request, tmp_path):
    if request.param == "sqlite":
        yield request.getfixturevalue("service").admin
    else:
        url = request.getfixturevalue("postgres_url")
        with Service(tmp_path, job_workers=0, database_url=url) as service:
            yield service.admin


def test_a_name_with_nul_is_not_found(admin):
    query = {"sql": 'SELECT COUNT(*) FROM "a\0b"', "epsilon": 1}
    for route in ("queries", "queries/plan"):
        assert admin.http.post(f"/v1/{route}", json=query).status_code == 404

    failures = []
    for path, methods in admin.http.get("/openapi.json").json()["paths"].items():
        for method in methods if "{" in path else ():
            address = path.format(name="a%00b", client="a%00b", id="a%00b", version=1, at=0)
            for body in ({}, {"job": "a"}, {"method": "dp", "epsilon": 1}):
                if admin.http.request(method, address, json=body).status_code not in (404, 422):
                    failures.append((method, path))
    assert not failures
