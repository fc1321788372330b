"""A run's checks and its verdict, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import polars as pl

from metricgate.core.tables import OVERALL, Run
from metricgate.core.wording import counted, quote
from metricgate.outputs.blocks import Item, Verdict
from metricgate.outputs.ordering import FINDINGS, STATUS, worst_first

# Worst first.
VERBS = {
    "fail": "failed",
    "warn": "warned",
    "waived": "waived",
    "skip": "skipped",
    "pass": "passed",
}
HEADLINES = {
    "error": "No verdict",
    "fail": "Failed",
    "warn": "Passed with warnings",
    "pass": "Passed",
}
# Checks that are told of together. Each waiver is told of, however many there are.
ALIKE = ("evaluation", "rule", "status", "waiver_by", "waiver_reason", "waiver_until")
_MOST_CHECKS_OF_A_RULE = 5
_MOST_RULES = 20
MOST_NAMES, _ROOM_FOR_NAMES = 100, 900  # of a rule's other checks, and in characters


def verdict(run: Run, strict: bool = False) -> Verdict:
    text = f"{run.record['name']}: {tally(run)}"
    if strict and run.status == "warn":
        return Verdict("fail", f"{text} With --strict, a warning fails the run.")
    return Verdict(run.status, text)


def headline(status: str, has_waivers: bool) -> str:
    return HEADLINES[status] + " with waivers" * (status == "pass" and has_waivers)


def tally(run: Run) -> str:
    """As in "1 check failed, 2 skipped, 12 passed."."""
    if run.status == "error":
        return "the data was refused, so nothing was checked."
    counts = dict(run.checks["status"].value_counts().iter_rows())
    parts = [(counts[status], verb) for status, verb in VERBS.items() if status in counts]
    if not parts:
        return "no rules, so nothing was checked."
    (count, verb), *others = parts
    no_rules = run.checks["guard"].all()
    first = f"{counted(count, 'built-in guard' if no_rules else 'check')} {verb}"
    text = ", ".join([first, *(f"{count:,} {verb}" for count, verb in others)])
    return f"no rules; {text}." if no_rules else f"{text}."


def to_tell(checks: pl.DataFrame) -> pl.DataFrame:
    """With each check's `position` and its rule's `total`.

    A rule that decided nothing is told of once: its warning stands for its skipped checks.
    """
    is_undecided, message = pl.col("outcome") == "undecided", pl.col("message")
    if checks.select(is_undecided.any()).item():
        own, is_skipped = ("evaluation", "rule", "model"), pl.col("status") == "skip"
        where = pl.when(pl.col("slice") != OVERALL).then(pl.col("slice") + ": ").fill_null("")
        cause = (where + message).filter(is_skipped).first().over(own)
        told = pl.concat_str(message, cause, separator=" ", ignore_nulls=True)
        checks = checks.with_columns(message=pl.when(is_undecided).then(told).otherwise(message))
        checks = checks.filter(~(is_skipped & is_undecided.any().over(own)))
    return checks.with_columns(
        total=pl.len().over("evaluation", "rule"), position=pl.int_range(pl.len())
    )


def check_items(run: Run, everything: bool = False, room: int | None = None) -> Iterator[Item]:
    """One item for each rule and status, worst first. Guards that pass are only counted.

    `room` is the most characters for a rule's messages, and again for its other checks' names.
    """
    checks = to_tell(run.checks)
    quiet = pl.col("guard") & (pl.col("status") == "pass") & (not everything)
    guards, checks = checks.filter(quiet).height, checks.filter(~quiet)
    example = pl.struct("model", "slice", "label", "message")
    most = _MOST_CHECKS_OF_A_RULE + MOST_NAMES
    rules = (
        worst_first(checks)
        .group_by(ALIKE, maintain_order=True)
        .agg(
            pl.len(),
            pl.col("total", "owner", "runbook").first(),
            pl.col("position").min(),
            examples=example if everything else example.head(most),
        )
        .sort(pl.col("status").cast(STATUS), "position")
    )
    models = models_by_evaluation(run)
    for status in VERBS:
        listed = rules.filter(status=status)
        shown = listed if everything else listed.head(_MOST_RULES)
        for rule in shown.iter_rows(named=True):
            name = rule["evaluation"]  # none for a guard on the whole run
            prefix = f"{name}: " if name and len(models) > 1 else ""
            told = rule["len"] if everything else _MOST_CHECKS_OF_A_RULE
            yield _item(rule, prefix, len(models.get(name, ())) > 1, told, room)
        if listed.height > shown.height:
            rest = listed["rule"][shown.height :]
            names = (
                [] if status not in FINDINGS else [named(list(rest[:MOST_NAMES]), len(rest), room)]
            )
            yield Item(status, f"... and {counted(len(rest), 'more rule')}", names)
    if guards and not run.checks["guard"].all():
        yield Item("pass", counted(guards, "built-in guard"))


def _item(
    rule: Mapping[str, Any], prefix: str, several_models: bool, told: int, room: int | None
) -> Item:
    count, total, status = rule["len"], rule["total"], rule["status"]
    title = prefix + rule["rule"]
    if total > 1:
        title += f" ({'' if count == total else f'{count:,} of '}{total:,} checks)"
    if status == "pass":
        return Item(status, title)
    examples = rule["examples"]
    details = [
        explain(each, several_models) for each in examples[: 1 if status == "skip" else told]
    ]
    details = details[: _fitting(details, room)] if room else details
    if rest := count - len(details):
        by_model = len({check["model"] for check in examples}) > 1
        names = [check_name(check, by_model) for check in examples[len(details) :]]
        those = f": {named(names, rest, room)}" if status != "skip" and all(names) else ""
        details.append(f"... and {rest:,} more{those}")
    if status == "skip":
        return Item(status, title, details)
    return Item(status, title, details, rule["owner"], rule["runbook"])


def check_name(check: Mapping[str, Any], by_model: bool) -> str:
    label = None if check["label"] is None else quote(check["label"])
    return ", ".join(filter(None, (subject(check, by_model), label)))


def named(names: Sequence[str], count: int, room: int | None = None) -> str:
    """As many as fit of the first names of so many."""
    kept = names[: _fitting([f"{name}; " for name in names], room or _ROOM_FOR_NAMES)]
    others = count - len(kept)
    return "; ".join(kept) + (f"; and {counted(others, 'other')}" if others else "")


def _fitting(texts: Sequence[str], room: int) -> int:
    return max(sum(end <= room for end in accumulate(map(len, texts))), 1)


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
