"""The guards that several tasks have. Each task says how to tell, and how to mend it."""

from collections.abc import Callable

import polars as pl

from metricgate.core.job import Model
from metricgate.core.tables import MOST_CONFUSION_CELLS, OVERALL
from metricgate.core.wording import percent
from metricgate.language.nodes import Call
from metricgate.metrics import Measured
from metricgate.metrics.operating_points import OPERATING_POINTS
from metricgate.metrics.registry import find
from metricgate.rules.guards import Guard, overall_values


def constant_prediction(expect: str, alarm: Callable[[Measured, Model], str]) -> Guard:
    doc = "Every prediction is the same."
    return Guard("constant_prediction", doc, expect, alarm, applies=has_predictions)


def always_says(answer: str | None, model: Model) -> str:
    advice = "Check that the predictions were exported whole."
    if model.prediction is None and model.threshold is not None:
        advice = f"All scores are on one side of the threshold, {model.threshold:g}."
    said = "the same" if answer is None else f'"{answer}"'
    return f"Every prediction is {said}, so the model tells no rows apart. {advice}"


def always_one_label(measured: Measured, model: Model) -> str:
    return always_says(commonest(measured, model, "prediction"), model)


def inverted_scores(
    advice: Callable[[Measured], str] = lambda _: (
        "Check that each score column belongs to its class."
    ),
) -> Guard:
    def alarm(measured: Measured, model: Model) -> str:
        auc = overall_values(measured, model)["roc_auc"]
        return (
            f"ROC AUC is {auc:.{places(auc, 0.5)}f}, below the 0.5 of guessing: the scores rank "
            f"the wrong rows first. {advice(measured)}"
        )

    return Guard("inverted_scores", "ROC AUC is below 0.5.", "roc_auc >= 0.5", alarm)


def has_predictions(model: Model) -> bool:
    """Labels made from scores matter only to someone who reports a metric of them."""
    calls = (*model.metrics, *model.class_metrics)
    return model.prediction is not None or any(map(_reads_labels, calls))


def _reads_labels(call: Call) -> bool:
    declared = find(call.name)  # None for a custom formula, which may well read them
    at_own_threshold = OPERATING_POINTS.keys().isdisjoint(dict(call.arguments))
    return at_own_threshold and (declared is None or declared.family == "labels")


def _reports_accuracy(model: Model) -> bool:
    return any(
        call.name in ("accuracy", "error_rate") and not call.arguments for call in model.metrics
    )


def _accuracy_paradox(measured: Measured, model: Model) -> str:
    values, majority = overall_values(measured, model), commonest(measured, model, "truth")
    errors, null_errors = values["error_rate"], values["null_error_rate"]
    same = abs(errors - null_errors) < 1e-12
    decimals = places(1 - errors, 1 if same else 1 - null_errors)
    answer = "the majority class" if majority is None else f'"{majority}"'
    gain = ""
    if errors < null_errors and not same:
        gain = f" The model removes only {percent(1 - errors / null_errors, 1)} of those errors."
    return (
        f"Accuracy is {1 - errors:.{decimals}f}, and always answering {answer} "
        f"{'also scores' if same else 'scores'} {1 - null_errors:.{decimals}f} (null error rate "
        f"{null_errors:.{decimals}f}).{gain} Judge this model by recall and precision."
    )


def commonest(measured: Measured, model: Model, column: str) -> str | None:
    """None if the matrix was cut short, as its totals could then name the wrong class."""
    confusion = measured.confusion.filter(model=model.name, slice=OVERALL)
    if confusion.height >= MOST_CONFUSION_CELLS:
        return None
    totals = confusion.group_by(column).agg(pl.col("count").sum())
    ranked = totals.sort("count", column, descending=[True, False])
    return str(ranked[column][0])


def places(value: float, other: float) -> int:
    """Three decimals, or as many more as it takes to tell the two apart."""
    return next((n for n in range(3, 13) if f"{value:.{n}f}" != f"{other:.{n}f}"), 3)


ACCURACY_PARADOX = Guard(
    "accuracy_paradox",
    "Accuracy or error rate is reported, and the model removes less than `margin` of the "
    "errors of always answering the majority class.",
    "error_rate <= (1 - {margin}) * null_error_rate",
    _accuracy_paradox,
    settings={"margin": 0.1},
    applies=_reports_accuracy,
)
