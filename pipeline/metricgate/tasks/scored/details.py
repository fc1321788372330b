"""What outputs show of a scored evaluation."""

from collections.abc import Iterator

import polars as pl

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Details, Evaluated, drawn_by
from metricgate.outputs.text import number
from metricgate.tasks.shared.movers import mover_tables

_MOST_MOVERS = 3
_ROUND_K = (1, 2, 3, 4, 5, 8, 10, 100)


def _pass_tables(evaluated: Evaluated) -> Iterator[Table]:
    """At some round k, and at the greatest that each model has samples for."""
    curves = evaluated.curves.filter(pl.col("curve").is_in(["pass_at", "pass_all"]))
    is_shown = pl.col("x").is_in(list(map(float, _ROUND_K))) | (pl.col("x") == pl.max("x"))
    curves = curves.filter(is_shown.over("model"))
    ks, rows = curves["x"].unique().sort(), []
    for name in ("pass_at", "pass_all"):
        for model in evaluated.entry["models"]:
            if values := dict(curves.filter(curve=name, model=model).select("x", "y").rows()):
                cells = (number(values[k]) if k in values else "" for k in ks)
                rows.append([name, model * evaluated.several_models, *cells])
    if rows:
        columns = [Column("metric", "text"), Column("model", "text")]
        columns += [Column(f"k={k:.0f}") for k in ks]
        caption = "The chance that one of k samples scores 1, and that all do"
        yield Table(columns, rows, keys=2, caption=caption).without_empty_columns()


def _tables(evaluated: Evaluated) -> Iterator[Table]:
    yield from _pass_tables(evaluated)
    yield from mover_tables(evaluated, "item", _MOST_MOVERS)


DETAILS = Details(
    tables=_tables, sections=drawn_by(f"{__package__}.report"), trivial=lambda _: None
)
