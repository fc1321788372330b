"""A run's checks and its verdict, in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from metricgate.core.tables import OVERALL, Run
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Item, Verdict
from metricgate.outputs.ordering import STATUS as STATUS
from metricgate.outputs.ordering import worst_first as worst_first

# Worst first.
_VERBS = {
    "fail": "failed",
    "warn": "warned",
    "waived": "waived",
    "skip": "skipped",
    "pass": "passed",
}
# Checks that are told of together. Each waiver is told of, however many there are.
ALIKE = ("evaluation", "rule", "status", "waiver_by", "waiver_reason", "waiver_until")
_MOST_CHECKS_OF_A_RULE = 5
_MOST_RULES = 20


def verdict(run: Run, strict: bool = False) -> Verdict:
    text = f"{run.record['name']}: {tally(run)}"
    if strict and run.status == "warn":
        return Verdict("fail", f"{text} With --strict, a warning fails the run.")
    return Verdict(run.status, text)


def tally(run: Run) -> str:
    """As in "1 check failed, 2 skipped, 12 passed."."""
    if run.status == "error":
        return "the data was refused, so nothing was checked."
    counts = dict(run.checks["status"].value_counts().iter_rows())
    parts = [(counts[status], verb) for status, verb in _VERBS.items() if status in counts]
    if not parts:
        return "no rules, so nothing was checked."
    (count, verb), *others = parts
    no_rules = run.checks["guard"].all()
    first = f"{counted(count, 'built-in guard' if no_rules else 'check')} {verb}"
    text = ", ".join([first, *(f"{count:,} {verb}" for count, verb in others)])
    return f"no rules; {text}." if no_rules else f"{text}."


def check_items(run: Run, everything: bool = False) -> Iterator[Item]:
    """One item for each rule and status, worst first. Guards that pass are only counted."""
    checks = run.checks.with_columns(
        total=pl.len().over("evaluation", "rule", pl.col("outcome") == "undecided"),
        position=pl.int_range(pl.len()),
    )
    quiet = pl.col("guard") & (pl.col("status") == "pass") & (not everything)
    guards, checks = checks.filter(quiet).height, checks.filter(~quiet)
    example = pl.struct("model", "slice", "message")
    rules = (
        worst_first(checks)
        .group_by(ALIKE, maintain_order=True)
        .agg(
            pl.len(),
            pl.col("total", "owner", "runbook").first(),
            pl.col("position").min(),
            examples=example if everything else example.head(_MOST_CHECKS_OF_A_RULE),
        )
        .sort(pl.col("status").cast(STATUS), "position")
    )
    models = models_by_evaluation(run)
    for status in _VERBS:
        listed = rules.filter(status=status)
        shown = listed if everything else listed.head(_MOST_RULES)
        for rule in shown.iter_rows(named=True):
            name = rule["evaluation"]  # none for a guard on the whole run
            prefix = f"{name}: " if name and len(models) > 1 else ""
            yield _item(rule, prefix, several_models=len(models.get(name, ())) > 1)
        if listed.height > shown.height:
            yield Item(status, f"... and {counted(listed.height - shown.height, 'more rule')}")
    if guards and not run.checks["guard"].all():
        yield Item("pass", counted(guards, "built-in guard"))


def _item(rule: Mapping[str, Any], prefix: str, several_models: bool) -> Item:
    count, total, status = rule["len"], rule["total"], rule["status"]
    title = prefix + rule["rule"]
    if total > 1:
        title += f" ({'' if count == total else f'{count:,} of '}{total:,} checks)"
    if status == "pass":
        return Item(status, title)
    examples = rule["examples"][:1] if status == "skip" else rule["examples"]
    details = [explain(check, several_models) for check in examples]
    if count > len(details):
        details.append(f"... and {count - len(details):,} more")
    if status == "skip":
        return Item(status, title, details)
    return Item(status, title, details, rule["owner"], rule["runbook"])


def models_by_evaluation(run: Run) -> dict[str, list[str]]:
    return {each["evaluation"]: each["models"] for each in run.record["evaluations"] or ()}


def subject(check: Mapping[str, Any], several_models: bool) -> str:
    """Whose check it is. Its message names the class, if there is one."""
    parts = (
        check["model"] if several_models else None,
        check["slice"] if check["slice"] != OVERALL else None,
    )
    return ", ".join(filter(None, parts))


def explain(check: Mapping[str, Any], several_models: bool) -> str:
    return ": ".join(filter(None, (subject(check, several_models), check["message"])))
