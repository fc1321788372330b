"""The counts summary: the weight of each truth and prediction that occur together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.tables import MOST_CONFUSION_CELLS
from metricgate.summaries.arrays import Array, Floats, Ints, distinct_rows, group_sums, sparse_sums
from metricgate.summaries.buckets import BUCKETS, Replicates, unit_grain
from metricgate.summaries.terms import COUNT, IS_LARGEST, PREDICTION, Counts, Level, Named

MAX_CLASSES = 50_000
MAX_CLASS_ROWS = 20_000_000  # classes in each slice, times 65 with intervals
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
    columns: dict[str, Floats]
    shown: pl.DataFrame  # slice, truth, prediction, count
    whole: pl.DataFrame | None  # the same before it is cut, where there is one slice
    classes: pl.DataFrame | None = None  # row, label, position, tp, fp, fn, tn
    grains: pl.DataFrame | None = None  # the same without replicates, and with the grains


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


def by_slice(
    asked: Counts,
    counts: pl.DataFrame,
    slice_of_cell: Ints,
    replicates: Replicates,
    classes: Sequence[str],
) -> CountsBySlice:
    """Roll cells up into slices, and give each term's column."""
    slices = slice_of_cell.astype(np.int32).take(counts["cell"].to_numpy())
    cells, split = counts.drop("cell").with_columns(slice=slices), None
    is_rolled_up = replicates.slices < len(slice_of_cell)
    if replicates.buckets > 1:
        cells, entries = _grouped(cells, ["slice", "truth", "prediction"])
        split = Split(entries, counts["bucket"].to_numpy(), counts["count"].to_numpy())
        split = split.into(np.arange(cells.height), cells.height) if is_rolled_up else split
    elif is_rolled_up:
        cells = merge(cells)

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
        columns[name] = replicates.held(function(*margins))
    for name, of_cells in asked.cell_terms.items():
        columns[f"{name} 0"], columns[f"{name} 1"] = of_cells(with_noise(cells), split, replicates)
    uncut = cells if replicates.slices == 1 else None
    class_table = wholes = None
    if asked.class_terms.expressions or asked.each_class:
        class_table, wholes = _against_the_rest(cells, split, replicates, classes, asked.of_sets)
        columns |= _over_classes(class_table, asked.class_terms)
        held = _over_classes(wholes, asked.held_class_terms)
        columns |= {name: replicates.held(column) for name, column in held.items()}
    if cells.height > MOST_CONFUSION_CELLS:
        kept = MOST_CONFUSION_CELLS if replicates.slices == 1 else 0
        cells = cells.top_k(kept, by=["count", "truth", "prediction"]) if kept else cells.clear()
    return CountsBySlice(
        columns, cells, uncut, *((class_table, wholes) if asked.each_class else ())
    )


def _over_classes(table: pl.DataFrame, asked: Named) -> dict[str, Floats]:
    totals = table.group_by("row").agg(**asked.expressions).sort("row")
    return {column.name: column.to_numpy() for column in totals.drop("row")}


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


def _against_the_rest(
    table: pl.DataFrame,
    split: Split | None,
    replicates: Replicates,
    classes: Sequence[str],
    of_sets: bool,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The four counts of each class that a slice has: in each replicate, and once with grains."""
    slices = pl.concat([table["slice"]] * 2)
    positions = pl.concat([table["truth"], table["prediction"]])
    numbers, examples = distinct_rows([slices, positions])
    if len(examples) * replicates.per_slice > MAX_CLASS_ROWS:
        raise DataError(
            f"{len(classes):,} classes in {replicates.slices:,} slices are too many: the limit "
            f"is {MAX_CLASS_ROWS // replicates.per_slice:,} classes over all slices."
        )
    owner = slices.gather(examples).to_numpy().astype(np.int64)
    sides, counts = numbers.reshape(2, -1), table["count"].to_numpy()
    is_hit = (table["truth"] == table["prediction"]).to_numpy()
    if split:
        sides = sides.take(split.entries, axis=1) * BUCKETS + split.buckets
        counts, is_hit = split.counts, is_hit.take(split.entries)
    (as_truth, as_prediction), hits = sides, counts * is_hit

    found, missed, mistaken = (
        group_sums(slots, weights, len(examples) * replicates.buckets).reshape(len(examples), -1)
        for slots, weights in (
            (as_truth, hits),
            (as_truth, counts - hits),
            (as_prediction, counts - hits),
        )
    )
    tp, fn, fp = (replicates.of_sum(each, owner) for each in (found, missed, mistaken))
    row = (owner[:, None] * replicates.per_slice + np.arange(replicates.per_slice)).ravel()
    position = positions.gather(examples).to_numpy()
    # Whose rows make up a slice: all classes' where each row has one, else the rows' own entry.
    has_rows = position > len(classes) if of_sets else np.ones(len(position), bool)
    total = group_sums(row, (tp + fn) * has_rows.repeat(replicates.per_slice), 0)[row]
    tn = total - tp - fn - fp
    tn[tn < (1e-10 if of_sets else 1e-13) * total] = 0  # what fractional weights leave of a zero
    position = position.repeat(replicates.per_slice)
    label = labels_at(pl.Series(position), classes)
    if of_sets:
        tp, fp, fn, tn = (each * (position < len(classes)) for each in (tp, fp, fn, tn))
    four = pl.DataFrame(
        {"row": row, "label": label, "position": position, "tp": tp, "fp": fp, "fn": fn, "tn": tn}
    )
    if not split:
        return four, four.clear()
    grains = _grains(table, numbers[: table.height], found + missed, owner, has_rows, replicates)
    return four, four.gather_every(replicates.per_slice).with_columns(**grains)


@np.errstate(invalid="ignore", divide="ignore")
def _grains(
    table: pl.DataFrame,
    truths: Ints,
    by_bucket: Floats,
    owner: Ints,
    has_rows: Array,
    replicates: Replicates,
) -> dict[str, Floats]:
    """What a typical row and unit weigh: in the slice, in each true class, and in its others."""
    row, unit = replicates.row_grain[owner], replicates.unit_grain[owner]
    of_slice = np.zeros((replicates.slices, replicates.buckets))
    np.add.at(of_slice, owner[has_rows], by_bucket[has_rows])
    squares = by_bucket.sum(axis=1)
    if "square" in table.columns:
        squares = group_sums(truths, table["square"].to_numpy(), len(owner))
    sides = {
        "class": (by_bucket, squares),
        "other": (
            of_slice[owner] - by_bucket,
            group_sums(owner, squares * has_rows, 0)[owner] - squares,
        ),
    }
    grains = {"row_grain": row, "unit_grain": unit}
    for side, (weights, square) in sides.items():
        own = square / weights.sum(axis=1)
        grains[f"{side}_row_grain"] = own = np.where(own > 0, own, row)
        grains[f"{side}_unit_grain"] = np.where(unit > row, np.fmax(unit_grain(weights), own), own)
    return grains
