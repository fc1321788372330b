"""The keys of a clustering evaluation."""

from metricgate.config.keys import Text, key
from metricgate.config.task_keys import Keys
from metricgate.tasks.shared.keys import Predicting, WithTruth


class ClusteringEvaluation(WithTruth, Predicting):
    noise: Text | None = key("Clustering: the label of unassigned points.")


KEYS = Keys(evaluation=ClusteringEvaluation, model=Predicting, needs=("prediction",))
