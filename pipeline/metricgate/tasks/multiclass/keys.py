"""The keys of a multiclass evaluation."""

from metricgate.config.task_keys import Keys
from metricgate.tasks.shared.keys import ScoringClasses, WithClasses, check_scores


class MulticlassEvaluation(WithClasses, ScoringClasses):
    pass


KEYS = Keys(
    evaluation=MulticlassEvaluation,
    model=ScoringClasses,
    needs=("scores", "prediction"),
    check=check_scores,
)
