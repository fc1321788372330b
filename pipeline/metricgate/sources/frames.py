"""Polars, pandas and Arrow frames that are given in memory."""

from contextlib import suppress
from typing import Any

import polars as pl

from metricgate.errors import ConfigError, DataError
from metricgate.sources.failures import reading
from metricgate.wording import quote


def to_polars(frame: Any, label: str) -> pl.DataFrame:
    with reading(label):
        if isinstance(frame, pl.DataFrame):
            return frame.clone()
        if isinstance(frame, pl.LazyFrame):
            return frame.collect()  # once, since a second run of it might give other rows
        if type(frame).__module__.startswith("pandas") and hasattr(frame, "columns"):
            return _from_pandas(frame, label)
        if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
            return pl.DataFrame(frame)
    raise ConfigError(f"{label}: give a Polars, pandas or Arrow frame, not {type(frame).__name__}.")


def _from_pandas(frame: Any, label: str) -> pl.DataFrame:
    """A named index counts as columns. Unlike `pl.from_pandas`, this works without pyarrow."""
    columns = [(str(name), cells) for name, cells in frame.items()]
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns += [(str(name), frame.index.get_level_values(name).to_series()) for name in levels]
    names = [name for name, _ in columns]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise DataError(f"{label}: several columns are named {quote(repeated[0])}.")
    return pl.DataFrame([_column(cells).alias(name) for name, cells in columns])


def _column(cells: Any) -> pl.Series:
    with suppress(ImportError, TypeError, ValueError):  # no pyarrow, or a mix of types
        converted = pl.Series(pl.from_pandas(cells))
        if converted.dtype != pl.Object:
            return converted
    values = cells.astype(object).where(cells.notna(), None).tolist()
    if len(set(map(type, values)) - {type(None)}) == 1:
        with suppress(TypeError, ValueError, OverflowError):
            return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
