"""Stored runs, or a metric's values, over time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from metricgate.outputs.blocks import Block, Column, Heading, Table
from metricgate.outputs.summary import params_text
from metricgate.outputs.text import counted, interval, moment, number

_LATEST = 20
_SUPERSEDED = "* A later run stands for the same params and as_of."


def runs_page(name: str, runs: pl.DataFrame, everything: bool) -> Iterator[Block]:
    """Oldest first, so that the latest run is next to the prompt."""
    yield Heading(name, counted(runs.height, "run"), level=1)
    columns = [Column("status", "status"), Column("rows"), Column("data", "text")]
    shown = _latest(runs, everything)
    cells = [
        [
            run["status"],
            f"{run['rows_read']:,}" if run["rows_read"] else "",
            (run["data_hash"] or "")[:8],
        ]
        for run in shown
    ]
    yield _table(shown, columns, cells, runs.height)


def metric_page(name: str, values: pl.DataFrame, everything: bool) -> Iterator[Block]:
    yield Heading(name, counted(values["version"].n_unique(), "run"), level=1)
    subject = ["evaluation", "model", "slice", "metric"]
    several = [key for key in subject[:2] if values[key].n_unique() > 1]
    for part in values.partition_by(subject):
        shown = _latest(part.sort("params", "as_of", "version"), everything)
        first, metric = shown[0], shown[0]["metric"]
        yield Heading(metric, ", ".join(first[key] for key in (*several, "slice")))
        columns = [
            Column("status", "status"),
            Column("rows"),
            Column("value"),
            Column("interval", "aside"),
        ]
        cells = [
            [
                row["status"],
                f"{row['rows']:,}",
                number(row["value"], metric),
                interval(row["low"], row["high"], metric),
            ]
            for row in shown
        ]
        yield _table(shown, columns, cells, part.height)


def _latest(rows: pl.DataFrame, everything: bool) -> list[dict[str, Any]]:
    if not everything:
        rows = rows.filter(pl.col("as_of").rank("ordinal") > pl.len().cast(pl.Int64) - _LATEST)
    return rows.to_dicts()


def _table(
    runs: Sequence[Mapping[str, Any]], columns: list[Column], cells: list[list[str]], total: int
) -> Table:
    """The cells, after what identifies each one's run. Columns that stay empty are left out."""
    columns = [Column("version"), Column("as of", "text"), Column("params", "text"), *columns]
    rows = [
        [
            f"{'*' * run['superseded']}{run['version']}",
            moment(run["as_of"]),
            params_text(run["params"]),
            *own,
        ]
        for run, own in zip(runs, cells, strict=True)
    ]
    table = Table(columns, rows, keys=3).without_empty_columns()
    earlier = [f"... {total - len(rows):,} earlier; --all lists them"] * (total > len(rows))
    notes = [_SUPERSEDED] * any(run["superseded"] for run in runs)
    return table._replace(rows=[*earlier, *table.rows], notes=notes)
