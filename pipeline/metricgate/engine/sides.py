"""Evaluations whose sides are held while their datasets are scanned, and are measured after."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from metricgate import validation
from metricgate.core.job import Evaluation, Job
from metricgate.engine import contrasts
from metricgate.engine.contrasts import ScannedSide
from metricgate.engine.groups import GroupPasses
from metricgate.engine.quantiles import with_cuts
from metricgate.engine.reading import Reading
from metricgate.engine.scan import Collector, Engine
from metricgate.metrics import Measured
from metricgate.segments.samples import Keeper, Request, Reshape, Sample, Searchable, requests
from metricgate.sources import Source
from metricgate.sources.column_uses import columns_of
from metricgate.summaries.groups import Seen
from metricgate.summaries.groups.reduction import as_units, groups_of
from metricgate.summaries.groups.spool import Spool, partition_together
from metricgate.validation.whole_groups import GroupChecker


def collector_for(side: Evaluation, source: Source, engine: Engine) -> Callable[[], Collector]:
    if side.task.contrast:
        return contrasts.collector_for(side, engine)
    used = set(columns_of(side, source.columns))
    unwanted = [name for name in source.columns if name not in used]
    waits = engine.workers.share_memory
    return partial(Spool, groups_of(side).keys(side), unwanted, engine.space, waits=waits)


def with_sides(
    job: Job, readings: Sequence[Reading], engine: Engine, *, is_measured: bool
) -> list[Reading]:
    """The readings once their sides have met. An evaluation's results go to its first side's."""
    by_name = {each.source.name: each for each in readings}
    for evaluation in job.evaluations:
        if evaluation.sides[0].side:
            add = _add_contrast if evaluation.task.contrast else _add_groups
            add(evaluation, by_name, engine, is_measured)
    return [replace(each, sides=()) for each in by_name.values()]


def _scanned(wanted: Evaluation, reading: Reading) -> ScannedSide:
    ((side, parts),) = (
        each for each in reading.sides if (each[0].name, each[0].side) == (wanted.name, wanted.side)
    )
    return ScannedSide(side, reading.source.label, parts)


def _add_contrast(
    evaluation: Evaluation, readings: dict[str, Reading], engine: Engine, is_measured: bool
) -> None:
    own, reference = (_scanned(side, readings[side.dataset]) for side in evaluation.sides)
    measured, notes = contrasts.contrasted(own, reference, engine, is_measured=is_measured)
    reading = readings[own.side.dataset]
    readings[own.side.dataset] = replace(
        reading,
        measured=reading.measured + ([measured] if measured else []),
        notes=[*reading.notes, *notes],
    )


def _add_groups(
    evaluation: Evaluation, readings: dict[str, Reading], engine: Engine, is_measured: bool
) -> None:
    passes, home = _passes(evaluation, readings, engine), evaluation.sides[0].dataset
    settled = passes.evaluation
    if is_measured:
        (settled,) = with_cuts([settled], lambda collectors: passes.scan(collectors)[1], engine)
    noticed, measure = passes.summarise(settled) if is_measured else (passes.scan([])[0], None)
    for side in evaluation.sides:
        if (own := noticed.findings.get(side.side)) and own.faults:
            reading = readings[side.dataset]
            findings = validation.merge_findings([reading.accepted.findings, own])
            accepted = validation.conclude(reading.checker, reading.source, findings)
            readings[side.dataset] = replace(reading, accepted=accepted)
    notes = [
        f"{settled.name}: {note}" for note in groups_of(settled).notes(settled, noticed.counts)
    ]

    def sample(request: Request) -> Sample:
        (parts,) = passes.scan([partial(Keeper, request)], request.terms)[1]
        return request.sample(engine.workers.gather(parts))

    def again(derived: Evaluation, reshape: Reshape) -> Measured:
        return passes.summarise(derived, reshape)[1]()

    reading, measured = readings[home], [measure()] if measure else []
    samples = {each.model: sample(each) for each in requests(settled) if is_measured}
    readings[home] = replace(
        reading,
        measured=reading.measured + measured,
        searchable=[
            *reading.searchable,
            *(Searchable(m, samples, again) for m in measured if samples),
        ],
        notes=[*reading.notes, *notes],
    )


def _passes(evaluation: Evaluation, readings: dict[str, Reading], engine: Engine) -> GroupPasses:
    seen, checkers, parts, workers = {}, {}, {}, engine.workers
    for wanted in evaluation.sides:
        reading, name = readings[wanted.dataset], wanted.side
        side, _, parts[name] = _scanned(wanted, reading)
        schemas = workers.gather([workers.submit(attrgetter("schema"), p) for p in parts[name]])
        schema, found = next(filter(None, schemas)), reading.accepted.findings
        seen[name] = Seen(side, reading.source.label, schema, found.tallies, found.spellings)
        columns = tuple(column for column in reading.source.columns if column in schema)
        checkers[name] = GroupChecker(columns, (side,), reading.checker.max_invalid)
    if workers.share_memory:
        spooled = workers.gather([part for each in parts.values() for part in each])
        partition_together(spooled, engine.space)
    settled = as_units(groups_of(evaluation).settle(evaluation, seen))
    accepted = (readings[side.dataset].accepted for side in evaluation.sides)
    rows = sum(each.rows_read - each.rows_set_aside for each in accepted)
    return GroupPasses(settled, checkers, parts, rows, engine)
