"""Which slice of the reference each slice is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation, Slicing
from metricgate.core.labels import meanings
from metricgate.summaries.arrays import Ints, distinct_rows
from metricgate.summaries.slices import CellIndex, Rollup, cell_indexes, name_slices


@dataclass(frozen=True)
class Pairs:
    """One slicing on both sides."""

    own: Rollup
    reference: Rollup  # it also has an empty slice for each that it lacks
    partners: Ints  # for each own slice
    unmatched: Sequence[str] = ()  # the reference's slices that are no slice's partner


def without_windows(slicing: Slicing) -> Slicing:
    return tuple(key for key in slicing if not key.every)


def indexed(side: Evaluation, parts: Sequence[Sequence[pl.DataFrame]]) -> list[CellIndex]:
    """For each cross, an index with the cells of all these parts."""
    indexes = cell_indexes(side)
    for cells in parts:
        for index, each in zip(indexes, cells, strict=True):
            index.numbers(each.get_columns())
    return indexes


def pair(slicing: Slicing, own: Sequence[CellIndex], reference: Sequence[CellIndex]) -> Pairs:
    """Slices are matched by what their values mean: one file may have 1, and the other 1.0."""
    keys = {key.column: key for index in reference for key in index.cross}
    shared = tuple(keys[key.column] for key in without_windows(slicing))
    (ours, our_names), (theirs, their_names) = (
        name_slices(slicing, own),
        name_slices(shared, reference),
    )
    if not shared:
        return Pairs(ours, theirs, np.zeros(ours.count, np.int64))
    places = [at for at, key in enumerate(slicing) if not key.every]
    values = [
        pl.concat([our_names["slice_values"].list.get(at), their_names["slice_values"].list.get(n)])
        for n, at in enumerate(places)
    ]
    numbers, examples = distinct_rows(list(map(meanings, values)))
    partners, of_theirs = numbers[: ours.count], numbers[ours.count :]
    theirs = replace(theirs, slice_of_cell=of_theirs[theirs.slice_of_cell], count=len(examples))
    unmatched = their_names["slice"].filter(~np.isin(of_theirs, partners))
    return Pairs(ours, theirs, partners, unmatched.to_list())
