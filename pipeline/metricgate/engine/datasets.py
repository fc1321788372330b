"""Each of a job's datasets, scanned once: to check it or, for a run, to measure it too."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from metricgate import sources, validation
from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Job
from metricgate.engine.quantiles import with_cuts
from metricgate.engine.scan import Engine, measure_dataset
from metricgate.engine.workers import Threads
from metricgate.metrics import Measured
from metricgate.segments import measure_weak_segments
from metricgate.segments.search import Reshape
from metricgate.sources.formats.delta import at_versions


@dataclass(frozen=True)
class Reading:
    source: sources.Source
    provenance: sources.Provenance
    accepted: validation.Accepted
    measured: list[tuple[Measured, Measured | None]]  # each evaluation, and its weak segments

    @property
    def warnings(self) -> list[str]:
        return self.provenance.warnings + self.accepted.warnings


def measure_datasets(
    job: Job, engine: Engine, frames: Mapping[str, object], kept: Mapping[str, str]
) -> list[Reading]:
    return _scan_each(job, partial(_scan, engine=engine, frames=frames, kept=kept, measure=True))


def check_datasets(job: Job, engine: Engine, frames: Mapping[str, object]) -> list[Reading]:
    return _scan_each(job, partial(_scan, engine=engine, frames=frames, kept={}, measure=False))


def _scan_each(job: Job, scan: Callable[[Job, str], Reading]) -> list[Reading]:
    """Those that are evaluated, and joined ones with a contract. One error has all their faults."""
    evaluated = {evaluation.dataset for evaluation in job.evaluations}
    joined = {
        join.dataset for name in sources.used_datasets(job) for join in job.datasets[name].joins
    }
    readings: list[Reading] = []
    problems: list[str] = []
    for name in sources.used_datasets(job):
        if name not in evaluated and job.datasets[name].contract is None:
            continue
        try:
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
    measure: bool,
) -> Reading:
    submit = None if isinstance(engine.workers, Threads) else engine.workers.submit
    source = sources.open_dataset(job, name, frames, submit=submit, kept=kept)
    checker = validation.prepare(job, source)
    evaluations = with_cuts(source, checker, engine) if measure else []
    scanned = measure_dataset(source, checker, evaluations, engine)

    def again(derived: Evaluation, reshape: Reshape) -> Measured:
        return measure_dataset(source, checker, [derived], engine, reshape).measured[0]

    measured = [
        (each, measure_weak_segments(each, source, again, engine.batch_rows))
        for each in scanned.measured
    ]
    return Reading(source, source.finish(scanned.tallies), scanned.accepted, measured)
