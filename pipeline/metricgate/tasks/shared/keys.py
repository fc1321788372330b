"""The keys of tasks that hold predictions against a truth."""

from typing import Annotated, Any

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from metricgate.config.entry import Entry
from metricgate.config.keys import Text, key, required
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.config.task_keys import Given
from metricgate.core.job import Evaluation, Model, ScoreType
from metricgate.sources.column_uses import CLASS, Columns, Use

_DEFAULT_THRESHOLDS = {"probability": 0.5, "logit": 0.0}


class WithTruth(EvaluationSection):
    truth: Text = required("The column of true labels or values.")


def _list_or_file(given: object, as_list: ValidatorFunctionWrapHandler) -> object:
    """Unlike a union, this leaves a faulty list one error, and not one for each form."""
    return given if isinstance(given, str) else as_list(given)


class WithClasses(WithTruth):
    classes: Annotated[list[Text], Field(min_length=2), WrapValidator(_list_or_file)] = key(
        "All classes, in order: a list, or a text file with one on each line.",
        [],
        json_schema_extra={"or_one": True},
    )


class Predicting(ModelSection):
    prediction: Text | None = key("The column of predicted labels, values or clusters.")


class Scoring(Predicting):
    score_type: ScoreType = key(
        "What a score is. A rank is any number, and a confidence is in the prediction.",
        "probability",
    )


class ScoringOnce(Scoring):
    score: Text | None = key("The column of scores. In multiclass, only of a confidence.")


class ScoringClasses(Scoring):
    scores: Any = key(
        'The score column of each class, a pattern such as "p_{class}", or one column of lists.',
        json_schema_extra={"type": ["string", "object"]},
    )


def check_scores(entry: Entry, given: Given, evaluation: Given) -> Given:
    if "scores" in given and (fault := _fault_in_scores(given["scores"], evaluation["classes"])):
        entry["scores"].report(fault)
        return {name: value for name, value in given.items() if name != "scores"}
    return given


def _fault_in_scores(scores: object, classes: list[str]) -> str | None:
    if isinstance(scores, str) and scores and scores.count(CLASS) < 2:
        return None
    if not isinstance(scores, dict) or not all(c and isinstance(c, str) for c in scores.values()):
        return (
            'scores must give each class its column, as {cat: p_cat, ...} or "p_{class}", or name '
            "one column of lists."
        )
    if len(scores) < 2 or len(set(scores.values())) < len(scores):
        return "scores needs two or more classes, each with a column of its own."
    if classes and (odd := set(classes) ^ set(scores)):
        return f"scores and classes must agree, but only one has {', '.join(sorted(odd))}."
    return None


def list_column(model: Model) -> str | None:
    """The one column that holds all of a model's scores, as its config names it."""
    return model.scores if isinstance(model.scores, str) and CLASS not in model.scores else None


def check_confidence(entry: Entry, given: Given) -> None:
    """Of a model that has all its keys together."""
    if "score" in given and "scores" in given:
        entry["scores"].report("a model has either score or scores. Remove one.")
    elif given.get("score_type") != "confidence":
        return
    elif "scores" in given:
        entry["score_type"].report(
            "a confidence is one number for each row, under score. With a score for each class, "
            "score_type is probability, logit or rank."
        )
    elif "prediction" not in given:
        entry["score_type"].report(
            "a confidence is in the predicted label, so it needs that column under prediction."
        )


def threshold_of(entry: Entry, given: Given, written: float | None) -> float | None:
    """The threshold that was written, else the usual one. A rank has none."""
    score_type = given.get("score_type", "probability")
    if written is not None and score_type == "probability" and not 0 <= written <= 1:
        entry["threshold"].report(
            f"the threshold {written:g} is no probability. Give one from 0 to 1, or "
            "set score_type to logit or rank."
        )
    return _DEFAULT_THRESHOLDS.get(score_type) if written is None else written


def truth_and_predictions(use: Use) -> Columns:
    """Both are read in this way, and scores as numbers."""

    def of_evaluation(evaluation: Evaluation) -> dict[str, Use]:
        return {evaluation.truth: use}

    def of_model(model: Model) -> dict[str, Use]:
        scores = model.scores.values() if isinstance(model.scores, dict) else [model.scores]
        numbers: dict[str, Use] = {name: "number" for name in (model.score, *scores) if name}
        if column := list_column(model):
            numbers[column] = "numbers"
        return ({model.prediction: use} if model.prediction else {}) | numbers

    return Columns(of_evaluation, of_model)
