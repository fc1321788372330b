"""The keys of a binary evaluation."""

from typing import Literal

from metricgate.config.entry import Entry
from metricgate.config.keys import Text, key
from metricgate.config.task_keys import Given, Keys
from metricgate.tasks.shared.keys import Scoring, WithTruth, threshold_of


class BinaryModel(Scoring):
    score: Text | None = key("Binary: the column of scores.")
    threshold: float | None = key(
        "Binary: positive when score >= threshold. Default 0.5 for a probability, 0 for a logit."
    )
    higher_is: Literal["positive", "negative"] = key(
        "Binary: the class that a higher score points to.", "positive"
    )


class BinaryEvaluation(WithTruth, BinaryModel):
    positive: Text | None = key("Binary: the positive label, unless labels are 0/1 or true/false.")


def _complete(entry: Entry, given: Given) -> Given:
    threshold = threshold_of(entry, given, given.get("threshold")) if "score" in given else None
    return given | {"threshold": None if "prediction" in given else threshold}


KEYS = Keys(
    evaluation=BinaryEvaluation,
    model=BinaryModel,
    needs=("score", "prediction"),
    complete=_complete,
)
