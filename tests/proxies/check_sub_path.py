"""Every way in, through nginx. It answers 418 to whatever leaves the sub-path."""

import copy

import httpx
import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from tests.proxies.proxies import nginx
from tests.support.service import Service
from tests.veilstat_server.console.browser import DESKTOP, Person, chromium
from veilstat_client import Device
from veilstat_server.settings import Settings

PREFIX = "/veilstat"


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with (
        Service(tmp_path_factory.mktemp("proxied"), root_path=f"{PREFIX}/") as service,
        nginx(service) as root,
    ):
        outside = copy.copy(service)
        outside.url = root + PREFIX
        yield outside.caller("admin", service.admin.key)


@pytest.fixture(scope="module")
def name(admin):
    """Its file is over nginx's default limit on a body."""
    file = admin.service.folder / "large.csv"
    file.write_text("x\n" + "1\n2\n" * 300_000)
    return admin.upload(file, policy={})


@pytest.fixture(scope="module")
def person(admin):
    with chromium() as browser:
        page = browser.new_page(viewport=DESKTOP, reduced_motion="reduce")
        yield (person := Person(page, admin.service.url))
        assert person.faults == []


def test_the_client_and_the_command_line_query_and_fetch_files(admin, name, tmp_path):
    sql = f"SELECT COUNT(*) FROM {name}"
    answer = admin.query(sql, epsilon=1)
    assert answer.body["id"] in admin.cli("query", sql, "--epsilon", 1, "--json").stdout
    admin.cli("risk", "--dataset", name, "--quasi-identifiers", "x", "--out", tmp_path / "risk")
    assert "300,000" in (tmp_path / "risk/report.html").read_text()


def test_the_locations_in_headers_lead_to_their_results(admin, name):
    job = admin.http.post(f"/v1/datasets/{name}/risk", json={"quasi_identifiers": ["x"]})
    assert admin.http.get(job.url.join(job.headers["Location"])).json()["id"] == job.json()["id"]
    query, as_csv = {"sql": f"SELECT COUNT(*) FROM {name}", "epsilon": 1}, {"Accept": "text/csv"}
    answer = admin.http.post("/v1/queries", json=query, headers=as_csv)
    place = answer.url.join(answer.headers["Content-Location"])
    assert admin.http.get(place, headers=as_csv).text == answer.text


def test_devices_report_and_the_proxy_logs_none_of_them(admin, tmp_path):
    admin.datasets.list()
    key = admin.collections.create("os", mechanism="rr", epsilon=1, values=["a", "b"])["report_key"]
    for number in range(2):  # the second takes the fast path
        device = Device(admin.service.url, state=tmp_path / f"{number}.json", max_epsilon=1)
        device.report("os", "a", report_key=key)
    assert admin.collections.estimates("os")["reports"] == 2
    logged = (admin.service.folder / "access.log").read_text()
    assert "/v1/datasets" in logged
    assert "/reports" not in logged


def test_the_console_uploads_and_shows_a_report(admin, person, tmp_path):
    (file := tmp_path / "towns.csv").write_text("town\n" + "Bonn\nKöln\n" * 5, encoding="utf-8")
    assert httpx.get(admin.service.url).headers["Location"] == f"{admin.service.url}/"
    person.sign_in(admin.key)
    person.field("File").set_input_files(file)
    person.press("Upload")
    person.sees("How towns was read")
    route, body = "/v1/datasets/towns/risk", {"quasi_identifiers": ["town"]}
    job = admin.http.post(route, json=body, headers={"Prefer": "wait=120"}).json()
    person.open(f"jobs/{job['id']}")
    person.press("Open the report")
    expect(person.page.frame_locator("iframe").locator("body")).to_contain_text("town")


def test_the_api_page_tries_a_route_on_the_sub_path(admin, person):
    page = person.page
    page.goto(f"{admin.service.url}/docs#/health/check_liveness")
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response("**/healthz") as reply:
        page.get_by_role("button", name="Execute").click()
    assert (reply.value.url, reply.value.status) == (f"{admin.service.url}/healthz", 200)


@pytest.mark.parametrize("path", ["veilstat", "https://example.org/a", "//host", "/a/..", "/a'b"])
def test_a_root_path_is_a_plain_path(path):
    with pytest.raises(ValidationError, match="such as /veilstat"):
        Settings(root_path=path)
