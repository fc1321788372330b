"""A number for each row."""

from metricgate.core.task import Task, guessed_by
from metricgate.tasks.regression import checks, details, guards, keys, view
from metricgate.tasks.shared import error_metrics
from metricgate.tasks.shared.keys import truth_and_predictions

__all__ = ["TASK", "error_metrics"]

_USUAL = ("mae", "rmse", "r2", "bias")

TASK = Task(
    name="regression",
    keys=keys.KEYS,
    columns=truth_and_predictions("number"),
    checks=checks.CHECKS,
    rows=view.RegressionRows,
    default_metrics=lambda _: _USUAL,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
)
