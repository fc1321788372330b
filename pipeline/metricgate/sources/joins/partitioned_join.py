"""Finding each row's match in a side that does not fit in memory, before the rows are read.

That side's rows and the joining side's keys are partitioned by the keys' hashes. A few partitions
at a time are then indexed and asked. The answers go into buckets by the row that asked, so that a
pass takes them up in the order of its own rows, and gives the very batches that a held side would.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.core.work import Workers
from metricgate.sources.derived_rows import KEPT, Portion
from metricgate.sources.joins.held_side import FEWEST_ROWS
from metricgate.sources.joins.key_index import (
    Index,
    build_index,
    hashes_of,
    keyed,
    unpadded,
    without_repeats,
)
from metricgate.sources.joins.keys import KEYS
from metricgate.sources.joins.large_side import ASKER, HOLDER, PADDED, Answers, LargeSide
from metricgate.sources.joins.lookups import Lookup
from metricgate.sources.joins.matches import SAMPLE_ROWS, Spelling
from metricgate.sources.joins.tally import EXAMPLES, EXCUSED, USED, KeyFaults, Tally, Usage
from metricgate.sources.rows import KEY_ROWS, ROW, resize
from metricgate.system import interrupts, progress
from metricgate.system.partitions import (
    PARTITIONS,
    Partitioned,
    check_hashing,
    partitioned,
    spans,
    stacked,
)
from metricgate.system.space import Space

_Blocks: TypeAlias = list[Partitioned]


@dataclass(frozen=True)
class _Work:
    """What each task of one join is told."""

    lookup: Lookup
    batch_rows: int
    partitions: int
    bands: int
    scratch: Space  # for the partitions, which are done with once the answers are made
    space: Space

    def numbers(self, rows: pl.DataFrame) -> NDArray[np.int64]:
        """Keys that differ only by zeros must meet, where that is a fault."""
        keys = rows.select(KEYS)
        hashes = hashes_of(unpadded(keys) if self.lookup.doubts_zeros else keys, 0)
        return (hashes >> 32).astype(np.int64) * self.partitions >> 32

    def in_bands(self, blocks: _Blocks) -> list[_Blocks]:
        bounds = (self.partitions * at // self.bands for at in range(self.bands + 1))
        return _cut(blocks, bounds)


@dataclass(frozen=True)
class _Read:
    """What one part of the joined side held."""

    tally: Tally
    faults: KeyFaults
    keeps_zeros: bool
    hashed_by: str


def join_in_partitions(
    lookup: Lookup,
    ours: Sequence[Portion],
    theirs: Sequence[Portion],
    workers: Workers,
    space: Space,
    batch_rows: int = KEY_ROWS,
    partitions: int = PARTITIONS,
) -> LargeSide:
    label, bands = lookup.plan.label, min(max(len(ours), len(theirs)), partitions)
    batch_rows = min(batch_rows, 2 * space.range_rows)
    with closing(Space(space.memory, space.range_rows)) as scratch:
        work = _Work(lookup, batch_rows, partitions, bands, scratch, space)
        spooled = [each.sent(workers, partial(_partition_theirs, work)) for each in theirs]
        reads: list[_Read] = workers.gather([workers.item(each, 0) for each in spooled])
        faults = sum((each.faults for each in reads), KeyFaults())
        if faults.missing:
            raise lookup.refusal(faults, lookup.plan)
        asked = [each.sent(workers, partial(_partition_ours, work)) for each in ours]
        starts, hashed_by = zip(*workers.gather([workers.item(a, 0) for a in asked]), strict=True)
        check_hashing([*hashed_by, *(each.hashed_by for each in reads)])
        sides = (
            workers.exchange([workers.item(each, 1) for each in side], bands)
            for side in (spooled, asked)
        )
        answered = [
            workers.submit(partial(_answer, work, starts), *band)
            for band in zip(*sides, strict=True)
        ]
        found = workers.gather([workers.item(each, 0) for each in answered], f"joining {label}")
    if (faults := sum((each for each, _ in found), faults)).repeated:
        raise lookup.refusal(faults, lookup.plan)
    before = accumulate((each.faults.rows for each in reads), initial=0)
    samples = [workers.item(s, 2) for s, n in zip(spooled, before, strict=False) if n < SAMPLE_ROWS]
    spelling = workers.submit(_spelling, any(each.keeps_zeros for each in reads), *samples)
    shares = workers.exchange([workers.item(each, 1) for each in answered], len(ours))
    answers = [workers.submit(_gathered, spelling, share) for share in shares]
    tallies, usage = [each.tally for each in reads], sum((each for _, each in found), Usage())
    parts = [each.rows for each in ours]
    return LargeSide(ours[0].plan.label, space, tallies, usage, parts, starts, answers)


def faults_of(frames: Iterable[pl.DataFrame], lookup: Lookup, space: Space) -> KeyFaults:
    """Of any rows with KEYS and ROW."""
    work = _Work(lookup, KEY_ROWS, PARTITIONS, 1, space, space)
    blocks, faults = _partition(work, frames)
    found = (each for each, _ in _indexes(work, blocks) if isinstance(each, KeyFaults))
    return sum(found, faults)


def _partition_theirs(work: _Work, other: Portion) -> tuple[_Read, list[_Blocks], pl.DataFrame]:
    lookup, tally, keeps_zeros = work.lookup, Tally(), False
    sample = lookup.no_rows().select(KEYS)

    def noted(rows: pl.DataFrame) -> pl.DataFrame:
        nonlocal sample, keeps_zeros
        if sample.height < SAMPLE_ROWS:
            sample = pl.concat([sample, rows.select(KEYS)]).head(SAMPLE_ROWS)
        keeps_zeros = keeps_zeros or lookup.keeps_zeros(rows.select(KEYS))
        return rows

    frames = map(lookup.their_rows, other.batches(work.batch_rows, tally))
    blocks, faults = _partition(work, resize(map(noted, frames), work.batch_rows))
    return _Read(tally, faults, keeps_zeros, pl.__version__), work.in_bands(blocks), sample


def _partition(work: _Work, frames: Iterable[pl.DataFrame]) -> tuple[_Blocks, KeyFaults]:
    blocks, faults = [], KeyFaults()
    for rows, found in map(keyed, chain([work.lookup.no_rows()], frames)):
        interrupts.check()
        numbers = work.numbers(rows)
        largest = np.bincount(numbers, minlength=1).max()
        if largest > 2 * rows.height // work.partitions + 100:  # only repeats can do that
            rows, surplus = _thinned(rows, work.lookup.join.if_repeated)
            numbers, found = work.numbers(rows), replace(found, repeated=surplus)
        blocks.append(partitioned(rows, numbers, work.partitions, work.scratch))
        faults += found
    return blocks, faults


def _thinned(rows: pl.DataFrame, if_repeated: str | None) -> tuple[pl.DataFrame, int]:
    """So that a common key does not swell its partition. With how many faulty rows went."""
    if if_repeated:
        return without_repeats(rows, if_repeated), 0
    kept = rows.filter(pl.int_range(pl.len()).over(pl.struct(KEYS)) < EXAMPLES)
    return kept, rows.height - kept.height


def _partition_ours(work: _Work, own: Portion) -> tuple[tuple[list[int], str], list[_Blocks]]:
    """With the ROW at which each bucket of answers starts."""
    lookup, holders, starts, blocks = work.lookup, len(work.lookup.holders), [], []
    # A pass holds a bucket of each lookup at once.
    bucket_keys = max(work.batch_rows // (4 * len(own.plan.lookups)), FEWEST_ROWS)
    for batch in resize(own.asking(lookup), max(work.batch_rows // holders, 1)):
        interrupts.check()
        asked = lookup.keys_of(batch).with_columns(lookup.rows_of(batch).alias(ASKER))
        if holders > 1:
            numbers = np.tile(np.arange(holders, dtype=np.uint16), batch.height)
            asked = asked.with_columns(pl.Series(HOLDER, numbers))
        kept = batch[ROW]
        if KEPT in batch:
            asked, kept = asked.with_columns(batch[KEPT]), kept.filter(batch[KEPT])
        starts += kept.gather_every(bucket_keys // holders).to_list()
        blocks.append(partitioned(asked, work.numbers(asked), work.partitions, work.scratch))
    return (starts, pl.__version__), work.in_bands(blocks)


def _indexes(work: _Work, blocks: _Blocks) -> Iterator[tuple[Index | KeyFaults, tuple[int, int]]]:
    """Each with the partitions that it is of."""
    bounds = np.sum([block.bounds for block in blocks], axis=0)
    text = f"joining {work.lookup.plan.label}"
    for span in progress.each(text, list(spans(bounds, work.batch_rows))):
        rows = stacked([block.band(*span) for block in blocks], work.scratch)
        yield build_index(rows, work.lookup.join.if_repeated), span


def _answer(
    work: _Work, starts: Sequence[Sequence[int]], theirs: list[_Blocks], ours: list[_Blocks]
) -> tuple[tuple[KeyFaults, Usage], list[_Blocks]]:
    """One band's answers, for each part of the joining side."""
    faults, usage, blocks = KeyFaults(), Usage(), []
    cuts = np.array(list(chain.from_iterable(starts)), np.uint64)
    for index, span in _indexes(work, list(chain.from_iterable(theirs))):
        interrupts.check()
        if isinstance(index, KeyFaults):
            faults += index
        if isinstance(index, KeyFaults) or faults.repeated:
            continue
        marks = index.no_marks()
        frames = (f for part in ours for b in part for f in b.band(*span).frames(work.scratch))
        # A partition has about as many keys as rows, so most often they are asked at once.
        for asked in resize(frames, 2 * work.batch_rows):
            answers = _matched(asked.rechunk(), index, marks, work.lookup.doubts_zeros)
            if answers.height:
                buckets = cuts.searchsorted(answers[ASKER].to_numpy(), "right") - 1
                blocks.append(partitioned(answers, buckets, len(cuts), work.space))
        usage += index.usage(marks)
    return (faults, usage), _cut(blocks, accumulate(map(len, starts), initial=0))


