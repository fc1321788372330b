"""Which metrics a model can have, judged from its config alone."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from metricgate.errors import ConfigError, did_you_mean
from metricgate.job import Evaluation, Model, Task
from metricgate.language.nodes import Call
from metricgate.metrics.calls import canonical, estimate, labels_within
from metricgate.metrics.views import Rows
from metricgate.summaries.terms import Terms
from metricgate.validation.labels import spell

_LABELS = "accuracy null_error_rate precision recall f1"
_DEFAULTS: dict[Task, str] = {
    "binary": f"{_LABELS} specificity roc_auc average_precision log_loss brier",
    "multiclass": f"{_LABELS} roc_auc log_loss",
    "regression": "mae rmse r2 bias",
    "clustering": "adjusted_rand rand nmi homogeneity completeness pair_precision pair_recall",
}


def resolve(call: Call, evaluation: Evaluation, model: Model, *, per_class: bool = False) -> Call:
    """The call in canonical form, or a ConfigError that says why this model cannot have it."""
    call = canonical(call, evaluation)
    labels = labels_within(call, evaluation)
    classes = evaluation.classes or (tuple(model.scores) if isinstance(model.scores, dict) else ())
    for label in labels:
        if classes and label not in spell(pl.Series(classes)):
            raise ConfigError(f'{call}: there is no class "{label}".{did_you_mean(label, classes)}')
    # Building the expression finds what is lacking. Two classes do for that as well as all.
    few = tuple(dict.fromkeys([*labels, "a", "b"]))
    trial = Rows(
        replace(evaluation, classes=few),
        replace(model, scores={label: label for label in few} if model.scores else None),
        Terms(with_replicates=False),
        label=few[0] if per_class else None,
    )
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
    names = _DEFAULTS[evaluation.task].split()
    if evaluation.noise is not None:
        names += ["purity", "noise_share"] if evaluation.weight else ["noise_share"]
    calls = []
    for name in [*names, *evaluation.custom_metrics]:
        with suppress(ConfigError):
            calls.append(resolve(Call(name), evaluation, model))
    return calls
