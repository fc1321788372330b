"""An exception to a rule that somebody has accepted, for a time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from metricgate.core.job import Each, Evaluation, Rule


@dataclass(frozen=True)
class Waiver:
    rule: str
    by: str
    reason: str
    until: datetime  # its last moment
    since: datetime | None = None
    up_to: float | None = None
    warn_days: int = 7
    # Each of these narrows it.
    evaluation: str | None = None
    model: str | None = None
    slice: Mapping[str, str] = field(default_factory=dict)
    label: str | None = None  # a class or a column
    each: Each | None = None  # which of the two

    @property
    def scope(self) -> str:
        """What it covers within an evaluation."""
        narrowed = [f"model {self.model}"] if self.model else []
        narrowed += (f"{column}={value}" for column, value in sorted(self.slice.items()))
        narrowed += [f'"{self.label}"'] if self.label else []
        return f"{self.rule} [{', '.join(narrowed)}]" if narrowed else self.rule

    def is_in_force(self, as_of: datetime) -> bool:
        return (self.since or as_of) <= as_of <= self.until

    def fits(self, evaluation: Evaluation, rule: Rule) -> bool:
        """Whether the rule could make a check that it names, with the right data."""
        has_any_model = evaluation.model_rows and evaluation.model_rows.are_all
        return bool(
            rule.name == self.rule
            and self.evaluation in (None, evaluation.name)
            and (self.model in (None, *rule.models) or has_any_model)
            and all(c in rule.for_each or rule.slice.get(c) == v for c, v in self.slice.items())
            and self.each in (None, rule.each)
            and (not rule.parts or self.label in (None, *rule.parts))
        )


def day_or_time(moment: datetime, edge: time = time.max) -> str:
    """Just the day, for the moment at that edge of it."""
    return f"{moment:%Y-%m-%d}" if moment.time() == edge else f"{moment:%Y-%m-%d %H:%M} UTC"


def terms(by: str, until: datetime, reason: str) -> str:
    """As in "by model risk until 2026-06-30 (MRM-142)"."""
    return f"by {by} until {day_or_time(until)} ({reason})"
