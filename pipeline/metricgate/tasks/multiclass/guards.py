"""The guards of a multiclass evaluation."""

from metricgate.tasks.shared.guards import (
    ACCURACY_PARADOX,
    always_one_label,
    constant_prediction,
    inverted_scores,
)

GUARDS = (
    ACCURACY_PARADOX,
    constant_prediction("distinct_predictions > 1", always_one_label),
    inverted_scores(),
)
