"""A person at the console, in a real Chromium."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PATIENCE_MILLISECONDS = 180_000
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=PATIENCE_MILLISECONDS)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "Install Chromium."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-quic", "--disable-gpu"]
        )
        yield browser
        browser.close()


class Person:
    """Finds things as a person does, by their labels. `faults` has what no page should do."""

    def __init__(self, page, url):
        self.page, self.url, self.faults = page, url, []
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._note_message)
        page.on("request", self._note_request)

    def _note_message(self, message):
        # Chromium logs each refusal by the API too.
        if message.type == "error" and "/v1/" not in message.location["url"]:
            self.faults.append(message.text)

    def _note_request(self, request):
        if not request.url.removeprefix("blob:").startswith((self.url, "data:")):
            self.faults.append(f"A request left the service: {request.url}")

    def sign_in(self, key):
        self.page.goto(self.url)
        self.field("Your key").fill(key)
        self.page.keyboard.press("Enter")
        self.sees("Sign out")
        self.settle()

    def settle(self):
        """Waits for the page, a pressed button and a query's price.

        Until then a form ignores presses, and things may move or be replaced under the pointer.
        """
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def open(self, place):
        with self._new_page():
            self.page.goto(f"{self.url}/#/{place}")

    def follow(self, name):
        with self._new_page():
            self.page.get_by_role("link", name=name, exact=True).click()

    @contextmanager
    def _new_page(self):
        self.settle()
        old = self.page.wait_for_selector("main > *")
        yield
        old.wait_for_element_state("hidden")
        self.settle()

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def fill(self, values):
        self.settle()
        for label, value in values.items():
            self.field(label).fill(str(value))

    def tick(self, group, *labels):
        for label in labels:
            self.field(group).get_by_label(label, exact=True).check()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    def press(self, name):
        self.click(self.button(name))

    def click(self, target):
        self.settle()
        target.click()

    def agree_next(self):
        self.page.once("dialog", lambda dialog: dialog.accept())

    def confirm_with(self, name):
        self.agree_next()
        self.press(name)

    def fill_edges(self, bbox):
        self.fill(dict(zip(["West", "South", "East", "North"], bbox, strict=True)))

    def choose(self, label, option):
        self.field(label).select_option(label=option)

    def card(self, title):
        heading = self.page.get_by_role("heading", name=title, exact=True)
        return self.page.locator("section").filter(has=heading)

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def is_told(self, label, text):
        """The error stands beside the field, which has the focus."""
        field = self.field(label)
        expect(field.locator("..").get_by_role("alert")).to_contain_text(text)
        expect(field).to_be_focused()

    def download(self, name):
        with self.page.expect_download() as download:
            self.press(f"Download {name}")
        return Path(download.value.path()).read_text(encoding="utf-8-sig")

    def tab_to(self, target):
        self.settle()
        for _ in range(80):
            self.page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"The keyboard does not reach {target}.")
