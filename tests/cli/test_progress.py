"""What a terminal shows while the work goes on."""

import gzip
import sys
import threading
from pathlib import Path

import click
import numpy as np
import polars as pl
import pytest
from wcwidth import wcswidth

from metricgate.cli import console
from metricgate.config import load_job
from metricgate.engine.runner import run_job
from metricgate.outputs.progress_line import progress_line
from metricgate.outputs.terminal import Screen
from metricgate.sources.formats import text
from metricgate.system import progress
from metricgate.system.progress import Queue, Step, Work

pytestmark = pytest.mark.usefixtures("project")
ROWS = 40_000


@pytest.fixture
def steps(monkeypatch):
    """Runs a config, and gives each step that was reported."""
    seen, report = [], progress.report

    def run(config):
        with progress.watched() as work:
            work.is_shown = True

            def spy(*arguments):
                report(*arguments)
                seen.append(work.step)

            monkeypatch.setattr(progress, "report", spy)
            run_job(load_job(config), store=None, batch_rows=ROWS // 8)
        return seen

    return run


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.csv.gz", "a.jsonl", "*.parquet"])
def test_the_share_is_that_of_the_rows_read(steps, monkeypatch, name):
    monkeypatch.setattr(text, "HEAD_BYTES", 100_000)
    monkeypatch.setattr(text, "BLOCK_BYTES", 200_000)
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"y": random.random(ROWS), "p": random.random(ROWS)})
    rows.write_csv("a.csv")
    rows.write_ndjson("a.jsonl")
    Path("a.csv.gz").write_bytes(gzip.compress(Path("a.csv").read_bytes(), 1))
    rows.head(ROWS // 4 if "*" in name else ROWS).write_parquet("a.parquet")
    rows.tail(ROWS * 3 // 4).write_parquet("b.parquet")
    # A filter that keeps next to nothing does not hold the bar back.
    dataset = {"path": name, "where": "y < 0.001"}
    evaluation = {"dataset": "d", "task": "regression", "truth": "y", "prediction": "p"}
    seen = steps({"name": "n", "datasets": {"d": dataset}, "evaluations": {"e": evaluation}})
    reading = [each for each in seen if each.text.startswith("reading")][1:]
    expected = [each.rows / ROWS for each in reading] if "*" not in name else np.arange(1, 9) / 8
    assert len(reading) >= 7
    # gzip reads up to 128 kB ahead, which is a sixth of this small file.
    assert [each.share for each in reading] == pytest.approx(
        expected, abs=0.2 if name.endswith("gz") else 0.02
    )
    later = {each.text: each.share for each in seen[seen.index(reading[-1]) + 1 :]}
    assert later["measuring e"] is later["judging the rules"] is None


def test_the_pass_over_groups_has_a_share_of_its_own(steps):
    pl.DataFrame({"item": np.arange(ROWS) // 2, "ok": np.arange(ROWS) % 2}).write_parquet("a.pq")
    evaluation = {"dataset": "d", "task": "scored", "score": "ok", "item": "item"}
    seen = steps({"name": "n", "datasets": {"d": "a.pq"}, "evaluations": {"e": evaluation}})
    shares = [each.share for each in seen if each.text == "measuring e" and each.share is not None]
    assert (shares[0], shares[-1], shares) == (0, 1, sorted(shares))
    assert len(shares) > 4


def test_the_time_left_follows_the_pace_of_the_step(monkeypatch):
    def left_after(now, *report):
        monkeypatch.setattr(progress.time, "monotonic", lambda: now)
        progress.report(*report)
        return work.step.seconds_left(now)

    with progress.watched() as work:
        assert left_after(100, "reading", 0.25) is None
        assert left_after(110, "reading", 0.5) == 20
        assert (work.step.seconds_left(115), work.step.seconds_left(131)) == (15, None)
        assert left_after(120, "reading", 0.125) is None  # a second pass
        assert left_after(130, "reading", 0.5625) == 10
        assert left_after(140, "measuring") is None


@pytest.mark.parametrize(
    ("step", "end"),
    [
        (Step("reading a.csv", 0.5, 9, 10, (0, 0)), "reading a.csv  #####-----  50%  10 s left"),
        (Step("reading a", 0.01, 9, 10, (0, 0)), "reading a  ----------   1%  16 min left"),
        (Step("reading a.csv", None, 12_000), "reading a.csv, 12,000 rows"),
        (Step("measuring"), "measuring"),
    ],
)
def test_the_line_shows_what_is_known(step, end):
    line = progress_line("churn", Work(["dataset 1 of 2"], step), 65, 10, Screen(80, "ascii"))
    assert line == f"1:05  churn, dataset 1 of 2: {end}"


def test_a_queue_has_a_time_left_once_a_few_jobs_are_done():
    assert Queue(10, 3, started=0).step(20).seconds_left(20) is None
    assert Queue(10, 6, started=0).step(50).seconds_left(50) == 50


def test_the_line_never_wraps():
    work = Work([], Step("reading 予測\x1b" * 9, 0.5, 9, 10, (0, 0)))
    for width in range(2, 130):
        assert 0 < wcswidth(progress_line("churn", work, 65, 10, Screen(width))) < width


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_shown_only_on_a_terminal_and_then_erased(capsys, monkeypatch, terminal):
    shown, echo = threading.Event(), click.echo

    def spy(text, **options):
        echo(text, **options)
        if "rows" in text:
            shown.set()

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(console, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(click, "echo", spy)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with console.progress("churn"):
        progress.report("reading", rows=12_000)
        shown.wait(30 if terminal else 0.05)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.endswith("churn: reading, 12,000 rows\x1b[K\r\x1b[K") if terminal else not err
