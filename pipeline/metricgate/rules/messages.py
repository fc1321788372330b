"""A comparison in plain words: the value against its limit, and how sure that is."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from metricgate.core import wording
from metricgate.core.history import Found
from metricgate.core.task import Task
from metricgate.language import references, render
from metricgate.language.nodes import (
    Aggregate,
    Arithmetic,
    Blank,
    Comparison,
    Limit,
    MetricUse,
    Node,
    Number,
    Unary,
)
from metricgate.metrics.registry import find
from metricgate.rules.claims import is_abs
from metricgate.rules.context import Context, run_scope
from metricgate.rules.numbers import counted, decimals_for, fixed, gap, is_whole, whole_or_fixed
from metricgate.rules.operands import group_column, is_extreme, leaves, value_column

_MIRRORED: dict[str, Any] = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_IF_TRUE_AND_IF_FALSE = {
    ">=": ("not below", "below"),
    ">": ("above", "not above"),
    "<=": ("not above", "above"),
    "<": ("below", "not below"),
    "==": ("equal to", "not equal to"),
    "!=": ("not equal to", "equal to"),
}
_ENDS = (pl.min_horizontal, pl.max_horizontal)
_BOUNDS = ("low", "high")
_MOST_GROWTH = 1e6
_NOTHING = pl.lit("")

# Sentences are made of a frame with a comparison's two sides, and whether it `holds`. What they
# use twice is first made a column, as Polars would plan each use of an expression anew.
_LEFT, _RIGHT, _DECIMALS = pl.col("left"), pl.col("right"), pl.col("decimals")
_SCALE = pl.col("scale")  # of float noise


def subject_first(comparison: Comparison) -> Comparison:
    """The same comparison with what it is about on the left: `0.8 <= recall` turns round."""
    if _prominence(comparison.right) <= _prominence(comparison.left):
        return comparison
    mirrored = _MIRRORED[comparison.operator]
    return replace(comparison, operator=mirrored, left=comparison.right, right=comparison.left)


def statement(comparison: Comparison, sides: pl.DataFrame) -> pl.Series:
    """Such as `recall is 0.712, below the limit of 0.800.`"""
    left, right = comparison.left, comparison.right
    sides = sides.with_columns(
        decimals=decimals_for(_LEFT, _RIGHT, _SCALE), change=change(comparison)
    )
    figure = whole_or_fixed if _is_count(left) else fixed
    if_true, if_false = _IF_TRUE_AND_IF_FALSE[comparison.operator]
    limit = "the limit of" if _is_plain_limit(right) else f"{render(right)} ="
    parts = [
        pl.lit(f"{render(left)} is "),
        figure(_LEFT, _DECIMALS),
        pl.when("holds").then(pl.lit(f", {if_true} ")).otherwise(pl.lit(f", {if_false} ")),
        pl.lit(f"{limit} "),
        figure(_RIGHT, _DECIMALS),
    ]
    if ingredients := _ingredients(comparison, sides):
        parts += [pl.lit(" ("), pl.concat_str(ingredients, separator="; "), pl.lit(")")]
    parts.append(pl.lit("."))
    if sides["change"].count():
        moved = pl.col("change")
        sign = pl.when(moved > 0).then(pl.lit("+")).otherwise(_NOTHING)
        told = " The change is " + sign + figure(moved, _DECIMALS) + "."
        parts.append(pl.when(~pl.col("holds")).then(told).fill_null(""))
    return sides.select(pl.concat_str(parts)).to_series()


def change(comparison: Comparison) -> pl.Expr:
    """Of the metric on the left, from the baseline's or an earlier run's that is on the right."""
    own = comparison.left
    for other in leaves(comparison.right):
        if not (isinstance(own, MetricUse) and isinstance(other, MetricUse)) or own.scopes:
            continue
        scopes = {scope.name for scope in other.scopes}
        if other.metric == own.metric and scopes and scopes.isdisjoint(("overall", "slice")):
            return gap(_LEFT, pl.col(value_column(other)), _SCALE)
    return pl.lit(None, pl.Float64)


def assurance(
    comparison: Comparison, sides: pl.DataFrame, confidence: float, task: Task
) -> pl.Series:
    """What the interval adds to the statement. It reads the columns of `certainty.EVIDENCE`."""
    # Against a fixed limit the value's own interval says the same, and is easier to read.
    against_limit = not references(comparison.right)
    origin = _RIGHT if against_limit else pl.lit(0.0)
    low, high = pl.col("low") + origin, pl.col("high") + origin
    sign, subject = pl.col("sign"), "" if against_limit else " of the gap"
    inner = comparison.left.operand if isinstance(comparison.left, Aggregate) else comparison.left
    if sides["sign"].is_not_null().any():
        if against_limit and isinstance(inner, Unary) and is_abs(inner):
            subject = f" of {render(inner.operand)}"
            low, high = (end(sign * low, sign * high) for end in _ENDS)
            origin *= sign
        else:
            subject += " on the deciding side of abs"
    growth = pl.col("growth")
    sides = sides.with_columns(
        low=low,
        high=high,
        decimals=pl.max_horizontal(decimals_for(end, origin, _SCALE) for end in (low, high)),
        more=(pl.col("rows") * (growth - 1)).clip(lower_bound=1).ceil().round_sig_figs(2),
    )
    if _is_count(comparison.left):  # whole, unless rounding could take an end across the limit
        is_clear = (((pl.col(end) - origin).abs() >= 1) | is_whole(pl.col(end)) for end in _BOUNDS)
        decimals = pl.when(is_whole(_LEFT), *is_clear).then(0).otherwise(_DECIMALS)
        sides = sides.with_columns(decimals=decimals)
    chances, observations = pl.col("chances"), pl.col("observations")
    interval = pl.concat_str(
        pl.lit(f" The {confidence * 100:g}% interval{subject}"),
        (" for " + pl.col("groups")).fill_null(""),
        (" over " + counted(observations, "group")).fill_null(""),
        pl.when(chances > 1)
        .then(", widened for " + counted(chances, "comparison") + ",")
        .otherwise(_NOTHING),
        pl.format(" is {} to {}", *(fixed(pl.col(end), _DECIMALS) for end in _BOUNDS)),
        pl.format(" (t-test: p = {})", pl.col("t_test").round_sig_figs(2)).fill_null(""),
    )
    where = " in both runs" if any(map(run_scope, references(comparison))) else ""
    where += ", with a reference that is larger in proportion," if task.contrast else ""
    noun = task.row_noun
    advice = (
        pl.when(observations.is_not_null())
        .then(pl.lit("Each group counts once, so it takes more groups to settle it."))
        .when(growth < _MOST_GROWTH)
        .then("Roughly " + counted(pl.col("more"), f"more {noun}") + f"{where} would settle it.")
        .otherwise(
            pl.lit(f"It is too close for more {wording.plural(noun)} to be likely to settle it.")
        )
    )
    reason = pl.col("no_interval").str.strip_prefix("no interval: ").str.strip_suffix(".")
    ending = (
        pl.when("settled").then(pl.lit(".")).otherwise(", which proves neither side. " + advice)
    )
    bare = (
        pl.when("settled")
        .then(pl.lit(" The value decides, as there is no interval: "))
        .otherwise(pl.lit(" That is not proved, as there is no interval: "))
    )
    return sides.select(pl.coalesce(interval + ending, bare + reason + ".")).to_series()


def provenance(context: Context) -> str:
    """Which runs the rule's prefixes, such as `previous`, turned out to be."""
    said = ""
    for scope, run in context.earlier_runs(context.rule.expect).items():
        found = context.past[scope]
        if isinstance(found, Found) and found.median_of[1:]:
            said += (
                f" {scope} is the median of {len(found.median_of)} runs, from {run.as_of:%Y-%m-%d}"
                f" to {found.median_of[-1].as_of:%Y-%m-%d}."
            )
        else:
            said += f" {scope} is version {run.version}, as of {run.as_of:%Y-%m-%d}."
        if not isinstance(found, Found) or found.median_of:
            continue
        if found.stand_ins:
            said += " A slice under min_rows there is compared with its last run that had enough."
        if found.passed_over:
            said += (
                f" {wording.counted(len(found.passed_over), 'later run')} fell short. To accept"
                " the last as the new level, write compare_since:"
                f" {_instant(found.passed_over[-1])}."
            )
    return said


