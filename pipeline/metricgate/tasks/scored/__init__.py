"""Rows that have their score already, as a benchmark's samples do. There is no truth."""

from metricgate.core.job import Evaluation
from metricgate.core.task import Task, guessed_by
from metricgate.tasks.scored import checks, details, guards, items, keys, metrics, view

__all__ = ["TASK", "metrics"]


_USUAL = ("mean_score", "corrected_mean", "items")


def _definition(evaluation: Evaluation) -> str | None:
    item, if_missing = sorted(keys.item_columns(evaluation)), evaluation.settings["if_missing"]
    parts = [f"item {' and '.join(item)}"] if item else []
    parts += [] if if_missing is None else [f"if_missing {if_missing:g}"]
    return ", ".join(parts) or None


TASK = Task(
    name="scored",
    keys=keys.KEYS,
    columns=keys.COLUMNS,
    checks=checks.CHECKS,
    rows=view.ScoredRows,
    default_metrics=lambda _: _USUAL,
    guards=guards.GUARDS,
    details=details.DETAILS,
    guesses=guessed_by(f"{__name__}.guesses"),
    sides=items.sides,
    groups=items.GROUPS,
    definition=_definition,
)
