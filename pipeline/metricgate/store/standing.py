"""Where each series stands: its runs in the order of the times that they stand for."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import polars as pl

from metricgate.core.tables import RUNS
from metricgate.store import delta, integrity
from metricgate.store.catalog import Catalog, read_index

SERIES = ("name", "params")
_SAID = ("run_id", "version", "as_of", "started_at", "status", "owner", "runbook", "errors")
_OUTLINE = pl.Schema({name: RUNS[name] for name in (*SERIES, *_SAID)})
_AS_OF, _STARTED_AT = pl.col("as_of"), pl.col("started_at")
_MOST_LAG, _INSTANT = timedelta(days=7), timedelta(microseconds=1)


def outlines(location: str) -> pl.DataFrame:
    """The small columns of every run, with `stands_at`. A series' last row is its latest run."""
    with delta.reported(location, "read"):
        receipt = integrity.read_receipt(location)
        table = delta.find(location, "runs")
        if table is None and integrity.was_written(location):
            table = delta.load(location, "runs")
        runs = _OUTLINE.to_frame() if table is None else read_index(location, table, _OUTLINE)
        integrity.refuse_losses(location, receipt, Catalog(table, runs) if table else None)
    placed = runs.sort("version").with_columns(stands_at=_not_ahead())
    return _not_hidden(placed).sort("stands_at", "as_of", "version")


def _not_ahead() -> pl.Expr:
    """A run with a mistyped year must not stay the latest for ever, and hide each later failure."""
    is_ahead = _AS_OF > _STARTED_AT
    # East of Greenwich each night's date may be hours ahead, and must not carry such a run along.
    is_far_ahead = timedelta(days=1) < _AS_OF - _STARTED_AT
    limit = pl.when(is_ahead).then(_STARTED_AT).max().over(*SERIES, is_far_ahead)
    return pl.when(is_ahead).then(pl.min_horizontal(_AS_OF, limit)).otherwise(_AS_OF)


def _not_hidden(runs: pl.DataFrame) -> pl.DataFrame:
    """Nor may a run by hand this afternoon hide tonight's failure, whose date began at midnight."""
    is_dated, stands_at = _AS_OF != _STARTED_AT, pl.col("stands_at")
    dated, by_hand = (
        pl.when(kind).then(stands_at).cum_max().forward_fill().over(SERIES)
        for kind in (is_dated, ~is_dated)
    )
    is_news = is_dated & (stands_at == dated) & pl.col("status").is_in(["fail", "error"])
    moved = pl.when(is_news & (by_hand - stands_at <= _MOST_LAG)).then(by_hand + _INSTANT)
    with_retries = pl.col("moved").max().over(*SERIES, "as_of")
    runs = runs.with_columns(moved=moved)
    return runs.with_columns(stands_at=pl.max_horizontal(stands_at, with_retries)).drop("moved")


def outlines_if_whole(location: str) -> pl.DataFrame:
    """As `outlines`, but a store that has lost one of its other tables is refused too."""
    with delta.reported(location, "read"), ThreadPoolExecutor() as pool:
        tables = pool.map(partial(delta.load, location), delta.DETAILS)
        if (runs := outlines(location)).height:
            list(tables)
        return runs


def of_series(runs: pl.DataFrame, name: str, params: dict[str, str]) -> pl.DataFrame:
    return runs.filter(name=name, params=json.dumps(params, sort_keys=True))
