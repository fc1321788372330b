"""Metrics of scores. An item's samples are averaged first, so that each item counts once."""

from dataclasses import replace
from functools import partial
from math import inf
from typing import Annotated

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.metrics.parameters import SHARE, whole_number
from metricgate.metrics.registry import EXACT, metric
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.rows import total_weight
from metricgate.tasks.scored.correction import corrected
from metricgate.tasks.scored.passes import MOST_K, all_drawn_from
from metricgate.tasks.scored.quantile import quantile_of
from metricgate.tasks.scored.view import ScoredRows

scored = partial(metric, "scored", family="scored rows")
of_scores = partial(scored, better="higher", is_score=True)  # `better: lower` turns these round
of_passes = partial(
    of_scores, range=(0, 1), denominator=total_weight, undefined="an item has fewer than k samples"
)
describing = partial(scored, family="general", range=(0, inf), no_interval=EXACT, by_slice=False)

K = Annotated[int, whole_number(1, MOST_K)]


@of_scores(misleads="A few very large scores can make up most of it.", denominator=total_weight)
def mean_score(items: ScoredRows) -> Estimate:
    """Each item's mean score, averaged over the items.

    mean(mean(score of each sample))
    """
    mean = items.mean_with_interval(items.score, items.scale_of(items.sample))
    return replace(mean, reason=items.gaps)


@of_scores(misleads="With `item`, samples are averaged first, which hides a slow one.")
def score_quantile(items: ScoredRows, q: Annotated[float, SHARE]) -> Estimate:
    """The score that a share q of the items stay below, such as 0.95 for a p95 latency.

    Between two scores it is linear, as in NumPy. With a weight, it is the least score with a share
    q of the weight at or below it.
    """
    return replace(quantile_of(items, items.score, q), reason=items.gaps)


@of_passes(misleads="It flatters a model unless you can pick out the right answer.")
def pass_at(items: ScoredRows, k: K) -> Estimate:
    """The chance that at least one of k samples of an item scores 1: pass@k.

    mean(1 - C(samples - passes, k) / C(samples, k))
    """
    return _of_passes(items, 1 - all_drawn_from(items.samples - items.passes, items.samples, k), k)


@of_passes(misleads="Its values for different k do not compare.")
def pass_all(items: ScoredRows, k: K) -> Estimate:
    """The chance that all of k samples of an item score 1: pass^k.

    mean(C(passes, k) / C(samples, k))
    """
    return _of_passes(items, all_drawn_from(items.passes, items.samples, k), k)


def _of_passes(items: ScoredRows, chance: pl.Expr, k: int) -> Estimate:
    reason: pl.Expr = pl.when(items.max(~items.is_pass_or_fail(items.sample)) > 0).then(
        pl.lit("a score is neither 0 nor 1. Say what passes under columns, as ok: score >= 0.5")
    )
    if k > 1 and not items.has_items:
        alone = pl.lit("each row is an item with one sample. Set item to the question's id")
        reason = reason.fill_null(alone)
    return replace(items.mean_with_interval(chance), reason=pl.coalesce(items.gaps, reason))


@of_scores(
    undefined="no row has a human score",
    misleads="It is biased unless the rows with a human score were chosen at random.",
)
def corrected_mean(items: ScoredRows) -> Estimate:
    """The judge's mean score, corrected by the rows that also have a `human` score.

    mean(human) + λ * (mean(score of the other rows) - mean(score of the rows with human)), with
    the λ from 0 to 1 that gives the least variance (power-tuned prediction-powered inference)
    """
    return corrected(items)


@describing(is_count=True, is_total=True)
def items(items: ScoredRows) -> pl.Expr:
    """How many items were evaluated. Without `item`, each row is one."""
    return items.count


@scored(
    better="lower",
    range=(0, 1),
    misleads="A sample that is absent from the data altogether is not counted.",
    denominator=total_weight,
)
def unscored_share(items: ScoredRows) -> Estimate:
    """The share of samples that have no score, and count as `if_missing`.

    mean(missing samples / samples)
    """
    if items.evaluation.settings["if_missing"] is None:
        raise ConfigError("needs if_missing. Without it, a sample that has no score is refused.")
    share = items.mean_with_interval(items.of_item(items.written.is_nan()))
    return replace(share, reason=items.gaps)


@describing()
def score_range(items: ScoredRows) -> pl.Expr:
    """How far apart the highest and the lowest item's score are.

    max(score) - min(score)
    """
    return items.max(items.score) + items.max(-items.score)
