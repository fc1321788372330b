"""Merging the summaries of a dataset's parts into the value of every term on every slice."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.work import Pending, Workers
from metricgate.summaries import counts, sums
from metricgate.summaries.arrays import Floats, Ints
from metricgate.summaries.buckets import Replicates
from metricgate.summaries.classes import ByClass
from metricgate.summaries.ordering.bands import (
    TALLIES,
    Layout,
    Walked,
    joint_misranking,
    rank,
)
from metricgate.summaries.ordering.runs import Run
from metricgate.summaries.ordering.shares import Holder
from metricgate.summaries.ordering.thinning import thinned
from metricgate.summaries.ordering.walk import cell_column
from metricgate.summaries.parts import SlicingTerms, in_parts, overlaps
from metricgate.summaries.sample import DRAW, Sampler, furthest
from metricgate.summaries.serial import is_serial
from metricgate.summaries.slices import Rollup, cell_indexes, name_slices
from metricgate.summaries.summariser import Orderings, Summary
from metricgate.summaries.terms import Counts, Sum, Terms
from metricgate.system import heap, interrupts
from metricgate.system.space import Space

MAX_VALUES = 10_000_000


class NoRowsError(DataError):
    """No row was left to summarise."""


@dataclass(frozen=True)
class Totals:
    slices: pl.DataFrame  # slice, slice_keys, slice_values, rows; the overall slice is first
    slicing_sizes: list[int]
    buckets: Ints  # how many hold rows of each slice
    terms: pl.DataFrame  # a column for each term, and a row for each slice
    slicings: list[SlicingTerms]  # the same with replicates
    classes: tuple[str, ...]
    counts: dict[str, list[counts.CountsBySlice]]  # for each slicing
    by_class: dict[str, list[ByClass]]  # the same, where each class is wanted
    drawn: dict[str, pl.DataFrame]
    overall_sums: dict[Sum, Floats]
    sample: pl.DataFrame
    furthest: dict[str, pl.DataFrame]
    space: Space

    def between(self, names: Sequence[str], start: int, stop: int, per_slice: int) -> pl.DataFrame:
        """These terms on some of the slices: for each slice a row, then one per replicate."""
        parts = list(overlaps(self.slicing_sizes, start, stop))
        varying = {
            name: np.concatenate([self.slicings[at].between(name, *own) for at, *own in parts])
            for name in names
            if name in self.slicings[0].replicated
        }
        held = self.terms[start:stop][[name for name in names if name not in varying]]
        if per_slice > 1:
            held = held[np.arange(stop - start).repeat(per_slice)]
        is_replicate = np.tile(np.arange(per_slice) > 0, stop - start)
        return held.hstack(pl.DataFrame(varying | {"is_replicate": is_replicate}))


def totals_of(
    evaluation: Evaluation,
    terms: Terms,
    parts: Sequence[tuple[Summary, Pending[Orderings]]],
    workers: Workers,
    space: Space,
) -> Totals:
    parts = [(summary, runs) for summary, runs in parts if len(summary.sums[0])]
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
    classes = evaluation.classes
    if not classes and any(asked.of_classes for asked in terms.counts.values()):
        firsts = [summary.counts[name][0] for summary in summaries for name in terms.counts]
        ordered = any(asked.ordered for asked in terms.counts.values())
        classes = counts.classes_seen(firsts, evaluation.name, ordered=ordered)
    _refuse_too_many(evaluation, sum(rollup.count for rollup in rollups), len(classes))

    def rolled_up(rollup: Rollup) -> tuple[Replicates, SlicingTerms]:
        own = [
            replace(each, cells=new[rollup.cross].take(each.cells))
            for summary, new in zip(summaries, numbers, strict=True)
            for each in [summary.sums[rollup.cross]]
        ]
        return sums.by_slice(terms, own, rollup.slice_of_cell, rollup.count, space)

    replicates, columns = zip(*map(rolled_up, rollups), strict=True)

    if terms.serial:
        firsts = [together([s.first_rows for s in summaries], at) for at in range(len(indexes))]
        _add_serial(terms, firsts, rollups, replicates, columns)

    counted: dict[str, list[counts.CountsBySlice]] = {}
    by_class: dict[str, list[ByClass]] = {}
    for name, asked in terms.counts.items():
        tables = [together([s.counts[name] for s in summaries], at) for at in range(len(indexes))]
        if len(parts) > 1:
            tables = [counts.merge(table) for table in tables]
        counted[name], by_class[name] = _add_counts(
            asked, tables, classes, rollups, replicates, columns
        )

    cells = [index.cells for index in indexes]
    holders = {
        name: [workers.submit(renumbered, each, name, evaluation, cells) for _, each in parts]
        for name in terms.orderings
    }
    drawn: dict[str, pl.DataFrame] = {}
    for start, stop in in_parts(np.array([each.rows.size * TALLIES for each in replicates])):
        layout = Layout(rollups[start:stop], replicates[start:stop], workers, space)
        drawn = _add_orderings(terms, holders, layout, columns[start:stop]) | drawn

    rows = np.concatenate([each.rows.sum(axis=1) for each in replicates])
    names_of_terms = sorted(columns[0].wholes)  # orderings end in any order
    wholes = {n: np.concatenate([c.wholes.pop(n) for c in columns]) for n in names_of_terms}
    return Totals(
        slices=pl.concat(names).with_columns(rows=rows.astype(np.int64)),
        slicing_sizes=[rollup.count for rollup in rollups],
        buckets=np.concatenate([np.count_nonzero(each.rows, axis=1) for each in replicates]),
        terms=pl.DataFrame(wholes),
        slicings=list(columns),
        classes=classes,
        counts=counted,
        by_class=by_class,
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
        space=space,
    )


def _refuse_too_many(evaluation: Evaluation, slices: int, classes: int) -> None:
    models = evaluation.models
    values = slices * sum(len(each.metrics) + classes * len(each.class_metrics) for each in models)
    if values > MAX_VALUES:
        raise DataError(
            f"{evaluation.name}: {slices:,} slices with {values // slices:,} values each are too "
            f"many: the limit is {MAX_VALUES:,} values. Use fewer slices, metrics or models."
        )


def _add_counts(
    asked: Counts,
    tables: Sequence[pl.DataFrame],
    classes: Sequence[str],
    rollups: Sequence[Rollup],
    replicates: Sequence[Replicates],
    columns: Sequence[SlicingTerms],
) -> tuple[list[counts.CountsBySlice], list[ByClass]]:
    """Add the terms of each cross's table to the slicings' columns, and return what is kept."""
    if asked.of_classes:
        tables = [counts.with_class_positions(table, classes, asked.of_sets) for table in tables]
    counted, by_class = [], []
    for rollup, laid_out, found in zip(rollups, replicates, columns, strict=True):
        rolled = counts.rolled_up(tables[rollup.cross], rollup.slice_of_cell, laid_out)
        each, own = counts.by_slice(asked, *rolled, laid_out)
        counted.append(each)
        found.update(own)
        if asked.class_terms.expressions or asked.each_class:
            of_classes = ByClass(*rolled, laid_out, classes, asked.of_sets)
            found.update(of_classes.terms(asked))
            by_class += [of_classes] * asked.each_class
    return counted, by_class


def _add_serial(
    terms: Terms,
    first_rows: Sequence[pl.DataFrame],
    rollups: Sequence[Rollup],
    replicates: Sequence[Replicates],
    columns: Sequence[SlicingTerms],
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
            found[f"serial({name})"] = serial.astype(np.float64)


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
    columns: Sequence[SlicingTerms],
) -> dict[str, pl.DataFrame]:
    """Add the orderings' terms to each slicing's columns, and return the steps to draw."""

    def added(name: str) -> Walked:
        if layout.is_large:  # what the last one took
            heap.give_back()
        runs = thinned(terms, name, holders[name], layout)
        walked = rank(terms.orderings[name], runs, layout, is_paired=terms.is_paired(name))
        for found, own in zip(columns, walked.columns, strict=True):
            found.update(own)
        return replace(walked, columns=[])

    # While one ordering waits for its slowest band, the next keeps the workers busy.
    pool = ThreadPoolExecutor(1 if layout.is_large else 2)
    try:
        started = {name: pool.submit(added, name) for name in terms.orderings}
        ranked = {name: interrupts.awaited(each) for name, each in started.items()}
    finally:
        # After an error or an interrupt, its threads end only when the workers are shut down.
        pool.shutdown(wait=False, cancel_futures=True)
    for one, other in terms.pairs:
        products = joint_misranking(ranked[one], ranked[other], layout)
        for found, sums_ in zip(columns, products, strict=True):
            for of_class, name in enumerate(("negatives", "positives")):
                found[f"pair({one}, {other}) {name}"] = sums_[:, of_class]
    return {name: each.drawn for name, each in ranked.items() if each.drawn is not None}
