"""Race writers against each other, kill them at random moments, and check what the store holds.

    python benchmarks/durability.py [--processes 8] [--runs 10] [--kills 200]

Each writer is a process that evaluates synthetic predictions, and prints a run's id and version
once it is stored. It exits 1 if a version is skipped or repeated, or a run is lost or partial.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import metricgate
from metricgate.store import digest, open_store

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
COMPACT_SHARE = 0.2  # of a doomed writer's turns, so that kills hit `compact` too
KILL_WITHIN_SECONDS = 0.8

Acknowledged = list[tuple[str, int]]


def write(location: str, runs: int, doomed: bool) -> None:
    generator = np.random.default_rng()
    truth = np.arange(200) % 2

    def evaluate(store: str | None) -> metricgate.Run:
        rows = pl.DataFrame({"y": truth, "p": (truth + 2 * generator.random(truth.size)) / 3})
        return metricgate.run(CONFIG, data={"scored": rows}, store=store)

    evaluate(None)  # imports everything, so that races and kills fall in the work itself
    print("ready", flush=True)
    sys.stdin.readline()
    for _ in range(runs):
        run = evaluate(location)
        sys.stdout.write(f"{run.run_id} {run.version}\n")
        sys.stdout.flush()
        if doomed and generator.random() < COMPACT_SHARE:
            open_store(location).compact(grace=timedelta(0))


def start_writers(location: str, count: int, *options: str) -> list[subprocess.Popen[str]]:
    """Writers that all set off at the same moment."""
    command = [sys.executable, __file__, "--write-to", location, *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen(command, text=True, **pipes) for _ in range(count)]
    for writer in writers:
        require(writer.stdout.readline() == "ready\n", "a writer did not start")
    for writer in writers:
        writer.stdin.close()
    return writers


def acknowledged_by(writer: subprocess.Popen[str]) -> Acknowledged:
    with writer:
        return [(run_id, int(version)) for run_id, version in map(str.split, writer.stdout)]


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
    writers = start_writers(location, processes, "--runs", str(runs))
    acknowledged = [run for writer in writers for run in acknowledged_by(writer)]
    stored = check(location, acknowledged)
    require(stored == len(acknowledged) == processes * runs, f"{stored} runs were stored")
    print(f"{processes} processes x {runs} runs: versions 1 to {stored}, all whole")


def kill(location: str, kills: int) -> None:
    acknowledged: Acknowledged = []
    for done in range(0, kills, 2):  # in pairs, so that one dies while the other writes
        for writer in start_writers(location, min(2, kills - done), "--runs", "9999", "--doomed"):
            time.sleep(random.uniform(0, KILL_WITHIN_SECONDS))
            require(writer.poll() is None, "a writer failed by itself")
            writer.kill()
            acknowledged += acknowledged_by(writer)
    (survivor,) = start_writers(location, 1, "--runs", "1")
    acknowledged += acknowledged_by(survivor)
    require(survivor.returncode == 0, "the run after the kills failed")
    open_store(location).compact(grace=timedelta(0))
    stored = check(location, acknowledged)
    with_rows = pl.read_delta(f"{location}/metrics")["run_id"].n_unique()
    require(with_rows == stored, f"compact left rows of {with_rows - stored} uncommitted runs")
    print(
        f"{kills} kills: {len(acknowledged)} runs acknowledged, none lost; "
        f"{stored} stored, all whole and without a gap"
    )


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {problem}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--write-to", help=argparse.SUPPRESS)
    parser.add_argument("--doomed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write_to:
        write(options.write_to, options.runs, options.doomed)
        return
    with tempfile.TemporaryDirectory() as scratch:
        race(str(Path(scratch, "raced")), options.processes, options.runs)
        kill(str(Path(scratch, "killed")), options.kills)


if __name__ == "__main__":
    main()
