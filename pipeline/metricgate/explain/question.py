"""What to explain: by default, a run's worst failed check beside what that was compared with."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from metricgate.config import restore_job
from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.job import Evaluation, Job
from metricgate.core.tables import MARGIN, OVERALL, Run, declared_slices
from metricgate.language import parse, references
from metricgate.language.nodes import Call, MetricUse
from metricgate.metrics.calls import canonical
from metricgate.rules.context import run_scope
from metricgate.store import Store
from metricgate.store.series import why_incomparable

BASELINE = "baseline"

_Check = Mapping[str, Any]


@dataclass(frozen=True)
class Subject:
    run: Run
    model: str


@dataclass(frozen=True)
class Question:
    evaluation: Evaluation  # as the later run's config has it
    metric: Call
    slice: str
    before: Subject
    after: Subject
    rule: str | None  # that of the check which this is about

    @property
    def is_paired(self) -> bool:
        return self.before.run is self.after.run

    @property
    def thresholds(self) -> list[float | None]:
        """Before and after. A model that gives its own labels has none."""
        found = []
        for each in (self.before, self.after):
            entry = entry_of(each.run, self.evaluation.name)
            at = entry["models"].index(each.model)
            found.append(entry["thresholds"][at] if entry["thresholds"] else None)
        return found

    def stored(self, subject: Subject) -> pl.DataFrame:
        """Its rows of the metrics table for the metric, without weak segments."""
        name = self.evaluation.name
        rows = subject.run.metrics.filter(
            evaluation=name, model=subject.model, metric=str(self.metric)
        )
        return declared_slices(rows, entry_of(subject.run, name)["weak_segments"])


def entry_of(run: Run, evaluation: str) -> Mapping[str, Any]:
    entries = {each["evaluation"]: each for each in run.record["evaluations"] or ()}
    if not entries:
        raise ConfigError(f"Version {run.version} has no values: its data was refused.")
    entry: Mapping[str, Any] = entries[
        _one_of(evaluation, entries, f"version {run.version} has no evaluation")
    ]
    return entry


def ask(
    store: Store,
    run: Run,
    *,
    against: str | None = None,
    metric: str | None = None,
    evaluation: str | None = None,
    model: str | None = None,
    where: str | None = None,
) -> Question:
    job = restore_job(run.record["config"], inputs_kept=True)
    entry_of(run, evaluation or job.evaluations[0].name)
    if job.with_models:
        long = (each.name for each in job.evaluations if each.model_rows)
        found = job.with_models({name: entry_of(run, name)["models"] for name in long})
        job = replace(job, evaluations=found[0])
    evaluations = {each.name: each for each in job.evaluations}
    wanted = {"evaluation": evaluation, "model": model, "slice": where}
    failed = _worst_first(run.checks.filter(True, **{k: v for k, v in wanted.items() if v}))
    name = metric and _parsed(metric).name
    checks = (
        check
        for check in failed.iter_rows(named=True)
        if (judged_by := _metric_of(check, job)) and name in (None, judged_by.name)
    )
    check = next(checks, None)
    chosen = evaluations[check["evaluation"] if check else evaluation or job.evaluations[0].name]
    entry = entry_of(run, chosen.name)
    judged = next(name for name in entry["models"] if name != entry["baseline"])
    model = _one_of(
        model or (check["model"] if check else judged), entry["models"], "there is no model"
    )
    own = run.metrics.filter(evaluation=chosen.name, model=model)
    call = _metric_of(check, job) if check else None
    if metric and (given := canonical(_parsed(metric), chosen)) != call:
        call, check = given, None
    call = call or _parsed(own.sort(pl.col("better").is_null(), maintain_order=True)["metric"][0])
    where = _one_of(
        where or (check["slice"] if check else OVERALL), own["slice"].unique(), "there is no slice"
    )
    before = _other(store, Subject(run, model), chosen, check, against)
    earlier = before.run.metrics.filter(evaluation=chosen.name, slice=where)
    if earlier.is_empty():  # such as a new day
        where = OVERALL
    return Question(
        chosen, call, where, before, Subject(run, model), check["rule"] if check else None
    )


def _worst_first(checks: pl.DataFrame) -> pl.DataFrame:
    """By status, then a rule before a guard, all rows before a slice, and then by margin."""
    value, limit = pl.col("value"), pl.col("limit")
    room = (MARGIN / pl.max_horizontal(value.abs(), limit.abs())).fill_nan(0)
    failed = checks.filter(
        pl.col("status").is_in(["fail", "warn", "waived"]),
        pl.col("outcome").is_in(["violated", "inconclusive"]),
    )
    order = (
        pl.col("status") != "fail",
        pl.col("status") == "waived",
        "guard",
        pl.col("outcome") != "violated",
        pl.col("slice") != OVERALL,
    )
    return failed.sort(*order, room, nulls_last=True, maintain_order=True)


def _named_by(check: _Check, evaluation: Evaluation) -> list[MetricUse]:
    rules = (rule for rule in evaluation.rules if rule.name == check["rule"])
    return [each for rule in rules for each in references(rule.expect)]


def _metric_of(check: _Check, job: Job) -> Call | None:
    (evaluation,) = (each for each in job.evaluations if each.name == check["evaluation"])
    if check["metric"]:
        return canonical(_parsed(check["metric"]), evaluation)
    if not (named := _named_by(check, evaluation)):
        return None
    call = named[0].metric
    return call if check["label"] is None else call.with_argument("label", check["label"])


def _other(
    store: Store, after: Subject, evaluation: Evaluation, check: _Check | None, against: str | None
) -> Subject:
    run, name = after.run, after.run.record["name"]
    named = _named_by(check, evaluation) if check else []
    if against is None and check and check["referenced_runs"] and any(map(run_scope, named)):
        against = check["referenced_runs"][0]
    elif against is None and any(scope.name == BASELINE for each in named for scope in each.scopes):
        against = BASELINE
    against = against or _last_good(store, run) or (evaluation.baseline and BASELINE)
    if not against:
        raise ConfigError(
            f"There is no earlier run and no baseline to compare version {run.version} with. To "
            "find where a model is weak in one run, use weak_segments."
        )
    if against == BASELINE:
        if evaluation.baseline in (None, after.model):
            raise ConfigError(f"{evaluation.name} has no baseline to compare {after.model} with.")
        return Subject(run, str(evaluation.baseline))
    if (earlier := store.read(name, against)).run_id == run.run_id:
        raise ConfigError(f"--against names version {run.version}, the run to explain.")
    then, now = (entry_of(each, evaluation.name) for each in (earlier, run))
    if reason := why_incomparable(evaluation.task, then, now, earlier.record["version"]):
        raise ConfigError(
            f"The two runs measured different things: {reason}. Choose another with --against."
        )
    models = then["models"]
    model = models[0] if len(models) == 1 else after.model
    return Subject(earlier, _one_of(model, models, f"version {earlier.version} has no model"))


def _last_good(store: Store, run: Run) -> str | None:
    """The series' latest earlier run that did not fail or, without one, that has a verdict."""
    runs = store.runs(run.record["name"], json.loads(run.record["params"])).filter(
        ~pl.col("superseded"), pl.col("status") != "error", pl.col("as_of") < run.record["as_of"]
    )
    return runs.sort(pl.col("status") != "fail", "as_of")["run_id"][-1] if runs.height else None


def _parsed(metric: str) -> Call:
    match parse(metric):
        case MetricUse(metric=call, scopes=()):
            return call
    raise ConfigError("--metric takes one metric, such as recall or fbeta(beta=2).")


def _one_of(name: str, known: Collection[str], lack: str) -> str:
    if name not in known:
        raise ConfigError(f'{lack[0].upper()}{lack[1:]} "{name}".{did_you_mean(name, known)}')
    return name
