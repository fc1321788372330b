"""A job from start to finish: its datasets are measured, its rules judged and the run stored."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType

import polars as pl

from metricgate import sources, validation
from metricgate.errors import DataError, MetricgateError, without_secrets
from metricgate.history import History, NoHistory
from metricgate.intervals import add_intervals
from metricgate.job import Job
from metricgate.metrics import Measured
from metricgate.record import Evidence, as_run
from metricgate.rules import judge, judge_input, verdict
from metricgate.scan import BATCH_ROWS, Engine, Progress, measure_dataset
from metricgate.segments import measure_weak_segments, with_weak_segments
from metricgate.store import Store
from metricgate.summaries import Space
from metricgate.tables import Run
from metricgate.workers import Threads, Workers, threads

DEFAULT_MEMORY = 512 * 2**20

_NONE: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class DatasetReport:
    name: str
    rows_read: int
    rows_set_aside: int
    warnings: list[str]


def run_job(
    job: Job,
    *,
    store: Store | None,
    frames: Mapping[str, object] = _NONE,
    history: History | None = None,
    kept: Mapping[str, str] = _NONE,
    keep_inputs: bool = False,
    memory: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    batch_rows: int = BATCH_ROWS,
) -> Run:
    """Run a job. Where its data is refused, that is stored too, and the DataError raised.

    `history` stands in for the store's, and `kept` names copies to read in place of datasets.
    """
    evidence = Evidence()
    with _hiding_secrets(job), ThreadPoolExecutor(1) as background:
        warming = background.submit(store.warm) if store else None
        try:
            with _engine(memory, cluster, progress, batch_rows) as engine, ExitStack() as stack:
                scratch = Path(stack.enter_context(TemporaryDirectory())) if keep_inputs else None
                measured, weak = _measure(job, engine, evidence, store, frames, kept, scratch)
        except DataError as error:
            if store:
                _record_refusal(job, error, store, frames)
            raise
        if warming:
            warming.result()
        history = history or (store.history(job, evidence.inputs) if store else NoHistory())
        checks = [judge(each, history) for each in measured]
        checks.append(judge_input(job, [each.evaluation for each in measured], history))
        status = verdict(pl.concat(checks))
        measured = [with_weak_segments(each, weak[each.evaluation.name]) for each in measured]
        run = as_run(job, status, evidence, measured, checks, history.seen_version)
        return store.append(run) if store else run


def validate_job(
    job: Job, *, frames: Mapping[str, object] = _NONE, progress: Progress | None = None
) -> list[DatasetReport]:
    """Check every row of every dataset, and raise one DataError with the faults of all."""
    reports = []
    problems: list[str] = []
    with _hiding_secrets(job), _engine(None, None, progress, BATCH_ROWS) as engine:
        for name in _evaluated_datasets(job):
            try:
                source = sources.open_dataset(job, name, frames)
                scanned = measure_dataset(source, validation.prepare(job, source), [], engine)
                warnings = source.finish(scanned.tallies).warnings + scanned.accepted.warnings
            except DataError as error:
                problems += error.problems
                continue
            read, set_aside = scanned.accepted.rows_read, scanned.accepted.rows_set_aside
            reports.append(DatasetReport(name, read, set_aside, warnings))
        if problems:
            raise DataError(*dict.fromkeys(problems))
    return reports


def _measure(
    job: Job,
    engine: Engine,
    evidence: Evidence,
    store: Store | None,
    frames: Mapping[str, object],
    kept: Mapping[str, str],
    scratch: Path | None,
) -> tuple[list[Measured], dict[str, Measured | None]]:
    """Each evaluation's values and weak segments. With `scratch`, keep copies of the inputs."""
    measured: dict[str, Measured] = {}
    weak: dict[str, Measured | None] = {}
    problems: list[str] = []
    submit = None if isinstance(engine.workers, Threads) else engine.workers.submit
    copies: dict[str, Path] = {}
    for name in _evaluated_datasets(job):
        try:
            source = sources.open_dataset(job, name, frames, submit=submit, kept=kept)
            checker = validation.prepare(job, source)
            scanned = measure_dataset(source, checker, checker.evaluations, engine)
            for each in scanned.measured:
                weak[each.evaluation.name] = measure_weak_segments(each, source, checker, engine)
            if scratch:
                copies |= sources.keep_inputs([source], scratch)
            provenance = source.finish(scanned.tallies)
        except DataError as error:
            problems += error.problems
            continue
        accepted = scanned.accepted
        measured |= {each.evaluation.name: add_intervals(each) for each in scanned.measured}
        evidence.inputs += [each for each in provenance.inputs if each not in evidence.inputs]
        evidence.joins += provenance.joins
        evidence.warnings += provenance.warnings + accepted.warnings
        evidence.datasets.append(
            {
                "dataset": name,
                "rows_read": accepted.rows_read,
                "rows_set_aside": accepted.rows_set_aside,
            }
        )
        if store and accepted.rows_set_aside:
            path = store.put_set_aside(accepted.set_aside)
            evidence.warnings.append(f"{source.label}: the rows set aside, and why, are in {path}")
    if problems:
        raise DataError(*dict.fromkeys(problems))
    if store and copies:
        evidence.kept_inputs = store.put_kept_inputs(copies)
    return [measured[evaluation.name] for evaluation in job.evaluations], weak


def _record_refusal(job: Job, error: DataError, store: Store, frames: Mapping[str, object]) -> None:
    """The refusal is what the user must hear of, even if it cannot be stored as well."""
    evidence = Evidence(errors=list(error.problems))
    with suppress(DataError):
        evidence.inputs = sources.hash_inputs(job, frames)
    try:
        store.append(as_run(job, "error", evidence))
    except MetricgateError as failure:
        raise DataError(*error.problems, *failure.problems) from None


def _evaluated_datasets(job: Job) -> list[str]:
    return list(dict.fromkeys(evaluation.dataset for evaluation in job.evaluations))


@contextmanager
def _engine(
    memory: int | None, cluster: str | None, progress: Progress | None, batch_rows: int
) -> Iterator[Engine]:
    with ExitStack() as stack:
        space = stack.enter_context(closing(Space(memory or DEFAULT_MEMORY, batch_rows)))
        if cluster is None:
            workers: Workers = stack.enter_context(threads())
        else:
            from metricgate.cluster import connect

            workers = stack.enter_context(connect(cluster))
        engine = Engine(workers, space)
        yield replace(engine, progress=progress) if progress else engine


@contextmanager
def _hiding_secrets(job: Job) -> Iterator[None]:
    try:
        yield
    except MetricgateError as error:
        if not job.secrets:
            raise
        raise type(error)(
            *(without_secrets(each, job.secrets) for each in error.problems)
        ) from None
