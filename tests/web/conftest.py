import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support import needs
from support.gateway import Gateway, settings_for

AXE = needs.ROOT / ".tools/axe/node_modules/axe-core/axe.min.js"
STAGE = Path(__file__).with_name("stage.py")
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright runs, its event loop would keep async tests from starting."""
    path = needs.program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as launched:
        yield launched


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, upstream):
    """On one engine. Its provider is `stage.py`, and a run costs two tenths of a cent."""
    server = Gateway(
        tmp_path_factory.mktemp("web"), settings_for(upstream.url, run_usd=0.002), "--app", STAGE
    )
    yield server
    server.close()


class Visit:
    """A browser tab, and everything that went wrong in it."""

    def __init__(self, context):
        self.page = context.new_page()
        self.errors, self.requests, self.hosts = [], [], []
        self.expected_error = None
        self.page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def open(self, address, key=None):
        self.hosts.append(re.match("http://[^/]+/", address + "/")[0])
        self.page.goto(f"{address}/#key={key}" if key else address)

    def go(self, place):
        self.page.evaluate("place => { location.hash = place }", f"#/{place}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def say(self, text, wait=True):
        """Gives the reply."""
        replies = self.page.locator(".messages .reply")
        expect(self.button("Send")).to_be_visible()
        reply = replies.nth(replies.count())
        self.page.get_by_label("Message", exact=True).fill(text)
        self.page.keyboard.press("Enter")
        if wait:
            expect(reply.locator(".price")).to_be_visible()
            expect(reply.locator(".draft")).to_have_count(0)
        return reply

    def submit(self, action, **fields):
        """Fills in the open dialog by its fields' names."""
        dialog = self.page.get_by_role("dialog")
        for name, value in fields.items():
            dialog.locator(f"[name={name}]").fill(value)
        dialog.get_by_role("button", name=action, exact=True).click()

    def check_accessibility(self):
        """In one theme on a desktop and in the other on a phone, where nothing may stick out sideways."""
        if not AXE.exists():
            needs.missing("axe-core is not installed")
        page, desktop = self.page, self.page.viewport_size
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        for theme, size in (("dark", PHONE), ("light", desktop)):
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size(size)
            found = page.evaluate("axe.run({resultTypes: ['violations']}).then(found => found.violations)")
            serious = [each for each in found if each["impact"] in ("serious", "critical")]
            assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
            too_wide = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
            assert page.locator("html, .scroller, .dashboard, dialog").evaluate_all(too_wide) == 0


@pytest.fixture
def visit(browser):
    """Fails the test on a console error that it didn't expect, or a request to a host that it didn't name."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        yield (made := Visit(context))
    assert [error for error in made.errors if not re.search(made.expected_error or "$^", error)] == []
    assert [url for url in made.requests if not url.startswith((*made.hosts, "blob:", "data:"))] == []
