"""A table that a config names beside its datasets, such as one of limits."""

import glob
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Dataset, ReadOptions
from metricgate.core.wording import quote
from metricgate.sources.column_uses import ColumnUse, Use, fold
from metricgate.sources.provenance.inputs import Origin, find_origin
from metricgate.sources.raw_table import RawTable
from metricgate.sources.rows import ROW, stack, unparsed_columns
from metricgate.system.s3 import is_remote

_BATCH_ROWS = 100_000


def read_small_table(
    path: str | Path, uses: Mapping[str, Use], options: ReadOptions | None = None
) -> pl.DataFrame:
    """The named columns of a file, whole. A cell that does not fit is an error."""
    table = open_table(path, options or ReadOptions(), uses)
    conversions = [table.conversion(ColumnUse(name, use)) for name, use in uses.items()]
    batches = list(table.rows(conversions, _BATCH_ROWS))
    if not any(map(len, batches)):
        raise DataError(f"{table.label}: it has a header but no rows.")
    rows = stack(batches)
    for each in conversions:
        if holder := unparsed_columns(rows.columns).get(each.need.column):
            row, text = rows.drop_nulls(holder).select(ROW, holder).row(0)
            raise DataError(
                f"{table.label}: {each.need.name} must be {each.expected}, but {table.locate(row)}"
                f" has {quote(text)}."
            )
    return rows.drop(ROW).rename({each.need.column: each.need.name for each in conversions})


def open_table(path: str | Path, options: ReadOptions, names: Mapping[str, Use]) -> RawTable:
    """A file that no dataset describes."""
    return origin_of(path, options).table({fold(name) for name in names})


def origin_of(path: str | Path, options: ReadOptions) -> Origin:
    pattern = str(path)
    if not is_remote(pattern):
        local = Path(path).absolute()
        pattern = glob.escape(str(local)) if local.exists() else str(local)
    return find_origin(Dataset("", pattern, read=options), "", {})
