"""One pass over a dataset: every batch is checked, then added to each evaluation's summaries."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import polars as pl

from metricgate.core.job import Evaluation
from metricgate.core.work import PARTS_PER_WORKER, Pending, Workers
from metricgate.segments.samples import Reshape
from metricgate.sources import Part, Source, Tally
from metricgate.summaries import Space, Terms, Totals, totals_of
from metricgate.system import interrupts, progress
from metricgate.system.threads import Threads
from metricgate.validation import Accepted, Checker, Findings, conclude, merge_findings

# Larger batches no longer fit the CPU's cache, and smaller ones spend their time in Python.
BATCH_ROWS = 524_288
_CELLS_PER_BATCH, _MOST_CELLS = 3_000_000, 16_000_000
_BYTES_PER_CELL = 58  # with its copies, in all the batches that are under way


@dataclass(frozen=True)
class Engine:
    workers: Workers
    space: Space
    batch_rows: int = BATCH_ROWS


class Collector(Protocol):
    """Takes the good rows of a part, in any order and from any number of threads."""

    def add(self, batch: pl.DataFrame) -> None: ...

    def finish(self) -> Any: ...


Collectors = Sequence[Callable[[], Collector]]
Collected = list[list[Pending[Any]]]  # for each collector, what it made of each part


@dataclass(frozen=True)
class _Task:
    """All that a worker needs, besides its part."""

    checker: Checker
    collectors: Collectors
    reshape: Reshape | None
    batch_rows: int


_Outcome = tuple[Any, ...]  # the findings and the tally as a pair, then each collector's result


def totals_from(
    evaluation: Evaluation, terms: Terms, parts: Sequence[Pending[Any]], engine: Engine
) -> Totals:
    """`parts` are what its Summarisers made."""
    progress.report(f"measuring {evaluation.name}")
    workers = engine.workers
    summaries = workers.gather([workers.item(part, 0) for part in parts])
    held = [(s, workers.item(part, 1)) for s, part in zip(summaries, parts, strict=True)]
    return totals_of(evaluation, terms, held, workers, engine.space)


def scan_dataset(
    source: Source,
    checker: Checker,
    collectors: Collectors,
    engine: Engine,
    reshape: Reshape | None = None,
) -> tuple[Accepted, list[Tally], Collected]:
    """Validate a dataset. What each collector made of each part stays where it was made."""
    columns = _width(source, checker)
    batch_rows = min(engine.batch_rows, _rows_per_batch(columns, engine.space.memory))
    task, workers = _Task(checker, collectors, reshape, batch_rows), engine.workers
    outcomes: list[Pending[_Outcome]]
    progress.report(f"reading {source.label}")
    if isinstance(workers, Threads):
        (part,) = source.parts()
        extra_cells = max(batch_rows * columns - _CELLS_PER_BATCH, 0)
        with engine.space.lent(extra_cells * _BYTES_PER_CELL):
            outcome = _scan(part, task, workers)
        outcomes = [workers.submit(lambda: outcome)]
    else:
        parts = source.parts(PARTS_PER_WORKER * workers.count)
        outcomes = [part.sent(workers, partial(_scan, task=task)) for part in parts]
    ends = [workers.item(each, 0) for each in outcomes]
    findings, tallies = zip(*workers.gather(ends, f"reading {source.label}"), strict=True)
    progress.report("checking")
    accepted = conclude(checker, source, merge_findings(findings))
    results = [[workers.item(each, at + 1) for each in outcomes] for at in range(len(collectors))]
    return accepted, list(tallies), results


def _width(source: Source, checker: Checker) -> int:
    """A list of scores is spread into a column for each class."""
    scores = (model.scores for each in checker.evaluations for model in each.models)
    spread = (name for each in scores if isinstance(each, Mapping) for name in each.values())
    return max(len({*source.columns, *spread}), 1)


def _rows_per_batch(columns: int, memory: int | None) -> int:
    """Each column of each batch costs time in Python, so wide data gets more cells at once."""
    most = min(_MOST_CELLS, _CELLS_PER_BATCH + memory // _BYTES_PER_CELL) if memory else _MOST_CELLS
    return max(_CELLS_PER_BATCH // columns, min(most // columns, 2**17), 2**12)


def _scan(part: Part, task: _Task, threads: Threads | None = None) -> _Outcome:
    collectors = [make() for make in task.collectors]
    found = [Findings()]

    def take(batch: pl.DataFrame) -> Findings:
        good, findings = task.checker.check(batch.rechunk())
        if not (findings.refused or found[0].refused):
            good = task.reshape(good) if task.reshape else good
            for collector in collectors:
                collector.add(good)
        return findings

    def note(findings: Findings) -> None:
        interrupts.check()
        found[0] = merge_findings([found[0], findings])

    waiting: deque[Pending[Findings]] = deque()
    for batch in part.batches(task.batch_rows):
        if threads is None:
            note(take(batch))
            continue
        waiting.append(threads.submit(take, batch))
        if len(waiting) > threads.count:
            note(waiting.popleft().result())
    progress.report("summarising")
    for pending in waiting:
        note(pending.result())
    return (found[0], part.tally), *(collector.finish() for collector in collectors)
