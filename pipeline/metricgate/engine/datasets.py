"""Each of a job's datasets, scanned once: to check it or, for a run, to measure it too."""

from collections.abc import Callable, Mapping
from functools import partial

from metricgate import sources, validation
from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Job
from metricgate.engine.quantiles import with_cuts
from metricgate.engine.reading import Reading
from metricgate.engine.scan import Collected, Collectors, Engine, scan_dataset, totals_from
from metricgate.metrics import Measured, measure, plan
from metricgate.segments.samples import Keeper, Reshape, Searchable, requests
from metricgate.sources.formats.delta import at_versions
from metricgate.summaries import Summariser
from metricgate.system import progress


def measure_datasets(
    job: Job, engine: Engine, frames: Mapping[str, object], kept: Mapping[str, str]
) -> list[Reading]:
    scan = partial(_scan, engine=engine, frames=frames, kept=kept, is_measured=True)
    return _with_sides(job, _scan_each(job, scan), engine, is_measured=True)


def check_datasets(job: Job, engine: Engine, frames: Mapping[str, object]) -> list[Reading]:
    scan = partial(_scan, engine=engine, frames=frames, kept={}, is_measured=False)
    return _with_sides(job, _scan_each(job, scan), engine, is_measured=False)


def _with_sides(
    job: Job, readings: list[Reading], engine: Engine, *, is_measured: bool
) -> list[Reading]:
    if not any(each.sides for each in readings):
        return readings
    from metricgate.engine.sides import with_sides  # most tasks have none, and it imports much

    return with_sides(job, readings, engine, is_measured=is_measured)


def _scan_each(job: Job, scan: Callable[[Job, str], Reading]) -> list[Reading]:
    """Those that are evaluated, and joined ones with a contract. One error has all their faults."""
    evaluated = {side.dataset for side in job.sides}
    joined = {
        join.dataset for name in sources.used_datasets(job) for join in job.datasets[name].joins
    }
    readings: list[Reading] = []
    problems: list[str] = []
    names = [
        n
        for n in sources.used_datasets(job)
        if n in evaluated or job.datasets[n].contract is not None
    ]
    for number, name in enumerate(names, 1):
        try:
            with progress.within(f"dataset {number} of {len(names)}" * (len(names) > 1)):
                readings.append(scan(job, name))
        except DataError as error:
            problems += error.problems
            continue
        job = at_versions(job, readings[-1].provenance.inputs)  # others may join the same table
        if name in joined and job.datasets[name].contract and readings[-1].accepted.rows_set_aside:
            problems += readings[-1].accepted.warnings[1:]
            problems.append(
                f"{readings[-1].source.label}: rows that are set aside would still be joined. "
                "Mend them, or leave them out with `where`."
            )
    if problems:
        raise DataError(*dict.fromkeys(problems))
    return readings


def _scan(
    job: Job,
    name: str,
    engine: Engine,
    frames: Mapping[str, object],
    kept: Mapping[str, str],
    is_measured: bool,
) -> Reading:
    progress.report(f"opening {name}")
    cluster = None if engine.workers.share_memory else engine.workers
    source = sources.open_dataset(job, name, frames, cluster=cluster, space=engine.space, kept=kept)
    checker = validation.prepare(job, source, engine.space.memory)

    def scan(collectors: Collectors, reshape: Reshape | None = None) -> Collected:
        return scan_dataset(source, checker, collectors, engine, reshape)[-1]

    def again(derived: Evaluation, reshape: Reshape) -> Measured:
        planned = plan(derived)
        (parts,) = scan([partial(Summariser, derived, planned.terms, engine.space)], reshape)
        for origin in source.origins:
            origin.check_unchanged()
        return measure(planned, totals_from(derived, planned.terms, parts, engine))

    if sides := [each for each in checker.evaluations if each.side]:
        from metricgate.engine.sides import collector_for
    # Quantiles of groups are cut once the groups are whole. Other sides are each cut on their own.
    sides = [each if each.task.groups else with_cuts([each], scan, engine)[0] for each in sides]
    wholes = [each for each in checker.evaluations if is_measured and not each.side]
    plans = [plan(each) for each in with_cuts(wholes, scan, engine)]
    wanted = [requests(each.evaluation) for each in plans]
    collectors: Collectors = [
        *(collector_for(side, source, engine) for side in sides),
        *(partial(Summariser, each.evaluation, each.terms, engine.space) for each in plans),
        *(partial(Keeper, request) for each in wanted for request in each),
    ]
    accepted, tallies, collected = scan_dataset(source, checker, collectors, engine)
    made = iter(collected)
    spooled = [(side, next(made)) for side in sides]
    measured = [
        measure(each, totals_from(each.evaluation, each.terms, next(made), engine))
        for each in plans
    ]
    searchable = [
        Searchable(
            found, {r.model: r.sample(engine.workers.gather(next(made))) for r in own}, again
        )
        for found, own in zip(measured, wanted, strict=True)
        if own
    ]
    progress.report(f"hashing {source.label}")
    provenance = source.finish(tallies)
    return Reading(source, checker, provenance, accepted, measured, searchable, spooled)
