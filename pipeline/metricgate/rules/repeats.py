"""The interval of a comparison of `mean` or `median`, where each group repeats one experiment.

Three seeds are three observations, however many rows each has.
"""

import numpy as np
import polars as pl

from metricgate.intervals.groups import median_rank, t_quantile, t_tails
from metricgate.intervals.quantiles import Floats
from metricgate.language import map_references, references, render, rewrite
from metricgate.language.compiler import TOLERANCE
from metricgate.language.nodes import Aggregate, Arithmetic, MetricUse, Node, Number, Unary
from metricgate.language.spans import Span, apply
from metricgate.rules.numbers import NO_TEXT, counted
from metricgate.rules.operands import (
    Operands,
    aggregates,
    evaluate,
    is_exact,
    is_extreme,
    leaves,
)


def has_repeats(margin: Node) -> bool:
    return not all(map(is_extreme, aggregates(margin)))


def obstacle(margin: Node) -> str | None:
    """Why such a comparison can have no interval, whatever the data."""
    for leaf in leaves(margin):
        if is_exact(leaf):
            continue
        if not isinstance(leaf, Aggregate) or is_extreme(leaf):
            return (
                f"{render(leaf)} varies by row, and mean, median and std by group. Put every "
                "metric inside them, as in mean(f1 - baseline.f1)"
            )
        if leaf.which == "std":
            return (
                "groups say too little about their own spread, as one in many may be far off. "
                "Judge std in a rule without confidence"
            )
    return None


def interval(
    margin: Node, claims: pl.DataFrame, members: Operands, levels: pl.Series
) -> pl.DataFrame:
    """The margin's `low` and `high` for each claim, or why there is `no_interval`.

    Means that are only added and scaled make one mean, and so a paired t-test. Statistics that
    stay apart share the risk, and the interval is all that the margin can be within theirs.
    """
    margin = rewrite(margin, _as_one_mean)
    varying = [each for each in aggregates(margin) if not is_exact(each)]
    shared = (1 - (1 - levels) / max(len(varying), 1)).to_numpy()
    found = {each: _statistic(each, claims, members.frame, shared) for each in varying}

    def span(node: Node) -> Span:
        if isinstance(node, Aggregate) and node in found:
            return found[node]["low"].to_numpy(), found[node]["high"].to_numpy()
        if isinstance(node, Unary):
            return apply(node.operator, span(node.operand))
        if isinstance(node, Arithmetic):
            return apply(node.operator, span(node.left), span(node.right))
        value = claims.with_columns(value=evaluate(node))["value"].to_numpy()
        return value, value

    low, high = span(margin)
    unbounded = pl.when(pl.Series(~np.isfinite(high - low))).then(
        pl.lit("within the groups' intervals, the formula can be undefined")
    )
    reason = pl.coalesce(*(pl.lit(each["reason"]) for each in found.values()), unbounded)
    first = found[varying[0]]
    return pl.DataFrame({"low": low, "high": high}).select(
        pl.when(reason.is_null()).then(pl.col("low", "high")),
        no_interval=reason,
        observations=first["size"],
        t_test=first["p_value"] if margin == varying[0] else None,
    )


def _as_one_mean(node: Node) -> Node | None:
    if is_exact(node) or not _is_sum_of_means(node):
        return node if isinstance(node, Aggregate) else None
    return Aggregate(
        "mean", rewrite(node, lambda n: n.operand if isinstance(n, Aggregate) else None)
    )


def _is_sum_of_means(node: Node) -> bool:
    match node:
        case Aggregate():
            return node.which == "mean"
        case Unary(operator="-"):
            return _is_sum_of_means(node.operand)
        case Arithmetic():
            left, right = bool(references(node.left)), bool(references(node.right))
            is_linear = {"*": not (left and right), "/": not right}.get(node.operator, True)
            return is_linear and _is_sum_of_means(node.left) and _is_sum_of_means(node.right)
    return not references(node)


def _statistic(
    statistic: Aggregate, claims: pl.DataFrame, members: pl.DataFrame, levels: Floats
) -> pl.DataFrame:
    """For each claim: `size`, `low`, `high`, `p_value`, and a `reason` if it has no interval."""
    own = pl.col("own")
    groups = (
        claims.select("check", pl.col("^limit$"))
        .join(members, on="check", maintain_order="left_right")
        .with_columns(own=evaluate(statistic.operand), noise=_noise(statistic.operand))
        .group_by("check", maintain_order=True)
        .agg(
            size=pl.len(),
            ordered=own.sort(),
            mean=own.mean(),
            error=own.std() / pl.len().sqrt(),
            is_flat=own.max() - own.min() <= pl.col("noise").max(),
        )
    )
    # Equal results are more often copies of one experiment than proof that nothing varies.
    flat = pl.when("is_flat").then(pl.lit("the groups show no variation to estimate one from"))
    ends = _t_interval if statistic.which == "mean" else _sign_interval
    return ends(groups, levels).with_columns(reason=pl.coalesce(flat, "reason"))


def _t_interval(groups: pl.DataFrame, levels: Floats) -> pl.DataFrame:
    mean, error = groups["mean"], groups["error"]
    freedom = groups["size"].to_numpy() - 1.0
    reach = pl.Series(t_quantile(levels, freedom)) * error
    p_value = pl.Series(t_tails((mean / error).to_numpy(), freedom))
    return groups.with_columns(low=mean - reach, high=mean + reach, p_value=p_value, reason=NO_TEXT)


def _sign_interval(groups: pl.DataFrame, levels: Floats) -> pl.DataFrame:
    groups = groups.with_columns(level=levels)
    kinds = groups.select("level", "size").unique()
    ranks = kinds.with_columns(rank=pl.Series([median_rank(*kind) for kind in kinds.rows()]))
    rank, fewest = pl.col("rank"), (1 - (1 - pl.col("level")).log(2)).ceil()
    return groups.join(ranks, on=["level", "size"], maintain_order="left").with_columns(
        low=pl.col("ordered").list.get(rank - 1),
        high=pl.col("ordered").list.get(-rank),
        p_value=None,
        reason=pl.when(rank == 0).then("a median takes " + counted(fewest, "group") + " for one"),
    )


def _noise(operand: Node) -> pl.Expr:
    """How far the rounding of its values can move it."""

    def moved(rounded: MetricUse) -> pl.Expr:
        nudged = Arithmetic("*", rounded, Number(1 + TOLERANCE))
        return evaluate(map_references(operand, lambda r: nudged if r == rounded else r))

    return pl.sum_horizontal((moved(r) - evaluate(operand)).abs() for r in references(operand))
