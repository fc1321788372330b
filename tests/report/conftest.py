import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from marionette_driver.marionette import Marionette
from playwright.sync_api import Page, sync_playwright

import metricgate
from browsers import Chromium, Firefox
from metricgate.outputs.report.page import write_report
from metricgate.store import open_store

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH, so no report is opened in a browser")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=not is_root
        )


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    """Opens a page in Firefox, whose reader prefers a dark theme."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox is not on PATH")
    folder = tmp_path_factory.mktemp("firefox")
    session = Marionette(
        bin=program,
        port=0,
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "log"),
        prefs={"network.dns.disabled": True, "layout.css.prefers-color-scheme.content-override": 0},
    )
    session.start_session()

    def open_(path):
        session.set_window_rect(width=1200, height=900)
        session.navigate(path.as_uri())
        return Firefox(session)

    yield open_
    session.quit()
    session.cleanup()


@dataclass
class Opened(Chromium):
    page: Page
    path: Path
    complaints: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def size(self):
        return self.path.stat().st_size

    def texts(self, selector):
        """Unlike the browser, Playwright also finds elements by their text."""
        return [text.strip() for text in self.page.locator(selector).all_text_contents()]


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a run's report. Any console message, dialog or request fails the test."""
    context, pages = browser.new_context(offline=True), []

    def open_(run, store=None, width=1200):
        path = tmp_path / f"report-{len(pages)}.html"
        write_report(run, store, path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        pages.append(shown := Opened(page, path))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: shown.complaints.append(str(what)))
        page.on("request", lambda request: shown.requests.append(request.url))
        page.goto(path.as_uri())
        shown.requests.remove(path.as_uri())
        return shown

    yield open_
    context.close()
    for shown in pages:
        assert shown.complaints == []
        assert [url for url in shown.requests if not url.startswith("data:")] == []


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "results")


@pytest.fixture
def stored(store):
    """Runs one evaluation on a frame, and stores the run."""

    def run(frame, as_of=None, params=None, **keys):
        evaluations = {"test": {"dataset": "data", **keys}}
        config = {"name": "test", "params": params or {}, "evaluations": evaluations}
        return metricgate.run(config, {"data": frame}, store=store.location, as_of=as_of)

    return run
