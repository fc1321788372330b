"""One pass over a dataset: every batch is checked, then added to each evaluation's summaries."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from metricgate.core.job import Evaluation
from metricgate.core.work import Pending, Workers
from metricgate.engine.workers import Threads
from metricgate.metrics import Measured, measure, plan
from metricgate.segments.search import Reshape
from metricgate.sources import Part, Source, Tally
from metricgate.summaries import Orderings, Space, Summariser, Summary, Terms, totals_of
from metricgate.system import interrupts
from metricgate.validation import Accepted, Checker, Findings, conclude, merge_findings

# Larger batches no longer fit the CPU's cache, and smaller ones spend their time in Python.
BATCH_ROWS = 524_288
_CELLS_PER_BATCH, _ROWS_OF_A_WIDE_BATCH = 3_000_000, 16_384
_PARTS_PER_WORKER = 4

Progress = Callable[[str, int], None]


@dataclass(frozen=True)
class Engine:
    workers: Workers
    space: Space
    batch_rows: int = BATCH_ROWS
    progress: Progress | None = None


@dataclass(frozen=True)
class Scanned:
    accepted: Accepted
    tallies: list[Tally]
    measured: list[Measured]


@dataclass(frozen=True)
class _Task:
    """All that a worker needs, besides its part."""

    checker: Checker
    asked: Sequence[tuple[Evaluation, Terms]]
    reshape: Reshape | None
    space: Space
    batch_rows: int


_Outcome = tuple[tuple[Findings, Tally, list[Summary]], list[Orderings]]


def measure_dataset(
    source: Source,
    checker: Checker,
    evaluations: Sequence[Evaluation],
    engine: Engine,
    reshape: Reshape | None = None,
) -> Scanned:
    """Validate a dataset and measure evaluations on it. `reshape` gets each batch's good rows."""
    plans = [plan(evaluation) for evaluation in evaluations]
    batch_rows = min(
        engine.batch_rows, max(_CELLS_PER_BATCH // len(source.columns), _ROWS_OF_A_WIDE_BATCH)
    )
    asked = [(each.evaluation, each.terms) for each in plans]
    task, workers = _Task(checker, asked, reshape, engine.space, batch_rows), engine.workers
    outcomes: list[Pending[_Outcome]]
    if isinstance(workers, Threads):
        (part,) = source.parts()
        progress = engine.progress and partial(engine.progress, source.name)
        outcome = _scan(part, task, workers, progress)
        outcomes = [workers.submit(lambda: outcome)]
    else:
        parts = source.parts(_PARTS_PER_WORKER * workers.count)
        outcomes = [workers.submit(_scan, part, task) for part in parts]
    findings, tallies, summaries = zip(
        *workers.gather([workers.item(each, 0) for each in outcomes]), strict=True
    )
    accepted = conclude(checker, source, merge_findings(findings))
    orderings = [workers.item(each, 1) for each in outcomes]
    measured = []
    for at, each in enumerate(plans):
        held = [(s[at], workers.item(r, at)) for s, r in zip(summaries, orderings, strict=True)]
        totals = totals_of(each.evaluation, each.terms, held, workers, engine.space)
        measured.append(measure(each, totals))
    return Scanned(accepted, list(tallies), measured)


def _scan(
    part: Part,
    task: _Task,
    threads: Threads | None = None,
    progress: Callable[[int], None] | None = None,
) -> _Outcome:
    summarisers = [Summariser(evaluation, terms, task.space) for evaluation, terms in task.asked]
    found = [Findings()]

    def take(batch: pl.DataFrame) -> Findings:
        good, findings = task.checker.check(batch.rechunk())
        if not (findings.refused or found[0].refused):
            good = task.reshape(good) if task.reshape else good
            for summariser in summarisers:
                summariser.add(good)
        return findings

    def note(findings: Findings) -> None:
        interrupts.check()
        found[0] = merge_findings([found[0], findings])
        if progress:
            progress(found[0].rows_read)

    waiting: deque[Pending[Findings]] = deque()
    for batch in part.batches(task.batch_rows):
        if threads is None:
            note(take(batch))
            continue
        waiting.append(threads.submit(take, batch))
        if len(waiting) > threads.count:
            note(waiting.popleft().result())
    for pending in waiting:
        note(pending.result())
    finished = [summariser.finish() for summariser in summarisers]
    return (found[0], part.tally, [each[0] for each in finished]), [each[1] for each in finished]
