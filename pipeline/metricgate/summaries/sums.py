"""The sums summary: weighted sums, maxima and centred products of row columns, by cell and bucket.

A centred product is kept as sums of distances from a pivot near the mean. Those add up like any
other sum once they share a pivot, and a constant column gives exactly zero.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

import numpy as np

from metricgate.summaries.arrays import Array, Floats, Ints, distinct_numbers, group_sums
from metricgate.summaries.buckets import Replicates, unit_grain
from metricgate.summaries.parts import SlicingTerms
from metricgate.summaries.shelf import Shelf
from metricgate.summaries.terms import Sum, Terms
from metricgate.system.space import Space


@dataclass(frozen=True)
class Sums:
    """An entry for each cell and bucket that has rows. One column is worked on at a time."""

    cells: Ints
    buckets: Ints
    columns: Shelf

    def __len__(self) -> int:
        return len(self.cells)


@dataclass(frozen=True)
class Groups:
    """A batch's rows, grouped by the cells of one cross."""

    of_row: Ints  # numbered from 0 within the batch
    examples: Ints  # a row of each group
    cells: Ints  # the cell of each group


def weighted(values: Floats | None, weights: Floats | None) -> Floats | None:
    if values is None or weights is None:
        return weights if values is None else values
    return values * weights


def sums_by_level(
    term: Sum, columns: Mapping[str, Array], weights: Floats | None, groups: Ints | None, count: int
) -> Floats:
    """A term's sums, with a row for each group and a column for each level."""
    slots = groups
    if term.by is not None:
        slots = columns[term.by] if groups is None else groups * term.levels + columns[term.by]
    assert slots is not None
    values = weighted(None if term.value is None else columns[term.value], weights)
    return group_sums(slots, values, count * term.levels).reshape(count, term.levels)


def summarise(
    terms: Terms,
    columns: Mapping[str, Array],
    weights: Floats | None,
    groups: Groups,
    buckets: Ints | None,
    space: Space,
) -> Sums:
    slots, used = groups.of_row, np.arange(len(groups.cells))
    if buckets is not None:
        wide = groups.of_row * terms.buckets + buckets
        slots, examples = distinct_numbers(wide, len(groups.cells) * terms.buckets)
        used = wide.take(examples)
    (group, bucket), count, sums = np.divmod(used, terms.buckets), len(used), Shelf(space)
    sums["rows"] = rows = group_sums(slots, None, count)
    sums["weight"] = rows if weights is None else group_sums(slots, weights, count)
    if weights is not None and buckets is not None:
        sums["squared_weight"] = group_sums(slots, weights * weights, count)
    for term in terms.sums:
        by_level = sums_by_level(term, columns, weights, slots, count)
        for name, column in zip(term.names, by_level.T, strict=True):
            sums[name] = column
    for name in terms.maxima:
        sums[f"max({name})"] = _maxima(columns[name], groups).take(group)
    distances = {}
    for name in _centred(terms):
        pivots = columns[name][groups.examples]
        distances[name] = columns[name] - pivots.take(groups.of_row)
        sums[f"pivot({name})"] = pivots.take(group)
        sums[f"offset({name})"] = group_sums(slots, weighted(distances[name], weights), count)
    for a, b in terms.products:
        products = weighted(distances[a] * distances[b], weights)
        sums[f"product({a}, {b})"] = group_sums(slots, products, count)
    return Sums(groups.cells.take(group).astype(np.uint32), bucket.astype(np.uint8), sums)


def merge(terms: Terms, space: Space, parts: Sequence[Sums]) -> Sums:
    """Combine the entries that have the same cell and bucket."""
    if not parts:
        return Sums(np.empty(0, np.uint32), np.empty(0, np.uint8), Shelf(space))
    if len(parts) == 1:
        return parts[0]
    cells, buckets = _keys(parts)
    slots, examples = distinct_numbers(
        cells * terms.buckets + buckets, (int(cells.max()) + 1) * terms.buckets
    )
    merged = Sums(cells.take(examples).astype(np.uint32), buckets.take(examples), Shelf(space))
    for name, column in _combined(terms, parts, cells, slots, len(examples)):
        merged.columns[name] = column if _adds_up(name) else column.take(merged.cells)
    return merged


