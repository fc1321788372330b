"""Whether the data prove what a comparison's values say, for a rule with `confidence`.

The claim to prove is that left minus right lies on the side of 0 where it was measured. `min` and
`max` have no honest interval, so a claim about them is made of claims about groups: `min(x) > 1`
must hold for every group, and `min(x) < 1` for some group. Each chance to find "some" is paid for
by a wider interval (Bonferroni), and so is each check of a rule that could show a violation.
"""

from collections.abc import Sequence
from itertools import combinations

import polars as pl

from metricgate.intervals import spread
from metricgate.intervals.quantiles import normal_quantile
from metricgate.language import references, to_polars, walk
from metricgate.language.nodes import (
    Aggregate,
    Arithmetic,
    Comparison,
    Limit,
    Node,
    Reference,
    Unary,
)
from metricgate.metrics.registry import exact_metrics
from metricgate.rules.operands import Leaf, Table, evaluate, leaves, value_column

MOST_PAIRS = 100_000

EVIDENCE = pl.Schema(
    {
        "proved": pl.Boolean(),
        "low": pl.Float64(),  # of left minus right
        "high": pl.Float64(),
        "chances": pl.Float64(),  # how many comparisons the interval was widened for
        "growth": pl.Float64(),  # how many times the rows it would take to prove the claim
        "groups": pl.String(),  # those that the interval is of
        "no_interval": pl.String(),
    }
)


def is_exact(comparison: Comparison) -> bool:
    """Whether it only counts the sample, and so leaves nothing to chance."""
    return all(reference.metric.name in exact_metrics() for reference in references(comparison))


def weigh(
    comparison: Comparison, checks: Table, members: Table | None, confidence: float
) -> pl.DataFrame:
    """A row of EVIDENCE for each check. Only those marked `judged` are weighed."""
    margin = Arithmetic("-", comparison.left, comparison.right)
    extremes = [leaf for leaf in leaves(margin) if isinstance(leaf, Aggregate)]
    judged = checks.frame.filter("judged")
    claims = judged.select(
        "check",
        pl.col("^limit$"),
        *(
            _any_will_do(margin, extremes, each).alias(f"any {i}")
            for i, each in enumerate(extremes)
        ),
        side=evaluate(margin).sign(),
        chances=pl.when(evaluate(comparison)).then(1.0).otherwise(float(judged.height)),
    )
    obstacle = _obstacle(margin, extremes, members) if members else None
    if obstacle or claims.is_empty():
        found = claims.select("check", proved=False, no_interval=pl.lit(obstacle, pl.String))
    elif members and extremes:
        choices = _choices(claims, extremes, members)
        found = _decisive(_prove(margin, choices, checks, members, confidence))
    else:
        found = _prove(margin, claims, checks, None, confidence)
    found = checks.frame.select("check").join(found, on="check", how="left", maintain_order="left")
    return pl.concat([EVIDENCE.to_frame(), found], how="diagonal_relaxed").select(EVIDENCE.names())


def _obstacle(margin: Node, extremes: Sequence[Aggregate], members: Table) -> str | None:
    for node in walk(margin):
        is_abs = isinstance(node, Unary) and node.operator == "abs"
        if is_abs and any(isinstance(part, Aggregate) for part in walk(node)):
            return "no interval: abs around min or max hides which groups to compare"
    sizes = members.frame.group_by("check").len()["len"].cast(pl.Float64)
    if len(extremes) > 1 and (sizes ** len(extremes)).sum() > MOST_PAIRS:
        return f"no interval: the groups form more than {MOST_PAIRS:,} pairs"
    return None


