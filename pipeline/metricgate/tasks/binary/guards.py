"""The guards of a binary evaluation."""

from metricgate.metrics import Measured
from metricgate.tasks.shared.guards import (
    ACCURACY_PARADOX,
    always_one_label,
    constant_prediction,
    inverted_scores,
)


def _check_direction(measured: Measured) -> str:
    return (
        f'Check that "{measured.evaluation.settings["positive"]}" is the class that the score is '
        "for, and whether `higher_is` is the right way round."
    )


GUARDS = (
    ACCURACY_PARADOX,
    constant_prediction("0 < selection_rate < 1", always_one_label),
    inverted_scores(_check_direction),
)
