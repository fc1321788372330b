"""A Parquet file's rows in the order of all their columns, in bounded memory.

Polars can spill a sort, but only by a budget for the whole process, and into files that outlive one
that is killed.
"""

from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from metricgate.sources.databases.download import GROUP_ROWS, scan_files
from metricgate.sources.rows import stream
from metricgate.system import interrupts
from metricgate.system.partitions import Held, Spilled, bytes_of, spill, stacked
from metricgate.system.space import Space

_RANGE_BYTES = 24_000_000
_SAMPLES_PER_RANGE = 64


def sort_file(file: Path) -> list[Path]:
    """Files beside it, each with a range of the rows. Its last column numbers them."""
    rows, size, height = scan_files([file]), 0, 0
    for batch in stream(rows, GROUP_ROWS):
        size, height = size + bytes_of(batch), height + batch.height
    if size <= _RANGE_BYTES:
        return [_written(rows.collect(), file, 0)]
    range_rows = max(height * _RANGE_BYTES // size, 1)
    cuts = _cuts(rows, range_rows)
    with closing(Space(0, range_rows)) as space:
        runs = [_run(batch, cuts, space) for batch in stream(rows, range_rows)]
        return [
            _written(stacked([run.band(at, at + 1) for run in runs], space), file, at)
            for at in range(cuts.height + 1)
        ]


def _order(rows: pl.DataFrame | pl.LazyFrame) -> list[pl.Expr]:
    """0.0 and -0.0 are equal but hash apart, so their signs count before the rows' numbers."""
    *columns, (number, _) = rows.collect_schema().items()
    signs = (1 / pl.col(name) < 0 for name, dtype in columns if dtype.is_float())
    return [*(pl.col(name) for name, _ in columns), *signs, pl.col(number)]


def _cuts(rows: pl.LazyFrame, range_rows: int) -> pl.DataFrame:
    """The rows at which ranges start. Their numbers tell equal ones apart, so none is swollen."""
    is_drawn = pl.last().hash() % max(range_rows // _SAMPLES_PER_RANGE, 1) == 0
    sample = rows.filter(is_drawn).sort(_order(rows)).collect(engine="streaming")
    return sample.gather_every(_SAMPLES_PER_RANGE, _SAMPLES_PER_RANGE)


def _run(batch: pl.DataFrame, cuts: pl.DataFrame, space: Space) -> Spilled:
    """A batch, cut into the ranges."""
    interrupts.check()
    both = pl.concat([cuts, batch])
    order = both.select(pl.arg_sort_by(_order(both))).to_series().to_numpy()
    is_cut = order < cuts.height
    starts = np.flatnonzero(is_cut) - np.arange(cuts.height)
    bounds = np.concatenate([[0], starts, [batch.height]])
    return spill([Held(batch.rechunk()[order[~is_cut] - cuts.height], bounds)], space)


def _written(rows: pl.DataFrame, file: Path, number: int) -> Path:
    interrupts.check()
    path = file.with_stem(f"ordered-{number}")
    rows.sort(_order(rows)).write_parquet(path, compression="lz4", row_group_size=GROUP_ROWS)
    return path
