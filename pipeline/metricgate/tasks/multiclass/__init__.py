"""One class of many for each row."""

from metricgate.core.job import Evaluation
from metricgate.core.task import Task, guessed_by
from metricgate.tasks.multiclass import checks, details, guards, keys, metrics, view
from metricgate.tasks.shared.keys import truth_and_predictions

__all__ = ["TASK", "metrics"]

_USUAL = ("accuracy", "null_error_rate", "precision", "recall", "f1", "roc_auc", "log_loss")


def _default_metrics(evaluation: Evaluation) -> tuple[str, ...]:
    """Calibration is all that a confidence can be judged by."""
    return _USUAL + ("ece",) * any(each.score_type == "confidence" for each in evaluation.models)


TASK = Task(
    name="multiclass",
    keys=keys.KEYS,
    columns=truth_and_predictions("label"),
    checks=checks.CHECKS,
    rows=view.MulticlassRows,
    default_metrics=_default_metrics,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
)
