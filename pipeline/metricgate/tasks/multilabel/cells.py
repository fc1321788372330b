"""What the cells of a multilabel column say about one class: yes or no."""

import polars as pl

from metricgate.core.labels import binary_keys, recode

SEPARATORS = "|;,"  # the usual ones
_FLAGS = {"1": True, "yes": True, "0": False, "no": False}


def flags(cells: pl.Series) -> pl.Series:
    """Null where a cell says neither yes nor no."""
    if cells.dtype == pl.Boolean:
        return cells
    if not cells.dtype.is_numeric():
        return recode(cells, _flags_of_text)
    is_set, is_clear = cells == 1, cells == 0
    is_flag = is_set | is_clear
    return is_set if is_flag.all() else is_set.set(~is_flag, None)


def _flags_of_text(text: pl.Series) -> pl.Series:
    return binary_keys(text).replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
