"""How far the columns of current data have moved from those of a reference."""

from metricgate.core.task import Task, guessed_by
from metricgate.tasks.drift import checks, details, keys, metrics, sides, view

TASK = Task(
    name="drift",
    keys=keys.KEYS,
    columns=sides.COLUMNS,
    checks=checks.CHECKS,
    rows=view.DriftRows,
    default_metrics=lambda _: metrics.USUAL,
    guards=(),
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
    sides=sides.sides,
    contrast=checks.CONTRAST,
    definition=checks.definition,
)
