"""Telling the probability of the positive class from the confidence in the predicted label."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.job import Evaluation, Model
from metricgate.core.wording import show
from metricgate.tasks.shared.labels import label_column
from metricgate.validation.findings import Findings, Review

# On fewer rows, a true probability may well stay above 0.5.
_FEWEST_OF_EACH_CLASS = 5
_FEWEST_BELOW_A_HALF = 10  # of each class, to know a confidence in labels of another threshold


def _suspects(evaluation: Evaluation) -> Iterator[tuple[Model, str]]:
    for model in evaluation.models:
        if model.score and model.score_type != "logit":
            yield model, model.score


def _key(evaluation: Evaluation, model: Model, part: object) -> str:
    return f"ends:{(evaluation.name, model.name, part)}"


def _by_label(
    evaluation: Evaluation, model: Model, column: str, rows: pl.DataFrame
) -> dict[object, pl.Series]:
    scores = rows[column]
    if not model.prediction:
        return {"all": scores}
    is_positive = rows[label_column(evaluation.name, model.prediction)]
    return {"all": scores, True: scores.filter(is_positive), False: scores.filter(~is_positive)}


def _are_low(one: float, other: float) -> bool:
    """With labels cut at 0.3, the least confidence in one is 0.3 and in the other 0.7."""
    return one + other < 1 - 1e-6


def observe(evaluation: Evaluation, good: pl.DataFrame) -> Iterator[Findings]:
    """The least and the greatest score of each predicted label. Low scores end the doubt."""
    for model, column in _suspects(evaluation) if good.height else ():
        parts = _by_label(evaluation, model, column, good.head(1_000))
        lows = [float(parts[n].min()) for n in (True, False) if len(parts.get(n, ()))]  # type: ignore[arg-type]
        is_low = _are_low(*lows) if len(lows) == 2 else not lows and (parts["all"] < 0.5).any()
        if model.score_type == "confidence" or not is_low:
            parts = _by_label(evaluation, model, column, good)
        yield Findings(
            spellings={
                _key(evaluation, model, name): pl.Series([repr(part.min()), repr(part.max())])
                for name, part in parts.items()
                if len(part)
            }
        )


def review(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    truth = label_column(evaluation.name, evaluation.truth)
    fewest = min(findings.tallies[truth, kind] for kind in ("positive", "negative"))
    for model, column in _suspects(evaluation):
        scores, positives, negatives = (
            sorted(map(float, findings.spellings_of(_key(evaluation, model, part))))
            for part in ("all", True, False)
        )
        has_both = bool(positives and negatives)
        is_low = not has_both or _are_low(positives[0], negatives[0])
        is_high = not is_low and fewest >= _FEWEST_BELOW_A_HALF
        if model.score_type == "confidence":
            is_cut = has_both and negatives[-1] < positives[0]
            if is_cut and (is_low or negatives[-1] < 0.5 <= positives[0]):
                cut = 0.5 if negatives[-1] < 0.5 <= positives[0] else positives[0]
                yield Review(problems=[_is_a_probability(evaluation, column, cut)])
            continue
        is_percent = bool(scores) and scores[0] >= 50 and scores[-1] <= 100
        if not (is_percent or (scores and (scores[0] >= 0.5 or is_high) and scores[-1] <= 1)):
            continue
        seen = f"no score in {column} is under {50 if is_percent else 0.5}"
        if scores[0] < 0.5:
            least = f"{positives[0]:g} for one label and {negatives[0]:g} for the other"
            seen = f"{column} is at least {least}"
        mend = "divide it by 100 under the dataset's columns, and " * is_percent
        mend += f"set score_type: confidence in evaluation {evaluation.name}"
        if not model.prediction:
            if fewest >= _FEWEST_OF_EACH_CLASS:
                mend = f"name that label's column under prediction, and {mend}"
                doubt = f"{seen}. If it is the confidence in a predicted label, {mend}."
                yield Review(warnings=[doubt])
            continue
        above, below = (positives, negatives)[:: 1 if model.higher_is == "positive" else -1]
        if not above or not below or _are_separated(below, above):
            continue
        seen += f", and no threshold on it gives the labels in {model.prediction}."
        if model.score_type == "rank":
            yield Review(warnings=[f"{seen} If it is the confidence in those labels, {mend}."])
            continue
        meant = show(evaluation.classes[model.higher_is == "positive"])
        problem = (
            f"{seen} So it is the confidence in those labels, and not the probability of {meant}:"
            f" {mend}. If the labels were not made from it, give the two a model each."
        )
        yield Review(problems=[problem])


def _is_a_probability(evaluation: Evaluation, column: str, cut: float) -> str:
    negative, positive = map(show, evaluation.classes)
    return (
        f"{column} is under {cut:g} just where {negative} is predicted. So it is the probability of"
        f" {positive}, and no confidence: remove score_type in evaluation {evaluation.name}."
    )


def _are_separated(below: list[float], above: list[float]) -> bool:
    """Rounding may have put scores of both labels on the threshold itself."""
    return below[-1] < above[0] or below[0] < below[-1] == above[0] < above[-1]