def by_slice(
    terms: Terms, parts: Sequence[Sums], slice_of_cell: Ints, slices: int, space: Space
) -> tuple[Replicates, SlicingTerms]:
    """Roll cells up into slices, and give each term's column."""
    cells, buckets = _keys(parts)
    owners = slice_of_cell.take(cells)
    rolled = _combined(
        terms, parts, owners, owners * terms.buckets + buckets, slices * terms.buckets
    )
    is_weighted = "squared_weight" in parts[0].columns
    first = {name: each.reshape(slices, -1) for name, each in islice(rolled, 2 + is_weighted)}
    weight = first["weight"].sum(axis=1)
    of_row = first["squared_weight"].sum(axis=1) / weight if is_weighted else np.ones(slices)
    of_unit = np.fmax(unit_grain(first["weight"]), of_row) if terms.has_units else of_row
    replicates = Replicates(first["rows"], weight, of_row, of_unit)
    found = SlicingTerms(slices, replicates.per_slice, space)
    for name, column in chain(first.items(), rolled):
        by_bucket = column.reshape(slices, -1)
        found[name] = replicates.of_sum(by_bucket) if _adds_up(name) else column
        if name in terms.grained:
            found[f"unit_grain({name})"] = unit_grain(by_bucket)
    found.update({"row_grain": of_row, "unit_grain": of_unit})
    return replicates, found


def _keys(parts: Sequence[Sums]) -> tuple[Ints, Ints]:
    cells = np.concatenate([part.cells for part in parts], dtype=np.int64)
    return cells, np.concatenate([part.buckets for part in parts])


def _combined(
    terms: Terms, parts: Sequence[Sums], owners: Ints, slots: Ints, count: int
) -> Iterator[tuple[str, Floats]]:
    """Each column in turn: sums by slot, maxima and pivots by the cell or slice that owns it."""
    size = int(owners.max()) + 1
    moved: dict[str, tuple[str, ...]] = {f"offset({name})": (name,) for name in _centred(terms)}
    moved |= {f"product({a}, {b})": (a, b) for a, b in terms.products}

    def column(name: str) -> Floats:
        pieces = [part.columns[name] for part in parts]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    @cache
    def mean(pivot: str) -> Floats:
        pivots, weights, some = column(pivot), column("weight"), np.zeros(size)
        some[owners] = pivots
        offsets = column(pivot.replace("pivot", "offset", 1))
        distances = weights * (pivots - some.take(owners)) + offsets
        return some + group_sums(owners, distances, size) / group_sums(owners, weights, size)

    def shift(name: str) -> Floats:
        return column(f"pivot({name})") - mean(f"pivot({name})").take(owners)

    def about_the_mean(name: str) -> Floats:
        a, *others = moved[name]
        offset = column(f"offset({a})") + column("weight") * shift(a)
        if not others:
            return offset
        (b,) = others
        return column(name) + shift(a) * column(f"offset({b})") + shift(b) * offset

    @np.errstate(all="ignore")
    def combined(name: str) -> Floats:
        if name.startswith("pivot("):
            return mean(name)
        if name.startswith("max("):
            maxima = np.full(size, np.nan)
            np.fmax.at(maxima, owners, column(name))
            return maxima
        return group_sums(slots, about_the_mean(name) if name in moved else column(name), count)

    return ((name, combined(name)) for name in parts[0].columns)


@np.errstate(invalid="ignore")  # NaN, as of a series without a scale, is handed on
def _maxima(values: Floats, groups: Groups) -> Floats:
    if len(groups.cells) == 1:
        return np.array([values.max()])
    maxima = np.full(len(groups.cells), -np.inf)
    np.maximum.at(maxima, groups.of_row, values)
    return maxima


def _centred(terms: Terms) -> list[str]:
    return list(dict.fromkeys(name for pair in terms.products for name in pair))


def _adds_up(column: str) -> bool:
    return not column.startswith(("max(", "pivot("))
