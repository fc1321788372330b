"""The guards of a regression evaluation."""

from metricgate.core.job import Model
from metricgate.metrics import Measured
from metricgate.rules.guards import Guard, overall_values
from metricgate.tasks.shared.guards import always_says, constant_prediction


def _worse_than_mean(measured: Measured, model: Model) -> str:
    return (
        f"R² is {overall_values(measured, model)['r2']:z.3f}, so the model does no better than "
        "always predicting the mean. Check that truth and prediction have the same unit and scale."
    )


GUARDS = (
    constant_prediction("prediction_range > 0", lambda _, model: always_says(None, model)),
    Guard("worse_than_mean", "R² is at most 0.", "r2 > 0", _worse_than_mean),
)
