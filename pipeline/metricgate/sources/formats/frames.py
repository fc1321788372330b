"""Polars, pandas and Arrow frames that are given in memory."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.sources.failures import cause, reading
from metricgate.sources.formats.arrow import from_arrow, side_by_side
from metricgate.sources.formats.extensions import unreadable


def to_polars(frame: Any, label: str) -> pl.DataFrame:
    with reading(label):
        if isinstance(frame, pl.DataFrame):
            return frame.clone()
        if isinstance(frame, pl.LazyFrame):
            return frame.collect()  # once, since a second run of it might give other rows
        if type(frame).__module__.startswith("pandas") and hasattr(frame, "columns"):
            return _from_pandas(frame)
        if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
            return from_arrow(frame)
    raise ConfigError(f"{label}: give a Polars, pandas or Arrow frame, not {type(frame).__name__}.")


def _from_pandas(frame: Any) -> pl.DataFrame:
    """A named index counts as columns. Unlike `pl.from_pandas`, this works without pyarrow."""
    columns = [(str(name), cells) for name, cells in frame.items()]
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns += [(str(name), frame.index.get_level_values(name).to_series()) for name in levels]
    return side_by_side([_column_or_stand_in(name, cells) for name, cells in columns])


def _column_or_stand_in(name: str, cells: Any) -> pl.Series:
    try:
        return _column(cells).alias(name)
    except (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        return unreadable(name, len(cells), cause(error))


def _column(cells: Any) -> pl.Series:
    # Periods and intervals, such as `pd.cut` makes, are labelled as pandas prints them.
    kind = getattr(cells.dtype, "categories", cells).dtype.name
    is_label = kind.startswith(("period", "interval"))
    if not is_label:
        # No pyarrow, a mix of types, or a type that pyarrow lacks.
        with suppress(ImportError, TypeError, ValueError, OverflowError, NotImplementedError):
            return _typed_column(cells)
    values = cells.astype(object).where(cells.notna(), None).tolist()
    values = list(map(_as_list, values))
    if not is_label and len(set(map(type, values)) - {type(None)}) == 1:
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _as_list(value: Any) -> Any:
    """An empty NumPy array is one of floats, which Polars would not take beside arrays of text."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple | set | frozenset) else value


def _typed_column(cells: Any) -> pl.Series:
    if hasattr(cells.dtype, "pyarrow_dtype"):
        return from_arrow(cells.to_frame("cells").reset_index(drop=True)).to_series()
    try:
        converted = pl.Series(pl.from_pandas(cells))
    except pl.exceptions.PolarsError as error:
        if getattr(cells.dtype, "tz", None) is None:
            raise TypeError from error
        return _typed_column(cells.dt.tz_convert("UTC"))  # Polars lacks offsets such as +05:30
    if converted.dtype == pl.Object:
        raise TypeError
    return converted
