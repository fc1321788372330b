"""Waivers: which violations they cover, which they no longer do, and what a run says of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import time, timedelta
from typing import Any

import polars as pl

from metricgate.core.errors import MOST_SPELLINGS, did_you_mean
from metricgate.core.job import Job, Rule
from metricgate.core.tables import CHECKS, RUNS, Run
from metricgate.core.waivers import Waiver, day_or_time, terms
from metricgate.core.wording import counted, show
from metricgate.language import render
from metricgate.language.compiler import compare
from metricgate.language.nodes import Comparison
from metricgate.rules.check_rows import ON_ALL_ROWS, slices
from metricgate.rules.context import Context
from metricgate.rules.messages import subject_first
from metricgate.rules.numbers import NO_TEXT

EXPIRING_WAIVER = "expiring_waiver"

_IS_VIOLATED = pl.col("outcome") == "violated"


@dataclass
class _Use:
    """A waiver at work in one evaluation."""

    waiver: Waiver
    context: Context
    checks: int = 0


@dataclass
class Waiving:
    """Applies a job's waivers rule by rule, and keeps what the run must then say of them."""

    job: Job
    _uses: dict[tuple[int, str], _Use] = field(default_factory=dict)
    _matched: set[int] = field(default_factory=set)  # those that name a check, violated or not
    _hints: dict[int, str] = field(default_factory=dict)

    def applied(self, checks: pl.DataFrame, context: Context) -> pl.DataFrame:
        """Of several waivers that cover a check, the one that lasts longest does."""
        evaluation = context.measured.evaluation
        own = [
            (number, waiver)
            for number, waiver in enumerate(self.job.waivers)
            if waiver.fits(evaluation, context.rule) and waiver.model in (None, context.model.name)
        ]
        if not own:
            return checks
        checks = checks.with_columns(remark=NO_TEXT)
        for number, waiver in sorted(own, key=lambda pair: pair[1].until, reverse=True):
            checks = checks.with_columns(named=_is_named(waiver, context))
            if checks["named"].any():
                self._matched.add(number)
            else:
                self._hints.setdefault(number, _hint(waiver, context.rule, checks))
            checks = self._with_one(checks, waiver, context)
            if count := int(checks["covered"].sum()):
                use = self._uses.setdefault((number, evaluation.name), _Use(waiver, context))
                use.checks += count
        message = pl.concat_str("message", "remark", separator=" ", ignore_nulls=True)
        return checks.with_columns(message=message).drop("remark", "named", "covered")

    def _with_one(self, checks: pl.DataFrame, waiver: Waiver, context: Context) -> pl.DataFrame:
        is_open = pl.col("named") & pl.col("status").is_in(["fail", "warn"])
        is_within, condition, breach = _bound(waiver, context)
        it, as_of = f"The waiver by {waiver.by} ({waiver.reason})", self.job.as_of
        if as_of > waiver.until:
            why_not = pl.lit(f"{it} has lapsed: it ran until {day_or_time(waiver.until)}.")
        elif waiver.since and as_of < waiver.since:
            why_not = pl.lit(f"{it} only begins on {day_or_time(waiver.since, time.min)}.")
        else:
            why_not = (
                pl.when(_IS_VIOLATED)
                .then(pl.lit(f"{it} has lapsed: {breach}."))
                .otherwise(pl.lit(f"{it} covers only a violation, and this is none."))
            )
        covers = is_open & _IS_VIOLATED & is_within & waiver.is_in_force(as_of)
        waived = {
            "status": "waived",
            "waiver_by": waiver.by,
            "waiver_reason": waiver.reason,
            "waiver_until": waiver.until,
            "remark": f"Waived {terms(waiver.by, waiver.until, waiver.reason)}{condition}.",
        }
        return checks.with_columns(
            covered=covers, remark=pl.coalesce("remark", pl.when(is_open).then(why_not))
        ).with_columns(
            pl.when("covered").then(pl.lit(value)).otherwise(name).alias(name)
            for name, value in waived.items()
        )

    def reminders(self) -> pl.DataFrame:
        """A warning for each waiver that this run needs, and that is about to lapse."""
        checks: list[dict[str, Any]] = [
            {
                "evaluation": evaluation,
                **ON_ALL_ROWS,
                "rule": EXPIRING_WAIVER,
                "status": "warn",
                "outcome": "violated",
                "message": f"The waiver of {waiver.scope} by {waiver.by} ({waiver.reason}) lapses "
                f"after {day_or_time(waiver.until)}, and this run needs it for "
                f"{counted(use.checks, 'check')}. Mend the model, or have the waiver renewed.",
                "guard": True,
                "owner": use.context.rule.owner,
                "runbook": use.context.rule.runbook,
            }
            for (_, evaluation), use in self._uses.items()
            if (waiver := use.waiver).until - self.job.as_of < timedelta(days=waiver.warn_days)
        ]
        return pl.DataFrame(checks, CHECKS)

    def recorded(self, run: Run) -> Run:
        """The run with the waivers that it needed, and with notes on doubtful ones."""
        if not self.job.waivers:
            return run
        needed: list[dict[str, Any]] = [
            {
                "evaluation": evaluation,
                "scope": use.waiver.scope,
                "by": use.waiver.by,
                "reason": use.waiver.reason,
                "until": use.waiver.until,
                "checks": use.checks,
                "severity": use.context.rule.severity,
                "on_earlier_runs": bool(use.context.earlier_runs(use.context.rule.expect)),
            }
            for (_, evaluation), use in self._uses.items()
        ]
        notes = [*run.record["warnings"], *dict.fromkeys(self._notes())]
        columns = {"waivers": needed, "warnings": notes}
        series = (pl.Series(name, [rows], RUNS[name]) for name, rows in columns.items())
        return replace(run, runs=run.runs.with_columns(series))

    def _notes(self) -> Iterator[str]:
        job = self.job
        for number, waiver in enumerate(job.waivers):
            if number not in self._matched and waiver.is_in_force(job.as_of):
                hint = self._hints.get(number, "")
                yield f"The waiver of {waiver.scope} names no check of this run.{hint}"
        for waiver in (use.waiver for use in self._uses.values()):
            if job.started_at > waiver.until:
                yield (
                    f"The waiver of {waiver.scope} had lapsed when this run was made. It applies "
                    f"only because the run is dated back to {day_or_time(job.as_of, time.min)}."
                )


