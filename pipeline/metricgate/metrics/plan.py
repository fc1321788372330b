"""An evaluation's metrics as expressions, and the terms that the summaries must hold for them."""

from dataclasses import dataclass, replace

import polars as pl

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.job import Evaluation
from metricgate.language.nodes import Call
from metricgate.metrics import confusion
from metricgate.metrics.calls import estimate, is_of_labels, labels_within
from metricgate.metrics.views import Estimate, Rows
from metricgate.metrics.views.estimate import first_reason
from metricgate.metrics.views.matrix import EACH_CLASS, EACH_CLASS_GRAINS, TwoClasses
from metricgate.metrics.views.rows import Curves
from metricgate.summaries.terms import Counts, Terms


@dataclass(frozen=True)
class Entry:
    model: str
    call: Call
    estimate: Estimate
    covariance: pl.Expr | None = None  # in closed form, with the baseline
    counts: Counts | None = None  # set where the estimate is over each class of these counts


@dataclass(frozen=True)
class Plan:
    evaluation: Evaluation
    terms: Terms
    entries: list[Entry]
    support: Counts | None  # the rows of each class
    matrices: dict[str, confusion.Planned]
    curves: dict[str, list[Curves]]


def plan(evaluation: Evaluation) -> Plan:
    """`evaluation` is as validation settled it: score patterns are expanded."""
    has_units = bool(evaluation.needs_replicates and evaluation.unit and not evaluation.unit_window)
    terms = Terms(evaluation.needs_replicates, has_units)
    entries, support, matrices, drawings = [], None, {}, {}
    for model in evaluation.models:
        rows, calls = evaluation.task.rows(evaluation, model, terms), list(model.metrics)
        of_each_class = []
        for call in () if rows.parts(evaluation) else model.class_metrics:  # else among `calls`
            counts, support = rows.class_counts()
            support.each_class = True
            if is_of_labels(call, evaluation):
                counts.each_class = True
                found = estimate(
                    call, rows, TwoClasses(EACH_CLASS, EACH_CLASS_GRAINS, is_drawn=True)
                )
                of_each_class.append(Entry(model.name, call, found, counts=counts))
            else:
                calls += [call.with_argument("label", label) for label in evaluation.classes]
        entries += [Entry(model.name, call, _estimate(call, rows)) for call in dict.fromkeys(calls)]
        entries += of_each_class
        matrices[model.name], drawings[model.name] = rows.matrix_counts(), list(rows.curves())
    entries = _with_covariances(entries, evaluation.baseline, terms)
    return Plan(evaluation, terms, entries, support, matrices, drawings)


def unknown_class(call: Call, evaluation: Evaluation, classes: tuple[str, ...]) -> str | None:
    """Why a call is undefined if it names a class that the data does not have."""
    for label in labels_within(call, evaluation):
        if label not in classes:
            return f'there is no class "{label}".{did_you_mean(label, classes)}'.rstrip(".")
    return None


def _estimate(call: Call, rows: Rows) -> Estimate:
    evaluation = rows.evaluation
    if evaluation.classes and (reason := unknown_class(call, evaluation, evaluation.classes)):
        return Estimate(pl.lit(None, pl.Float64), reason=pl.lit(reason))
    try:
        found = estimate(call, rows)
    except ConfigError as error:
        raise ConfigError(f"{evaluation.name}: {call}: {error}") from None
    if not evaluation.needs_replicates:
        return found
    return replace(found, withheld=first_reason(rows.withheld(), found.withheld))


def _with_covariances(entries: list[Entry], baseline: str | None, terms: Terms) -> list[Entry]:
    baselines = {e.call: e.estimate.closed_form for e in entries if e.model == baseline}
    paired = []
    for entry in entries:
        own, other = entry.estimate.closed_form, baselines.get(entry.call)
        if own and other and entry.model != baseline:
            entry = replace(entry, covariance=own.covariance(other, terms))
        paired.append(entry)
    return paired
