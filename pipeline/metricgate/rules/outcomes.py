"""One rule on one model: each check's outcome and message."""

import operator
from collections.abc import Collection, Mapping
from functools import reduce

import polars as pl

from metricgate.language import references, walk
from metricgate.language.compiler import compare
from metricgate.language.nodes import Blank, Comparison, Logic, MetricUse, Node
from metricgate.metrics.calls import calls_within
from metricgate.metrics.registry import find
from metricgate.rules import certainty, messages
from metricgate.rules.context import Context
from metricgate.rules.numbers import NO_TEXT
from metricgate.rules.operands import (
    Operands,
    evaluate,
    is_exact,
    leaves,
    why_turned,
    why_undefined,
)


def decide(context: Context, laid_out: Operands, members: Operands | None) -> pl.DataFrame:
    """A row per check, with the columns of the checks table that depend on the data."""
    rule = context.rule
    comparisons = list(dict.fromkeys(n for n in walk(rule.expect) if isinstance(n, Comparison)))
    ready = [comparison for comparison in comparisons if not context.awaited(comparison)]
    checks = _with_obstacles(context, laid_out, ready)
    uncertain = [each for each in ready if rule.confidence and not is_exact(each)]
    ways = {each: _ways(rule.expect, each, uncertain) for each in uncertain}
    accounts = [_account(context, each, ways.get(each), checks, members) for each in ready]

    # Three-valued logic: null is a comparison that is not proved, or that awaits an earlier run.
    known = {each: pl.lit(account["known"]) for each, account in zip(ready, accounts, strict=True)}
    frame = checks.frame.with_columns(answer=_combine(rule.expect, known))
    answer = pl.col("answer")
    awaited = context.awaited(rule.expect)
    # A first run is not excused what it would fail to prove beside the kindest of earlier runs.
    kindest = {each: known.get(each, pl.lit(True)) for each in comparisons}
    waits = answer.is_null() & _combine(rule.expect, kindest).is_not_null()
    outcome = (
        pl.when(pl.col("obstacle").is_not_null())
        .then("obstacle")
        .when(waits)
        .then(pl.lit("no_history"))
        .when(answer.is_null())
        .then(pl.lit("inconclusive"))
        .when(answer)
        .then(pl.lit("met"))
        .otherwise(pl.lit("violated"))
    )

    # A message tells of the comparisons that came out as the whole rule did.
    telling = [pl.lit(each["known"]).eq_missing(answer) & pl.col("judged") for each in accounts]
    sentences = [
        pl.when(tells).then(each["sentence"]) for tells, each in zip(telling, accounts, strict=True)
    ]
    story = pl.concat_str(NO_TEXT, *sentences, separator=" ", ignore_nulls=True)
    story += messages.provenance(context)
    if rule.across:
        story += pl.col("compared")
    if awaited:
        waiting = pl.lit(f"Nothing to compare with: {awaited}.")
        story = pl.when(waits).then(waiting).otherwise(story)
    message = pl.coalesce("absent", "too_few", "undefined", story)
    if rule.each:
        message = (
            pl.format(f'{rule.each.noun.capitalize()} "{{}}": ', "label").fill_null("") + message
        )
    return frame.select(
        "slice",
        "slice_keys",
        "slice_values",
        "label",
        **_deciding(accounts, telling),
        outcome=outcome,
        message=message,
    )


def _with_obstacles(context: Context, checks: Operands, comparisons: list[Comparison]) -> Operands:
    """Mark the checks that cannot be judged, with the outcome that they get instead."""
    sides = [side for comparison in comparisons for side in (comparison.left, comparison.right)]
    undefined = pl.coalesce("undefined", *map(why_undefined, sides), why_turned(context))
    obstacle = (
        pl.when(pl.col("absent").is_not_null())
        .then(pl.lit("undefined"))
        .when(pl.col("too_few").is_not_null())
        .then(pl.lit("too_few_rows"))
        .when(pl.col("undefined").is_not_null())
        .then(pl.lit("undefined"))
    )
    frame = checks.frame.with_columns(undefined=undefined)
    return Operands(frame.with_columns(obstacle=obstacle, judged=obstacle.is_null()), checks.read)


