"""Reading each of a job's datasets once: checked, hashed and, for a run, measured."""

from collections.abc import Mapping
from dataclasses import dataclass

from metricgate import sources, validation
from metricgate.errors import DataError
from metricgate.job import Job
from metricgate.metrics import Measured
from metricgate.scan import Engine, measure_dataset
from metricgate.segments import measure_weak_segments
from metricgate.sources.delta import at_versions
from metricgate.workers import Threads


@dataclass(frozen=True)
class Reading:
    source: sources.Source
    provenance: sources.Provenance
    accepted: validation.Accepted
    measured: list[tuple[Measured, Measured | None]]  # each evaluation, and its weak segments

    @property
    def warnings(self) -> list[str]:
        return self.provenance.warnings + self.accepted.warnings


def read_datasets(
    job: Job,
    engine: Engine,
    frames: Mapping[str, object],
    kept: Mapping[str, str],
    *,
    measure: bool,
) -> list[Reading]:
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
            readings.append(_read(job, name, engine, frames, kept, measure))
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


def _read(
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
    scanned = measure_dataset(source, checker, checker.evaluations if measure else [], engine)
    measured = [
        (each, measure_weak_segments(each, source, checker, engine)) for each in scanned.measured
    ]
    return Reading(source, source.finish(scanned.tallies), scanned.accepted, measured)