def _is_named(waiver: Waiver, context: Context) -> pl.Expr:
    rule, is_named = context.rule, pl.lit(True)
    if waiver.slice:
        free = [column for column in rule.for_each if column not in waiver.slice]
        found = slices(context.measured, {**rule.slice, **waiver.slice}, free)
        is_named &= pl.col("slice").is_in(found["slice"].implode())
    if waiver.label is not None:
        is_named &= pl.col("label").eq_missing(waiver.label)
    return is_named


def _hint(waiver: Waiver, rule: Rule, checks: pl.DataFrame) -> str:
    """Why none of the checks has one of its values, or the nearest spelling."""
    if any(value in rule.left_out.get(column, ()) for column, value in waiver.slice.items()):
        return " The rule's except leaves that slice out."
    keys, values = ("slice_keys", "slice_values")
    parts = checks.select(keys, values).explode(keys, values)
    written = [(text, parts.filter(slice_keys=key)[values]) for key, text in waiver.slice.items()]
    for text, known in (*written, (waiver.label, checks["label"])):
        if text and text not in known:
            spellings = known.drop_nulls().unique(maintain_order=True)
            return did_you_mean(text, spellings.head(MOST_SPELLINGS))
    return ""


def _bound(waiver: Waiver, context: Context) -> tuple[pl.Expr, str, str]:
    """Whether a check's value is within `up_to`, and the words for that and for its opposite."""
    if waiver.up_to is None:
        return pl.lit(True), "", ""
    assert isinstance(context.rule.expect, Comparison)
    comparison = subject_first(context.rule.expect)
    is_floor = comparison.operator in (">", ">=")
    subject, bound = render(comparison.left), show(waiver.up_to)
    # In units of the bound, or the float noise that is forgiven could exceed a tiny one.
    unit = abs(waiver.up_to) or 1
    scaled = pl.col("value") / unit, pl.lit(waiver.up_to / unit)
    return (
        compare(">=" if is_floor else "<=", *scaled).fill_null(False),
        f", while {subject} is at {'least' if is_floor else 'most'} {bound}",
        f"{subject} is {'below' if is_floor else 'above'} its up_to of {bound}",
    )
