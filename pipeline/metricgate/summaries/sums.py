"""The sums summary: weighted sums, maxima and centred products of row columns, by cell and bucket.

A centred product is kept as sums of distances from a pivot near the mean. Those add up like any
other sum once they share a pivot, and a constant column gives exactly zero.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Array, Floats, Ints, group_sums
from metricgate.summaries.buckets import Replicates, unit_grain
from metricgate.summaries.terms import WEIGHT, Sum, Terms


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
) -> pl.DataFrame:
    slots = groups.of_row if buckets is None else groups.of_row * terms.buckets + buckets
    count = len(groups.cells) * terms.buckets
    sums: dict[str, Array] = {
        "cell": groups.cells.repeat(terms.buckets),
        "bucket": np.arange(count) % terms.buckets,
        "rows": group_sums(slots, None, count),
    }
    sums["weight"] = sums["rows"] if weights is None else group_sums(slots, weights, count)
    if weights is not None and buckets is not None:
        sums["squared_weight"] = group_sums(slots, weights * weights, count)
    for term in terms.sums:
        by_level = sums_by_level(term, columns, weights, slots, count)
        sums.update(zip(term.names, by_level.T, strict=True))
    for name in terms.maxima:
        sums[f"max({name})"] = _maxima(columns[name], groups).repeat(terms.buckets)
    distances = {}
    for name in _centred(terms):
        pivots = columns[name][groups.examples]
        distances[name] = columns[name] - pivots.take(groups.of_row)
        sums[f"pivot({name})"] = pivots.repeat(terms.buckets)
        sums[f"offset({name})"] = group_sums(slots, weighted(distances[name], weights), count)
    for a, b in terms.products:
        products = weighted(distances[a] * distances[b], weights)
        sums[f"product({a}, {b})"] = group_sums(slots, products, count)
    frame = pl.DataFrame(sums)
    return frame if buckets is None else frame.filter(sums["rows"] > 0)


def merge(terms: Terms, sums: pl.DataFrame) -> pl.DataFrame:
    """Combine the rows that have the same cell and bucket."""
    shift = {name: pl.col(f"shift({name})") for name in _centred(terms)}
    offset = {name: pl.col(f"offset({name})") for name in shift}
    frame = sums.lazy()
    for name in shift:
        pivot = pl.col(f"pivot({name})")
        distance = (WEIGHT * (pivot - pivot.first()) + offset[name]).sum() / WEIGHT.sum()
        mean = (pivot.first() + distance).over("cell")
        frame = frame.with_columns(mean.alias("mean")).with_columns(
            (pivot - pl.col("mean")).alias(f"shift({name})"), pl.col("mean").alias(f"pivot({name})")
        )
    moved = [offset[name] + WEIGHT * shift[name] for name in shift] + [
        pl.col(f"product({a}, {b})")
        + shift[a] * offset[b]
        + shift[b] * (offset[a] + WEIGHT * shift[a])
        for a, b in terms.products
    ]
    combined = [
        pl.col(name).sum() if _adds_up(name) else pl.col(name).max() for name in sums.columns[2:]
    ]
    grouped = frame.with_columns(moved).group_by("cell", "bucket").agg(combined)
    return grouped.collect(engine="in-memory")


def by_slice(
    terms: Terms, sums: pl.DataFrame, slice_of_cell: Ints, slices: int
) -> tuple[Replicates, dict[str, Floats]]:
    """Roll cells up into slices, and give each term's column."""
    rolled = merge(terms, sums.with_columns(cell=slice_of_cell[sums["cell"].to_numpy()]))
    slots = rolled["cell"].to_numpy(), rolled["bucket"].to_numpy()

    def spread(name: str, empty: float = 0.0) -> Floats:
        table = np.full((slices, terms.buckets), empty)
        table[slots] = rolled[name].to_numpy()
        return table

    weight = spread("weight").sum(axis=1)
    is_weighted = "squared_weight" in rolled.columns
    of_row = spread("squared_weight").sum(axis=1) / weight if is_weighted else np.ones(slices)
    of_unit = np.fmax(unit_grain(spread("weight")), of_row) if terms.has_units else of_row
    replicates = Replicates(spread("rows"), weight, of_row, of_unit)
    columns = {
        name: replicates.of_sum(spread(name)) for name in rolled.columns[2:] if _adds_up(name)
    }
    for name in terms.maxima:
        columns[f"max({name})"] = replicates.held(spread(f"max({name})", -np.inf).max(axis=1))
    for name in terms.grained:
        columns[f"unit_grain({name})"] = replicates.held(unit_grain(spread(name)))
    columns |= {"row_grain": replicates.held(of_row), "unit_grain": replicates.held(of_unit)}
    return replicates, columns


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
