"""Items in order for each query, as from search and recommenders, held against judgments."""

from metricgate.core.task import Task, guessed_by
from metricgate.tasks.ranking import checks, details, groups, guards, keys, metrics, sides, view

__all__ = ["TASK", "metrics"]

_USUAL = ("ndcg(k=10)", "map", "mrr", "precision(k=10)", "recall(k=10)", "hit_rate(k=10)")

TASK = Task(
    name="ranking",
    keys=keys.KEYS,
    columns=sides.COLUMNS,
    checks=checks.CHECKS,
    rows=view.Queries,
    default_metrics=lambda _: _USUAL,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
    sides=sides.sides,
    groups=groups.GROUPS,
    definition=keys.definition,
)
