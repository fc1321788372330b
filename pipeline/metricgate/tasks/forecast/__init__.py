"""Numbers predicted ahead in time, for one series or many."""

from metricgate.core.task import Task, guessed_by
from metricgate.tasks.forecast import checks, details, groups, guards, keys, metrics, sides, view

TASK = Task(
    name="forecast",
    keys=keys.KEYS,
    columns=sides.COLUMNS,
    checks=checks.CHECKS,
    rows=view.ForecastRows,
    default_metrics=metrics.usual,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
    sides=sides.sides,
    groups=groups.GROUPS,
    definition=metrics.definition,
)