def _any_will_do(margin: Node, extremes: Sequence[Aggregate], extreme: Aggregate) -> pl.Expr:
    """Whether a more extreme value would strengthen the claim, so that one group can prove it."""

    def nudged(outwards: float) -> pl.Expr:
        def leaf(node: Leaf) -> pl.Expr:
            value = pl.col(value_column(node))
            if node not in extremes:
                return value
            # All move a little, since at min(x) = 0 a ratio does not depend on max(x).
            step = 1e-4 * pl.when(value == 0).then(1e-2).otherwise(value.abs())
            return value + step * (1 + outwards * (node == extreme))

        return to_polars(margin, leaf)

    change = nudged(0.5 if extreme.which == "max" else -0.5) - nudged(0)
    return (change * evaluate(margin) > 0).fill_null(False)


def _choices(claims: pl.DataFrame, extremes: Sequence[Aggregate], members: Table) -> pl.DataFrame:
    """A row for each way to put one of a check's groups in the place of each `min` and `max`."""
    positions = range(len(extremes))
    for i in positions:
        options = members.frame.with_row_index(f"member {i}")
        options = options.select("check", f"member {i}", pl.col("group").alias(f"group {i}"))
        claims = claims.join(options, on="check", maintain_order="left_right")
    for i, j in combinations(positions, 2):
        if extremes[i].operand == extremes[j].operand:  # a group is not compared with itself
            claims = claims.filter(pl.col(f"member {i}") != pl.col(f"member {j}"))
    free = [pl.when(f"any {i}").then(f"member {i}") for i in positions]
    return claims.with_columns(
        witness=pl.struct(free).rank("dense"),
        groups=pl.concat_str((f"group {i}" for i in positions), separator=" and "),
    ).with_columns(chances=pl.col("chances") * pl.col("witness").n_unique().over("check"))


def _prove(
    margin: Node, claims: pl.DataFrame, checks: Table, members: Table | None, confidence: float
) -> pl.DataFrame:
    """Each claim with its interval. `doubt` orders them from proved to hopeless."""
    rows: dict[tuple[Aggregate | None, Reference], pl.DataFrame] = {
        (None, leaf): checks.read[leaf][claims["check"]]
        for leaf in leaves(margin)
        if isinstance(leaf, Reference)
    }
    extremes = [leaf for leaf in leaves(margin) if isinstance(leaf, Aggregate)]
    for i, extreme in enumerate(extremes):
        assert members is not None
        for reference in references(extreme):
            rows[extreme, reference] = members.read[reference][claims[f"member {i}"]]

    def formula(operands: Sequence[pl.Expr]) -> pl.Expr:
        named = dict(zip(rows, operands, strict=True))

        def leaf(node: Leaf, within: Aggregate | None = None) -> pl.Expr:
            if isinstance(node, Aggregate):
                return to_polars(node.operand, lambda inner: leaf(inner, node))
            return pl.lit(claims["limit"]) if isinstance(node, Limit) else named[within, node]

        return to_polars(margin, leaf)

    levels = 1 - (1 - confidence) / claims["chances"]
    found = spread(formula, list(rows.values()), levels, claims["chances"] > 1)
    reached = normal_quantile(1 - found["p_value"].fill_null(1).to_numpy())
    growth = (pl.Series(normal_quantile(levels.to_numpy())) / pl.Series(reached)) ** 2
    side = pl.col("side")
    proved = ((side * pl.col("low") > 0) & (side * pl.col("high") > 0)).fill_null(False)
    promising = (side * pl.col("value") > 0) & pl.col("low").is_not_null()
    return claims.hstack(found).with_columns(
        proved=proved,
        growth=pl.when(promising).then(growth),
        doubt=pl.when(proved)
        .then(pl.col("p_value") - 1)
        .when(promising)
        .then("p_value")
        .otherwise(2),
        no_interval="reason",
    )


def _decisive(choices: pl.DataFrame) -> pl.DataFrame:
    """Per check, the weakest claim of the witness whose weakest claim is the strongest."""
    weakest = choices.sort("doubt", maintain_order=True).unique(
        ["check", "witness"], keep="last", maintain_order=True
    )
    return weakest.unique("check", keep="first", maintain_order=True)
