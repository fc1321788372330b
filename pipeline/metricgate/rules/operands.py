"""Lays out what a rule's expression names as columns beside its checks."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from metricgate.language import render, to_polars
from metricgate.language.nodes import (
    Arithmetic,
    Comparison,
    Extreme,
    Limit,
    Logic,
    Node,
    Reference,
    Unary,
)
from metricgate.rules.numbers import NO_TEXT, counted
from metricgate.rules.references import Context
from metricgate.rules.subjects import groups, subjects

Leaf = Reference | Limit | Extreme

_MOST_NAMED = 10


@dataclass(frozen=True)
class Table:
    """Subjects with a column for each leaf, and the whole rows that references read for them.

    Its column `undefined` says why a leaf has no value.
    """

    frame: pl.DataFrame
    read: Mapping[Reference, pl.DataFrame]


def leaves(node: Node) -> list[Leaf]:
    """What the expression names, once each, without looking inside `min` and `max`."""
    match node:
        case Reference() | Limit() | Extreme():
            return [node]
        case Unary():
            return leaves(node.operand)
        case Arithmetic() | Comparison():
            return list(dict.fromkeys([*leaves(node.left), *leaves(node.right)]))
        case Logic():
            return list(dict.fromkeys(leaf for part in node.operands for leaf in leaves(part)))
    return []


def value_column(leaf: Leaf) -> str:
    return "limit" if isinstance(leaf, Limit) else f"value of {render(leaf)}"


def group_column(extreme: Extreme) -> str:
    """Names the group that has the least or the greatest value."""
    return f"group of {render(extreme)}"


def evaluate(node: Node) -> pl.Expr:
    return to_polars(node, lambda leaf: pl.col(value_column(leaf)))


def by_zero(node: Node) -> pl.Expr:
    """Why a formula has no value where all of its leaves have one."""
    return pl.when(evaluate(node).is_null()).then(
        pl.lit(f"{render(node)} is undefined: it divides by zero.")
    )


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
    extremes = [leaf for leaf in leaves(rule.expect) if isinstance(leaf, Extreme)]
    found = groups(context.measured, rule, checks)
    found = found.with_columns(size=context.size(found))
    large = pl.col("size") >= rule.min_rows
    inside = [leaf for extreme in extremes for leaf in leaves(extreme.operand)]
    members = _table(context, found.filter(large), list(dict.fromkeys(inside)))

    summaries = [
        _extreme(members.frame, extreme, awaited=bool(context.awaited(extreme)))
        for extreme in extremes
    ]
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


def _extreme(members: pl.DataFrame, extreme: Extreme, *, awaited: bool) -> pl.DataFrame:
    """For each check: the extreme's value, its group, and the cause if a group has no value."""
    own, cause = pl.col("own"), pl.col("undefined")
    position = own.arg_min() if extreme.which == "min" else own.arg_max()
    if not awaited:
        cause = cause.fill_null(by_zero(extreme.operand))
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
