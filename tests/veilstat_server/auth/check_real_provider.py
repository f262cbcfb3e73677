"""The console and the command line sign in through glewlwyd, in a real Chromium."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.service import VEILSTAT, Service
from tests.veilstat_server.auth.glewlwyd import PASSWORD, Glewlwyd
from tests.veilstat_server.console.browser import DESKTOP, Person, chromium
from veilstat_client.logins import StoredLogin

SIGN_IN = "Sign in with 127.0.0.1"


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Glewlwyd(tmp_path_factory.mktemp("provider")) as running:
        yield running


@pytest.fixture(scope="module")
def site(provider, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("site"), job_workers=0, **provider.settings) as running:
        provider.add_client(f"{running.url}/")
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, site):
    people, violations = [], []

    def anew():
        people.append(Person(browser.new_page(viewport=DESKTOP), site.url))
        people[-1].page.on("console", lambda message: violations.append(message.text))
        return people[-1]

    yield anew
    for person in people:
        person.page.close()
    assert not [text for text in violations if "Content Security Policy" in text]


def agree(person, username):
    """On the provider's own pages."""
    page = person.page
    page.locator("#username").fill(username)
    page.locator("#password").fill(PASSWORD)
    page.keyboard.press("Enter")
    grant, onward = (page.get_by_role("button", name=name) for name in ("Grant access", "Continue"))
    expect(grant.or_(onward).first).to_be_visible()
    if grant.is_visible():
        for box in page.locator("input[type=checkbox]:enabled").all():
            box.check()
        grant.click()
    onward.click()


def sign_in(person, username, place=""):
    person.page.goto(f"{person.url}/{place}")
    person.press(SIGN_IN)
    agree(person, username)
    person.sees("Sign out")
    person.settle()
    return person


def token_of(person):
    return person.page.evaluate("sessionStorage.getItem('key')")


def test_the_console_and_the_command_line_are_one_client(
    provider, site, visit, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    provider.add_user("ana", groups="research")
    with subprocess.Popen(
        [VEILSTAT, "--url", site.url, "login"], stderr=subprocess.PIPE, text=True
    ) as login:
        try:
            said = login.stderr.readline()
            assert said.startswith("Open "), said
            (on_phone := visit()).page.goto(said.split()[1])
            agree(on_phone, "ana")
            assert login.wait(60) == os.EX_OK, login.stderr.read()
        finally:
            login.kill()
    ana = site.caller("", "")
    me = ana.clients.me()
    assert re.fullmatch("ana_[0-9a-f]{8} analyst", f"{me['name']} {me['role']}")
    data = site.admin.upload({"x": [1, 2, 3]}, policy={})
    site.admin.budgets.grant(data, me["name"], epsilon=1)
    ana.cli("query", f"SELECT COUNT(*) FROM {data}", "-e", 0.25)

    person = sign_in(visit(), "ana", "#/jobs")
    assert person.page.url == f"{site.url}/#/jobs"
    person.sees(me["name"])
    assert site.caller("", token_of(person)).budgets.get(data)["epsilon_spent"] == 0.25

    first = token_of(person)
    person.page.evaluate(
        "sessionStorage.renewal = JSON.stringify({...JSON.parse(sessionStorage.renewal), at: 1})"
    )
    person.follow("Datasets")
    person.sees(data)
    assert token_of(person) != first

    # The service drops the old key as soon as it sees the new one, and then the console's token.
    provider.replace_key()
    stored, second = StoredLogin(site.url), token_of(person)
    assert site.caller("", stored.token(refused=stored.token())).clients.me() == me
    assert ana.clients.me() == me
    person.follow("Jobs")
    assert token_of(person) not in (second, None)

    site.admin.clients.revoke_key(me["name"])
    assert "is disabled" in ana.cli("clients", "me", check=False).stderr
    person.follow("Datasets")
    person.sees("is disabled")
    assert "signed out" in ana.cli("logout").stdout


def test_a_newcomer_waits_for_a_role_which_the_admin_gives_in_the_console(provider, visit):
    provider.add_user("bo")
    provider.add_user("cy", groups="it")
    newcomer, admin = sign_in(visit(), "bo"), sign_in(visit(), "cy", "#/clients")
    newcomer.sees("You have no role yet")
    name = newcomer.page.locator("#identity span").first.inner_text()
    row = admin.page.get_by_role("row").filter(has_text=name)
    admin.choose(f"Role of {name}", "curator")
    admin.click(row.get_by_role("button", name="Set role"))
    admin.settle()
    newcomer.press("Check again")
    newcomer.sees("Collections")

    admin.page.once("dialog", lambda dialog: dialog.accept())
    admin.click(row.get_by_role("button", name="Disable"))
    expect(row).to_contain_text("disabled")
    newcomer.follow("Jobs")
    newcomer.sees("is disabled")


def test_a_reply_that_this_tab_did_not_ask_for_signs_nobody_in(provider, site, visit):
    person = visit()
    person.page.goto(site.url)
    with person.page.expect_request(f"{provider.issuer}/auth*"):
        person.press(SIGN_IN)
    person.page.locator("#username").wait_for()
    person.page.goto(f"{site.url}/?code=anothers&state=anothers")
    person.sees("not begun in this tab")
    assert (token_of(person), person.page.url) == (None, f"{site.url}/")
