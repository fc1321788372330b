"""A truth and a prediction are finite numbers."""

from collections.abc import Iterator

from metricgate.core.job import Evaluation
from metricgate.tasks.shared.labels import label_columns
from metricgate.validation.requirements import Checks, Requirement, bounded


def _requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    return map(bounded, label_columns(evaluation))


CHECKS = Checks(requirements=_requirements)
