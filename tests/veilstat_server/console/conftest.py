import pytest

from tests.veilstat_server.console.browser import DESKTOP, Person, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    people = []

    def as_caller(caller, viewport=DESKTOP):
        # Smooth scrolling would move things between aiming and clicking.
        page = browser.new_page(viewport=viewport, reduced_motion="reduce")
        people.append(Person(page, caller.service.url))
        people[-1].sign_in(caller.key)
        return people[-1]

    yield as_caller
    for person in people:
        person.page.close()
    assert [fault for person in people for fault in person.faults] == []
