"""The keys of a regression evaluation."""

from metricgate.config.task_keys import Keys
from metricgate.tasks.shared.keys import Predicting, WithTruth


class RegressionEvaluation(WithTruth, Predicting):
    pass


KEYS = Keys(evaluation=RegressionEvaluation, model=Predicting, needs=("prediction",))
