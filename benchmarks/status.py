"""Time `metricgate status` as a whole process, on a store of 500 series and 50,000 runs.

    python benchmarks/status.py [--series 500] [--days 100] [--repeats 5] [--keep DIR]

The synthetic runs are copies of four real ones, written in bulk. The store is timed twice: as
`compact` leaves it, and in the shape that one append for each run leaves if it is never compacted.
It exits 1 if either takes over 2 s, or gives a wrong status.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import metricgate
from metricgate.core.tables import SCHEMAS
from metricgate.store import delta, open_store
from metricgate.store.compaction import MERGES

GOAL_SECONDS = 2
SHARES = {"pass": 0.9, "warn": 0.06, "fail": 0.03, "error": 0.01}
RULES = [
    {"name": "ranks", "expect": "roc_auc >= 0.7", "for_each": "region", "owner": "credit risk"},
    {"name": "finds", "expect": "recall >= 0.8", "for_each": "region", "severity": "warn"},
]
CONFIG = {
    "name": "template",
    "owner": "platform",
    "runbook": "https://wiki.example.com/models",
    "guards": False,
    "evaluations": {"main": {"task": "binary", "truth": "y", "score": "p", "rules": RULES}},
}
# Between two merges, so many commits pile up.
UNMERGED = min(MERGES) - 1


def templates(location):
    """A real run for each status, each with 20 checks."""
    truth, noise = np.arange(2000) % 2, np.random.default_rng(0).random(2000)
    scores = [0.45 * truth + 0.5 * noise, 0.3 * truth + 0.4 * noise, noise, noise + 1]
    for score in scores:
        rows = pl.DataFrame({"y": truth, "p": score, "region": np.arange(2000) // 200})
        with suppress(metricgate.DataError):
            metricgate.run(CONFIG, {"scored": rows}, store=location)
    runs = [open_store(location).read("template", version) for version in (1, 2, 3, 4)]
    assert [run.status for run in runs] == list(SHARES)
    return runs


def plan(series, days):
    """A row for each run, day by day. Every hundredth series has stopped a week ago."""
    number, day = pl.col("index") % series, pl.col("index") // series
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    as_of = today - pl.duration(days=days - 1 - day + 7 * (number % 100 == 99))
    statuses = np.random.default_rng(1).choice(list(SHARES), series * days, p=[*SHARES.values()])
    return (
        pl.DataFrame({"like": statuses})
        .with_row_index()
        .cast({"index": pl.Int64})
        .select(
            "like",
            run_id=pl.format("20250101T000000-{}", pl.col("index").cast(pl.String).str.zfill(12)),
            name=pl.format("model-{}", number // 10),
            params=pl.lit('{"shop": "') + (number % 10).cast(pl.String) + '"}',
            version=day * 10 + number % 10 + 1,
            as_of=as_of,
            started_at=as_of,
        )
    )


def write_in_bulk(location, runs, planned):
    for name in delta.STORED:
        delta.create(location, name)
        rows = pl.concat(
            getattr(run, name).with_columns(like=pl.lit(run.status)) for run in runs
        ).with_columns(pl.int_range(pl.len()).over("like").alias(delta.POSITION))
        if name == "curves":  # they are most of a store's bytes, and `status` reads none
            rows = rows.filter(pl.col(delta.POSITION) == 0)
        for part in planned.iter_slices(1000):
            own = part.select("like", *(key for key in part.columns if key in SCHEMAS[name]))
            copies = own.join(rows.drop(own.columns[1:]), on="like", maintain_order="left")
            delta.append(delta.load(location, name), copies.select(delta.STORED[name].names()))


def age(location, commits, run):
    """Give each log an entry for each run and its checkpoints, then append the last runs truly."""
    for name in delta.STORED:
        log, first = Path(location, name, "_delta_log"), delta.load(location, name).version() + 1
        marker = json.loads((log / "_last_checkpoint").read_text())
        entry = json.dumps({"commitInfo": {"timestamp": int(time.time() * 1000)}})
        for version in range(first, first + commits):
            (log / f"{version:020}.json").write_text(entry)
        # These entries change no file, so each checkpoint is the same.
        checkpoint = log / f"{marker['version']:020}.checkpoint.parquet"
        for version in range(first, first + commits, min(MERGES)):
            os.link(checkpoint, log / f"{version:020}.checkpoint.parquet")
        (log / "_last_checkpoint").write_text(json.dumps(marker | {"version": version}))
    for _ in range(UNMERGED):
        open_store(location).append(run)


def measure(title, location, expected, repeats):
    command = [sys.executable, "-m", "metricgate", "status", "--store", location, "--json"]
    command += ["--stale-after", "2d", "--report", f"{location}.html"]
    walls, cpus = [], []
    for _ in range(repeats):
        start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        ended = subprocess.run(command, stdout=subprocess.PIPE)
        walls.append(time.perf_counter() - start)
        cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    listed = json.loads(ended.stdout)["series"]
    found = {(each["name"], json.dumps(each["params"]), each["status"]) for each in listed}
    if not expected <= found:
        sys.exit(f"{title}: {len(expected - found)} series have a wrong status.")
    wall, cpu = map(statistics.median, (walls, cpus))
    print(f"| {title} | {len(listed):,} | {wall:.2f} | {cpu:.2f} |", flush=True)
    return wall


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--series", type=int, default=500)
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5, help="times are the median of so many")
    parser.add_argument("--keep", metavar="DIR", help="build the stores in this new folder")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(options.keep or scratch).resolve()
        compacted, aged = str(folder / "compacted"), str(folder / "aged")
        runs, planned = templates(folder / "templates"), plan(options.series, options.days)
        expected = set(planned.tail(options.series).select("name", "params", "like").rows())
        write_in_bulk(compacted, runs, planned)
        for name in delta.STORED:
            delta.load(compacted, name).create_checkpoint()
        shutil.copytree(compacted, aged)
        open_store(compacted).compact()
        print("| Store | Series | Seconds | CPU seconds |\n| --- | ---: | ---: | ---: |")
        seconds = [measure("compacted", compacted, expected, options.repeats)]
        age(aged, planned.height, runs[0])
        seconds.append(measure("never compacted", aged, expected, options.repeats))
    sys.exit(max(seconds) > GOAL_SECONDS)


if __name__ == "__main__":
    main()
