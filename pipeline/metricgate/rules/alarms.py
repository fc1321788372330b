"""What a guard says when it goes off: what happened, why it misleads, and what to do."""

import polars as pl

from metricgate.metrics import Measured
from metricgate.tables import MOST_CONFUSION_CELLS, OVERALL


def alarm(guard: str, measured: Measured, model: str) -> str:
    own = (pl.col("model") == model) & (pl.col("slice") == OVERALL)
    values: dict[str, float] = dict(measured.values.filter(own).select("metric", "value").rows())
    match guard:
        case "accuracy_paradox":
            return _accuracy_paradox(values, _commonest(measured.confusion.filter(own), "truth"))
        case "constant_prediction":
            return _constant_prediction(measured, model, own)
        case "inverted_scores":
            return _inverted_scores(values["roc_auc"], measured)
        case "worse_than_mean":
            return (
                f"R² is {values['r2']:z.3f}, so the model does no better than always predicting "
                "the mean. Check that truth and prediction have the same unit and scale."
            )
    return _chance_clustering(values)


def _accuracy_paradox(values: dict[str, float], majority: str | None) -> str:
    errors, null_errors = values["error_rate"], values["null_error_rate"]
    same = abs(errors - null_errors) < 1e-12
    places = _places(1 - errors, 1 if same else 1 - null_errors)
    answer = "the majority class" if majority is None else f'"{majority}"'
    gain = ""
    if errors < null_errors and not same:
        gain = f" The model removes only {(1 - errors / null_errors) * 100:.3g}% of those errors."
    return (
        f"Accuracy is {1 - errors:.{places}f}, and always answering {answer} "
        f"{'also scores' if same else 'scores'} {1 - null_errors:.{places}f} (null error rate "
        f"{null_errors:.{places}f}).{gain} Judge this model by recall and precision."
    )


def _constant_prediction(measured: Measured, name: str, own: pl.Expr) -> str:
    evaluation = measured.evaluation
    model = next(model for model in evaluation.models if model.name == name)
    if evaluation.task == "clustering":
        return "Every row has the same cluster label, so the clustering tells no rows apart."
    answer = "the same"
    if evaluation.task != "regression":
        label = _commonest(measured.confusion.filter(own), "prediction")
        answer = answer if label is None else f'"{label}"'
    advice = "Check that the predictions were exported whole."
    if model.prediction is None and model.threshold is not None:
        advice = f"All scores are on one side of the threshold, {model.threshold:g}."
    return f"Every prediction is {answer}, so the model tells no rows apart. {advice}"


def _inverted_scores(auc: float, measured: Measured) -> str:
    advice = "Check that each score column belongs to its class."
    if measured.evaluation.task == "binary":
        advice = (
            f'Check that "{measured.evaluation.positive}" is the class that the score is for, '
            "and whether `higher_is` is the right way round."
        )
    return (
        f"ROC AUC is {auc:.{_places(auc, 0.5)}f}, below the 0.5 of guessing: the scores rank the "
        f"wrong rows first. {advice}"
    )


def _chance_clustering(values: dict[str, float]) -> str:
    rand = values.get("rand")
    flattery = ""
    if rand is not None and rand > 0.5:
        flattery = f" The Rand index of {rand:.3f} counts pairs that chance alone gets right."
    return (
        f"The adjusted Rand index is {values['adjusted_rand']:z.3f} and homogeneity is "
        f"{values['homogeneity']:z.3f}: the clusters match the classes little better than "
        f"chance.{flattery}"
    )


def _commonest(confusion: pl.DataFrame, column: str) -> str | None:
    """None if the matrix was cut short, as its totals could then name the wrong class."""
    if confusion.height >= MOST_CONFUSION_CELLS:
        return None
    totals = confusion.group_by(column).agg(pl.col("count").sum())
    ranked = totals.sort("count", column, descending=[True, False])
    return str(ranked[column][0])


def _places(value: float, other: float) -> int:
    """Three decimals, or as many more as it takes to tell the two apart."""
    return next((n for n in range(3, 13) if f"{value:.{n}f}" != f"{other:.{n}f}"), 3)
