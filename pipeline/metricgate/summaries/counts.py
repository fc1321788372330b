"""The counts summary: the weight of each truth and prediction that occur together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.errors import ConfigError, DataError
from metricgate.summaries.arrays import Floats, Ints, distinct_rows, group_sums
from metricgate.summaries.buckets import Replicates
from metricgate.summaries.terms import COUNT, IS_LARGEST, PREDICTION, Counts, Level, Named

MAX_CLASSES = 50_000
MAX_CLASS_ROWS = 20_000_000  # classes in each slice, times 65 with intervals
MAX_COUNTS = 50_000_000

_KEYS: dict[Level, list[str]] = {
    "cells": ["slice", "truth", "prediction"],
    "truths": ["slice", "truth"],
    "predictions": ["slice", "prediction"],
}


def merge(counts: pl.DataFrame) -> pl.DataFrame:
    """Add up the rows that agree in every column but `count`. Without it, each row counts 1."""
    keys = counts.drop("count", strict=False)
    numbers, examples = distinct_rows(keys.get_columns())
    if len(examples) > MAX_COUNTS:
        raise DataError(
            f"Slices times pairs of truth and prediction exceed the limit of {MAX_COUNTS:,}. "
            "Is a label or a slice column an id?"
        )
    weights = counts["count"].fill_null(1).to_numpy() if "count" in counts.columns else None
    return keys[examples].with_columns(count=group_sums(numbers, weights, len(examples)))


def classes_seen(
    tables: Sequence[pl.DataFrame], evaluation: str, *, ordered: bool
) -> tuple[str, ...]:
    """Every label in the tables: in the order of their values if all are numbers, else by name."""
    seen = pl.concat(table[side].unique() for table in tables for side in ("truth", "prediction"))
    labels = seen.unique().cast(pl.String).sort()
    if len(labels) > MAX_CLASSES:
        raise DataError(
            f"{evaluation}: there are {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Are the labels ids or measurements? Those suit `clustering` and `regression`."
        )
    numbers = labels.cast(pl.Float64, strict=False)
    if ordered and numbers.has_nulls():
        raise ConfigError(
            f"{evaluation}: a weighted kappa needs to know the order of the classes. "
            "List them in `classes`, from the lowest to the highest."
        )
    return tuple(labels if numbers.has_nulls() else labels.gather(numbers.arg_sort()))


def with_class_positions(counts: pl.DataFrame, classes: Sequence[str]) -> pl.DataFrame:
    labels = pl.col("truth", "prediction")
    if counts.schema["truth"] != pl.Enum(classes):
        labels = labels.cast(pl.String).cast(pl.Enum(classes))
    return counts.with_columns(labels.to_physical().cast(pl.Int32))


@dataclass(frozen=True)
class CountsBySlice:
    columns: dict[str, Floats]
    cells: pl.DataFrame  # slice, truth, prediction, count
    classes: pl.DataFrame | None  # row, label, position, tp, fp, fn, tn


def by_slice(
    asked: Counts,
    counts: pl.DataFrame,
    slice_of_cell: Ints,
    replicates: Replicates,
    classes: Sequence[str],
    noise: str | None,
) -> CountsBySlice:
    """Roll cells up into slices, and give each term's column."""
    table = counts.drop("cell").with_columns(slice=slice_of_cell[counts["cell"].to_numpy()])
    if replicates.slices < len(slice_of_cell):
        table = merge(table)
    columns: dict[str, Floats] = {}
    levels: dict[Level, pl.DataFrame] = {}
    for level in _KEYS if asked.margin_terms else {"cells": None, **asked.tallies}:
        levels[level], by_bucket = _totals(table, level, noise)
        if level in asked.tallies:
            columns |= _tally(asked.tallies[level], levels[level], by_bucket, replicates)
    for name, function in asked.margin_terms.items():
        columns[name] = replicates.held(function(levels["truths"], levels["predictions"]))
    class_table = None
    if asked.class_terms.expressions or asked.each_class:
        class_table = _against_the_rest(table, replicates, classes)
        totals = class_table.group_by("row").agg(**asked.class_terms.expressions).sort("row")
        columns |= {column.name: column.to_numpy() for column in totals.drop("row")}
    return CountsBySlice(columns, levels["cells"], class_table if asked.each_class else None)


