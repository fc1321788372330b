"""The change of an AUC, split by how its rows rank. Slices' own AUCs would not add up to it."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from metricgate.segments.comparison import Comparison, Side
from metricgate.segments.influence import is_auc, row_losses
from metricgate.segments.split import Change, Split, split

Marks = Callable[[pl.DataFrame], list[pl.Series]]


def auc_scale(compared: Comparison, change: Change) -> int | None:
    """1 if the metric is the AUC, and 2 if it is the Gini coefficient."""
    for scale in (1, 2):
        if all(
            is_auc(side.sample.terms)
            and abs(1 - scale * side.losses.mean - whole) < (1e-9 if side.sample.is_whole else 0.01)
            for side, whole in zip(compared.sides, (change.before, change.after), strict=True)
        ):
            return scale
    return None


def auc_splits(
    compared: Comparison, marks: Marks, columns: int, change: Change, scale: int
) -> list[Split]:
    """By each mark: so many are of columns, and the rest of segments.

    A row is one end of each of its pairs, so it does as much to the others' values as to its own.
    """
    before, after = compared.sides
    found = []
    for at, (old, new) in enumerate(
        zip(marks(before.sample.rows), marks(after.sample.rows), strict=True)
    ):
        parts = split(
            _by_cell(before, old, change.before, scale),
            _by_cell(after, new, change.after, scale),
            change,
        )
        slices = parts.slices.with_columns(mix=2 * pl.col("mix"))
        if at >= columns:
            rest = scale * (_loss_without(before, old) - _loss_without(after, new))
            slices = slices.with_columns(within=change.size - rest)
        found.append(replace(parts, slices=slices))
    return found


def _by_cell(side: Side, cells: pl.Series, whole: float, scale: int) -> pl.DataFrame:
    losses = side.losses
    rows = pl.DataFrame({"excess": losses.excess, "share": losses.shares})
    excess, share = pl.col("excess").sum(), pl.col("share").sum()
    return (
        rows.group_by(cells.cast(pl.Int64).alias("slice"))
        .agg(
            value=(whole - scale * excess / share).fill_nan(None), denominator=share, rows=pl.len()
        )
        .sort("slice")
    )


def _loss_without(side: Side, is_inside: pl.Series) -> float:
    rows = side.sample.rows.filter(is_inside == 0)
    return row_losses([replace(side.sample, rows=rows)], "higher")[0].mean
