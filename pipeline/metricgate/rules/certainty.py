"""Whether the data prove what a comparison's values say, for a rule with `confidence`.

An interval is widened (Bonferroni) for each chance that luck has to prove the claim.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from metricgate.intervals import spread
from metricgate.intervals.quantiles import Floats, normal_quantile
from metricgate.intervals.shapes import numbers
from metricgate.language import references, walk
from metricgate.language.arrays import calculate
from metricgate.language.nodes import Arithmetic, Comparison, Node
from metricgate.rules import repeats
from metricgate.rules.claims import Claims, is_abs, with_groups, with_signs
from metricgate.rules.operands import (
    Operands,
    aggregates,
    evaluate,
    leaves,
    value_column,
)

MOST_PAIRS = 100_000
MOST_ABS = 6  # each doubles the claims
_CLAIMS_AT_ONCE = 10_000  # each has 64 replicates of each value, and they are copied

Whole = Callable[[pl.DataFrame], pl.DataFrame]  # `Measured.whole`

EVIDENCE = pl.Schema(
    {
        "settled": pl.Boolean(),  # proved, or else failing without an interval
        "low": pl.Float64(),  # of left minus right
        "high": pl.Float64(),
        "chances": pl.Float64(),  # how many comparisons the interval was widened for
        "growth": pl.Float64(),  # how many times the rows it would take to prove the claim
        "groups": pl.String(),  # those that the interval is of
        "sign": pl.Float64(),  # that stands in it for the outermost abs
        "observations": pl.Int64(),  # where each group is one
        "t_test": pl.Float64(),  # its p-value
        "no_interval": pl.String(),
    }
)

_SIDE, _HOLDS = pl.col("side"), pl.col("holds")
_PROVED = ((_SIDE * pl.col("low") > 0) & (_SIDE * pl.col("high") > 0)).fill_null(False)


def weigh(
    comparison: Comparison,
    ways: tuple[int, int],
    checks: Operands,
    members: Operands | None,
    confidence: float,
    whole: Whole,
) -> pl.DataFrame:
    """A row of EVIDENCE for each check. Only those marked `judged` are weighed.

    `holds` says what their values show. `ways` counts the parts of the rule that could each make it
    violated, and each make it met.
    """
    claims = _claims(comparison, ways, checks)
    obstacle = _obstacle(claims.margin, members)
    if obstacle or claims.frame.is_empty():
        found = claims.frame.select("check", settled=~_HOLDS, no_interval=pl.lit(obstacle))
    elif members and repeats.has_repeats(claims.margin):
        # Its interval has both sides of an abs in it, so the signs only count the chances.
        chances = with_signs(claims).frame.group_by("check").agg(pl.col("chances").max())
        frame = claims.frame.update(chances, on="check")
        found = repeats.interval(claims.margin, frame, members, _levels(frame, confidence))
        found = frame.hstack(found).with_columns(
            settled=_PROVED | (~_HOLDS & pl.col("low").is_null())
        )
    else:
        claims = with_signs(claims)
        claims = replace(claims, frame=claims.frame.with_row_index("branch"))
        if members and aggregates(claims.margin):
            claims = with_signs(with_groups(claims, members))
        pieces = list(claims.frame.iter_slices(_CLAIMS_AT_ONCE)) or [claims.frame]
        parts = (replace(claims, frame=part) for part in pieces)
        found = _decisive(pl.concat(_prove(part, confidence, whole) for part in parts))
    found = checks.frame.select("check").join(found, on="check", how="left", maintain_order="left")
    return pl.concat([EVIDENCE.to_frame(), found], how="diagonal_relaxed").select(EVIDENCE.names())


def _claims(comparison: Comparison, ways: tuple[int, int], checks: Operands) -> Claims:
    margin = Arithmetic("-", comparison.left, comparison.right)
    judged = checks.frame.filter("judged")
    # Every check of a rule could show a violation, but all must be met.
    of_the_rule = pl.len().over("rule").cast(pl.Float64)
    chances = pl.when(_HOLDS).then(float(ways[True])).otherwise(ways[False] * of_the_rule)
    side = pl.when((">" in comparison.operator) == _HOLDS).then(1.0).otherwise(-1.0)
    if comparison.operator in ("==", "!="):  # a difference can show on either side
        side, chances = evaluate(margin).sign(), 2 * chances
    frame = judged.select(
        "check",
        "holds",
        *map(value_column, leaves(margin)),
        measured=evaluate(margin),
        side=side,
        chances=chances,
        witness=0,
    )
    read = {
        each: (checks.read[each], "check") for each in references(margin) if each in checks.read
    }
    return Claims(margin, frame, read)


def _levels(claims: pl.DataFrame, confidence: float) -> pl.Series:
    return 1 - (1 - confidence) / claims["chances"]


def _obstacle(margin: Node, members: Operands | None) -> str | None:
    if sum(map(is_abs, walk(margin))) > MOST_ABS:
        return f"one comparison has abs more than {MOST_ABS} times"
    if repeats.has_repeats(margin):
        return repeats.obstacle(margin)
    if members and (count := len(aggregates(margin))) > 1:
        sizes = members.frame.group_by("check").len()["len"].cast(pl.Float64)
        if (sizes**count).sum() > MOST_PAIRS:
            return f"the groups form more than {MOST_PAIRS:,} pairs"
    return None


def _prove(claims: Claims, confidence: float, whole: Whole) -> pl.DataFrame:
    """Each claim with its interval. `doubt` orders them from proved to hopeless."""
    frame = claims.frame
    named = leaves(claims.margin)
    rows = {
        each: whole(read[frame[at]]) for each, (read, at) in claims.read.items() if each in named
    }

    fixed = {leaf: numbers(frame, value_column(leaf)) for leaf in named if leaf not in rows}

    def formula(operands: Floats) -> Floats:
        values = fixed | dict(zip(rows, operands, strict=True))
        return np.asarray(calculate(claims.margin, values.__getitem__))

    levels = _levels(frame, confidence)
    found = spread(formula, list(rows.values()), levels, frame["chances"] > 1)
    reached = normal_quantile(1 - found["p_value"].fill_null(1).to_numpy())
    growth = (pl.Series(normal_quantile(levels.to_numpy())) / pl.Series(reached)) ** 2
    lead, has_interval = _SIDE * evaluate(claims.margin), pl.col("low").is_not_null()
    promising = (lead > 0) & has_interval
    fails_bare = ~_HOLDS & ~has_interval & (lead >= (_SIDE * pl.col("measured")).clip(None, 0))
    return frame.hstack(found).with_columns(
        settled=_PROVED | fails_bare.fill_null(False),
        growth=pl.when(promising).then(growth),
        doubt=pl.when(_PROVED)
        .then(pl.col("p_value") - 2)
        .when(fails_bare)
        .then(-1)
        .when(promising)
        .then("p_value")
        .otherwise(2),
        sign=pl.col(value_column(claims.signs[0])) if claims.signs else None,
        no_interval="reason",
    )


def _decisive(claims: pl.DataFrame) -> pl.DataFrame:
    """Per check, the weakest claim of the best witness of the weakest branch."""
    return (
        claims.sort("doubt", maintain_order=True)
        .unique(["branch", "witness"], keep="last", maintain_order=True)
        .unique("branch", keep="first", maintain_order=True)
        .unique("check", keep="last", maintain_order=True)
    )
