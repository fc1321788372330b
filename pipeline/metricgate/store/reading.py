"""Reading one run's rows back, and holding them against their digest."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import polars as pl

from metricgate.core.errors import StoreError
from metricgate.core.tables import SCHEMAS, Run, conform
from metricgate.store import delta
from metricgate.store.digests import digest_columns

_MOST_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class StoredRun(Run):
    is_intact: bool  # whether all of its rows are those that were stored


def read_run(location: str, run_id: str, skipped: Collection[str] = ()) -> StoredRun:
    """The `skipped` columns of `metrics` are checked like the others, but left null."""
    kept: dict[str, list[pl.Series | pl.Expr]] = {table: [] for table in SCHEMAS}
    heights: dict[str, int] = {}

    def column(table: str, name: str) -> pl.Series:
        values = readers[table](name)
        heights[table] = len(values)
        if table != "metrics" or name not in skipped:
            kept[table].append(_compact(values))
        return values

    with delta.reported(location, "read"), ThreadPoolExecutor() as pool:
        readers = dict(
            zip(SCHEMAS, pool.map(partial(_reader, location, run_id), SCHEMAS), strict=True)
        )
        found = digest_columns(column)
    tables = {
        table: conform(pl.DataFrame(height=heights[table]).with_columns(kept[table]), schema)
        for table, schema in SCHEMAS.items()
    }
    return StoredRun(**tables, is_intact=found == tables["runs"]["digest"].item())


def _reader(location: str, run_id: str, table: str) -> Callable[[str], pl.Series]:
    """Gives the run's columns by name. Of many values, one column is read at a time."""
    schema = SCHEMAS[table]
    rows = delta.scan(delta.load(location, table)).filter(run_id=run_id)
    if (
        table != "metrics"
        or (height := rows.select(pl.len()).collect().item()) < _MOST_ROWS_AT_ONCE
    ):
        whole = rows.collect()
        if table == "runs" and whole.height != 1:
            raise StoreError(f"{location}: `runs` has {whole.height} rows for run {run_id}.")
        ordered = whole if table == "runs" else whole.sort(delta.POSITION)
        return delta.as_current(ordered, schema).get_column
    stored = rows.collect_schema()
    counts = rows.select(pl.col(pl.Float64).count()).collect().row(0, named=True)

    def column(name: str) -> pl.Series:
        if name not in stored or counts.get(name) == 0:  # as are most, without intervals
            return pl.Series(name, dtype=schema[name]).clear(height)
        found = rows.select(delta.POSITION, name).collect()
        if not found[delta.POSITION].is_sorted():
            found = found.sort(delta.POSITION)
        return delta.as_current(found, pl.Schema({name: schema[name]})).to_series()

    return column


def _compact(values: pl.Series) -> pl.Series | pl.Expr:
    """Most columns are empty or hold one text, and a literal takes no memory."""
    if len(values) >= _MOST_ROWS_AT_ONCE and (
        not values.count() or (values.dtype == pl.String and values.eq_missing(values[0]).all())
    ):
        return pl.lit(values[0], values.dtype).alias(values.name)
    return values.rechunk()
