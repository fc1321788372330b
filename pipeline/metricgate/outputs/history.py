"""Stored runs, or a metric's values, over time. The latest comes last, next to the prompt."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from metricgate.core.wording import counted
from metricgate.outputs.blocks import Block, Column, Heading, Table
from metricgate.outputs.text import interval, moment, number, params_text, waiver_text

Row = Mapping[str, Any]

_LATEST = 20
_SUPERSEDED = "* A later run stands for the same params and as_of."


def runs_page(name: str, runs: pl.DataFrame, everything: bool) -> Iterator[Block]:
    def cells(run: Row) -> list[str]:
        rows = f"{run['rows_read']:,}" if run["rows_read"] else ""
        return [params_text(run["params"]), run["status"], rows, (run["data_hash"] or "")[:8]]

    yield Heading(name, counted(runs.height, "run"), level=1)
    columns = [Column("params", "text"), Column("status", "status"), Column("rows")]
    yield _table(runs, [*columns, Column("data", "text")], cells, everything, keys=3, spare=1)


def metric_page(name: str, values: pl.DataFrame, everything: bool) -> Iterator[Block]:
    """A table for each series, in the order of `as_of`."""

    def cells(row: Row) -> list[str]:
        metric, value = row["metric"], row["value"]
        measured = number(value, metric), interval(row["low"], row["high"], metric, value)
        return [row["status"], f"{row['rows']:,}", *measured]

    yield Heading(name, counted(values["version"].n_unique(), "run"), level=1)
    columns = [
        Column("status", "status"),
        Column("rows"),
        Column("value"),
        Column("interval", "aside"),
    ]
    several = [key for key in ("evaluation", "model") if values[key].n_unique() > 1]
    for series in values.partition_by("metric", "params", *several):
        first = series.row(0, named=True)
        about = (*(first[key] for key in several), first["slice"], params_text(first["params"]))
        yield Heading(first["metric"], ", ".join(filter(None, about)))
        yield _table(series, columns, cells, everything)


def _table(
    runs: pl.DataFrame,
    columns: Sequence[Column],
    cells: Callable[[Row], list[str]],
    everything: bool,
    keys: int = 2,
    spare: int = 0,
) -> Table:
    """The cells, after each run's version and `as_of`."""
    shown = (runs if everything else runs.tail(_LATEST)).to_dicts()
    marks: dict[str, str] = {}

    def row(run: Row) -> list[str]:
        needed = map(waiver_text, run["waivers"] or ())
        waived = " ".join(marks.setdefault(text, f"[{len(marks) + 1}]") for text in needed)
        version = f"{'*' * run['superseded']}{run['version']}"
        line = [version, moment(run["as_of"]), *cells(run)]
        line.insert(len(line) - spare, waived)
        return line

    rows: list[Sequence[str] | str] = list(map(row, shown))
    if earlier := runs.height - len(shown):
        rows.insert(0, f"... {earlier:,} earlier; --all lists them")
    notes = [_SUPERSEDED] if any(run["superseded"] for run in shown) else []
    columns = [Column("version"), Column("as of", "text"), *columns]
    columns.insert(len(columns) - spare, Column("waivers", "text"))
    notes += (f"{mark} {text}" for text, mark in marks.items())
    return Table(columns, rows, keys, spare, notes=notes).without_empty_columns()
