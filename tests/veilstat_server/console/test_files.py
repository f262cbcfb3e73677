import httpx
import pytest


@pytest.fixture(scope="module")
def anyone(service):
    with httpx.Client(base_url=service.url) as http:
        yield http


def test_the_console_needs_no_key_and_allows_nothing_inline_or_foreign(anyone):
    page = anyone.get("/")
    assert "<title>Veilstat</title>" in page.text
    directives = [part.split() for part in page.headers["Content-Security-Policy"].split(";")]
    sources = {source for _, *allowed in directives for source in allowed}
    assert ["default-src", "'none'"] in directives
    assert sources == {"'none'", "'self'", "blob:", "'script'"}
    assert anyone.get("/console/main.js").headers["Content-Type"].startswith("text/javascript")


def test_the_frame_for_reports_has_no_origin(anyone):
    policy = anyone.get("/console/report-frame.html").headers["Content-Security-Policy"]
    assert policy.startswith("sandbox allow-scripts; default-src 'none';")


@pytest.mark.parametrize("name", ["..%2Froutes.py", "lib", "", "missing.js"])
def test_only_the_consoles_own_files_are_served(anyone, name):
    assert anyone.get(f"/console/{name}").status_code == 404
