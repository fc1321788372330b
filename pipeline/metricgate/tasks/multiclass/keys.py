"""The keys of a multiclass evaluation."""

from metricgate.config.entry import Entry
from metricgate.config.task_keys import Given, Keys
from metricgate.tasks.shared.keys import (
    ScoringClasses,
    ScoringOnce,
    WithClasses,
    check_confidence,
    check_scores,
)


class MulticlassModel(ScoringClasses, ScoringOnce):
    pass


class MulticlassEvaluation(WithClasses, MulticlassModel):
    pass


def _complete(entry: Entry, given: Given) -> Given:
    if "score" in given and given.get("score_type") != "confidence":
        entry["score"].report(
            "a multiclass model has a score for each class. Use scores. If this column is its "
            "confidence in the prediction, set score_type to confidence."
        )
    else:
        check_confidence(entry, given)
    return given


KEYS = Keys(
    evaluation=MulticlassEvaluation,
    model=MulticlassModel,
    needs=("scores", "prediction", "score"),
    check=check_scores,
    complete=_complete,
)
