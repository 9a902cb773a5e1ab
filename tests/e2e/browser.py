"""Headless Chromium, logged in to Airflow through its own form."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.servers import require

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_PATIENCE_MS = 240_000


@contextmanager
def chromium():
    require("chromium")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """Once logged in, it notes each error, dialog and request to another host in `problems`."""

    def __init__(self, browser, airflow, user):
        self.page = browser.new_page(viewport={"width": 1440, "height": 1100}, color_scheme="light")
        self.page.set_default_timeout(_PATIENCE_MS)
        self.page.goto(f"{airflow.address}/auth/login")
        self.sign_in(airflow, user)
        self.page.get_by_role("link", name="Fleet").click()
        self.frame = self.page.frame_locator("iframe")
        self.frame.locator("#tabs").wait_for()
        self.problems = []
        own = (airflow.address, "data:", "blob:")
        self.page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.problems.append(dialog.message), dialog.dismiss()))
        self.page.on("request", lambda request: request.url.startswith(own) or self.problems.append(request.url))

    def sign_in(self, airflow, user):
        """Wait for the login form to be the whole window, and fill it in."""
        self.page.fill("[name=username]", user)
        self.page.fill("[name=password]", airflow.password(user))
        self.page.click("[type=submit]")

    def open(self, title):
        self.frame.locator("#tabs a", has_text=title).click()
        expect(self.frame.locator("#tabs [aria-current]")).to_contain_text(title)
        return self.frame
