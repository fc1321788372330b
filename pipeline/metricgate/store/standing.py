"""Where each series stands: its runs in the order of the times that they stand for."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl

from metricgate.core.tables import RUNS
from metricgate.store import delta, integrity
from metricgate.store.catalog import Catalog, read_index

SERIES = ("name", "params")
_SAID = ("run_id", "version", "as_of", "started_at", "status", "owner", "runbook", "errors")
_OUTLINE = pl.Schema({name: RUNS[name] for name in (*SERIES, *_SAID)})


def outlines(location: str) -> pl.DataFrame:
    """The small columns of every run, with `stands_at`. A series' last row is its latest run."""
    with delta.reported(location, "read"):
        receipt = integrity.read_receipt(location)
        table = delta.find(location, "runs")
        if table is None and integrity.was_written(location):
            table = delta.load(location, "runs")
        runs = _OUTLINE.to_frame() if table is None else read_index(location, table, _OUTLINE)
        integrity.refuse_losses(location, receipt, Catalog(table, runs) if table else None)
    # A run with a mistyped year must not stay the latest for ever, and hide each later failure.
    as_of, started_at = pl.col("as_of"), pl.col("started_at")
    is_ahead = as_of > started_at
    limit = pl.when(is_ahead).then(started_at).max().over(SERIES)
    stands_at = pl.when(is_ahead).then(pl.min_horizontal(as_of, limit)).otherwise(as_of)
    return runs.with_columns(stands_at=stands_at).sort("stands_at", "as_of", "version")


def outlines_if_whole(location: str) -> pl.DataFrame:
    """As `outlines`, but a store that has lost one of its other tables is refused too."""
    with delta.reported(location, "read"), ThreadPoolExecutor() as pool:
        tables = pool.map(partial(delta.load, location), delta.DETAILS)
        if (runs := outlines(location)).height:
            list(tables)
        return runs


def of_series(runs: pl.DataFrame, name: str, params: dict[str, str]) -> pl.DataFrame:
    return runs.filter(name=name, params=json.dumps(params, sort_keys=True))
