"""The counts summary: the weight of each truth and prediction that occur together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.tables import MOST_CONFUSION_CELLS
from metricgate.summaries.arrays import Floats, Ints, distinct_rows, group_sums, sparse_sums
from metricgate.summaries.buckets import BUCKETS, Replicates
from metricgate.summaries.terms import COUNT, IS_LARGEST, PREDICTION, Counts, Level, Named

MAX_CLASSES = 50_000
MAX_COUNTS = 50_000_000

_MARGINS: dict[Level, str] = {"truths": "truth", "predictions": "prediction"}


def merge(counts: pl.DataFrame) -> pl.DataFrame:
    """Add up the rows that agree in all but `count` and `square`. A missing count is 1."""
    return _grouped(counts, [name for name in counts.columns if name not in ("count", "square")])[0]


def _grouped(counts: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, Ints]:
    """The total count for each combination of the keys, and which of those each row went into."""
    numbers, examples = distinct_rows([counts[key] for key in keys])
    if len(examples) > MAX_COUNTS:
        raise DataError(
            f"Slices times pairs of truth and prediction exceed the limit of {MAX_COUNTS:,}. "
            "Is a label or a slice column an id?"
        )
    weights = counts["count"].fill_null(1).to_numpy() if "count" in counts.columns else None
    totals = {"count": group_sums(numbers, weights, len(examples))}
    if "square" in counts.columns:  # of the weights
        totals["square"] = group_sums(numbers, counts["square"].to_numpy(), len(examples))
    return pl.DataFrame({key: counts[key].gather(examples) for key in keys} | totals), numbers


def classes_seen(
    tables: Sequence[pl.DataFrame], evaluation: str, *, ordered: bool
) -> tuple[str, ...]:
    """Every label in the tables."""
    seen = pl.concat(table[side].unique() for table in tables for side in ("truth", "prediction"))
    labels = seen.unique().cast(pl.String)
    if len(labels) > MAX_CLASSES:
        raise DataError(
            f"{evaluation}: there are {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Are the labels ids or measurements? Those suit `clustering` and `regression`."
        )
    if ordered and labels.cast(pl.Float64, strict=False).has_nulls():
        raise ConfigError(
            f"{evaluation}: a weighted kappa needs to know the order of the classes. "
            "List them in `classes`, from the lowest to the highest."
        )
    return in_order(labels)


def in_order(labels: pl.Series) -> tuple[str, ...]:
    """In the order of their values if all are numbers, else by name."""
    labels = labels.sort()
    numbers = labels.cast(pl.Float64, strict=False)
    return tuple(labels if numbers.has_nulls() else labels.gather(numbers.arg_sort()))


def with_class_positions(
    counts: pl.DataFrame, classes: Sequence[str], of_sets: bool
) -> pl.DataFrame:
    labels = pl.col("truth", "prediction")
    if not of_sets and counts.schema["truth"] != pl.Enum(classes):
        labels = labels.cast(pl.String).cast(pl.Enum(classes))
    return counts.with_columns(labels.to_physical().cast(pl.Int32))


def labels_at(positions: pl.Series, classes: Sequence[str]) -> pl.Series:
    """Null past the last class, where sets have their two further entries."""
    return pl.Series(positions.name, [*classes, None, None], pl.String).gather(positions)


@dataclass(frozen=True)
class CountsBySlice:
    shown: pl.DataFrame  # slice, truth, prediction, count
    whole: pl.DataFrame | None  # the same before it is cut, where there is one slice


@dataclass(frozen=True)
class Split:
    """How the counts of a table's entries are spread over buckets."""

    entries: Ints
    buckets: Ints
    counts: Floats

    def into(self, entries: Ints, size: int) -> "Split":
        """The same for coarser entries: one of `size` for each of the present ones."""
        slots = entries.take(self.entries) * BUCKETS + self.buckets
        used, counts = sparse_sums(slots, self.counts, size * BUCKETS)
        return Split(used // BUCKETS, used % BUCKETS, counts)


def rolled_up(
    counts: pl.DataFrame, slice_of_cell: Ints, replicates: Replicates
) -> tuple[pl.DataFrame, Split | None]:
    """The counts of the slices in place of the cells', in the order of the slices."""
    slices = slice_of_cell.astype(np.int32).take(counts["cell"].to_numpy())
    cells, split = counts.drop("cell").with_columns(slice=slices), None
    if replicates.buckets > 1:
        cells, entries = _grouped(cells, ["slice", "truth", "prediction"])
        split = Split(entries, counts["bucket"].to_numpy(), counts["count"].to_numpy())
        split = split.into(np.arange(cells.height), cells.height)
    elif replicates.slices < len(slice_of_cell) or not cells["slice"].is_sorted():
        cells = _grouped(cells, ["slice", "truth", "prediction"])[0]
    return cells, split


def by_slice(
    asked: Counts, cells: pl.DataFrame, split: Split | None, replicates: Replicates
) -> tuple[CountsBySlice, dict[str, Floats]]:
    """What is kept of a slicing's counts, and the column of each term but those over classes."""

    def with_noise(table: pl.DataFrame) -> pl.DataFrame:
        has_noise = asked.noise is not None and "prediction" in table.columns
        return table.with_columns(is_noise=has_noise and PREDICTION.cast(pl.String) == asked.noise)

    columns: dict[str, Floats] = {}
    if "cells" in asked.tallies:
        columns |= _tally(asked.tallies["cells"], with_noise(cells), split, replicates)
    margins = []
    for level, side in _MARGINS.items():
        if level in asked.tallies or asked.margin_terms:
            totals, entries = _grouped(cells, ["slice", side])
            margins += [with_noise(totals)] if asked.margin_terms else []
            if level in asked.tallies:
                by_bucket = split and split.into(entries, totals.height)
                columns |= _tally(asked.tallies[level], with_noise(totals), by_bucket, replicates)
    for name, function in asked.margin_terms.items():
        columns[name] = function(*margins)
    for name, of_cells in asked.cell_terms.items():
        columns[f"{name} 0"], columns[f"{name} 1"] = of_cells(with_noise(cells), split, replicates)
    uncut = cells if replicates.slices == 1 else None
    if cells.height > MOST_CONFUSION_CELLS:
        kept = MOST_CONFUSION_CELLS if replicates.slices == 1 else 0
        cells = cells.top_k(kept, by=["count", "truth", "prediction"]) if kept else cells.clear()
    return CountsBySlice(cells, uncut), columns


def _tally(
    asked: Named, totals: pl.DataFrame, split: Split | None, replicates: Replicates
) -> dict[str, Floats]:
    """Sum each expression by slice. Leaving a bucket out changes only the entries that it holds."""
    used = {name for term in asked.expressions.values() for name in term.meta.root_names()}
    if "is_largest" in used:
        totals = totals.with_columns(_largest_of_each_prediction(totals))

    def values(term: pl.Expr, table: pl.DataFrame) -> Floats:
        return table.lazy().select(term.cast(pl.Float64)).collect().to_series().to_numpy()

    slices, columns = totals["slice"].to_numpy().astype(np.int64), {}
    if split:
        reduced = totals.select(used)[split.entries].with_columns(COUNT - split.counts)
        slots = slices.take(split.entries) * replicates.per_slice + split.buckets + 1
    for name, term in asked.expressions.items():
        whole = values(term, totals)
        columns[name] = replicates.held(group_sums(slices, whole, replicates.slices))
        if split:
            lost = whole.take(split.entries) - values(term, reduced)
            columns[name] -= group_sums(slots, lost, len(columns[name]))
    return columns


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
