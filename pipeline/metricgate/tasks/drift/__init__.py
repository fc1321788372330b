"""How far the columns of current data have moved from those of a reference."""

from metricgate.core.task import Task
from metricgate.tasks.drift import checks, details, guesses, keys, metrics, sides, view

TASK = Task(
    name="drift",
    keys=keys.KEYS,
    columns=sides.COLUMNS,
    checks=checks.CHECKS,
    rows=view.DriftRows,
    default_metrics=lambda _: metrics.USUAL,
    guards=(),
    details=details.DETAILS,
    guesses=guesses.GUESSES,
    sides=sides.sides,
    contrast=checks.CONTRAST,
    definition=checks.definition,
)
