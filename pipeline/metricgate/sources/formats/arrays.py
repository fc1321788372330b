"""Columns that are given in memory one by one: NumPy arrays, lists and Series."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.wording import in_prose
from metricgate.sources.failures import cause
from metricgate.sources.formats.arrow import side_by_side
from metricgate.sources.formats.frames import to_polars


def is_array(given: object) -> bool:
    if isinstance(given, list | tuple | range):
        return not (given and isinstance(given[0], Mapping))  # records are no column
    return hasattr(type(given), "__array__") and not hasattr(type(given), "columns")


def from_arrays(arrays: Mapping[Any, Any], label: str) -> pl.DataFrame:
    """Paired by position. A 2-D array is a list column."""
    _refuse_other_order(arrays, label)
    columns = []
    for name, cells in arrays.items():
        if not is_array(cells):
            raise ConfigError(
                f'{label}: "{name}" must be an array, a list or a Series, not '
                f"{type(cells).__name__}."
            )
        try:
            columns.append(_column(cells, label).alias(str(name)))
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            raise ConfigError(f'{label}: "{name}" cannot be a column: {cause(error)}') from None
    if len({len(each) for each in columns}) > 1:
        lengths = in_prose(f'"{each.name}" has {len(each):,}' for each in columns)
        raise ConfigError(f"{label}: the arrays must have the same number of rows, but {lengths}.")
    return side_by_side(columns)


def _is_pandas_series(cells: object) -> bool:
    return type(cells).__module__.startswith("pandas") and hasattr(cells, "index")


def _refuse_other_order(arrays: Mapping[Any, Any], label: str) -> None:
    """pandas would pair such Series by their labels, and scikit-learn by position."""
    indexes = {name: cells.index for name, cells in arrays.items() if _is_pandas_series(cells)}
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        if not index.equals(other) and len(index) == len(other) and index.isin(other).all():
            raise ConfigError(
                f'{label}: "{name}" and "{other_name}" have one index in different orders. To pair '
                "them by index, give a DataFrame of them. By position, give each as .to_numpy()."
            )


def _column(cells: Any, label: str) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    if _is_pandas_series(cells):
        return to_polars(cells.reset_index(drop=True).to_frame("cells"), label).to_series()
    if type(cells).__module__.startswith(("pyarrow", "arro3")):
        return pl.Series(cells)
    if not isinstance(cells, list | tuple | range):
        if np.ma.is_masked(cells):
            return _from_list(cells.tolist())
        cells = np.asarray(cells)
        if cells.ndim not in (1, 2):
            raise ValueError(f"its shape is {cells.shape}, and must be (rows,) or (rows, columns).")
        if cells.shape[1:] == (1,) and cells.dtype.kind == "f":  # a network's one output
            cells = cells[:, 0]
        if cells.dtype.kind in "biuf":
            return pl.Series(cells.astype(cells.dtype.newbyteorder("=")))
        cells = (cells.astype("M8[us]") if cells.dtype.kind == "M" else cells).tolist()
    return _from_list(list(cells))


def _from_list(cells: list[Any]) -> pl.Series:
    """Polars takes a list's type from its first value, and would cut 0.7 to 0 after a 1."""
    if any(
        issubclass(kind, np.generic | np.ndarray | set | tuple) for kind in set(map(type, cells))
    ):
        cells = list(map(_plain, cells))
    if {str, float} <= set(map(type, cells)):  # NaN is how pandas leaves a gap among texts
        cells = [None if each != each else each for each in cells]
    return pl.Series(cells, strict=False)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic | np.ndarray):
        return cell.tolist()
    return list(cell) if isinstance(cell, set | tuple) else cell
