import os
import shutil
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Page, sync_playwright

import metricgate
from metricgate.outputs.report import write_report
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


@dataclass
class Opened:
    page: Page
    size: int
    complaints: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def texts(self, selector):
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
        pages.append(shown := Opened(page, path.stat().st_size))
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
