"""Two classes: a label, a score, or both."""

from metricgate.core.labels import binary_key
from metricgate.core.task import Task, guessed_by
from metricgate.tasks.binary import checks, details, guards, keys, metrics, view
from metricgate.tasks.shared.keys import truth_and_predictions

__all__ = ["TASK", "metrics"]

_USUAL = (
    "accuracy",
    "null_error_rate",
    "precision",
    "recall",
    "f1",
    "specificity",
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier",
)

TASK = Task(
    name="binary",
    keys=keys.KEYS,
    columns=truth_and_predictions("label"),
    checks=checks.CHECKS,
    rows=view.BinaryRows,
    default_metrics=lambda _: _USUAL,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
    defined_by={"positive": binary_key},
)
