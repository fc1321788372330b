"""Groups of rows, whose names mean nothing, against true classes."""

from collections.abc import Sequence

from metricgate.core.job import Evaluation
from metricgate.core.task import Task, guessed_by
from metricgate.tasks.clustering import checks, details, guards, keys, metrics, view
from metricgate.tasks.shared.keys import truth_and_predictions

__all__ = ["TASK", "metrics"]

_USUAL = (
    "adjusted_rand",
    "rand",
    "nmi",
    "homogeneity",
    "completeness",
    "pair_precision",
    "pair_recall",
)


def _default_metrics(evaluation: Evaluation) -> Sequence[str]:
    if evaluation.settings["noise"] is None:
        return _USUAL
    return [*_USUAL, *(["purity"] if evaluation.weight else []), "noise_share"]


TASK = Task(
    name="clustering",
    keys=keys.KEYS,
    columns=truth_and_predictions("label"),
    checks=checks.CHECKS,
    rows=view.ClusteringRows,
    default_metrics=_default_metrics,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
)
