"""Each class of a table of counts against the rest, for some of the slices at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.summaries.arrays import Array, Floats, Ints, distinct_rows, group_sums
from metricgate.summaries.buckets import BUCKETS, Replicates, unit_grain
from metricgate.summaries.counts import Split, labels_at
from metricgate.summaries.parts import in_parts
from metricgate.summaries.terms import Counts, Named

MAX_CLASS_ROWS = 20_000_000  # classes in each slice, times 65 with intervals
NUMBERS_PER_CLASS = 16  # its four counts, and all that is made on the way to them


@dataclass(frozen=True)
class ByClass:
    """A slicing's counts. Its entries, and those of their split, are in the slices' order."""

    table: pl.DataFrame  # slice, truth, prediction, count
    split: Split | None
    replicates: Replicates
    classes: Sequence[str]
    of_sets: bool

    def between(self, start: int, stop: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """row, label, position, tp, fp, fn and tn; and without replicates, but with the grains.

        Rows count from the first of these slices.
        """
        table, split, replicates = self.table, self.split, self.replicates.between(start, stop)
        if stop - start < self.replicates.slices:
            first, last = table["slice"].search_sorted(pl.Series([start, stop]))
            table = table[first:last].with_columns(pl.col("slice") - start)
            if split:
                kept = slice(*split.entries.searchsorted([first, last]))
                split = Split(split.entries[kept] - first, split.buckets[kept], split.counts[kept])
        return _against_the_rest(table, split, replicates, self.classes, self.of_sets)

    def terms(self, asked: Counts) -> dict[str, Floats]:
        """The columns that aggregate a slice's classes."""
        per_slice = self.replicates.per_slice
        owners = _classes_of_slices(self.table)[1]
        if len(owners) * per_slice > MAX_CLASS_ROWS:
            raise DataError(
                f"{len(self.classes):,} classes in {self.replicates.slices:,} slices are too many: "
                f"the limit is {MAX_CLASS_ROWS // per_slice:,} classes over all slices."
            )
        if not asked.class_terms.expressions:
            return {}
        found = []
        for part in in_parts(np.bincount(owners) * per_slice * NUMBERS_PER_CLASS):
            four, wholes = self.between(*part)
            held = _over_classes(wholes, asked.held_class_terms)
            found.append(_over_classes(four, asked.class_terms) | held)
        return {name: np.concatenate([each.pop(name) for each in found]) for name in [*found[0]]}


def _over_classes(table: pl.DataFrame, asked: Named) -> dict[str, Floats]:
    totals = table.group_by("row").agg(**asked.expressions).sort("row")
    return {column.name: column.to_numpy() for column in totals.drop("row")}


def _classes_of_slices(table: pl.DataFrame) -> tuple[Ints, Ints, Ints]:
    """Number them: that of each entry's truth and then prediction, and each's slice and class."""
    slices = pl.concat([table["slice"]] * 2)
    positions = pl.concat([table["truth"], table["prediction"]])
    numbers, examples = distinct_rows([slices, positions])
    owners = slices.gather(examples).to_numpy().astype(np.int64)
    return numbers, owners, positions.gather(examples).to_numpy()


def _against_the_rest(
    table: pl.DataFrame,
    split: Split | None,
    replicates: Replicates,
    classes: Sequence[str],
    of_sets: bool,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The four counts of each class that a slice has: in each replicate, and once with grains."""
    numbers, owner, position = _classes_of_slices(table)
    sides, counts = numbers.reshape(2, -1), table["count"].to_numpy()
    is_hit = (table["truth"] == table["prediction"]).to_numpy()
    if split:
        sides = sides.take(split.entries, axis=1) * BUCKETS + split.buckets
        counts, is_hit = split.counts, is_hit.take(split.entries)
    (as_truth, as_prediction), hits = sides, counts * is_hit

    found, missed, mistaken = (
        group_sums(slots, weights, len(owner) * replicates.buckets).reshape(len(owner), -1)
        for slots, weights in (
            (as_truth, hits),
            (as_truth, counts - hits),
            (as_prediction, counts - hits),
        )
    )
    tp, fn, fp = (replicates.of_sum(each, owner) for each in (found, missed, mistaken))
    row = (owner[:, None] * replicates.per_slice + np.arange(replicates.per_slice)).ravel()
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
