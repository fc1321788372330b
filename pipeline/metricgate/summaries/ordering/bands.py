"""Sharing an ordering out in bands of scores, which threads or a cluster's workers walk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from metricgate.core.work import Pending, Workers
from metricgate.summaries.arrays import Floats, Ints, group_sums, sort_order
from metricgate.summaries.buckets import Replicates
from metricgate.summaries.ordering.runs import SAMPLES_PER_RANGE, Run, choose_cuts, load
from metricgate.summaries.ordering.shares import (
    Band,
    Holder,
    Span,
    even_spans,
    into_bands,
    ranges_of,
)
from metricgate.summaries.ordering.steps import key_of
from metricgate.summaries.ordering.walk import Tally, cell_column, class_weights, slices_of, walk
from metricgate.summaries.parts import NUMBERS_AT_ONCE
from metricgate.summaries.slices import Rollup
from metricgate.summaries.terms import Ordering
from metricgate.system.space import Space

_BANDS_PER_WORKER = 3
_MOST_SAMPLES_PER_BAND = 64 * SAMPLES_PER_RANGE
TALLIES = 8  # the numbers that a band holds for each slice and bucket


@dataclass(frozen=True)
class Layout:
    """An evaluation's slicings, and the means to work on them."""

    rollups: Sequence[Rollup]
    replicates: Sequence[Replicates]
    workers: Workers
    space: Space

    @property
    def tags(self) -> int:
        return 2 * self.replicates[0].buckets

    @property
    def bands_that_fit(self) -> int:
        numbers = TALLIES * sum(each.rows.size for each in self.replicates)
        return max(3 * NUMBERS_AT_ONCE // numbers, 2)

    @property
    def is_large(self) -> bool:
        return self.bands_that_fit < 2 * _BANDS_PER_WORKER * self.workers.count


@dataclass(frozen=True)
class Walked:
    columns: list[dict[str, Floats]]  # for each slicing
    drawn: pl.DataFrame | None
    placed: list[Holder]


def rank(
    ordering: Ordering, holders: Sequence[Holder], layout: Layout, *, is_paired: bool
) -> Walked:
    workers, space = layout.workers, layout.space
    spans = _spans(holders, layout, most_lanes=len(holders))
    bands = into_bands(holders, spans, workers, space)
    weighing = [workers.submit(_weigh, s, layout.rollups, layout.tags, space) for s in bands]
    # The lanes of a common score count as one band, and the first of them speaks for all.
    firsts = [at for at, span in enumerate(spans) if not span.lane]
    # For each slicing, by band, slice, bucket and class.
    weights = [_by_band(each, firsts) for each in zip(*workers.gather(weighing), strict=True)]
    weighing.clear()
    passed = [each.sum(axis=2).cumsum(axis=0) for each in weights]
    walks, at = [], -1
    for span, band in zip(spans, bands, strict=True):
        at += not span.lane
        tallies = [
            Tally(
                rollup,
                replicates.weight / replicates.row_grain,
                through[-1],
                through[at - 1].copy() if at else np.zeros_like(through[0]),
                layout.tags,
            )
            for rollup, replicates, through in zip(
                layout.rollups, layout.replicates, passed, strict=True
            )
        ]
        tied = [each[at] for each in weights] if span.lanes > 1 else None
        walks.append(workers.submit(walk, ordering, band, tallies, space, tied))
    walked = workers.gather([workers.item(walks[first], 0) for first in firsts])
    by_slicing = list(zip(*walked, strict=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = [
            _columns(ordering, *each)
            for each in zip(by_slicing, weights, layout.replicates, strict=True)
        ]
    if ordering.resampled and layout.tags > 2:
        _resample_points(ordering, bands, columns, layout)
    drawn = [frame for tally in by_slicing[0] for frame in tally.drawn]
    placed = [workers.item(each, 1) for each in walks if is_paired]
    return Walked(columns, pl.concat(drawn) if drawn else None, placed)


def joint_misranking(one: Walked, other: Walked, layout: Layout) -> list[Floats]:
    """For each slicing, by slice and class: the sum over rows of the two misrankings' product."""
    spans = _spans(one.placed, layout, most_lanes=1)
    bands = (into_bands(each.placed, spans, layout.workers, layout.space) for each in (one, other))
    pairs = zip(*bands, strict=True)
    sums = [layout.workers.submit(_multiply, *p, layout.rollups, layout.space) for p in pairs]
    return [np.sum(each, axis=0) for each in zip(*layout.workers.gather(sums), strict=True)]


def _spans(holders: Sequence[Holder], layout: Layout, most_lanes: int) -> list[Span]:
    workers = layout.workers
    sample = np.concatenate(workers.gather([workers.submit(_sample, each) for each in holders]))
    sample.sort()
    count = max(_BANDS_PER_WORKER * workers.count, len(sample) // _MOST_SAMPLES_PER_BAND)
    if workers.share_memory:  # on a cluster, a band's rows must fit one worker
        count = min(count, layout.bands_that_fit)
    return even_spans(choose_cuts([sample]), sample, count, most_lanes)


def _sample(runs: Sequence[Run]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *(run.sample for run in runs)])


def _by_band(by_lane: Sequence[Floats], firsts: Sequence[int]) -> Floats:
    stacked = np.stack(by_lane)
    return stacked if len(firsts) == len(stacked) else np.add.reduceat(stacked, firsts)


def _weigh(band: Band, rollups: Sequence[Rollup], tags: int, space: Space) -> list[Floats]:
    """For each slicing, the band's weight by slice, bucket and class."""
    by_cell = {each.cross: np.zeros((len(each.slice_of_cell), tags // 2, 2)) for each in rollups}
    for rows in (
        rows for part in ranges_of(band) for rows in load(part, space, skip=["key", "row"])
    ):
        for cross, total in by_cell.items():
            total += class_weights(
                rows[cell_column(cross)], rows, rows.get("weight"), len(total), tags
            )
    weights = []
    for rollup in rollups:
        slots = (rollup.slice_of_cell[:, None] * tags + np.arange(tags)).ravel()
        sums = group_sums(slots, by_cell[rollup.cross].ravel(), rollup.count * tags)
        weights.append(sums.reshape(rollup.count, -1, 2))
    return weights


def _columns(
    ordering: Ordering, tallies: Sequence[Tally], weights: Floats, replicates: Replicates
) -> dict[str, Floats]:
    """Merge one slicing's tallies, from the highest band to the lowest, into term columns."""
    by_bucket, columns = weights.sum(axis=0), {}
    for of_class, name in enumerate(("negatives", "positives")):
        columns[f"{ordering.name} {name}"] = replicates.of_sum(by_bucket[..., of_class])
        columns[f"{ordering.name} held {name}"] = tallies[0].totals[:, of_class].copy()
    for name in ordering.means.expressions:
        mean = sum(tally.sums.get(name, 0.0) for tally in tallies) / tallies[0].totals[:, 1]
        columns[name] = mean
        if name in ordering.slopes and replicates.buckets > 1:
            influence = _influence(name, tallies, weights)
            moved = _moved(mean, influence, by_bucket, ordering.slopes[name].by_rate)
            columns[name] = np.column_stack([mean, moved]).ravel()
    for name in ordering.merits.expressions:
        best = np.full((replicates.slices, 4), np.nan)
        for found in (tally.best[name] for tally in tallies if name in tally.best):
            improved = ~np.isnan(found[:, 0]) & ~(found[:, 0] <= best[:, 0])
            best[improved] = found[improved]
        for part, values in zip(("merit", "score", "tp", "fp"), best.T, strict=True):
            columns[f"{name} {part}"] = values
        for count in ("tp", "fp"):
            columns[f"{name} resampled {count}"] = columns[f"{name} {count}"]
    return columns


def _influence(name: str, tallies: Sequence[Tally], weights: Floats) -> Floats:
    influence, slopes_below = np.zeros(weights.shape[1:]), np.zeros_like(tallies[0].totals)
    for tally, band_weights in zip(tallies[::-1], weights[::-1], strict=True):
        slopes_below += tally.slope_sums.get(name, 0.0)
        influence += tally.influence.get(name, 0.0) + band_weights * slopes_below[:, None, :]
    return influence


def _moved(mean: Floats, influence: Floats, weights: Floats, by_rate: bool) -> Floats:
    """The mean without each bucket, to first order in the bucket's rows."""
    totals = weights.sum(axis=1, keepdims=True)
    left = totals - weights
    of_positives = (influence[..., 1] - mean[:, None] * weights[..., 1]) / left[..., 1]
    of_negatives = influence[..., 0] / left[..., 1]
    if by_rate:
        average = influence[..., 0].sum(axis=1, keepdims=True) / totals[..., 0]
        excess = influence[..., 0] - average * weights[..., 0]
        of_negatives = excess / totals[..., 1] * totals[..., 0] / left[..., 0]
    moved: Floats = mean[:, None] - of_positives - of_negatives
    return moved


def _resample_points(
    ordering: Ordering,
    bands: Sequence[Pending[Band]],
    columns: Sequence[dict[str, Floats]],
    layout: Layout,
) -> None:
    """Count again, by bucket, the rows at or above each chosen score."""
    asked = [
        (at, name, each[f"{name} score"])
        for at, each in enumerate(columns)
        for name in sorted(ordering.resampled)
    ]
    limits = [(layout.rollups[at], key_of(np.nan_to_num(s, nan=np.inf))) for at, _, s in asked]
    workers = layout.workers
    counting = [workers.submit(_weigh_above, s, limits, layout.tags, layout.space) for s in bands]
    for (at, name, _), *counted in zip(asked, *workers.gather(counting), strict=True):
        total: Any = sum(counted)
        for of_class, count in enumerate(("fp", "tp")):
            resampled = layout.replicates[at].of_sum(total[..., of_class])
            columns[at][f"{name} resampled {count}"] = resampled


def _weigh_above(
    band: Band, limits: Sequence[tuple[Rollup, Ints]], tags: int, space: Space
) -> list[Floats]:
    totals = [np.zeros((rollup.count, tags // 2, 2)) for rollup, _ in limits]
    for rows in (rows for part in ranges_of(band) for rows in load(part, space, skip=["row"])):
        first_key = rows["key"].min()
        for (rollup, last_keys), total in zip(limits, totals, strict=True):
            if last_keys.max() >= first_key:
                slices = slices_of(rows, rollup)
                weights: Any = (rows["key"] <= last_keys.take(slices)) * rows.get("weight", 1.0)
                total += class_weights(slices, rows, weights, rollup.count, tags)
    return totals


def _multiply(ones: Band, others: Band, rollups: Sequence[Rollup], space: Space) -> list[Floats]:
    sums = [np.zeros((rollup.count, 2)) for rollup in rollups]
    unneeded = ["tag", *(cell_column(rollup.cross) for rollup in rollups)]
    for one, other in zip(ranges_of(ones), ranges_of(others), strict=True):
        for rows, theirs in zip(load(one, space), load(other, space, unneeded), strict=True):
            # Both have the same rows, so equal ranks in their orders are the same row.
            partner = np.empty_like(rows["key"])
            partner[sort_order(rows["key"])[0]] = sort_order(theirs["key"])[0]
            own, paired = (
                each["by_slicing"].reshape(len(partner), -1)
                for each in (rows["misranking"], theirs["misranking"].take(partner))
            )
            rows["tag"] &= 1
            for at, (rollup, total) in enumerate(zip(rollups, sums, strict=True)):
                products = np.multiply(own[:, at], paired[:, at], dtype=np.float64)
                total += class_weights(slices_of(rows, rollup), rows, products, rollup.count, 2)[
                    :, 0
                ]
    return sums
