"""Passes over an evaluation's whole groups, once its sides have been spooled."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.work import PARTS_PER_WORKER, Pending, stop_if_abandoned
from metricgate.engine.scan import Collected, Collectors, Engine, totals_from
from metricgate.metrics import Measured, measure, plan
from metricgate.segments.samples import Reshape
from metricgate.summaries import Space, Terms
from metricgate.summaries.groups.reduction import (
    GroupSummariser,
    each_slicing,
    gathered,
    groups_of,
    side_by_side,
    sliceable_rows,
)
from metricgate.summaries.groups.spool import Spooled, whole_groups
from metricgate.system import progress
from metricgate.system.partitions import PARTITIONS
from metricgate.validation import Findings, merge_findings
from metricgate.validation.whole_groups import GroupChecker

MOST_GROUP_ROWS = 20_000_000


@dataclass(frozen=True)
class Noticed:
    """What a pass found wrong with each side, and what the task counted."""

    findings: Mapping[str, Findings] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Noticed") -> "Noticed":
        both = self.findings, other.findings
        findings = {
            name: merge_findings(each[name] for each in both if name in each)
            for name in {**self.findings, **other.findings}
        }
        return Noticed(findings, self.counts + other.counts)


@dataclass(frozen=True)
class _Task:
    evaluation: Evaluation
    checkers: Mapping[str, GroupChecker]
    collectors: Collectors
    terms: Terms | None
    reshape: Reshape | None
    space: Space


@dataclass(frozen=True)
class GroupPasses:
    evaluation: Evaluation
    checkers: Mapping[str, GroupChecker]  # by side, as are the parts
    parts: Mapping[str, Sequence[Pending[Spooled]]]
    rows: int  # of all sides
    engine: Engine

    def scan(
        self, collectors: Collectors, terms: Terms | None = None, reshape: Reshape | None = None
    ) -> tuple[Noticed, Collected]:
        """The collectors get the sliceable rows, with the terms' aggregates of other tables."""
        workers, is_local = self.engine.workers, self.engine.workers.share_memory
        task = _Task(self.evaluation, self.checkers, collectors, terms, reshape, self.engine.space)
        count = min(workers.count * (1 if is_local else PARTS_PER_WORKER), PARTITIONS // 2)
        names = [name for name, parts in self.parts.items() for _ in parts]
        parts = [part for each in self.parts.values() for part in each]
        bands = workers.exchange([workers.submit(Spooled.bands, p, count) for p in parts], count)
        text = f"measuring {self.evaluation.name}"
        meter = progress.Meter(text, self.rows) if is_local else None
        outcomes = [workers.submit(_scan, task, meter, names, band) for band in bands]
        noticed = workers.gather(
            [workers.item(each, 0) for each in outcomes], "" if meter else text
        )
        made = [[workers.item(each, at + 1) for each in outcomes] for at in range(len(collectors))]
        return sum(noticed, Noticed()), made

    def summarise(
        self, evaluation: Evaluation, reshape: Reshape | None = None
    ) -> tuple[Noticed, Callable[[], Measured]]:
        """Measuring comes apart, since what was noticed may refuse the data."""
        planned, engine = plan(evaluation), self.engine
        collector = partial(GroupSummariser, evaluation, planned.terms, engine.space)
        noticed, (parts,) = self.scan([collector], planned.terms, reshape)

        def measured() -> Measured:
            apart = [
                totals_from(
                    each, planned.terms, [engine.workers.item(p, at) for p in parts], engine
                )
                for at, each in enumerate(each_slicing(evaluation, planned.terms))
            ]
            return measure(planned, side_by_side(apart))

        return noticed, measured


def _scan(
    task: _Task, meter: progress.Meter | None, names: Sequence[str], parts: Sequence[Spooled]
) -> tuple[Any, ...]:
    evaluation, groups = task.evaluation, groups_of(task.evaluation)
    collectors, noticed = [make() for make in task.collectors], Noticed()
    sides = {name: [p for n, p in zip(names, parts, strict=True) if n == name] for name in names}
    too_large = DataError(
        f"{evaluation.name}: one {groups.noun} has over {MOST_GROUP_ROWS:,} rows, the limit."
    )

    def sliceable() -> Iterator[pl.DataFrame]:
        nonlocal noticed
        for keys, frames in whole_groups(sides, task.space, MOST_GROUP_ROWS, too_large):
            stop_if_abandoned()
            if meter:
                meter.add(sum(rows.height for rows in frames.values()))
            findings = {}
            for name, rows in frames.items():
                frames[name], findings[name] = task.checkers[name].check(rows)
            noticed += Noticed(findings)
            if not any(each.refused for each in noticed.findings.values()):
                tables = groups.tables(evaluation, keys, frames)
                noticed += Noticed(counts=tables.counts)
                yield sliceable_rows(evaluation, keys, tables, task.terms)

    for batch in gathered(sliceable(), task.space.range_rows // 2):
        rows = task.reshape(batch) if task.reshape else batch
        for collector in collectors:
            collector.add(rows)
    return noticed, *(collector.finish() for collector in collectors)
