"""Lays out what a rule's expression names as columns beside its checks."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from metricgate.language import render, to_polars, walk
from metricgate.language.nodes import (
    Aggregate,
    Limit,
    Node,
    Reference,
    Unary,
)
from metricgate.rules.numbers import NO_TEXT, counted, decimals_for, fixed
from metricgate.rules.references import Context
from metricgate.rules.scaling import must_not_be_negative
from metricgate.rules.subjects import groups, subjects

Leaf = Reference | Limit | Aggregate

_MOST_NAMED = 10
_DOMAINS = {"ln": "it needs a value above 0", "sqrt": "it needs a value of 0 or more"}


@dataclass(frozen=True)
class Table:
    """Subjects with a column for each leaf, and the whole rows that references read for them.

    Its column `undefined` says why a leaf has no value.
    """

    frame: pl.DataFrame
    read: Mapping[Reference, pl.DataFrame]


def leaves(node: Node) -> list[Leaf]:
    """What the expression names, once each, without looking inside `min` and `max`."""
    parts = walk(node, stop=lambda part: isinstance(part, Aggregate))
    return list(dict.fromkeys(part for part in parts if isinstance(part, Leaf)))


def value_column(leaf: Leaf) -> str:
    return "limit" if isinstance(leaf, Limit) else f"value of {render(leaf)}"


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


def lay_out(context: Context) -> tuple[Table, Table | None]:
    """A rule's checks and, if it has `across`, the groups that they compare.

    A check's `too_few` says why `min_rows` skips it, and `compared` names its groups.
    """
    rule = context.rule
    checks = _table(context, subjects(context.measured, rule), leaves(rule.expect))
    if rule.across:
        frame, members = _with_extremes(context, checks.frame)
        return Table(frame, checks.read), members
    too_few = NO_TEXT
    if rule.min_rows:
        size, whose = context.size(checks.frame), " of this class" if rule.per_class else ""
        shortfall = (
            "Only " + counted(size, "row") + f"{whose}, and the rule needs {rule.min_rows:,}."
        )
        too_few = pl.when(size < rule.min_rows).then(shortfall)
    return Table(checks.frame.with_columns(too_few=too_few), checks.read), None


def _table(context: Context, frame: pl.DataFrame, named: list[Leaf]) -> Table:
    read = {leaf: context.read(leaf, frame) for leaf in named if isinstance(leaf, Reference)}
    reasons = [pl.lit(rows["undefined"]) for rows in read.values()]
    if Limit() in named:
        owner = "class" if context.rule.per_class and not context.rule.for_each else "slice"
        no_limit = pl.lit(f"The rule's limits have no entry for this {owner}.")
        reasons.append(pl.when(pl.col("limit").is_null()).then(no_limit))
    frame = frame.with_columns(
        *(rows["value"].alias(value_column(leaf)) for leaf, rows in read.items()),
        undefined=pl.coalesce(*reasons, NO_TEXT),
    )
    return Table(frame, read)


def _with_extremes(context: Context, checks: pl.DataFrame) -> tuple[pl.DataFrame, Table]:
    rule = context.rule
    extremes = [leaf for leaf in leaves(rule.expect) if isinstance(leaf, Aggregate)]
    found = groups(context.measured, rule, checks)
    found = found.with_columns(size=context.size(found))
    large = pl.col("size") >= rule.min_rows
    inside = [leaf for extreme in extremes for leaf in leaves(extreme.operand)]
    members = _table(context, found.filter(large), list(dict.fromkeys(inside)))

    summaries = [_extreme(context, members.frame, extreme) for extreme in extremes]
    causes = [pl.col(f"cause of {render(extreme)}") for extreme in extremes]
    sized = pl.format("{} ({})", "group", counted(pl.col("size"), "row"))
    named = (
        found.with_columns(sized=sized)
        .group_by("check")
        .agg(
            pl.col("group").filter(large).alias("kept"),
            pl.col("sized").filter(~large).alias("left_out"),
        )
    )
    for summary in (*summaries, named):
        checks = checks.join(summary, on="check", how="left", maintain_order="left")

    kept, left_out = (pl.col(name).list.len().fill_null(0) for name in ("kept", "left_out"))
    omitted = f" Left out for having under {rule.min_rows:,} rows: " + _listed("left_out") + "."
    omitted = pl.when(left_out > 0).then(omitted).otherwise(pl.lit(""))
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


def _extreme(context: Context, members: pl.DataFrame, extreme: Aggregate) -> pl.DataFrame:
    """For each check: the extreme's value, its group, and the cause if a group has no value."""
    own, cause = pl.col("own"), pl.coalesce("undefined", why_turned(context, extreme))
    position = own.arg_min() if extreme.which == "min" else own.arg_max()
    if not context.awaited(extreme):
        cause = pl.coalesce(cause, why_undefined(extreme.operand))
    return (
        members.with_columns(
            own=evaluate(extreme.operand), cause=pl.format("In {}, {}", "group", cause)
        )
        .group_by("check")
        .agg(
            # Polars' own `min` and `max` pass over nulls.
            pl.when(own.null_count() == 0).then(own.get(position)).alias(value_column(extreme)),
            pl.col("group").get(position).alias(group_column(extreme)),
            pl.col("cause").drop_nulls().first().alias(f"cause of {render(extreme)}"),
        )
    )


def _listed(column: str) -> pl.Expr:
    names = pl.col(column)
    rest = names.list.len().cast(pl.Int64) - _MOST_NAMED
    more = pl.when(rest > 0).then(" and " + counted(rest, "other")).otherwise(pl.lit(""))
    return names.list.head(_MOST_NAMED).list.join("; ") + more
