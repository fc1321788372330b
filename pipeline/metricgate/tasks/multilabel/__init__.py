"""Any number of classes for each row, or none."""

from metricgate.core.task import Task, guessed_by
from metricgate.tasks.multilabel import checks, details, guards, keys, metrics, view

__all__ = ["TASK", "metrics"]

_USUAL = (
    "subset_accuracy",
    "hamming_loss",
    "precision",
    "recall",
    "f1",
    "roc_auc",
    "average_precision",
)

TASK = Task(
    name="multilabel",
    keys=keys.KEYS,
    columns=keys.COLUMNS,
    checks=checks.CHECKS,
    rows=view.MultilabelRows,
    default_metrics=lambda _: _USUAL,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
)
