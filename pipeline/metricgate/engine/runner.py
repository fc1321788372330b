"""A job from start to finish: its datasets are measured, its rules judged and the run stored."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType

import polars as pl

from metricgate import sources
from metricgate.core.errors import DataError, MetricgateError, StoreError
from metricgate.core.history import History, NoHistory
from metricgate.core.job import Job
from metricgate.core.tables import METRICS, Run
from metricgate.core.work import Workers
from metricgate.engine.datasets import check_datasets, measure_datasets
from metricgate.engine.reading import Reading
from metricgate.engine.record import Evidence, as_run, evidence_of
from metricgate.engine.scan import BATCH_ROWS, Engine
from metricgate.intervals import add_intervals
from metricgate.metrics import Measured
from metricgate.rules import judge, judge_inputs, verdict
from metricgate.rules.waivers import Waiving
from metricgate.segments import measure_weak_segments, with_weak_segments
from metricgate.store import Store
from metricgate.summaries import Space
from metricgate.system import heap, interrupts, machine, progress
from metricgate.system.threads import threads

DEFAULT_MEMORY = 10**9
_MANY_VALUES = 100_000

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
    on_refusal: Callable[[Run], None] = lambda _: None,
    batch_rows: int = BATCH_ROWS,
) -> Run:
    """Run a job. Where its data is refused, that is stored too, and the DataError raised.

    `history` stands in for the store's, and `kept` names copies to read in place of datasets.
    `on_refusal` is given the run with status `error`, whether or not the store could take it.
    """
    with job.secrets.hidden(), _true_ending(), ThreadPoolExecutor(1) as background:
        warming = background.submit(store.admit, job) if store else None
        try:
            job = sources.with_found_models(job, frames, kept)
            with _engine(memory, cluster, batch_rows) as engine:
                readings = measure_datasets(job, engine, frames, kept)
                with progress.within("weak segments"):
                    progress.report("searching")
                    weak = {
                        each.measured.evaluation.name: measure_weak_segments(each)
                        for reading in readings
                        for each in reading.searchable
                    }
            evidence = evidence_of(readings)
            interrupts.check()
            if store:
                _keep_files(readings, evidence, store, keep_inputs)
        except DataError as error:
            interrupts.check()
            if store:
                _record_refusal(job, error, store, frames, on_refusal)
            raise
        if store and warming:
            warming.result()
            store.admit(job)  # another job may have taken the name meanwhile
        progress.report("judging the rules")
        measured = _with_intervals(job, readings)
        history = history or (store.history(job, evidence.inputs) if store else NoHistory())
        waiving = Waiving(job)
        checks = judge(measured, history, waiving)
        provenances = {each.source.name: each.provenance for each in readings}
        checks += [judge_inputs(job, measured, provenances, history), waiving.reminders()]
        del readings  # from here on the values are copied, so nothing else of them is kept
        measured = list(map(_as_stored, measured))
        weak = {name: each and _as_stored(each) for name, each in weak.items()}
        if sum(each.values.height for each in measured) > _MANY_VALUES:
            heap.give_back()
        # Only now, or rules over all slices would judge the weak segments too.
        measured = [with_weak_segments(each, weak.get(each.evaluation.name)) for each in measured]
        status = verdict(pl.concat(checks, how="diagonal"))
        run = as_run(job, status, evidence, measured, checks, history.seen_version)
        del measured, checks
        run = waiving.recorded(run)
        interrupts.check()
        progress.report("storing the run" if store else "")
        return store.append(run) if store else run


def _with_intervals(job: Job, readings: Sequence[Reading]) -> list[Measured]:
    found = {each.evaluation.name: each for reading in readings for each in reading.measured}
    return [add_intervals(found[evaluation.name]) for evaluation in job.evaluations]


def _as_stored(measured: Measured) -> Measured:
    kept = [name for name in measured.values.columns if name in METRICS]
    return replace(measured, values=measured.values.select(kept), shelved=None)


def validate_job(job: Job, *, frames: Mapping[str, object] = _NONE) -> list[DatasetReport]:
    """Check every row of every dataset, and raise one DataError with the faults of all."""
    with job.secrets.hidden(), working() as engine:
        readings = check_datasets(sources.with_found_models(job, frames, {}), engine, frames)
    return [
        DatasetReport(
            each.source.name, each.accepted.rows_read, each.accepted.rows_set_aside, each.warnings
        )
        for each in readings
    ]


@contextmanager
def working() -> Iterator[Engine]:
    """An engine with the default settings, for work that stores nothing."""
    with _true_ending(), _engine(None, None, BATCH_ROWS) as engine:
        yield engine


@contextmanager
def _true_ending() -> Iterator[None]:
    """A signal or a fault of the machine ends a run as what it is, and leaves no files."""
    try:
        with interrupts.watched(), machine.faults():
            yield
    except (KeyboardInterrupt, MetricgateError) as error:
        # A query's file lives as long as its source, and a notebook keeps the last traceback.
        link: BaseException | None = error
        while link:
            traceback.clear_frames(link.__traceback__)
            link = link.__context__
        raise


def _keep_files(
    readings: Sequence[Reading], evidence: Evidence, store: Store, keep_inputs: bool
) -> None:
    for each in readings:
        if each.accepted.rows_set_aside:
            path = each.source.secrets.as_written(store.put_set_aside(each.accepted.set_aside))
            evidence.warnings.append(
                f"{each.source.label}: the rows set aside, and why, are in {path}"
            )
    if keep_inputs:
        with TemporaryDirectory() as scratch, progress.within("keeping the inputs"):
            copies = sources.keep_inputs([each.source for each in readings], Path(scratch))
            evidence.kept_inputs = store.put_kept_inputs(copies)


def _record_refusal(
    job: Job,
    error: DataError,
    store: Store,
    frames: Mapping[str, object],
    tell: Callable[[Run], None],
) -> None:
    """The refusal is what the user must hear of, even if it cannot be stored as well."""
    job.secrets.in_error(error)
    evidence = Evidence(errors=list(error.problems))
    progress.report("recording the refusal")
    with suppress(MetricgateError):
        evidence.inputs = sources.hash_inputs(job, frames)
    interrupts.check()
    run = as_run(job, "error", evidence)
    try:
        store.admit(job)
        run = store.append(run)
    except StoreError as failure:
        raise DataError(*error.problems, *failure.problems) from None
    finally:
        tell(run)
    error.run_id, error.version = run.run_id, run.version


@contextmanager
def _engine(memory: int | None, cluster: str | None, batch_rows: int) -> Iterator[Engine]:
    with ExitStack() as stack:
        space = stack.enter_context(closing(Space(memory or DEFAULT_MEMORY, -(-batch_rows // 2))))
        if cluster is None:
            workers: Workers = stack.enter_context(threads())
        else:
            from metricgate.engine.cluster import connect

            workers = stack.enter_context(connect(cluster))
        yield Engine(workers, space, batch_rows)
