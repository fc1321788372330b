"""Reducing one evaluation's batches to its summaries."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation
from metricgate.sources import ROW
from metricgate.summaries import counts, sums
from metricgate.summaries.arrays import Array, Floats, Ints, distinct_rows
from metricgate.summaries.buckets import buckets_of
from metricgate.summaries.ordering.runs import Run, RunWriter
from metricgate.summaries.ordering.sorting import Rows
from metricgate.summaries.ordering.steps import key_of
from metricgate.summaries.ordering.walk import cell_column
from metricgate.summaries.sample import SAMPLE_ROWS, Sampler, furthest
from metricgate.summaries.slices import CellIndex, cell_indexes, key_values
from metricgate.summaries.terms import GROUP_NAME, Ordering, Sum, Terms
from metricgate.system.space import Space

_ROWS_BEFORE_MERGING = 4_000_000
_SUMS_BEFORE_MERGING = 2_000_000

T = TypeVar("T", bound=Sized)


@dataclass(frozen=True)
class Summary:
    """One part of a dataset, but for its orderings, which stay where they were made."""

    cells: list[pl.DataFrame]  # for each cross
    sums: list[sums.Sums]
    counts: dict[str, list[pl.DataFrame]]
    overall_sums: dict[Sum, Floats]
    sample: pl.DataFrame
    first_rows: list[pl.DataFrame]  # for each cross
    furthest: dict[str, pl.DataFrame]


@dataclass(frozen=True)
class Orderings:
    cells: list[pl.DataFrame]  # what the runs' cell numbers stand for
    runs: dict[str, list[Run]]

    def __sizeof__(self) -> int:
        return sum(run.__sizeof__() for runs in self.runs.values() for run in runs)


class Heap(Generic[T]):
    """Parts that are merged whenever they have doubled. Threads may share it."""

    def __init__(self, combine: Callable[[list[T]], T], patience: int) -> None:
        self._combine, self._patience = combine, patience
        self._merged: list[T] = []
        self._fresh: list[T] = []
        self._lock = Lock()

    def add(self, part: T) -> None:
        with self._lock:
            self._fresh.append(part)
            if sum(map(len, self._fresh)) < max(self._patience, sum(map(len, self._merged))):
                return
            parts, self._merged, self._fresh = self._merged + self._fresh, [], []
        merged = self._combine(parts)
        with self._lock:
            self._merged.append(merged)

    def total(self) -> T:
        parts, self._merged, self._fresh = self._merged + self._fresh, [], []
        return self._combine(parts)


class Pile(Heap[pl.DataFrame]):
    """A heap of frames."""

    def __init__(self, merge: Callable[[pl.DataFrame], pl.DataFrame], patience: int) -> None:
        def combine(frames: list[pl.DataFrame]) -> pl.DataFrame:
            if not frames:
                return pl.DataFrame()
            together = pl.concat(frames, how="diagonal", rechunk=True)
            frames.clear()
            return merge(together)

        super().__init__(combine, patience)


class Summariser:
    """Takes an evaluation's batches, in any order and from any number of threads."""

    def __init__(self, evaluation: Evaluation, terms: Terms, space: Space) -> None:
        self._evaluation, self._terms, self._space = evaluation, terms, space
        self._indexes = cell_indexes(evaluation)
        patience = min(300_000, _SUMS_BEFORE_MERGING // (len(terms.sums) + 1))
        self._sums = [Heap(partial(sums.merge, terms, space), patience) for _ in self._indexes]
        self._counts = {
            name: [Pile(counts.merge, _ROWS_BEFORE_MERGING) for _ in self._indexes]
            for name in terms.counts
        }
        self._overall: dict[Sum, list[Floats]] = {term: [] for term in terms.overall_sums}
        self._writers = {name: RunWriter(space) for name in terms.orderings}
        self._sampler = Sampler()
        self._sample = Pile(self._sampler.merge, SAMPLE_ROWS)
        self._first = Sampler(first_rows=True)
        self._first_rows = [Pile(self._first.merge, SAMPLE_ROWS) for _ in self._indexes]
        self._furthest = {name: Pile(furthest, 0) for name in terms.furthest}

    def add(self, batch: pl.DataFrame) -> None:
        terms, weight = self._terms, self._evaluation.weight
        if weight and batch[weight].min() == 0:
            batch = batch.filter(batch[weight] > 0)
        if not batch.height:
            return
        weights = batch[weight].cast(pl.Float64).to_numpy() if weight else None
        buckets = buckets_of(batch, self._evaluation) if terms.with_replicates else None
        frame = terms.row_columns(batch)
        labels = {name for each in terms.counts.values() for name in (each.truth, each.prediction)}
        columns = {column.name: column.to_numpy() for column in frame if column.name not in labels}

        carried: Rows = {} if weights is None else {"weight": weights}
        for cross, index in enumerate(self._indexes):
            groups = group_rows(batch, index)
            summed = sums.summarise(terms, columns, weights, groups, buckets, self._space)
            self._sums[cross].add(summed)
            if terms.serial:
                wanted = {name: columns[name] for name in terms.serial} | {"cell": groups.of_row}
                first = self._first.draw(batch[ROW].to_numpy(), wanted)
                cell = groups.cells.take(first["cell"].to_numpy())
                self._first_rows[cross].add(first.with_columns(cell=cell))
            if terms.counts or terms.orderings:
                cells = groups.cells.astype(np.min_scalar_type(len(index))).take(groups.of_row)
                carried[cell_column(cross)] = cells
                self._count(cross, frame, cells, buckets, weights)
        for term, totals in self._overall.items():
            totals.append(sums.sums_by_level(term, columns, weights, None, 1)[0])
        if terms.sampled:
            sampled = {name: columns[name] for name in terms.sampled} | _only(carried, "weight")
            self._sample.add(self._sampler.draw(batch[ROW].to_numpy(), sampled))
        for name, kept in terms.furthest.items():
            changes = frame.select(*dict.fromkeys([name, *kept]), batch[GROUP_NAME])
            self._furthest[name].add(furthest(changes))
        tags = np.uint8(0) if buckets is None else buckets.astype(np.uint8) * np.uint8(2)
        paired = {name for pair in terms.pairs for name in pair}
        for name, ordering in terms.orderings.items():
            positions = {"row": batch[ROW].to_numpy().view(np.int64)} if name in paired else {}
            self._rank(ordering, columns, tags, carried | positions)

    def finish(self) -> tuple[Summary, Orderings]:
        summary = Summary(
            [index.cells for index in self._indexes],
            [pile.total() for pile in self._sums],
            {name: [pile.total() for pile in piles] for name, piles in self._counts.items()},
            {term: np.sum(totals, axis=0) for term, totals in self._overall.items()},
            self._sample.total(),
            [pile.total() for pile in self._first_rows],
            {name: pile.total() for name, pile in self._furthest.items()},
        )
        runs = {name: writer.runs for name, writer in self._writers.items()}
        return summary, Orderings(summary.cells, runs)

    def _count(
        self,
        cross: int,
        frame: pl.DataFrame,
        cells: Ints,
        buckets: Ints | None,
        weights: Floats | None,
    ) -> None:
        for name, asked in self._terms.counts.items():
            pairs: dict[str, Array | pl.Series] = {
                "cell": cells.astype(np.uint32),
                "truth": frame[asked.truth],
                "prediction": frame[asked.prediction],
            }
            if buckets is not None:
                pairs["bucket"] = buckets.astype(np.uint8)
            if weights is not None and asked.weighted:
                pairs["count"] = weights
                if buckets is not None and asked.of_classes:
                    pairs["square"] = weights * weights
            table = pl.DataFrame(pairs)
            if lists := [each.name for each in table if each.dtype == pl.List]:
                table = table.explode(lists, empty_as_null=False)
            self._counts[name][cross].add(table)

    def _rank(
        self,
        ordering: Ordering,
        columns: Mapping[str, Array],
        tags: Array | np.uint8,
        carried: Rows,
    ) -> None:
        for score, is_positive in ordering.parts:
            rows = {"key": key_of(columns[score]), "tag": tags + columns[is_positive], **carried}
            if ordering.against_rows:
                counted = {"tag": rows["tag"] & np.uint8(254), "weight": np.ones(len(rows["tag"]))}
                self._writers[ordering.name].add(rows | counted)
            if ordering.where:
                kept = np.flatnonzero(columns[ordering.where])
                rows = {name: column.take(kept) for name, column in rows.items()}
            self._writers[ordering.name].add_counted(rows)


def group_rows(batch: pl.DataFrame, index: CellIndex) -> sums.Groups:
    if not index.cross:
        return sums.Groups(np.zeros(batch.height, np.int64), *np.zeros((2, 1), np.int64))
    keys = [key_values(key, batch[key.column]) for key in index.cross]
    of_row, examples = distinct_rows(keys)
    return sums.Groups(of_row, examples, index.numbers([key.gather(examples) for key in keys]))


def _only(rows: Rows, name: str) -> Rows:
    return {name: rows[name]} if name in rows else {}
