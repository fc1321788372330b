"""Race writers against each other, kill them at random moments, and check what the store holds.

    python benchmarks/durability.py [--processes 8] [--runs 10] [--kills 200]

Each writer is a process that evaluates synthetic predictions, and reports a run's id and version
once it is stored. It exits 1 if a version is skipped or repeated, or a run is lost or partial.
"""

import argparse
import multiprocessing
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import polars as pl

import metricgate
from metricgate.store import digest, open_store
from metricgate.store.catalog import abandoned_mark

NAME = "durability"
CONFIG = {
    "name": NAME,
    "evaluations": {
        "main": {
            "dataset": "scored",
            "task": "binary",
            "truth": "y",
            "score": "p",
            "metrics": ["roc_auc", "recall"],
            "rules": ["roc_auc >= previous.roc_auc - 0.5"],
        }
    },
}
COMPACT_SHARE = 0.1  # of a doomed writer's turns, so that kills hit `compact` too

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["metricgate.api", "deltalake", "pandera.polars"])

Acknowledged = list[tuple[str, int]]


def write(location: str, runs: int, compact_share: float, parent: Connection) -> None:
    generator = np.random.default_rng()
    truth = np.arange(200) % 2
    for _ in range(runs):
        rows = pl.DataFrame({"y": truth, "p": (truth + 2 * generator.random(truth.size)) / 3})
        run = metricgate.run(CONFIG, data={"scored": rows}, store=location)
        parent.send((run.run_id, run.version))
        if generator.random() < compact_share:
            open_store(location).compact(grace=timedelta(0))


def run_writer(location: str, runs: int | None) -> Acknowledged:
    """What a writer acknowledged. Without a number of runs, it writes until it is killed."""
    receiver, sender = PROCESSES.Pipe(duplex=False)
    plan = (runs, 0.0) if runs else (sys.maxsize, COMPACT_SHARE)
    writer = PROCESSES.Process(target=write, args=(location, *plan, sender))
    writer.start()
    started = time.monotonic()
    sender.close()
    if runs is None:
        receiver.poll(None)  # its first run tells how long one takes on this machine
        time.sleep(random.uniform(0, time.monotonic() - started))
        writer.kill()
    acknowledged = []
    with receiver, suppress(EOFError):
        while True:
            acknowledged.append(receiver.recv())
    writer.join()
    require(writer.exitcode == (0 if runs else -signal.SIGKILL), "a writer failed by itself")
    return acknowledged


def run_writers(location: str, count: int, at_once: int, runs: int | None) -> Acknowledged:
    with ThreadPoolExecutor(at_once) as pool:
        return [
            run for each in pool.map(run_writer, [location] * count, [runs] * count) for run in each
        ]


def check(location: str, acknowledged: Acknowledged) -> int:
    """The number of stored runs, all of which are whole."""
    store = open_store(location)
    stored = store.runs(NAME).select("run_id", "version").rows()
    versions = [version for _, version in stored]
    require(versions == list(range(1, len(stored) + 1)), f"the versions are {versions}")
    require(set(acknowledged) <= set(stored), f"lost: {set(acknowledged) - set(stored)}")
    for version in versions:
        run = store.read(NAME, version)
        require(digest(run) == run.record["digest"], f"version {version} is not whole")
    return len(stored)


def race(location: str, processes: int, runs: int) -> None:
    acknowledged = run_writers(location, processes, at_once=processes, runs=runs)
    stored = check(location, acknowledged)
    require(stored == len(acknowledged) == processes * runs, f"{stored} runs were stored")
    print(f"{processes} processes x {runs} runs: versions 1 to {stored}, all whole")


def kill(location: str, kills: int) -> None:
    acknowledged = run_writers(location, kills, at_once=2, runs=None)  # one dies, one writes on
    acknowledged += run_writer(location, runs=1)
    check(location, acknowledged)
    open_store(location).compact(grace=timedelta(0))
    stored = check(location, acknowledged)
    log = Path(location, "runs", "_delta_log").glob("*.json")
    abandoned = sum(commit.read_text().count(abandoned_mark("")) for commit in log)
    with_rows = pl.read_delta(f"{location}/metrics")["run_id"].n_unique()
    require(with_rows == stored, f"compact left rows of {with_rows - stored} uncommitted runs")
    print(
        f"{kills} kills: {len(acknowledged)} runs acknowledged, none lost; "
        f"{stored} stored, all whole and without a gap; {abandoned} half-stored attempts removed"
    )


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {problem}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--kills", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        race(str(Path(scratch, "raced")), options.processes, options.runs)
        kill(str(Path(scratch, "killed")), options.kills)


if __name__ == "__main__":
    main()
