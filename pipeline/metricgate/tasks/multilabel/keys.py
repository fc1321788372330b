"""The keys of a multilabel evaluation."""

from dataclasses import replace

from metricgate.config.entry import Entry
from metricgate.config.keys import key
from metricgate.config.task_keys import Given, Keys
from metricgate.core.job import Evaluation, Model
from metricgate.sources.column_uses import CLASS, Columns, Use
from metricgate.tasks.shared.keys import (
    ScoringClasses,
    WithClasses,
    check_scores,
    threshold_of,
    truth_and_predictions,
)

_SCORES = truth_and_predictions("label")


class MultilabelModel(ScoringClasses):
    threshold: float | dict[str, float] | None = key(
        "Multilabel: a class is predicted when its score >= threshold. One number, or one for each "
        "class. Default 0.5 for a probability, 0 for a logit."
    )


class MultilabelEvaluation(WithClasses, MultilabelModel):
    separator: str | None = key(
        'Multilabel: what stands between the labels in a cell of text, such as "|".', min_length=1
    )


def _complete(entry: Entry, given: Given) -> Given:
    if given.get("score_type") == "confidence":
        entry["score_type"].report(
            "a confidence is in one predicted label, and a multilabel row has any number. "
            "Use probability, logit or rank."
        )
    written = given.get("threshold")
    if "prediction" in given:
        return given | {"threshold": None}
    if not isinstance(written, dict):
        return given | {"threshold": threshold_of(entry, given, written)}
    for each in written.values():
        threshold_of(entry, given, each)
    return given | {"threshold": None, "thresholds": written}


def _use(written: str) -> dict[str, Use]:
    return {written: "label" if CLASS in written else "set"}


def _of_model(model: Model) -> dict[str, Use]:
    scores = _SCORES.of_model(replace(model, prediction=None))
    return {**(_use(model.prediction) if model.prediction else {}), **scores}


def has_labels(model: Model) -> bool:
    return bool(model.prediction or model.threshold is not None or "thresholds" in model.settings)


def threshold_for(model: Model, label: str) -> float:
    threshold: float = model.settings.get("thresholds", {}).get(label, model.threshold)
    return threshold


def _of_evaluation(evaluation: Evaluation) -> dict[str, Use]:
    return _use(evaluation.truth)


COLUMNS = Columns(_of_evaluation, _of_model)
KEYS = Keys(
    evaluation=MultilabelEvaluation,
    model=MultilabelModel,
    needs=("scores", "prediction"),
    check=check_scores,
    complete=_complete,
)
