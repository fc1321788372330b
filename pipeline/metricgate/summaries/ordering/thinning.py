"""An ordering of one class among many, reduced to a few weighted rows before it is walked.

Steps are the scores of positives. So nothing tells apart the negatives that lie between the same
two of those, and counting them spares a second sort and every later pass.
"""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from metricgate.summaries.arrays import Ints, group_sums
from metricgate.summaries.ordering.bands import Layout
from metricgate.summaries.ordering.runs import Run, RunWriter
from metricgate.summaries.ordering.shares import Holder
from metricgate.summaries.ordering.sorting import Rows
from metricgate.summaries.ordering.walk import cell_column
from metricgate.summaries.terms import Terms
from metricgate.system.space import Space

_FEWEST_ORDERINGS = 16  # with fewer, positives are seldom rare enough to be worth looking for


def thinned(terms: Terms, name: str, holders: Sequence[Holder], layout: Layout) -> Sequence[Holder]:
    """Runs that give the same terms. They are the given ones where that would save nothing."""
    needs_each_row = terms.orderings[name].every_score or terms.is_paired(name)
    if len(terms.orderings) < _FEWEST_ORDERINGS or needs_each_row:
        return holders
    workers, space = layout.workers, layout.space
    found = workers.gather([workers.submit(_positives, runs, space) for runs in holders])
    keys = [keys for each in found for keys, _ in each]
    rows = sum(length for each in found for _, length in each)
    sizes = {cell_column(each.cross): len(each.slice_of_cell) for each in layout.rollups}
    sizes["tag"] = layout.tags
    # Each run fills a table of this many slots.
    slots = (2 * sum(map(len, keys)) + 1) * prod(sizes.values())
    if not keys or slots * max(len(keys), 4) > 2 * rows:
        return holders
    steps = np.unique(np.concatenate(keys))
    return [workers.submit(_counted, runs, steps, sizes, space) for runs in holders]


def _positives(runs: Sequence[Run], space: Space) -> list[tuple[Ints, int]]:
    """For each run, the keys of its positives and its last row, and how many rows it has."""
    found = []
    for run in runs:
        keys, tags = (space.read(run.columns[name]) for name in ("key", "tag"))
        is_kept = (tags & 1).astype(bool)
        is_kept[-1] = True  # a curve ends at the lowest score
        found.append((np.array(keys[np.flatnonzero(is_kept)]), len(keys)))
    return found


def _counted(runs: Sequence[Run], steps: Ints, sizes: Mapping[str, int], space: Space) -> list[Run]:
    """The rows at each step and between steps, as one row for each cell and tag.

    Those between take the highest of their scores, by which a threshold is rounded.
    """
    cuts = np.column_stack([steps, steps + 1]).ravel()
    shape = len(cuts) + 1, *sizes.values()
    weights, firsts = np.zeros(prod(shape)), np.full(shape[0], np.iinfo(np.int64).max)
    for run in runs:
        rows = {name: space.read(column) for name, column in run.columns.items()}
        starts = np.append(0, rows["key"].searchsorted(cuts))
        lengths = np.diff(starts, append=len(rows["key"]))
        np.minimum(firsts, rows["key"].take(starts, mode="clip"), out=firsts, where=lengths > 0)
        slots = np.arange(shape[0]).repeat(lengths)
        for name, size in sizes.items():
            if size > 1:
                slots *= size
                slots += rows[name]
        weights += group_sums(slots, rows.get("weight"), len(weights))
    used = np.flatnonzero(weights > 0)
    stretch, *others = np.unravel_index(used, shape)
    counted: Rows = {"key": firsts[stretch], "weight": weights[used]}
    for (name, size), column in zip(sizes.items(), others, strict=True):
        counted[name] = column.astype(np.min_scalar_type(size))
    writer = RunWriter(space)
    writer.add(counted, is_sorted=True)
    return writer.runs
