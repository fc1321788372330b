"""Which metrics a model can have, judged from its config alone."""

from contextlib import suppress
from dataclasses import replace
from typing import cast
from zlib import crc32

import polars as pl

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import spell
from metricgate.language import to_polars
from metricgate.language.nodes import Call, MetricUse
from metricgate.metrics.calls import (
    as_call,
    canonical,
    declaration,
    direction,
    estimate,
    labels_within,
    takes_label,
)
from metricgate.metrics.views import Rows
from metricgate.summaries.terms import Terms


def resolve(call: Call, evaluation: Evaluation, model: Model, *, per_class: bool = False) -> Call:
    """The call in canonical form, or a ConfigError that says why this model cannot have it."""
    call = canonical(call, evaluation)
    labels = labels_within(call, evaluation)
    classes = evaluation.classes or (tuple(model.scores) if isinstance(model.scores, dict) else ())
    for label in labels:
        if classes and label not in spell(pl.Series(classes)):
            raise ConfigError(f'{call}: there is no class "{label}".{did_you_mean(label, classes)}')
    trial = _trial(call, evaluation, model, per_class=per_class)
    try:
        estimate(call, trial)
    except ConfigError as error:
        raise ConfigError(f"{call} {error}") from None
    is_ordered = any(counts.ordered for counts in trial.terms.counts.values())
    if is_ordered and model.scores and not evaluation.classes:
        raise ConfigError(f"{call} needs the order of the classes: list them in `classes`.")
    return call


def default_metrics(evaluation: Evaluation, model: Model) -> list[Call]:
    """The task's usual metrics, as far as the model's columns allow, and the custom ones."""
    names = evaluation.task.default_metrics(evaluation)
    calls = []
    for call in [*map(as_call, names), *map(Call, evaluation.custom_metrics)]:
        with suppress(ConfigError):
            calls.append(resolve(call, evaluation, model))
    return calls


def refuse_unfit_for_segments(call: Call, evaluation: Evaluation, model: Model) -> None:
    """A search for weak segments compares a resolved call between groups of any size."""
    if direction(call, evaluation) is None:
        raise ConfigError(f"{call} is neither better high nor low, so no segment is weak.")
    if reason := estimate(call, _trial(call, evaluation, model)).no_interval:
        raise ConfigError(f"{call} has no interval to confirm a weak segment by: {reason}.")
    growth = _stand_in(call, evaluation, rows=1e12) / _stand_in(call, evaluation, rows=1e9)
    if pl.select(growth > 2).item():
        raise ConfigError(f"{call} grows with a segment's size. Use a rate or a mean.")


def _stand_in(call: Call, evaluation: Evaluation, rows: float) -> pl.Expr:
    """A made-up value on so many rows. It differs by name, so that `tp - fp` does not cancel."""
    if custom := evaluation.custom_metrics.get(call.name):
        return to_polars(
            custom.formula, lambda leaf: _stand_in(cast(MetricUse, leaf).metric, evaluation, rows)
        )
    share = crc32(str(call).encode()) / 2**32
    return pl.lit(share * rows if declaration(call.name, evaluation).is_total else share)


def _trial(call: Call, evaluation: Evaluation, model: Model, *, per_class: bool = False) -> Rows:
    """Rows to build the call on, to find what is lacking. Two classes do that as well as all."""
    few = tuple(dict.fromkeys([*labels_within(call, evaluation), "a", "b"]))
    label, parts = few[0] if per_class else None, evaluation.task.rows.parts(evaluation)
    return evaluation.task.rows(
        replace(evaluation, classes=few),
        replace(model, scores={label: label for label in few} if model.scores else None),
        Terms(with_replicates=False),
        label=parts[0] if parts and takes_label(call, evaluation) else label,
    )
