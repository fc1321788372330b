"""Lays out what a rule's expression names as columns beside its checks."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from metricgate.language import references, render, to_polars, walk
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
from metricgate.rules.numbers import counted
from metricgate.rules.references import Context
from metricgate.rules.subjects import groups, subjects

Leaf = Reference | Limit | Extreme

_MOST_NAMED = 10
_NO_TEXT = pl.lit(None, pl.String)


@dataclass(frozen=True)
class Table:
    """Subjects with a column for each leaf, and the whole rows that references read for them.

    `size` is the rows that `min_rows` counts, and `undefined` says why a leaf has no value.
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


def lay_out(context: Context) -> tuple[Table, Table | None]:
    """A rule's checks and, if it has `across`, the groups that they compare.

    A check's `too_few` says why `min_rows` skips it, and `compared` names its groups.
    """
    rule = context.rule
    checks = _table(context, subjects(context.measured, rule), leaves(rule.expect))
    unit = "Only " + counted(pl.col("size"), "row") + (" of this class" if rule.per_class else "")
    too_few = pl.when(pl.col("size") < rule.min_rows).then(
        unit + f", and the rule needs {rule.min_rows:,}."
    )
    frame = checks.frame.with_columns(too_few=too_few if rule.min_rows else _NO_TEXT)
    if not rule.across:
        return Table(frame, checks.read), None
    frame, members = _with_extremes(context, frame)
    return Table(frame, checks.read), members


def _table(context: Context, frame: pl.DataFrame, named: list[Leaf]) -> Table:
    read = {leaf: context.read(leaf, frame) for leaf in named if isinstance(leaf, Reference)}
    reasons = [pl.lit(rows["undefined"]) for rows in read.values()]
    if Limit() in named:
        owner = "class" if context.rule.per_class and not context.rule.for_each else "slice"
        no_limit = pl.lit(f"The rule's limits have no entry for this {owner}.")
        reasons.append(pl.when(pl.col("limit").is_null()).then(no_limit))
    frame = frame.with_columns(
        *(rows["value"].alias(value_column(leaf)) for leaf, rows in read.items()),
        undefined=pl.coalesce(*reasons, _NO_TEXT),
        size=_size(context, frame),
    )
    return Table(frame, read)


def _size(context: Context, frame: pl.DataFrame) -> pl.Expr:
    """The slice's rows or, class by class, those of them that truly are of the class."""
    own = (Reference(reference.metric) for reference in references(context.rule.expect))
    by_class = next(filter(context.class_names, own), None) if context.rule.min_rows else None
    if by_class is None:
        return pl.col("rows")
    return pl.lit(context.read(by_class, frame)["support"]).fill_null(0)


def _with_extremes(context: Context, checks: pl.DataFrame) -> tuple[pl.DataFrame, Table]:
    rule = context.rule
    parts = reversed(list(walk(rule.expect)))  # inner ones first, as outer ones read them
    extremes = list(dict.fromkeys(part for part in parts if isinstance(part, Extreme)))
    found = groups(context.measured, rule, checks)
    found = found.with_columns(size=_size(context, found))
    large = pl.col("size") >= rule.min_rows
    inside = [leaf for extreme in extremes for leaf in leaves(extreme.operand)]
    members = _table(context, found.filter(large), list(dict.fromkeys(inside)))

    frame = members.frame
    for extreme in extremes:
        frame = _with_extreme(frame, extreme, awaited=bool(context.awaited(extreme)))
    reached = frame.group_by("check").agg(
        pl.col(*map(value_column, extremes), *map(group_column, extremes)).first(),
        inside=pl.format("In {}, {}", "group", "undefined").drop_nulls().first(),
    )
    sized = pl.format("{} ({})", "group", counted(pl.col("size"), "row"))
    named = (
        found.with_columns(sized=sized)
        .group_by("check")
        .agg(
            pl.col("group").filter(large).alias("kept"),
            pl.col("sized").filter(~large).alias("left_out"),
        )
    )
    for summary in (reached, named):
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
        undefined=pl.coalesce("undefined", "inside"),
    )
    return checks, Table(frame, members.read)


def _with_extreme(members: pl.DataFrame, extreme: Extreme, *, awaited: bool) -> pl.DataFrame:
    own = pl.col("own")
    position = own.arg_min() if extreme.which == "min" else own.arg_max()
    value = own.min() if extreme.which == "min" else own.max()
    undefined = pl.col("undefined")
    if not awaited:
        cause = pl.lit(f"{render(extreme.operand)} is undefined: it divides by zero.")
        undefined = undefined.fill_null(pl.when(own.is_null()).then(cause))
    return members.with_columns(own=evaluate(extreme.operand)).with_columns(
        # Polars' own `min` and `max` pass over nulls.
        pl.when(own.null_count() == 0).then(value).over("check").alias(value_column(extreme)),
        pl.col("group").get(position).over("check").alias(group_column(extreme)),
        undefined=undefined,
    )


def _listed(column: str) -> pl.Expr:
    names = pl.col(column)
    rest = names.list.len().cast(pl.Int64) - _MOST_NAMED
    more = pl.when(rest > 0).then(" and " + counted(rest, "other")).otherwise(pl.lit(""))
    return names.list.head(_MOST_NAMED).list.join("; ") + more
