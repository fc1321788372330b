"""Merging the summaries of a dataset's parts into the value of every term on every slice."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.work import Pending, Workers
from metricgate.summaries import counts, sums
from metricgate.summaries.arrays import Floats, Ints
from metricgate.summaries.buckets import Replicates
from metricgate.summaries.ordering.bands import (
    Holder,
    Layout,
    Walked,
    joint_misranking,
    rank,
)
from metricgate.summaries.ordering.runs import Run, Space
from metricgate.summaries.ordering.walk import cell_column
from metricgate.summaries.sample import DRAW, Sampler, furthest
from metricgate.summaries.serial import is_serial
from metricgate.summaries.slices import Rollup, cell_indexes, name_slices
from metricgate.summaries.summariser import Orderings, Summary
from metricgate.summaries.terms import Sum, Terms


class NoRowsError(DataError):
    """No row was left to summarise."""


@dataclass(frozen=True)
class Totals:
    slices: pl.DataFrame  # slice, slice_keys, slice_values, rows; the overall slice is first
    slicing_sizes: list[int]
    buckets: Ints  # how many hold rows of each slice
    terms: pl.DataFrame  # a column for each term; for each slice a row, then one per replicate
    classes: tuple[str, ...]
    counts: dict[str, list[counts.CountsBySlice]]  # for each slicing
    drawn: dict[str, pl.DataFrame]
    overall_sums: dict[Sum, Floats]
    sample: pl.DataFrame
    furthest: dict[str, pl.DataFrame]

    @property
    def per_slice(self) -> int:
        return self.terms.height // self.slices.height


def totals_of(
    evaluation: Evaluation,
    terms: Terms,
    parts: Sequence[tuple[Summary, Pending[Orderings]]],
    workers: Workers,
    space: Space,
) -> Totals:
    parts = [(summary, runs) for summary, runs in parts if summary.sums[0].height]
    if not parts:
        raise NoRowsError(f"{evaluation.name}: no row has a {evaluation.weight} above 0.")
    summaries = [summary for summary, _ in parts]
    indexes = cell_indexes(evaluation)
    # For each part and cross, the number that each of the part's cells has among all parts.
    numbers = [
        [index.numbers(cells.get_columns()) for index, cells in zip(indexes, s.cells, strict=True)]
        for s in summaries
    ]

    def together(frames: Sequence[Sequence[pl.DataFrame]], cross: int) -> pl.DataFrame:
        return pl.concat(
            each[cross].with_columns(
                cell=pl.Series(new[cross], dtype=pl.UInt32).gather(each[cross]["cell"])
            )
            for each, new in zip(frames, numbers, strict=True)
        )

    rollups, names = zip(
        *(name_slices(s, indexes) for s in ((), *evaluation.slicings)), strict=True
    )
    all_sums = [together([s.sums for s in summaries], cross) for cross in range(len(indexes))]
    replicates, columns = zip(
        *(
            sums.by_slice(terms, all_sums[each.cross], each.slice_of_cell, each.count)
            for each in rollups
        ),
        strict=True,
    )

    if terms.serial:
        firsts = [together([s.first_rows for s in summaries], at) for at in range(len(indexes))]
        _add_serial(terms, firsts, rollups, replicates, columns)

    classes = evaluation.classes
    if not classes and any(asked.of_classes for asked in terms.counts.values()):
        firsts = [summary.counts[name][0] for summary in summaries for name in terms.counts]
        ordered = any(asked.ordered for asked in terms.counts.values())
        classes = counts.classes_seen(firsts, evaluation.name, ordered=ordered)
    counted: dict[str, list[counts.CountsBySlice]] = {name: [] for name in terms.counts}
    for name, asked in terms.counts.items():
        tables = [together([s.counts[name] for s in summaries], at) for at in range(len(indexes))]
        if len(parts) > 1:
            tables = [counts.merge(table) for table in tables]
        if asked.of_classes:
            tables = [
                counts.with_class_positions(table, classes, asked.of_sets) for table in tables
            ]
        for rollup, laid_out, found in zip(rollups, replicates, columns, strict=True):
            table = tables[rollup.cross]
            each = counts.by_slice(asked, table, rollup.slice_of_cell, laid_out, classes)
            counted[name].append(each)
            found.update(each.columns)

    cells = [index.cells for index in indexes]
    holders = {
        name: [workers.submit(renumbered, each, name, evaluation, cells) for _, each in parts]
        for name in terms.orderings
    }
    drawn = _add_orderings(terms, holders, Layout(rollups, replicates, workers, space), columns)

    for found, laid_out in zip(columns, replicates, strict=True):
        found["is_replicate"] = np.tile(np.arange(laid_out.per_slice) > 0, laid_out.slices)
    rows = np.concatenate([each.rows for each in replicates])
    by_slice = pl.DataFrame({n: np.concatenate([each[n] for each in columns]) for n in columns[0]})
    return Totals(
        slices=pl.concat(names).with_columns(rows=rows.sum(axis=1).astype(np.int64)),
        slicing_sizes=[rollup.count for rollup in rollups],
        buckets=np.count_nonzero(rows, axis=1),
        terms=terms.with_derived(by_slice),
        classes=classes,
        counts=counted,
        drawn=drawn,
        overall_sums={
            term: np.sum([summary.overall_sums[term] for summary in summaries], axis=0)
            for term in terms.overall_sums
        },
        sample=Sampler().merge(pl.concat(summary.sample for summary in summaries)),
        furthest={
            name: furthest(pl.concat(summary.furthest[name] for summary in summaries))
            for name in terms.furthest
        },
    )


def _add_serial(
    terms: Terms,
    first_rows: Sequence[pl.DataFrame],
    rollups: Sequence[Rollup],
    replicates: Sequence[Replicates],
    columns: Sequence[dict[str, Floats]],
) -> None:
    """The first rows decide. A slice that goes on beyond them is also judged by all of them."""
    first_rows = [Sampler().merge(each).sort(DRAW) for each in first_rows]
    for name in terms.serial:
        overall = False
        for rollup, laid_out, found in zip(rollups, replicates, columns, strict=True):
            rows = first_rows[rollup.cross]
            slices = rollup.slice_of_cell[rows["cell"].to_numpy()]
            goes_on = np.bincount(slices, minlength=rollup.count) < laid_out.rows.sum(axis=1)
            serial = is_serial(rows[name], slices, rollup.count) | (goes_on & overall)
            overall = serial[0] if rollup is rollups[0] else overall
            found[f"serial({name})"] = laid_out.held(serial.astype(np.float64))


def renumbered(
    part: Orderings, name: str, evaluation: Evaluation, cells: Sequence[pl.DataFrame]
) -> list[Run]:
    """A part's runs with the cell numbers that all parts share.

    This happens beside the runs: a part that a cluster had to read again may number cells anew.
    """
    runs = part.runs[name]
    for cross, index in enumerate(cell_indexes(evaluation)):
        if not part.cells[cross].equals(cells[cross]):
            index.numbers(cells[cross].get_columns())
            numbers = index.numbers(part.cells[cross].get_columns())
            narrow, column = numbers.astype(np.min_scalar_type(len(index))), cell_column(cross)
            runs = [
                replace(
                    run, columns={**run.columns, column: narrow[np.asarray(run.columns[column])]}
                )
                for run in runs
            ]
    return runs


def _add_orderings(
    terms: Terms,
    holders: dict[str, list[Holder]],
    layout: Layout,
    columns: Sequence[dict[str, Floats]],
) -> dict[str, pl.DataFrame]:
    """Add the orderings' terms to each slicing's columns, and return the steps to draw."""
    # While one ordering waits for its slowest band, the next keeps the workers busy.
    pool = ThreadPoolExecutor(2)
    try:
        started = {
            name: pool.submit(rank, each, holders[name], layout)
            for name, each in terms.orderings.items()
        }
        ranked = {name: _interruptible(each) for name, each in started.items()}
    finally:
        # After an error or an interrupt, its threads end only when the workers are shut down.
        pool.shutdown(wait=False, cancel_futures=True)
    for at, found in enumerate(columns):
        for each in ranked.values():
            found.update(each.columns[at])
    for one, other in terms.pairs:
        products = joint_misranking(ranked[one], ranked[other], layout)
        for found, sums_, replicates in zip(columns, products, layout.replicates, strict=True):
            for of_class, name in enumerate(("negatives", "positives")):
                found[f"pair({one}, {other}) {name}"] = replicates.held(sums_[:, of_class])
    return {name: each.drawn for name, each in ranked.items() if each.drawn is not None}


def _interruptible(ordering: Future[Walked]) -> Walked:
    """Once Polars is loaded, Ctrl-C does not end a wait that has no timeout."""
    while not ordering.done():
        wait([ordering], timeout=0.2)
    return ordering.result()
