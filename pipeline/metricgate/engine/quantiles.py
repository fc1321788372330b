"""The pass that slices by quantiles need before their rows can be measured."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from metricgate.core.job import Evaluation, SliceKey
from metricgate.engine.scan import Collected, Collectors, Engine
from metricgate.summaries import Space
from metricgate.summaries.quantiles import ColumnSorter, find_cuts
from metricgate.system import progress


class _Column(NamedTuple):
    name: str
    weight: str | None


def with_cuts(
    evaluations: Sequence[Evaluation], scan: Callable[[Collectors], Collected], engine: Engine
) -> Sequence[Evaluation]:
    """The evaluations, with the cuts that the good rows of a scan give their keys."""
    wanted = dict.fromkeys(
        (_Column(key.column, evaluation.weight), key.quantiles)
        for evaluation in evaluations
        for slicing in evaluation.slicings
        for key in slicing
        if key.quantiles
    )
    if not wanted:
        return evaluations
    columns, workers = list(dict.fromkeys(column for column, _ in wanted)), engine.workers
    # A space of its own gives all its memory and disk back before the measuring starts.
    with (
        closing(Space(engine.space.memory, engine.space.range_rows)) as space,
        progress.within("first pass, for quantiles"),
    ):
        sorters = [partial(ColumnSorter, *column, space) for column in columns]
        parts = scan(sorters)
        progress.report("cutting")
        cuts = {
            (column, count): find_cuts(parts[columns.index(column)], count, workers, space)
            for column, count in wanted
        }

    def settled(key: SliceKey, weight: str | None) -> SliceKey:
        if not key.quantiles:
            return key
        return replace(key, cuts=cuts[_Column(key.column, weight), key.quantiles])

    return [
        replace(
            each,
            slicings=tuple(
                tuple(settled(key, each.weight) for key in slicing) for slicing in each.slicings
            ),
        )
        for each in evaluations
    ]
