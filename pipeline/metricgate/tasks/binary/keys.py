"""The keys of a binary evaluation."""

from typing import Literal

from metricgate.config.entry import Entry
from metricgate.config.keys import Text, key
from metricgate.config.task_keys import Given, Keys
from metricgate.tasks.shared.keys import (
    ScoringClasses,
    ScoringOnce,
    WithClasses,
    check_confidence,
    check_scores,
    threshold_of,
)


class BinaryModel(ScoringClasses, ScoringOnce):
    threshold: float | None = key(
        "Binary: positive when score >= threshold. Default 0.5 for a probability, 0 for a logit."
    )
    higher_is: Literal["positive", "negative"] = key(
        "Binary: the class that a higher score points to.", "positive"
    )


class BinaryEvaluation(WithClasses, BinaryModel):
    positive: Text | None = key("Binary: the positive label, unless labels are 0/1 or true/false.")


def _check(entry: Entry, given: Given, evaluation: Given) -> Given:
    if "classes" in entry.value and (count := len(evaluation["classes"])) > 2:
        entry["classes"].report(f"a binary task has two classes, not {count}. Is it multiclass?")
    if isinstance(scores := given.get("scores"), dict) and len(scores) > 2:
        entry["scores"].report(f"a binary task has two classes, not {len(scores)}.")
    return check_scores(entry, given, evaluation)


def _complete(entry: Entry, given: Given) -> Given:
    check_confidence(entry, given)
    if given.get("higher_is") == "negative" and (
        "scores" in given or given.get("score_type") == "confidence"
    ):
        entry["higher_is"].report(
            "higher_is is for one score that always speaks of the same class. Remove it."
        )
    is_scored = "score" in given or "scores" in given
    threshold = threshold_of(entry, given, given.get("threshold")) if is_scored else None
    return given | {"threshold": None if "prediction" in given else threshold}


KEYS = Keys(
    evaluation=BinaryEvaluation,
    model=BinaryModel,
    needs=("score", "scores", "prediction"),
    check=_check,
    complete=_complete,
)
