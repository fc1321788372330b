"""Evaluations whose first side is measured against their second, column by column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.wording import counted, shown
from metricgate.core.work import PARTS_PER_WORKER, Pending
from metricgate.engine.scan import Collector, Engine, totals_from
from metricgate.metrics import Measured, measure, plan
from metricgate.summaries import Space, Summariser
from metricgate.summaries.contrast.collecting import HeldColumn, Outline, SideCollector
from metricgate.summaries.contrast.column import Question, Side, contrast
from metricgate.summaries.contrast.declaration import Seen
from metricgate.summaries.contrast.pairs import indexed, pair

MOST_CONTRASTS, MOST_WITH_INTERVALS = 500_000, 50_000  # columns times slices


class ScannedSide(NamedTuple):
    """A side as its scan settled it, and what each of its parts holds."""

    side: Evaluation
    label: str
    parts: Sequence[Pending[Any]]


class _Collector:
    """The side that has the models is also summarised as any rows are."""

    def __init__(self, side: Evaluation, columns: Sequence[str], space: Space) -> None:
        self._each: list[Collector] = [SideCollector(side, columns, space)]
        if side.models:
            self._each.append(Summariser(side, plan(side).terms, space))

    def add(self, batch: pl.DataFrame) -> None:
        for each in self._each:
            each.add(batch)

    def finish(self) -> tuple[Any, ...]:
        held, *summarised = (each.finish() for each in self._each)
        return *held, *summarised


def collector_for(side: Evaluation, engine: Engine) -> Callable[[], Collector]:
    return partial(_Collector, side, side.task.rows.parts(side), engine.space)


def _refuse_too_many(evaluation: Evaluation, slices: int) -> None:
    columns, has_intervals = (
        len(evaluation.task.rows.parts(evaluation)),
        evaluation.needs_replicates,
    )
    if columns * slices > (limit := MOST_WITH_INTERVALS if has_intervals else MOST_CONTRASTS):
        raise DataError(
            f"{evaluation.name}: {counted(columns, 'column')} in {slices:,} slices are too many: "
            f"the limit{' with intervals' * has_intervals} is {limit:,} columns times slices. Use "
            "longer windows, or slice an evaluation with fewer columns."
        )


def _deal(
    held: Mapping[str, HeldColumn], names: Sequence[str], count: int
) -> list[dict[str, HeldColumn]]:
    return [{name: held[name] for name in names[at::count]} for at in range(count)]


def contrasted(
    own: ScannedSide, reference: ScannedSide, engine: Engine, *, is_measured: bool
) -> tuple[Measured | None, list[str]]:
    """The results and some notes. Without measuring, this still refuses sides that do not fit."""
    workers, declared = engine.workers, own.side.task.contrast
    assert declared
    sides, seen, parts, indexes = [], [], [], []
    for each in (own, reference):
        outlines: list[Outline] = workers.gather([workers.item(part, 0) for part in each.parts])
        filled = [(o, part) for o, part in zip(outlines, each.parts, strict=True) if o.rows]
        if not filled:
            raise DataError(f"{each.label}: no row has a {each.side.weight} above 0.")
        kinds = {name: kind for outline in outlines for name, kind in outline.kinds.items()}
        checksum = sum(outline.checksum for outline in outlines) % 2**64
        seen.append(Seen(each.label, sum(outline.rows for outline in outlines), kinds, checksum))
        indexes.append(indexed(each.side, [outline.cells for outline, _ in filled]))
        sides.append(Side(each.side, [index.cells for index in indexes[-1]], len(filled)))
        parts += [workers.item(part, 1) for _, part in filled]
    evaluation = replace(declared.settle(own.side, seen[0], seen[1]), side="")
    slicings = [pair(each, indexes[0], indexes[1]) for each in ((), *evaluation.slicings)]
    _refuse_too_many(evaluation, sum(each.own.count for each in slicings))
    notes = []
    if gone := list(dict.fromkeys(name for each in slicings for name in each.unmatched)):
        notes.append(
            f"{own.label} has no rows in {counted(len(gone), 'slice')} of {reference.label}: "
            f"{shown(gone)}."
        )
    if not is_measured:
        return None, notes

    planned, pending = plan(evaluation), []
    terms = planned.terms
    names = list(terms.contrasts)
    count = min(len(names), PARTS_PER_WORKER * workers.count)
    bands = workers.exchange([workers.submit(_deal, part, names, count) for part in parts], count)
    for at, (column, asked) in enumerate(terms.contrasts.items()):
        held = [each.kinds.get(column) for each in seen]
        ours, theirs = (
            replace(side, is_rounded=kind == "numbers" and "short numbers" in held)
            for side, kind in zip(sides, held, strict=True)
        )
        question = Question(
            column,
            asked,
            ours,
            theirs,
            slicings,
            "text" in held,
            terms.with_replicates,
            engine.space,
        )
        pending.append(workers.submit(contrast, question, bands[at % count]))
    found = workers.gather(pending, f"comparing {evaluation.name}")
    totals = totals_from(evaluation, terms, [workers.item(p, 2) for p in own.parts], engine)
    columns = [pl.Series(name, values) for by_name, _ in found for name, values in by_name.items()]
    drawn = {a.name: bins for a, (_, bins) in zip(terms.contrasts.values(), found, strict=True)}
    totals = replace(totals, terms=totals.terms.hstack(columns), drawn=totals.drawn | drawn)
    return measure(planned, totals), notes
