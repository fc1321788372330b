"""The table behind a chart, from a frame of what the chart draws."""

import polars as pl

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.report.parts import Readings
from metricgate.outputs.text import number


def readings_of(points: pl.DataFrame, note: str = "") -> Readings:
    """The columns `x` and `y` place each row on the chart, and the others make the table."""
    shown = points.drop("x", "y")
    columns = [Column(x.name, "number" if x.dtype.is_numeric() else "text") for x in shown]
    rows = list(zip(*map(_texts, shown), strict=True))
    table = Table(columns, rows, notes=[note] if note else []).without_empty_columns()
    return Readings(table, points.select("x", "y").rows())


def _texts(cells: pl.Series) -> list[str]:
    if cells.dtype.is_integer():
        return [f"{each:,}" for each in cells]
    if cells.dtype.is_float():
        return [number(each, cells.name) for each in cells.fill_nan(None)]
    return cells.cast(pl.String).fill_null("").to_list()
