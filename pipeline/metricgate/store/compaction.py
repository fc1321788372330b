"""Keeping the tables quick to read: a little with each run, and in full on request."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from metricgate.store import delta
from metricgate.store.catalog import Catalog, abandoned_mark, attempts
from metricgate.store.identity import minted_at

if TYPE_CHECKING:
    from deltalake import DeltaTable

# Every so many commits, files are merged up to so many bytes. Two tiers keep the rewriting small.
MERGES = {200: 4 << 20, 20: 256 << 10}
COMPACT_BYTES = 32 << 20
READER_HOURS = 1  # how long a replaced file stays, for readers that have already listed it


@dataclass(frozen=True)
class Compaction:
    files_before: int
    files_after: int
    abandoned_runs: int  # whose rows were removed, as they never committed
    deleted_files: int


def tidy(name: str, table: DeltaTable) -> None:
    """Merge a table's small files if the commit just made has its turn. Tables take turns apart."""
    turn = table.version() + 4 * list(delta.STORED).index(name)
    size = next((size for period, size in MERGES.items() if turn % period == 0), None)
    if size is None:
        return
    try:
        table.optimize.compact(target_size=size)
        table.create_checkpoint()
    except Exception as error:  # the run is already safe, and a later turn makes up for this one
        logging.getLogger(__name__).debug("The table %s was not merged: %s", name, error)


def compact(location: str, read_catalog: Callable[[], Catalog], grace: timedelta) -> Compaction:
    files_before = _count_files(location)
    abandoned = _abandon(location, read_catalog, grace)
    deleted = sum(_rewrite(location, name, abandoned) for name in delta.STORED)
    return Compaction(files_before, _count_files(location), len(abandoned), deleted)


def _abandon(location: str, read_catalog: Callable[[], Catalog], grace: timedelta) -> list[str]:
    """The ids that have detail rows but no run, marked so that they can never commit.

    Age alone cannot tell a dead writer from a suspended one. A writer that wakes to find its id
    marked stores its rows again under a new id, so no run is ever seen without its rows.
    """
    scans = [delta.scan(delta.load(location, name)).select("run_id") for name in delta.DETAILS]
    cutoff = datetime.now(UTC) - grace
    orphans = [
        run_id
        for run_id in pl.concat(scans).drop_nulls().unique().collect()["run_id"]
        if (minted := minted_at(run_id)) and minted <= cutoff
    ]
    for _ in attempts(location):
        catalog = read_catalog()
        orphans = sorted(set(orphans).difference(catalog.index["run_id"]))
        marks = {abandoned_mark(run_id): 1 for run_id in orphans}
        if not orphans or delta.append_if_unchanged(catalog.table, None, marks):
            break
    return orphans


def _rewrite(location: str, name: str, abandoned: list[str]) -> int:
    """Drop abandoned rows, merge files and delete those no longer needed. Returns how many."""
    listed = ", ".join(f"'{run_id}'" for run_id in abandoned)  # `minted_at` vouched for each
    table = delta.load(location, name)
    steps = [partial(table.optimize.compact, target_size=COMPACT_BYTES)]
    if abandoned and name in delta.DETAILS:
        steps.insert(0, partial(table.delete, f"run_id IN ({listed})"))
    for step in steps:
        for _ in attempts(location):
            if delta.wins(table, step):
                break
    deleted = table.vacuum(READER_HOURS, dry_run=False, enforce_retention_duration=False)
    # A file that no commit lists may be a writer's next one, so it gets Delta's full week.
    deleted += table.vacuum(dry_run=False, full=True)
    table.create_checkpoint()
    table.cleanup_metadata()
    return len(set(deleted))


def _count_files(location: str) -> int:
    return sum(len(delta.load(location, name).file_uris()) for name in delta.STORED)
