"""Whatever stops a run from outside or below must never look like a verdict."""

import errno
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import polars as pl
import pytest
from polars.exceptions import ComputeError, PanicException

from metricgate import run as run_in_python
from metricgate.core.errors import DataError
from metricgate.sources import Part
from metricgate.sources.failures import reading

pytestmark = pytest.mark.usefixtures("project")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@pytest.fixture
def break_run(monkeypatch):
    def install(error):
        def run_job(job, **options):
            raise error

        monkeypatch.setattr("metricgate.engine.runner.run_job", run_job)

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
import metricgate.engine.runner
from metricgate.cli import main

def run_job(job, **options):
    with tempfile.TemporaryDirectory(dir=".") as spill:
        print(spill, flush=True)
        time.sleep(60)

metricgate.engine.runner.run_job = run_job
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
def test_a_signal_ends_a_run_that_is_stuck_in_a_library():
    deaf = "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]); print(spill"
    script = "import signal" + WAITING.replace("print(spill", deaf).replace("(60)", "(6000)")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, "run", "churn.yaml"], **pipes) as run:
        try:
            spill = Path(run.stdout.readline().strip())
            assert spill.name and spill.is_dir()
            run.terminate()
            _, said = run.communicate(timeout=120)
        finally:
            run.kill()
    assert (run.returncode, said, spill.exists()) == (4, "error: stopped by SIGTERM.\n", False)


def stored_runs():
    return list(Path().glob("**/runs/*.parquet"))


@pytest.fixture
def query(project, monkeypatch):
    """query.yaml, which reads synthetic rows from SQLite. Returns the temporary folder."""
    pytest.importorskip("adbc_driver_sqlite", reason="needs metricgate[sqlite]")
    with closing(sqlite3.connect("scored.db")) as connection:
        connection.executescript(
            "CREATE TABLE t AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c"
            " WHERE n < 30000) SELECT n % 2 AS label, 1.0 / n AS p, 'EU' AS region FROM c"
        )
    dataset = '{connection: "sqlite:///scored.db", query: SELECT * FROM t}'
    Path("query.yaml").write_text(Path("churn.yaml").read_text().replace("scored.csv", dataset))
    (scratch := project / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setenv("TMPDIR", str(scratch))
    return scratch


@pytest.fixture(params=[None, PanicException, DataError])
def hide_signal(request, monkeypatch):
    """Sends a signal in the middle of a scan, where a library swallows it or wraps it."""
    batches = Part.batches

    def install(number):
        def interrupted(*given):
            with suppress(KeyboardInterrupt):
                signal.raise_signal(number)
            if request.param:
                with reading("scored"):
                    raise request.param("unreadable")
            return batches(*given)

        monkeypatch.setattr(Part, "batches", interrupted)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield install
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("command", ["run", "validate"])
@pytest.mark.parametrize(("name", "cause"), [("SIGTERM", "SIGTERM"), ("SIGINT", "an interrupt")])
def test_a_signal_that_a_library_hides_ends_all(
    metricgate, query, hide_signal, command, name, cause
):
    hide_signal(getattr(signal, name))
    ended = metricgate(f"{command} query.yaml missing.yaml")
    assert (ended.code, ended.out, ended.err) == (4, "", f"error: stopped by {cause}.\n")
    assert (stored_runs(), list(query.iterdir())) == ([], [])


def test_ctrl_c_that_a_library_hides_reaches_the_caller(query, hide_signal):
    hide_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as kept:
        run_in_python("query.yaml")
    assert (stored_runs(), list(query.iterdir()), kept.type) == ([], [], KeyboardInterrupt)


def test_sigterm_in_a_callback_of_polars_is_no_refusal(metricgate, monkeypatch):
    def interrupted(*_):
        signal.raise_signal(signal.SIGTERM)

    pl.read_csv("scored.csv").with_columns(tags=[1]).write_parquet("scored.parquet")
    Path("churn.yaml").write_text(Path("churn.yaml").read_text().replace(".csv", ".parquet"))
    monkeypatch.setattr(pl.List, "__init__", interrupted)  # Rust calls it to describe the schema
    ended = metricgate("run churn.yaml")
    assert (ended.code, ended.err, stored_runs()) == (4, "error: stopped by SIGTERM.\n", [])


def test_a_panic_leaves_the_other_configs_their_run(metricgate, break_run):
    break_run(PanicException("index out of bounds"))
    Path("other.yaml").write_text(Path("churn.yaml").read_text())
    ended = metricgate("run churn.yaml other.yaml")
    assert (ended.code, ended.err.count("crashed with PanicException")) == (4, 2)


@posix
@pytest.mark.parametrize("line", ["query.yaml", "large.yaml --keep-inputs"])
def test_a_temporary_folder_without_room_exits_4(query, line):
    rows = pl.read_csv("scored.csv").sample(30_000, with_replacement=True, seed=0)
    rows.with_columns(p=1 / (1 + pl.int_range(pl.len()))).write_csv("large.csv")
    Path("large.yaml").write_text(Path("churn.yaml").read_text().replace("scored.csv", "large.csv"))
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000));"
        "from metricgate.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-B", "-c", script, "run", *line.split()]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, stored_runs(), list(query.iterdir())) == (4, [], [])
    assert f"The temporary folder {query} cannot be written" in ended.stderr


@pytest.mark.parametrize(
    ("error", "code", "cause"),
    [
        (OSError(errno.EDQUOT, "quota"), 4, "set TMPDIR"),
        (ComputeError(f"underlying IO error: full (os error {errno.ENOSPC})"), 4, "set TMPDIR"),
        (PanicException(f"Os {{ code: {errno.EMFILE}, kind: TooManyOpenFiles }}"), 4, "ulimit -n"),
        (MemoryError(), 4, "out of memory"),
        (ComputeError("could not parse `No space left on device`"), 3, "cannot be read"),
        (PermissionError(errno.EACCES, "denied"), 3, "cannot be read"),
    ],
    ids=repr,
)
def test_only_the_datas_faults_are_stored_as_refusals(metricgate, monkeypatch, error, code, cause):
    def fail(*_):
        with reading("scored"):
            raise error

    monkeypatch.setattr(Part, "batches", fail)
    ended = metricgate("run churn.yaml")
    assert (ended.code, len(stored_runs())) == (code, code == 3)
    assert cause in ended.err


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
