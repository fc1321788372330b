"""From outcomes to statuses, and from statuses to the verdict."""

from collections.abc import Iterator, Sequence
from typing import Literal

import polars as pl

from metricgate.core.history import Found, History
from metricgate.core.job import Rule, Status
from metricgate.core.tables import CHECKS
from metricgate.metrics import Measured
from metricgate.rules.batches import decide_all
from metricgate.rules.causes import with_causes
from metricgate.rules.check_rows import ON_ALL_ROWS
from metricgate.rules.context import Context, recall_past
from metricgate.rules.losses import falls_short, vanished
from metricgate.rules.streaks import spared
from metricgate.rules.waivers import Waiving

SCHEMA = pl.Schema({name: dtype for name, dtype in CHECKS.items() if name != "run_id"})
_JUDGED = pl.Schema({**SCHEMA, "falls_short": pl.String()})
_SKIPPED_FOR = {
    "too_few_rows": "enough rows",
    "no_history": "an earlier run",
    "undefined": "a defined value",
    "inconclusive": "enough evidence",
}


def judge(
    evaluations: Sequence[Measured], history: History, waiving: Waiving | None = None
) -> list[pl.DataFrame]:
    """The checks of each evaluation's rules: the checks table without `run_id`.

    A further column, `falls_short`, has the status of each rule that found it wanting beside an
    earlier run.
    """
    contexts = [context for each in evaluations for context in _contexts(each, history)]
    found = {each.evaluation.name: [_JUDGED.to_frame()] for each in evaluations}
    for context, decided in zip(contexts, decide_all(contexts, _JUDGED), strict=True):
        evaluation, checks = context.measured.evaluation, _checks(context, decided)
        if context.earlier_runs(context.rule.expect):
            checks = checks.with_columns(falls_short=_text(falls_short(context, checks)))
        checks = spared(checks, evaluation, context.rule, history)
        found[evaluation.name].append(waiving.applied(checks, context) if waiving else checks)
    return [pl.concat(parts, rechunk=True) for parts in found.values()]


def verdict(checks: pl.DataFrame) -> Literal["pass", "warn", "fail"]:
    """The status of the worst check."""
    statuses = set(checks["status"].unique())
    return "fail" if "fail" in statuses else "warn" if "warn" in statuses else "pass"


def _contexts(measured: Measured, history: History) -> Iterator[Context]:
    for rule in measured.evaluation.rules:
        past = recall_past(measured, rule, history)
        models = (model for model in measured.evaluation.models if model.name in rule.models)
        yield from (Context(measured, rule, model, past) for model in models)


def _checks(context: Context, decided: pl.DataFrame) -> pl.DataFrame:
    rule = context.rule
    runs = dict.fromkeys(run.run_id for run in context.earlier_runs(rule.expect).values())
    for found in context.past.values():
        if isinstance(found, Found):
            runs |= dict.fromkeys([*(run.run_id for run in found.median_of), *found.stand_ins])
    checks = with_causes(context, decided)
    if runs:
        checks = pl.concat([checks, vanished(context, checks)], how="diagonal_relaxed")
    checks = checks.with_columns(
        evaluation=pl.lit(context.measured.evaluation.name),
        model=pl.lit(context.model.name),
        rule=pl.lit(rule.name),
        status=pl.col("outcome").replace_strict(_statuses(rule)),
        guard=rule.guard,
        referenced_runs=pl.lit(list(runs), CHECKS["referenced_runs"]),
        owner=_text(rule.owner),
        runbook=_text(rule.runbook),
    )
    if rule.guard:
        if checks["outcome"].item() != "violated":
            return checks
        guards = {guard.name: guard for guard in context.measured.evaluation.task.guards}
        message = guards[rule.name].alarm(context.measured, context.model)
        return checks.with_columns(message=pl.lit(message))
    return checks.vstack(_undecided(checks)) if (checks["status"] == "skip").all() else checks


def _text(text: str | None) -> pl.Expr:
    return pl.lit(text, pl.String)


def _statuses(rule: Rule) -> dict[str, Status]:
    # A guard looks for one fault, and an undefined value is not that fault.
    if_undefined: Status = "skip" if rule.guard else rule.severity
    # Among many slices or classes there is nearly always one too small to prove anything.
    if_inconclusive: Status = "warn" if rule.for_each or rule.each else rule.severity
    return {
        "met": "pass",
        "violated": rule.severity,
        "undefined": rule.if_undefined or if_undefined,
        "inconclusive": rule.if_inconclusive or if_inconclusive,
        "too_few_rows": "skip",
        "no_history": "skip",
    }


def _undecided(skipped: pl.DataFrame) -> pl.DataFrame:
    """The warning that stands for a rule all of whose checks were skipped."""
    outcomes = skipped["outcome"].unique(maintain_order=True)
    causes = " or ".join(_SKIPPED_FOR[outcome] for outcome in outcomes)
    which = "its check was" if skipped.height == 1 else f"all {skipped.height:,} checks were"
    shared = "evaluation", "model", "rule", "guard", "referenced_runs", "owner", "runbook"
    check = {
        **ON_ALL_ROWS,
        **skipped.select(shared).row(0, named=True),
        "status": "warn",
        "outcome": "undecided",
        "message": f"This rule decided nothing: {which} skipped for lack of {causes}.",
    }
    return pl.DataFrame([check], _JUDGED)
