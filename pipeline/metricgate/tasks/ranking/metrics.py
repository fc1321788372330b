"""Metrics of rankings, as `trec_eval -c` has them. Most are a mean over the judged queries.

Without `k`, a metric looks at the whole ranking.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from math import inf
from typing import Annotated, Any, Literal

import polars as pl

from metricgate.metrics.parameters import POSITIVE, whole_number
from metricgate.metrics.registry import EXACT, metric
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.estimate import ALL_ROWS
from metricgate.metrics.views.rows import total_weight
from metricgate.summaries.terms import COUNT, PREDICTION
from metricgate.tasks.ranking import sides, view
from metricgate.tasks.ranking.places import MOST_RANK
from metricgate.tasks.ranking.view import Queries, found_column, relevant_column, table_name

Cutoff = Annotated[int | None, whole_number(1, MOST_RANK)]
Level = Annotated[float | None, POSITIVE]

GRADE, PLACE, DISCOUNT = pl.col(view.GRADE), pl.col(sides.PLACE), pl.col(view.DISCOUNT)

ranking = partial(metric, "ranking", family="ranking")
share = partial(ranking, better="higher", range=(0, 1), denominator=total_weight)


def mean_over_queries(of_query: Callable[..., pl.Expr]) -> Callable[..., Estimate]:
    @wraps(of_query)
    def mean(queries: Queries, **arguments: Any) -> Estimate:
        return Estimate(queries.mean(of_query(queries, **arguments)), size=ALL_ROWS)

    return mean


def _counts(level: float, k: int | None) -> pl.Expr:
    """Whether a hit is relevant, and among the first k."""
    return GRADE.ge(level) & PLACE.le(k) if k else GRADE.ge(level)


def _found(queries: Queries, k: int | None, relevant_from: float | None) -> pl.Expr:
    return queries.of_hits(_counts(queries.level(relevant_from), k).sum())


def _relevant(queries: Queries, relevant_from: float | None) -> pl.Expr:
    return queries.of_ideal(GRADE.ge(queries.level(relevant_from)).sum())


def _ratio(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return pl.when(whole > 0).then(part / whole).otherwise(0.0)


@share(
    undefined="a grade is too large for an exponential gain",
    misleads="An item that nobody judged gains nothing, however good it is.",
)
@mean_over_queries
def ndcg(
    queries: Queries, k: Cutoff = None, gain: Literal["linear", "exponential"] = "linear"
) -> pl.Expr:
    """The worth of the first k items, with higher places counting more. The best order scores 1.

    sum(gain / log2(1 + place)) / the same for the ideal ranking; gain is the grade, or 2^grade - 1
    """
    discounted = (GRADE if gain == "linear" else 2**GRADE - 1) * DISCOUNT
    dcg = (PLACE.le(k) * discounted if k else discounted).sum()
    ideal = queries.of_ideal(dcg)
    return _ratio(queries.of_hits(dcg), ideal) + 0 * ideal  # an endless ideal is no score of 0


@share(misleads="A query with fewer than k relevant items cannot reach 1.")
@mean_over_queries
def precision(queries: Queries, k: Cutoff = None, relevant_from: Level = None) -> pl.Expr:
    """The share of the first k places that hold a relevant item. An empty place is a miss.

    relevant items found / k
    """
    return _ratio(_found(queries, k, relevant_from), pl.lit(k) if k else queries.length)


@share(misleads="Without k, a longer ranking can only raise it.")
@mean_over_queries
def recall(queries: Queries, k: Cutoff = None, relevant_from: Level = None) -> pl.Expr:
    """The share of a query's relevant items that are among the first k.

    relevant items found / relevant items
    """
    return _ratio(_found(queries, k, relevant_from), _relevant(queries, relevant_from))


@share(misleads="Other tools may divide by at most k, as over='min' does.")
@mean_over_queries
def map(
    queries: Queries,
    k: Cutoff = None,
    over: Literal["relevant", "min"] = "relevant",
    relevant_from: Level = None,
) -> pl.Expr:
    """Mean average precision: the precision at each relevant item, or 0 if it is past place k.

    sum(precision at each relevant item found) / relevant items; over='min' divides by at most k
    """
    level, relevant = queries.level(relevant_from), _relevant(queries, relevant_from)
    precisions = queries.of_hits((_counts(level, k) * pl.col(found_column(level)) / PLACE).sum())
    return _ratio(precisions, relevant.clip(upper_bound=k) if k and over == "min" else relevant)


@share(misleads="It sees only the first relevant item.")
@mean_over_queries
def mrr(queries: Queries, k: Cutoff = None, relevant_from: Level = None) -> pl.Expr:
    """The mean reciprocal rank. A query with no relevant item in the first k scores 0.

    1 / the place of the first relevant item
    """
    return queries.of_hits((_counts(queries.level(relevant_from), k) / PLACE).max())


@share(misleads="One relevant item in last place scores as much as a list full of them.")
@mean_over_queries
def hit_rate(queries: Queries, k: Cutoff = None, relevant_from: Level = None) -> pl.Expr:
    """The share of queries with a relevant item among the first k.

    queries with a relevant item found / queries
    """
    return (_found(queries, k, relevant_from) > 0).cast(pl.Float64)


@share(misleads="With one relevant item for each query, it looks only at the first place.")
@mean_over_queries
def r_precision(queries: Queries, relevant_from: Level = None) -> pl.Expr:
    """The precision down to place R, for a query with R relevant items.

    relevant items among the first R / R
    """
    level = queries.level(relevant_from)
    found = queries.of_hits((GRADE.ge(level) & PLACE.le(pl.col(relevant_column(level)))).sum())
    return _ratio(found, _relevant(queries, relevant_from))


@share(better="lower", misleads="A short or missing ranking lowers it.")
@mean_over_queries
def unjudged(queries: Queries, k: Cutoff = None) -> pl.Expr:
    """The share of the first k places whose item has no grade, or a negative one.

    unjudged items / k
    """
    ranked = queries.length.clip(upper_bound=k) if k else queries.length
    return _ratio(ranked - queries.of_hits(_counts(0, k).sum()), pl.lit(k) if k else ranked)


@share(better="lower", misleads="A query with a single item, however poor, counts as answered.")
@mean_over_queries
def unanswered(queries: Queries) -> pl.Expr:
    """The share of judged queries for which the model ranked no item. They score 0.

    queries without a ranking / queries
    """
    return (queries.length == 0).cast(pl.Float64)


@ranking(
    range=(0, inf),
    no_interval=EXACT,
    is_count=True,
    misleads="It grows with the number of queries.",
)
def distinct_items(queries: Queries, k: Cutoff = None) -> pl.Expr:
    """How many different items are among the first k of any judged query."""
    item, terms = pl.col(sides.ITEM), queries.terms
    shown = terms.of_group(
        item.filter(PLACE.le(k)) if k else item, table_name("items", queries.model)
    )
    counts = terms.counts_of(pl.lit(0), pl.when(shown.list.len() > 0).then(shown), weighted=False)
    return counts.tally("predictions", (COUNT > 0) & PREDICTION.is_not_null())


@ranking(
    range=(0, inf),
    no_interval=EXACT,
    is_count=True,
    is_total=True,
    by_slice=False,
    misleads="A query that has a ranking but no judgments is not counted.",
)
def queries(queries: Queries) -> pl.Expr:
    """How many queries are judged. Those of weight 0 do not count."""
    return queries.count


@ranking(
    range=(0, 1),
    no_interval=EXACT,
    by_slice=False,
    misleads="It takes the most extreme order, so the usual effect of ties is smaller.",
)
def tie_effect(queries: Queries) -> pl.Expr:
    """How far a reported metric could move if items with tied scores were in another order.

    max(|value with the best or the worst order of ties - value|)
    """
    moves = [
        queries.mean(replace(queries, ties=ties).each(call) - queries.each(call)).abs()
        for call in queries.means()
        for ties in ("best", "worst")
    ]
    return pl.max_horizontal(0 * queries.count, *moves)


@ranking(
    range=(0, 1),
    no_interval=EXACT,
    by_slice=False,
    misleads="Relevant items that the model did not return play no part in it.",
)
def relevant_depth(queries: Queries) -> pl.Expr:
    """How far down the relevant items lie: near 0 if at the top, and 0.5 in a random order.

    sum(grade * (place - 0.5)) / (sum(grade) * places), or 0.5 where nothing was found
    """
    gain = queries.of_hits(GRADE.sum())
    depth = queries.of_hits((GRADE * (PLACE - 0.5)).sum()) / (gain * queries.length)
    return queries.mean(pl.when(gain > 0).then(depth).otherwise(0.5))