def _ways(node: Node, part: Comparison, uncertain: Collection[Comparison]) -> tuple[int, int]:
    """Among how many parts this one has its chance to make the condition violated, and met."""
    if not isinstance(node, Logic):
        return 1, 1
    inner = [_ways(each, part, uncertain) for each in node.operands if part in walk(each)]
    violated, met = map(max, zip(*inner, strict=True))
    count = sum(any(each in uncertain for each in walk(branch)) for branch in node.operands)
    return (violated * count, met) if node.operator == "and" else (violated, met * count)


def _account(
    context: Context,
    comparison: Comparison,
    ways: tuple[int, int] | None,
    checks: Operands,
    members: Operands | None,
) -> pl.DataFrame:
    """For each check: the comparison's sides, whether it is `known` to hold, and a `sentence`."""
    comparison = messages.subject_first(comparison)
    subject = comparison.left
    metric = NO_TEXT
    if isinstance(subject, MetricUse) and not subject.scopes:
        metric = context.metric_name(subject)
    frame = checks.frame.with_columns(
        left=evaluate(comparison.left),
        right=evaluate(comparison.right),
        scale=_scale(context, comparison),
    )
    scaled = (pl.col(side) / pl.col("scale") for side in ("left", "right"))
    frame = frame.with_columns(holds=compare(comparison.operator, *scaled))
    known, sentence = pl.col("holds"), messages.statement(comparison, frame)
    confidence = context.rule.confidence
    if confidence and ways:
        own, whole = Operands(frame, checks.read), context.measured.whole
        frame = frame.hstack(certainty.weigh(comparison, ways, own, members, confidence, whole))
        known = pl.when("settled").then(known)
        task = context.measured.evaluation.task
        sentence += messages.assurance(comparison, frame, confidence, task)
    return frame.with_columns(
        known=known,
        sentence=sentence,
        metric=metric,
        value="left",
        operator=pl.lit(comparison.operator),
        limit="right",
        change=messages.change(comparison),
    )


def _scale(context: Context, comparison: Comparison) -> pl.Expr:
    """What float noise is measured against: 1, or less between losses in a small unit.

    An MSE of 9e-14 is not one of 1e-14, but an MCC of 1e-17 is 0.
    """
    evaluation = context.measured.evaluation
    calls = (c for r in references(comparison) for c in calls_within(r.metric, evaluation))
    declared = [find(call.name) for call in calls if call.name not in evaluation.custom_metrics]
    named = [leaf for leaf in leaves(comparison) if not isinstance(leaf, Blank)]
    if len(named) < 2 or not all(each and (each.low, each.high) == (0, None) for each in declared):
        return pl.lit(1.0)
    largest = pl.max_horizontal(evaluate(leaf).abs() for leaf in named)
    return pl.when(largest.is_between(0, 1, "none")).then(largest).otherwise(1.0)


def _combine(node: Node, known: Mapping[Comparison, pl.Expr]) -> pl.Expr:
    if isinstance(node, Logic):
        parts = (_combine(operand, known) for operand in node.operands)
        return reduce(operator.and_ if node.operator == "and" else operator.or_, parts)
    assert isinstance(node, Comparison)
    return known.get(node, pl.lit(None, pl.Boolean))


def _deciding(accounts: list[pl.DataFrame], telling: list[pl.Expr]) -> dict[str, pl.Expr]:
    """The figures of the first comparison that is told of or undefined, else of the very first.

    A value that lies within several bounds has the nearest for its limit.
    """
    if not accounts:
        return {}
    names = ("metric", "value", "operator", "limit", "change")
    figures = {name: pl.lit(accounts[0][name]) for name in names}
    if len(accounts) > 1:
        for tells, account in zip(reversed(telling), reversed(accounts), strict=True):
            is_defined = (account["value"] - account["limit"]).is_finite().fill_null(False)
            tells |= ~pl.col("judged") & ~is_defined
            figures = {
                name: pl.when(tells).then(account[name]).otherwise(later)
                for name, later in figures.items()
            }
        gaps = [
            pl.when(
                tells,
                each["known"],
                figures["value"] == each["value"],
                figures["metric"].eq_missing(each["metric"]),
            ).then((each["value"] - each["limit"]).abs())
            for tells, each in zip(telling, accounts, strict=True)
        ]
        nearest = pl.concat_list(gaps).list.arg_min()
        for name in ("operator", "limit"):
            bounds = pl.concat_list(pl.lit(each[name]) for each in accounts)
            figures[name] = bounds.list.get(nearest).fill_null(figures[name])
    return figures