def _totals(
    table: pl.DataFrame, level: Level, noise: str | None
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The counts at one level and, with buckets, how much of each lies in each bucket."""
    keys = table.select(_KEYS[level])
    by_bucket = None
    if level == "cells" and "bucket" not in table.columns:
        totals = table
    else:
        numbers, examples = distinct_rows(keys.get_columns())
        counts = group_sums(numbers, table["count"].to_numpy(), len(examples))
        totals = keys[examples].with_columns(count=counts)
        if "bucket" in table.columns:
            by_bucket = table.select("bucket", "count", entry=numbers)
            by_bucket = by_bucket if level == "cells" else merge(by_bucket)
    is_noise = pl.lit(False)
    if noise is not None and level != "truths":
        is_noise = PREDICTION.cast(pl.String) == noise
    return totals.with_columns(is_noise=is_noise), by_bucket


def _tally(
    asked: Named, totals: pl.DataFrame, by_bucket: pl.DataFrame | None, replicates: Replicates
) -> dict[str, Floats]:
    """Sum each expression by slice. Leaving a bucket out changes only the entries that it holds."""
    if any("is_largest" in term.meta.root_names() for term in asked.expressions.values()):
        totals = totals.with_columns(_largest_of_each_prediction(totals))
    whole = totals.select(**asked.expressions).cast(pl.Float64)
    slices = totals["slice"].to_numpy()
    sums = {c.name: group_sums(slices, c.to_numpy(), replicates.slices) for c in whole}
    if by_bucket is None:
        return sums
    entries = by_bucket["entry"].to_numpy()
    reduced = totals[entries].with_columns(COUNT - by_bucket["count"])
    slots = slices[entries] * replicates.per_slice + by_bucket["bucket"].to_numpy() + 1
    for name, term in asked.expressions.items():
        lost = whole[name].to_numpy()[entries] - reduced.select(term).to_series().to_numpy()
        held = replicates.held(sums[name])
        sums[name] = held - group_sums(slots, lost, len(held))
    return sums


def _largest_of_each_prediction(cells: pl.DataFrame) -> pl.Series:
    numbers, examples = distinct_rows([cells["slice"], cells["prediction"]])
    counts, largest = cells["count"].to_numpy(), np.zeros(len(examples))
    np.maximum.at(largest, numbers, counts)
    candidates = np.flatnonzero(counts == largest[numbers])
    # Equal cells are told apart by name, so that replicates do not depend on the order of rows.
    by_name = cells["truth"].gather(candidates).arg_sort().to_numpy()
    examples[numbers[candidates[by_name]]] = candidates[by_name]
    is_largest = np.zeros(cells.height, bool)
    is_largest[examples] = True
    return pl.Series(IS_LARGEST.meta.output_name(), is_largest)


def _against_the_rest(
    table: pl.DataFrame, replicates: Replicates, classes: Sequence[str]
) -> pl.DataFrame:
    """The four counts of each class that a slice has, in each replicate."""
    slices = pl.concat([table["slice"]] * 2)
    positions = pl.concat([table["truth"], table["prediction"]])
    numbers, examples = distinct_rows([slices, positions])
    if len(examples) * replicates.per_slice > MAX_CLASS_ROWS:
        raise DataError(
            f"{len(classes):,} classes in {replicates.slices:,} slices are too many: the limit "
            f"is {MAX_CLASS_ROWS // replicates.per_slice:,} classes over all slices."
        )
    owner = slices.gather(examples).to_numpy()
    bucket = table["bucket"].to_numpy() if "bucket" in table.columns else 0
    as_truth, as_prediction = numbers.reshape(2, -1) * replicates.buckets + bucket
    counts = table["count"].to_numpy()
    hits = counts * (table["truth"] == table["prediction"]).to_numpy()

    def column(slots: Ints, weights: Floats) -> Floats:
        by_bucket = group_sums(slots, weights, len(examples) * replicates.buckets)
        return replicates.of_sum(by_bucket.reshape(len(examples), -1), owner)

    tp, fn = column(as_truth, hits), column(as_truth, counts - hits)
    fp = column(as_prediction, counts - hits)
    row = (owner[:, None] * replicates.per_slice + np.arange(replicates.per_slice)).ravel()
    total = group_sums(row, tp + fn, 0)[row]
    tn = total - tp - fn - fp
    tn[tn < 1e-13 * total] = 0  # what fractional weights leave of an exact zero
    position = positions.gather(examples).to_numpy().repeat(replicates.per_slice)
    label = pl.Series(classes, dtype=pl.String).gather(position)
    return pl.DataFrame(
        {"row": row, "label": label, "position": position, "tp": tp, "fp": fp, "fn": fn, "tn": tn}
    )
