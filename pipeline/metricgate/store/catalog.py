"""The list of committed runs, and what writers need to agree on the next one."""

from __future__ import annotations

import json
import random
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from metricgate.core.errors import StoreError
from metricgate.core.tables import FORMAT_VERSION, RUNS
from metricgate.store import delta

if TYPE_CHECKING:
    from deltalake import DeltaTable

PATIENCE_SECONDS = 300
_SMALL = ("run_id", "name", "version", "as_of", "status", "params", "evaluations", "waivers")
INDEX = pl.Schema({name: RUNS[name] for name in _SMALL})


@dataclass(frozen=True)
class Catalog:
    """The table `runs` at one moment, with its small columns in memory, in order of version."""

    table: DeltaTable
    index: pl.DataFrame

    def holds(self, run_id: str) -> bool:
        return run_id in self.index["run_id"]

    def next_version(self, name: str) -> int:
        # The mark outlives deleted rows, and the rows outlive a copy that drops the log.
        versions = self.index.filter(pl.col("name") == name)["version"]
        marked = self.table.transaction_version(version_mark(name))
        return max(marked or 0, versions[-1] if len(versions) else 0) + 1

    def has_abandoned(self, run_id: str) -> bool:
        return self.table.transaction_version(abandoned_mark(run_id)) is not None


def version_mark(name: str) -> str:
    return f"metricgate/version/{name}"


def abandoned_mark(run_id: str) -> str:
    return f"metricgate/abandoned/{run_id}"


def read_index(location: str, table: DeltaTable, schema: pl.Schema = INDEX) -> pl.DataFrame:
    wanted = pl.selectors.by_name(*schema, "format_version", require_all=False)
    index = delta.scan(table).select(wanted).collect()
    if "format_version" not in index.columns:
        raise StoreError(f"{location}/runs is another program's table. Choose another store.")
    newest = index.select(pl.col("format_version").max()).item() or FORMAT_VERSION
    if newest > FORMAT_VERSION:
        raise StoreError(
            f"{location}: the store has format_version {newest}, and this metricgate knows only "
            f"up to {FORMAT_VERSION}. Upgrade metricgate."
        )
    return delta.as_current(index, schema).sort("version")


def select_series(runs: pl.DataFrame, name: str, params: Mapping[str, str] | None) -> pl.DataFrame:
    """A name's runs, of one series if `params` are given, marked where a rerun replaced them."""
    runs = runs.filter(pl.col("name") == name)
    if params is not None:
        spellings = [text for text in runs["params"].unique() if json.loads(text) == dict(params)]
        runs = runs.filter(pl.col("params").is_in(spellings))
    judged = pl.col("version").filter(pl.col("status") != "error")
    superseded = pl.col("version") < judged.max().over("params", "as_of")
    return runs.with_columns(superseded=superseded.fill_null(False))


def attempts(location: str) -> Iterator[None]:
    """Turns for a commit that other writers may beat, with random and growing pauses between."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.02
    while time.monotonic() < deadline:
        yield
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, 1.0)
    raise StoreError(f"{location}: other writers kept the store busy for {PATIENCE_SECONDS} s.")
