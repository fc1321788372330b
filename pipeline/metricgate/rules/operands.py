"""Lays out what a rule's expression names as columns beside its checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeGuard

import polars as pl

from metricgate.core import wording
from metricgate.core.job import PER_CLASS
from metricgate.language import references, render, to_polars, walk
from metricgate.language.nodes import (
    Aggregate,
    Limit,
    MetricUse,
    Node,
    Unary,
)
from metricgate.metrics.registry import exact_metrics
from metricgate.rules.check_rows import groups
from metricgate.rules.context import Context
from metricgate.rules.numbers import NO_TEXT, counted, decimals_for, fixed
from metricgate.rules.scaling import must_not_be_negative

Leaf = MetricUse | Limit | Aggregate

_MOST_NAMED = 10
_DOMAINS = {"ln": "it needs a value above 0", "sqrt": "it needs a value of 0 or more"}


@dataclass(frozen=True)
class Operands:
    """Subjects with a column for each leaf, and the whole rows that references read for them.

    Its column `undefined` says why a leaf has no value.
    """

    frame: pl.DataFrame
    read: Mapping[MetricUse, pl.DataFrame]


def leaves(node: Node) -> list[Leaf]:
    """What the expression names, once each, without looking inside an aggregate."""
    parts = walk(node, stop=lambda part: isinstance(part, Aggregate))
    return list(dict.fromkeys(part for part in parts if isinstance(part, Leaf)))


def aggregates(node: Node) -> list[Aggregate]:
    return [leaf for leaf in leaves(node) if isinstance(leaf, Aggregate)]


def is_extreme(leaf: Leaf) -> TypeGuard[Aggregate]:
    """Whether it is the value of one of the groups."""
    return isinstance(leaf, Aggregate) and leaf.which in ("min", "max")


def is_exact(node: Node) -> bool:
    """Whether it only counts the sample, and so leaves nothing to chance."""
    return all(reference.metric.name in exact_metrics() for reference in references(node))


def value_column(leaf: Leaf) -> str:
    return "limit" if leaf == Limit() else f"value of {render(leaf)}"


def group_column(extreme: Aggregate) -> str:
    """Names the group that has the least or the greatest value."""
    return f"group of {render(extreme)}"


def evaluate(node: Node) -> pl.Expr:
    return to_polars(node, lambda leaf: pl.col(value_column(leaf)))


def why_undefined(node: Node) -> pl.Expr:
    """Why a formula has no value where all of its leaves have one."""
    parts = walk(node, stop=lambda part: isinstance(part, Aggregate))
    causes = [
        pl.when(evaluate(part).is_null(), evaluate(part.operand).is_not_null()).then(
            pl.lit(f"{render(part)} is undefined: {_DOMAINS[part.operator]}.")
        )
        for part in dict.fromkeys(parts)
        if isinstance(part, Unary) and part.operator in _DOMAINS
    ]
    by_zero = pl.lit(f"{render(node)} is undefined: it divides by zero.")
    return pl.when(evaluate(node).is_null()).then(pl.coalesce(*causes, by_zero))


def why_turned(context: Context, within: Aggregate | None = None) -> pl.Expr:
    """Where a negative value would turn one of the rule's comparisons round, what to do instead."""
    causes = []
    for part in must_not_be_negative(context.rule.expect, within):
        value = evaluate(part)
        causes.append(
            pl.when(value < 0).then(
                f"{render(part)} is "
                + fixed(value, decimals_for(value, pl.lit(0.0)))
                + ", and scaling or dividing by a negative value turns better into worse. Use its "
                f"size, abs({render(part)}), as in r2 >= baseline.r2 + 5% * abs(baseline.r2)."
            )
        )
    return pl.coalesce(*causes, NO_TEXT)


def lay_out(context: Context, rows: pl.DataFrame) -> tuple[Operands, Operands | None]:
    """A rule's checks and, if it has `across`, the groups that they compare.

    `rows` are numbered by `check`, and `rule` tells apart the rules that are decided together.
    A check's `too_few` says why `min_rows` skips it, and `compared` names its groups.
    """
    rule = context.rule
    checks = _table(context, rows, leaves(rule.expect))
    if rule.across:
        frame, members = _with_aggregates(context, checks.frame)
        return Operands(frame, checks.read), members
    too_few = NO_TEXT
    if rule.min_rows:
        size, whose = context.size(checks.frame), " of this class" if rule.each == PER_CLASS else ""
        noun = context.measured.evaluation.task.row_noun
        shortfall = (
            "Only " + counted(size, noun) + f"{whose}, and the rule needs {rule.min_rows:,}."
        )
        too_few = pl.when(size < rule.min_rows).then(shortfall)
    return Operands(checks.frame.with_columns(too_few=too_few), checks.read), None