def _instant(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _ingredients(comparison: Comparison, sides: pl.DataFrame) -> list[pl.Expr]:
    """The values inside a side that is a formula, and the group that each extreme comes from."""
    told = []
    for leaf in leaves(comparison):
        is_side = leaf in (comparison.left, comparison.right)
        if isinstance(leaf, Blank) or (is_side and not is_extreme(leaf)):
            continue
        value = pl.col(value_column(leaf))
        parts = [pl.lit(f"{render(leaf)} is")]
        if not is_side:
            own = decimals_for(value, value)  # none for a count
            decimals = sides.select(pl.max_horizontal(_DECIMALS, own) * (own > 0))
            figure = whole_or_fixed if _is_count(leaf) else fixed
            parts.append(figure(value, pl.lit(decimals.to_series())))
        if is_extreme(leaf):
            parts.append("in " + pl.col(group_column(leaf)))
        told.append(pl.concat_str(parts, separator=" "))
    return told


def _is_count(side: Node) -> bool:
    """Whether it is a count, or a sum, a difference or an extreme of counts."""
    match side:
        case MetricUse(metric=call):
            return bool((declared := find(call.name)) and declared.is_count)
        case Aggregate(which="min" | "max", operand=inner) | Unary("-" | "abs", inner):
            return _is_count(inner)
        case Arithmetic(operator="+" | "-", left=left, right=right):
            return _is_count(left) and _is_count(right)
    return False


def _prominence(side: Node) -> int:
    """Highest for this model's own metric on this slice, lowest for a mere number."""
    named = references(side)
    own = any(not reference.scopes for reference in named)
    return bool(named) + own + (own and isinstance(side, MetricUse))


def _is_plain_limit(side: Node) -> bool:
    if isinstance(side, Unary) and side.operator == "-":
        return isinstance(side.operand, Number | Blank)
    return isinstance(side, Number | Limit)
