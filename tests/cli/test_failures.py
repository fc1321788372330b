"""Whatever stops a run from outside or below must never look like a verdict."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import click
import pytest
from polars.exceptions import PanicException

from metricgate.cli import console

pytestmark = pytest.mark.usefixtures("project")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@pytest.fixture
def break_run(monkeypatch):
    def install(error):
        def run_job(job, **options):
            raise error

        monkeypatch.setattr("metricgate.runner.run_job", run_job)

    return install


@pytest.mark.parametrize(
    "error",
    [
        ZeroDivisionError(),
        PanicException("index out of bounds"),
        KeyboardInterrupt(),
        MemoryError(),
        EOFError(),
        BrokenPipeError(),
        SystemExit(0),
        SystemExit(1),
    ],
    ids=repr,
)
def test_a_crash_exits_4_and_says_so(metricgate, break_run, error):
    break_run(error)
    ended = metricgate("run churn.yaml --junit junit.xml")
    assert (ended.code, ended.out) == (4, "")
    assert ended.err.splitlines()[-1].startswith("error: ")
    assert 'errors="1"' in Path("junit.xml").read_text()


def test_a_traceback_shows_no_secret(metricgate, break_run, monkeypatch):
    secret = "hunter2\\and-more"
    monkeypatch.setenv("FOLDER", secret)
    config = Path("churn.yaml").read_text()
    Path("churn.yaml").write_text(config.replace("scored.csv", '"${env.FOLDER}/scored.csv"'))
    error = KeyError(secret)
    error.__cause__ = OSError(f"cannot open {secret}")
    break_run(error)
    ended = metricgate("run churn.yaml")
    assert "KeyError: '${env.FOLDER}'" in ended.err
    assert "cannot open ${env.FOLDER}" in ended.err
    assert "hunter2" not in ended.err


def test_a_command_on_the_store_shows_no_secret(metricgate, monkeypatch):
    monkeypatch.setenv("PLACE", "hunter2")
    Path("churn.yaml").write_text("store: ${env.PLACE}\n" + Path("churn.yaml").read_text())
    ended = metricgate("history churn.yaml")
    assert "${env.PLACE} holds no run" in ended.err
    assert "hunter2" not in ended.err


# A run that holds a temporary folder, and waits to be stopped.
WAITING = """
import sys, tempfile, time
import metricgate.runner
from metricgate.cli import main

def run_job(job, **options):
    with tempfile.TemporaryDirectory(dir=".") as spill:
        print(spill, flush=True)
        time.sleep(60)

metricgate.runner.run_job = run_job
sys.exit(main())
"""


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_leaves_no_pass(name):
    Path("junit.xml").write_text('<testsuites errors="0"/>')
    command = [sys.executable, "-c", WAITING, "run", "churn.yaml", "--junit", "junit.xml"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        spill = Path(run.stdout.readline().strip())
        assert spill.name and spill.is_dir()
        run.send_signal(getattr(signal, name))
        _, said = run.communicate()
    assert "did not finish" in Path("junit.xml").read_text()
    if name == "SIGTERM":
        assert (run.returncode, said, spill.exists()) == (4, "error: stopped by SIGTERM.\n", False)


@posix
@pytest.mark.parametrize("line", ["--help", "run churn.yaml --junit junit.xml"])
def test_a_closed_pipe_exits_4(line):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "metricgate", *line.split()]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (4, b"error: stopped by a closed pipe.\n")
    assert line == "--help" or 'errors="0"' in Path("junit.xml").read_text()


@posix
def test_output_that_is_cut_off_midway_is_noticed_even_unbuffered():
    script = "from metricgate.cli.console import *\nwith session(): emit('x' * 5_000_000)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", script], **pipes) as writer:
        writer.stdout.read(1)
        writer.stdout.close()
        assert b"BrokenPipeError" in writer.stderr.read()


def test_help_imports_nothing_heavy():
    script = "import sys, metricgate.cli as c; c.main(['--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Exit codes" in printed
    assert not {"polars", "pandera", "numpy", "pydantic"} & set(printed.splitlines()[-1].split())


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
    with console.progress("churn") as update:
        update("scored", 12_000)
        shown.wait(30 if terminal else 0.05)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.endswith("churn: 12,000 rows of scored read\x1b[K\r\x1b[K") if terminal else not err