def _table(context: Context, frame: pl.DataFrame, named: list[Leaf]) -> Operands:
    read = {leaf: context.read(leaf, frame) for leaf in named if isinstance(leaf, MetricUse)}
    reasons = [pl.lit(rows["undefined"]) for rows in read.values()]
    if Limit() in named:
        each = context.rule.each
        owner = each.noun if each and not context.rule.for_each else "slice"
        no_limit = pl.lit(f"The rule's limits have no entry for this {owner}.") + pl.col(
            "on_default"
        )
        reasons.append(pl.when(pl.col("limit").is_null()).then(no_limit))
    frame = frame.with_columns(
        *(rows["value"].alias(value_column(leaf)) for leaf, rows in read.items()),
        undefined=pl.coalesce(*reasons, NO_TEXT),
    )
    return Operands(frame, read)


def _with_aggregates(context: Context, checks: pl.DataFrame) -> tuple[pl.DataFrame, Operands]:
    rule = context.rule
    statistics = aggregates(rule.expect)
    found = groups(context.measured, rule, checks)
    found = found.with_columns(size=context.size(found))
    large = pl.col("size") >= rule.min_rows
    inside = [leaf for each in statistics for leaf in leaves(each.operand)]
    members = _table(context, found.filter(large), list(dict.fromkeys(inside)))

    summaries = [_summary(context, members.frame, each) for each in statistics]
    causes = [pl.col(f"cause of {render(each)}") for each in statistics]
    name = pl.col("group")
    # No one group stands for a mean, so each is shown with its value.
    if len(averaged := {each.operand for each in statistics if not is_extreme(each)}) == 1:
        own = evaluate(averaged.pop())
        name += (" (" + fixed(own, decimals_for(own, own)) + ")").fill_null("")
    noun = context.measured.evaluation.task.row_noun
    sized = pl.format("{} ({})", "group", counted(pl.col("size"), noun))
    named = [
        members.frame.select("check", kept=name).group_by("check").agg("kept"),
        found.filter(~large).select("check", left_out=sized).group_by("check").agg("left_out"),
    ]
    for summary in (*summaries, *named):
        checks = checks.join(summary, on="check", how="left", maintain_order="left")

    kept, left_out = (pl.col(name).list.len().fill_null(0) for name in ("kept", "left_out"))
    why = f" Left out for having under {wording.counted(rule.min_rows, noun)}: "
    omitted = pl.when(left_out > 0).then(why + _listed("left_out") + ".").otherwise(pl.lit(""))
    alone = "There are no two groups to compare"
    alone_text = (
        pl.when(kept == 1)
        .then(f"{alone}, only " + _listed("kept") + ".")
        .otherwise(pl.lit(f"{alone}."))
    )
    checks = checks.with_columns(
        compared=" Compared: " + _listed("kept") + "." + omitted,
        absent=pl.coalesce("absent", pl.when(kept + left_out < 2).then(alone_text + omitted)),
        too_few=pl.when(kept < 2).then(alone_text + omitted),
        undefined=pl.coalesce("undefined", *causes),
    )
    return checks, members


def _summary(context: Context, members: pl.DataFrame, statistic: Aggregate) -> pl.DataFrame:
    """For each check: the value, an extreme's group, and the cause if a group has no value."""
    own, cause = pl.col("own"), pl.coalesce("undefined", why_turned(context, statistic))
    position = own.arg_min() if statistic.which == "min" else own.arg_max()
    if not context.awaited(statistic):
        cause = pl.coalesce(cause, why_undefined(statistic.operand))
    value = getattr(own, statistic.which)()  # Polars has the same names, but passes over nulls
    return (
        members.with_columns(
            own=evaluate(statistic.operand), cause=pl.format("In {}, {}", "group", cause)
        )
        .group_by("check")
        .agg(
            pl.when(own.null_count() == 0).then(value).alias(value_column(statistic)),
            pl.col("group").get(position).alias(group_column(statistic)),
            pl.col("cause").drop_nulls().first().alias(f"cause of {render(statistic)}"),
        )
    )


def _listed(column: str) -> pl.Expr:
    names = pl.col(column)
    rest = names.list.len().cast(pl.Int64) - _MOST_NAMED
    more = pl.when(rest > 0).then(" and " + counted(rest, "other")).otherwise(pl.lit(""))
    return names.list.head(_MOST_NAMED).list.join("; ") + more