def _matched(
    asked: pl.DataFrame, index: Index, marks: NDArray[np.uint8], doubts_zeros: bool
) -> pl.DataFrame:
    rows = index.find(asked.select(KEYS))
    if KEPT in asked:
        marks[rows.filter(~asked[KEPT]).drop_nulls().to_numpy()] |= EXCUSED
        rows, asked = rows.filter(asked[KEPT]), asked.filter(KEPT).drop(KEPT)
    marks[rows.drop_nulls().to_numpy()] |= USED
    if doubts_zeros:
        asked = asked.with_columns(index.has_but_for_zeros(asked.select(KEYS), rows).alias(PADDED))
    return asked.drop(KEYS).hstack([column.gather(rows) for column in index.values])


def _cut(blocks: _Blocks, bounds: Iterable[int]) -> list[_Blocks]:
    return [[block.band(start, stop) for block in blocks] for start, stop in pairwise(bounds)]


def _spelling(keeps_zeros: bool, *samples: pl.DataFrame) -> Spelling:
    return Spelling(pl.concat(samples).head(SAMPLE_ROWS), keeps_zeros)


def _gathered(spelling: Spelling, bands: list[_Blocks]) -> Answers:
    return Answers(spelling, [block for band in bands for block in band if block.bounds[-1]])
