"""The calls to deltalake, which is imported on first use.

A table is opened anew for each task. That takes a few milliseconds, and threads share nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl

from metricgate.core.errors import MetricgateError, StoreError
from metricgate.core.tables import RUNS, SCHEMAS, conform
from metricgate.store import content_files
from metricgate.system.delta_rows import snapshot
from metricgate.system.s3 import for_deltalake, is_remote

if TYPE_CHECKING:
    from arro3.core import Table
    from deltalake import DeltaTable

DETAILS = ("metrics", "checks", "confusion", "curves")
POSITION = "position"  # a detail row's place within its run: Delta Lake keeps no row order
STORED = {
    **{name: pl.Schema({**SCHEMAS[name], POSITION: pl.Int64()}) for name in DETAILS},
    "runs": RUNS,
}
# Statistics of other columns would only swell the log, which every command reads.
_PROPERTIES = {"delta.dataSkippingStatsColumns": "run_id"}
_DECORATION = re.compile(r"\x1b\[[0-9;]*m")  # deltalake colours its messages


@contextmanager
def reported(location: str, action: str) -> Iterator[None]:
    """Turn a library's failure into a StoreError. Some of deltalake's are a plain Exception."""
    try:
        yield
    except MetricgateError:
        raise
    except Exception as error:
        cause = " ".join(_DECORATION.sub(" ", str(error)).split())
        raise StoreError(f"{location}: the store could not be {action}: {cause}") from error


def find(location: str, name: str) -> DeltaTable | None:
    from deltalake import DeltaTable
    from deltalake.exceptions import TableNotFoundError

    try:
        return DeltaTable(**for_deltalake(f"{location}/{name}"))
    except TableNotFoundError:
        return None


def load(location: str, name: str) -> DeltaTable:
    table = find(location, name)
    if table is None:
        raise StoreError(f"{location}: the store has lost its table {name}. Restore a backup.")
    return table


def create(location: str, name: str) -> None:
    """Make an empty table, unless it is there or another process makes it first."""
    from deltalake import CommitProperties, DeltaTable

    if content_files.holds_files(f"{location}/{name}"):
        if find(location, name) is None:  # compacting would delete what the log does not list
            raise StoreError(
                f"{location}/{name} holds files but is no Delta table. "
                "Give the store a folder of its own."
            )
        return
    try:
        DeltaTable.create(
            **for_deltalake(f"{location}/{name}"),
            schema=STORED[name],
            configuration=_PROPERTIES,
            commit_properties=CommitProperties(max_commit_retries=0),
        )
    except Exception:
        if find(location, name) is None:
            raise


def scan(table: DeltaTable) -> pl.LazyFrame:
    """Polars' own scan skips files by the log's statistics, but not under an escaped S3 prefix."""
    if is_remote(table.table_uri) and "%" in table.table_uri:
        return snapshot(table).scan()
    return pl.scan_delta(table)


def as_current(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Stored rows in today's schema. Columns and fields added since they were written are null."""
    nested = {name: schema[name] for name in rows.columns if schema.get(name) == pl.List}
    return conform(rows.cast(pl.Schema(nested), strict=False), schema)


def append(table: DeltaTable, rows: pl.DataFrame) -> bool:
    """Add rows after whatever others have added meanwhile. False if others have deleted rows."""
    return _commit(table, rows, retries=1000, marks={})


def append_if_unchanged(
    table: DeltaTable, rows: pl.DataFrame | None, marks: Mapping[str, int]
) -> bool:
    """Add rows and set marks in one commit, unless anyone has committed since `table` was opened.

    A mark is a Delta transaction identifier: a named number that lives in the table's log.
    """
    return _commit(table, rows, retries=0, marks=marks)


def wins(table: DeltaTable, commit: Callable[[], object]) -> bool:
    """False if another writer's commit got in the way. A commit that fails otherwise raises."""
    from deltalake.exceptions import CommitFailedError

    version = table.version()
    try:
        commit()
    except CommitFailedError:
        table.update_incremental()
        if table.version() == version:
            raise
        return False
    return True


def _commit(
    table: DeltaTable, rows: pl.DataFrame | None, retries: int, marks: Mapping[str, int]
) -> bool:
    from deltalake import CommitProperties, PostCommitHookProperties, Transaction, write_deltalake

    transactions = [Transaction(name, number) for name, number in marks.items()]
    options: dict[str, Any] = {
        "commit_properties": CommitProperties(None, retries, transactions),
        # A checkpoint that fails must not fail its commit, so `compaction` writes them afterwards.
        "post_commithook_properties": PostCommitHookProperties(False, False),
    }
    if rows is None:
        return wins(
            table, lambda: table.create_write_transaction([], "append", table.schema(), **options)
        )
    data = _with_delta_types(rows)
    return wins(
        table, lambda: write_deltalake(table, data, mode="append", schema_mode="merge", **options)
    )


def _with_delta_types(rows: pl.DataFrame) -> Table:
    """deltalake cannot merge files that hold Polars' large lists once a struct gains a field."""
    from arro3.core import Table
    from deltalake import Schema

    schema, arrow = Schema.from_arrow(rows.schema).to_arrow(), Table.from_arrow(rows)
    columns = [arrow.column(name).cast(schema.field(name)) for name in schema.names]
    return Table.from_arrays(columns, schema=schema)
