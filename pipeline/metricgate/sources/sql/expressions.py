"""SQL expressions over one row at a time, for `columns` and `where`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.sources.column_uses import Use


@dataclass(frozen=True)
class Expression:
    place: str
    sql: str  # as written, without comments and with each column in quotes
    inputs: Mapping[str, Use]
    comparisons: Sequence[Sequence[str]]  # the SQL of each one's operands


def parse(text: str, place: str) -> Expression:
    from metricgate.sources.sql.syntax import read  # sqlglot is slow to import

    try:
        return Expression(place, *read(text))
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from None


def evaluate(expression: Expression, inputs: Mapping[str, pl.Series], height: int) -> pl.Series:
    columns = {name: _widened(cells) for name, cells in inputs.items()}
    rows = pl.DataFrame(columns) if columns else pl.DataFrame(height=height)
    if re.search(r"'\d{4}-\d\d-\d\d[T ]\d", expression.sql):  # Polars compares no date with a time
        rows = rows.cast({pl.Date: pl.Datetime})
    with pl.SQLContext(batch=rows) as context:
        result = context.execute(f"SELECT ({expression.sql}) AS result FROM batch").collect()
        if not height:  # the trial on no rows, which finds the config's mistakes
            _check_comparisons(expression, context)
    return result.to_series()


def _check_comparisons(expression: Expression, context: pl.SQLContext[pl.LazyFrame]) -> None:
    """Against a number, Polars takes a time as a count of days or microseconds."""
    for operands in expression.comparisons:
        columns = ", ".join(f"({operand}) AS c{n}" for n, operand in enumerate(operands))
        types = context.execute(f"SELECT {columns} FROM batch").collect_schema().dtypes()
        if any(each.is_temporal() for each in types) and any(each.is_numeric() for each in types):
            raise ConfigError(
                f"{expression.place}: it compares a time with a number. Write a date as"
                " '2025-03-01' and a duration as INTERVAL '30 days'. If a column holds dates such"
                ' as 20250301, make it a time in the dataset\'s "types".'
            )


def _widened(cells: pl.Series) -> pl.Series:
    """Small and unsigned integers would wrap around in arithmetic, and NaN exceed every number."""
    if isinstance(cells.dtype, pl.Array):  # Polars' SQL knows only lists
        return cells.arr.to_list()
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if not cells.dtype.is_integer():
        return cells
    return cells.cast(pl.Int128 if cells.dtype in (pl.UInt64, pl.Int128) else pl.Int64)
