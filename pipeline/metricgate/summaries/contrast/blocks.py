"""The gap between two sides without slices or weights, where few rows need a second sort.

A range is cut into small blocks, and counting gives the gap at their edges. Within most blocks it
can neither change its sign nor reach a new height, and there the order of the rows does not matter.
Times the sizes of both sides, the gap is a whole number.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from metricgate.summaries.arrays import Floats, Ints
from metricgate.summaries.contrast.gaps import Gaps
from metricgate.summaries.ordering.sorting import sort_rows
from metricgate.summaries.ordering.steps import rising_values

_BLOCK_ROWS = 512


def add_range(gaps: Gaps, pieces: Sequence[Ints], own: int, start: float) -> None:
    """The pieces are sorted, and the first `own` are of the own side."""
    climbs = gaps.own, gaps.reference
    longest = max(pieces, key=len)  # edges from all pieces would come in clumps
    stride = -(-_BLOCK_ROWS * len(longest) // sum(map(len, pieces)))
    edges = np.append(min(each[0] for each in pieces), longest[::stride])
    edges = edges[np.append(True, edges[1:] != edges[:-1])]
    x = rising_values(np.append(edges, max(each[-1] for each in pieces)))
    bounds = np.array([each.searchsorted(edges) for each in pieces])
    sizes = np.diff(bounds, append=[[len(each)] for each in pieces])  # by piece and block
    counts = np.array([sizes[:own].sum(axis=0), sizes[own:].sum(axis=0)])

    ours, theirs = (int(each.numbers.weight[0]) for each in climbs)
    steps, whole = np.array([theirs, -ours]), ours * theirs
    first = int(gaps.own.passed[0]) * theirs - int(gaps.reference.passed[0]) * ours
    moves = counts * steps[:, None]
    after = first + moves.sum(axis=0).cumsum()
    highest, lowest = after - moves[1], after - moves[0]
    largest = max(abs(after).max(), gaps.largest[0] * whole)
    is_open = ((lowest < 0) & (highest > 0)) | (np.maximum(highest, -lowest) > largest)

    sought = []
    for climb, count in zip(climbs, counts, strict=True):
        passed = climb.passed
        met = climb.advance(passed + count.sum())
        ranks = (climb.targets[met] - passed).astype(np.int64)
        blocks = count.cumsum().searchsorted(ranks, "right")
        is_open[blocks] = True
        sought.append((met, ranks, blocks))

    # Neighbours that are closed, and on the same side of 0, are taken as one.
    kinds = np.where(is_open, np.arange(2, len(edges) + 2), lowest < 0)
    heads = np.flatnonzero(np.diff(kinds, prepend=-1))
    closed, is_open = counts * ~is_open, is_open[heads]
    sizes, counts = (np.add.reduceat(each, heads, axis=1) for each in (sizes, counts))
    x, after = np.append(x[heads], x[-1]), after[np.append(heads[1:], len(edges)) - 1]
    depths = _depths(pieces, x, sizes)
    areas = after * np.diff(x) - theirs * depths[:own].sum(axis=0) + ours * depths[own:].sum(axis=0)
    area = abs(first) * (x[0] - start) + abs(areas[~is_open]).sum()
    if is_open.any():
        tags = np.array([0, 1], np.uint8).repeat(counts[:, is_open].sum(axis=1))
        chosen = [each[is_open.repeat(n)] for each, n in zip(pieces, sizes, strict=True)]
        rows = sort_rows({"key": np.concatenate(chosen), "tag": tags})
        values, tags = rising_values(rows["key"]), rows["tag"]
        gap, widths = _row_by_row(values, steps.take(tags), counts.sum(axis=0), is_open, after, x)
        area += (gap * widths).sum()
        has_ended = np.append(values[1:] != values[:-1], True)  # a gap counts after all of a tie
        largest = max(largest, (gap * has_ended).max())
        for tag, (met, ranks, blocks) in enumerate(sought):
            if len(ranks):
                skipped = closed[tag].cumsum()[blocks]
                climbs[tag].reached[met] = values[np.flatnonzero(tags == tag)[ranks - skipped]]
    gaps.area += area / whole
    gaps.largest = np.maximum(gaps.largest, largest / whole)


def _depths(pieces: Sequence[Ints], x: Floats, sizes: Ints) -> Floats:
    """By piece and block: how far its rows lie past the block's start, in all."""
    sums, starts = np.zeros(sizes.shape), sizes.cumsum(axis=1) - sizes
    for keys, total, size, start, is_filled in zip(
        pieces, sums, sizes, starts, sizes > 0, strict=True
    ):
        depths = x[:-1].repeat(size)
        np.subtract(keys.view(np.float64) if keys[0] >= 0 else rising_values(keys), depths, depths)
        total[is_filled] = np.add.reduceat(depths, start[is_filled])
    return sums


def _row_by_row(
    values: Floats, steps: Ints, sizes: Ints, is_open: NDArray[np.bool_], after: Ints, x: Floats
) -> tuple[Ints, Floats]:
    """In the open blocks: the size of the gap from each row on, and how far it holds."""
    gap, lasts = steps.cumsum(), sizes[is_open].cumsum() - 1
    gap += (after[is_open] - gap[lasts]).repeat(sizes[is_open])
    widths = np.roll(values, -1)
    widths[lasts] = x[1:][is_open]
    return abs(gap), widths - values
