"""Proves a stored run again, from its stored config and the past as its rules saw it."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import polars as pl

from metricgate import __version__
from metricgate.audit.diff import (
    CHECK_KEYS,
    METRIC_KEYS,
    SUBJECT,
    changed_versions,
    moved_checks,
    moved_values,
)
from metricgate.audit.evidence import Evidence, Lost, compare_inputs, find_evidence, repartitioned
from metricgate.audit.matching import TOLERANCE, differing
from metricgate.audit.moved import NOWHERE, Places, check_names
from metricgate.config.origin import REPLACED
from metricgate.core.errors import ConfigError, DataError
from metricgate.core.tables import METRICS, Run
from metricgate.core.wording import counted
from metricgate.store import Store, StoredRun

Outcome = Literal["reproduced", "input_changed", "input_missing", "results_differ", "edited"]

# Messages and the thinned curves are presentation, which a later release may improve.
_COMPARED = {
    "metrics": (METRIC_KEYS, ["rows", *(name for name in METRICS if METRICS[name].is_float())]),
    "checks": (CHECK_KEYS, ["status", "outcome", "value", "limit", "referenced_runs"]),
    "confusion": ((*SUBJECT, "truth", "prediction"), ["count"]),
    "runs": (("name",), ["status", "rows_read", "rows_set_aside"]),
}
# The columns of `metrics` that it does not read.
UNVERIFIED = set(METRICS) - {*METRIC_KEYS, *_COMPARED["metrics"][1]}
_PRESENT_INTERVALS_SINCE = 2  # the format_version


@dataclass(frozen=True)
class Verification:
    """`values` and `checks` are shaped as in a Diff: stored is before, and recomputed is after."""

    run: Run
    outcome: Outcome
    problems: tuple[str, ...] = ()  # sentences: why the run was not reproduced
    notes: tuple[str, ...] = ()  # sentences: what else a reader should know
    values: pl.DataFrame = field(default_factory=pl.DataFrame)
    checks: pl.DataFrame = field(default_factory=pl.DataFrame)
    tolerance: float = TOLERANCE

    @property
    def reproduced(self) -> bool:
        return self.outcome == "reproduced"


def verify(
    store: Store, run: StoredRun, *, config_dir: Path | None = None, places: Places = NOWHERE
) -> Verification:
    """`config_dir` is where the config lies now: a project that moved has its data near it."""
    check_names(places, [run])
    edits = _edits(store, run)
    try:
        with TemporaryDirectory() as scratch:
            evidence = find_evidence(store, run, config_dir, Path(scratch), places)
            if isinstance(evidence, Lost):
                result = Verification(run, evidence.outcome, evidence.problems)
            else:
                result = _recompute(store, run, evidence)
    except Exception as error:
        if edits:
            result = Verification(run, "edited", ("It cannot be recomputed from what is stored.",))
        elif isinstance(error, ConfigError) and run.record["tool_version"] != __version__:
            problems = ("Its config is refused now.", *error.problems)
            result = Verification(run, "results_differ", problems)
        else:
            raise
    if edits:
        return replace(result, outcome="edited", problems=edits + result.problems)
    if result.outcome == "results_differ" and (then := run.record["tool_version"]) != __version__:
        advice = f"To reproduce the run as it was judged then, install metricgate {then}."
        return replace(result, problems=(*result.problems, advice))
    return result


def _edits(store: Store, run: StoredRun) -> tuple[str, ...]:
    """What was altered since it was stored: in the run, and in the runs that it was judged by."""
    if not run.is_intact:
        return (f"The stored rows of version {run.version} were edited: their digest differs.",)
    edits = []
    for run_id in run.checks["referenced_runs"].explode().drop_nulls().unique().sort():
        try:
            earlier = store.read_unchecked(run.record["name"], run_id, skipped=METRICS)
        except ConfigError:
            edits.append(f"The run {run_id}, which its rules referred to, was deleted.")
            continue
        if not earlier.is_intact:
            edits.append(f"Version {earlier.version}, which its rules referred to, was edited.")
    return tuple(edits)


def _recompute(store: Store, run: Run, evidence: Evidence) -> Verification:
    from metricgate.engine.runner import run_job

    record = run.record
    notes = (*evidence.notes, *json.loads(record["config"])["files"].get(REPLACED, ()))
    history = store.history(
        evidence.job, record["inputs"], until_version=record["seen_version"] or 0
    )
    try:
        again = run_job(evidence.job, store=None, history=history, kept=evidence.kept)
    except DataError as error:
        return _refused(run, error, notes)
    if not record["inputs"]:
        return Verification(run, "input_changed", ("The data was refused then, and is not now.",))
    if not evidence.kept and (lost := compare_inputs(record["inputs"], again.record["inputs"])):
        return Verification(run, lost.outcome, lost.problems)
    notes += tuple(
        f"The run used {key} {before}; this is {after}."
        for key, before, after in changed_versions(run, again).drop("change").drop_nulls().rows()
    )
    wanted = dict(_COMPARED)
    if record["format_version"] < _PRESENT_INTERVALS_SINCE:
        wanted["metrics"] = METRIC_KEYS, ["rows", "value", "difference"]
        if run.metrics["standard_error"].is_not_null().any():
            notes += ("Its intervals came from an earlier method, and were not compared.",)
    old, new = map(_without_met_limits, (run, again)) if _has_first_bounds(run) else (run, again)
    problems = tuple(
        f"{counted(count, 'row')} of the table {table} came out differently."
        for table, (keys, compared) in wanted.items()
        if (count := differing(getattr(old, table), getattr(new, table), keys, compared).height)
    )
    if _cuts(run) != _cuts(again):
        problems += ("The cuts between quantiles came out differently.",)
    outcome: Outcome = "results_differ" if problems else "reproduced"
    if (
        problems
        and not evidence.kept
        and (moved := repartitioned(record["inputs"], again.record["inputs"]))
    ):
        outcome, problems = "input_changed", moved + problems
    return Verification(
        run, outcome, problems, notes, moved_values(run, again), moved_checks(run, again)
    )


def _has_first_bounds(run: Run) -> bool:
    """Runs that lack `model_columns` also give a range's first bound as limit, not the nearer."""
    return all(each["model_columns"] is None for each in run.record["evaluations"] or ())


def _without_met_limits(run: Run) -> Run:
    limit = pl.when(pl.col("outcome") != "met").then("limit")
    return replace(run, checks=run.checks.with_columns(limit))


def _cuts(run: Run) -> list[object]:
    return [each["cuts"] for each in run.record["evaluations"] or () if each["cuts"]]


def _refused(run: Run, error: DataError, notes: tuple[str, ...]) -> Verification:
    if run.status != "error":
        return Verification(run, "results_differ", ("The data is refused now.", *error.problems))
    if run.record["inputs"] or list(error.problems) == run.record["errors"]:
        return Verification(
            run, "reproduced", notes=(*notes, "The data is refused, as it was then.")
        )
    return Verification(run, "input_changed", ("It is refused for another cause.", *error.problems))
