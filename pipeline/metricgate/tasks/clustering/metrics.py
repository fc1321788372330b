"""Metrics that compare clusters with true classes, whatever the clusters are called."""

from functools import partial
from math import inf, nan

import polars as pl

from metricgate.metrics.registry import metric
from metricgate.metrics.trivial import Trivial
from metricgate.metrics.views import Clusters, Estimate, proportion
from metricgate.metrics.views.estimate import towards
from metricgate.summaries.terms import COUNT, IS_LARGEST, IS_NOISE
from metricgate.tasks.clustering import bcubed
from metricgate.tasks.clustering.expected_information import TOO_LARGE, expected_mutual_information

clustering = partial(metric, "clustering", family="clustering", better="higher", range=(0, 1))
# A row of weight 0.5 forms no number of pairs.
of_pairs = partial(clustering, weighs=False)

BOTH_TRIVIAL = "the classes and the clusters are both one group, or both all single rows"
BOTH_ONE = "there is only one class and one cluster"
MANY_CLUSTERS = "More clusters raise it, even at random."


def _alike(one_cluster: Trivial) -> float | None:
    """The share of pairs that share a class."""
    total, pairs = sum(one_cluster.sizes), sum(n * (n - 1) for n in one_cluster.sizes if n > 1)
    return pairs / (total * (total - 1)) if pairs else None


@of_pairs(
    undefined="there is only one row",
    misleads="With many groups nearly all pairs are apart, so it is near 1 for any clustering.",
    trivial=_alike,
)
def rand(table: Clusters) -> pl.Expr:
    """The share of pairs of rows on which classes and clusters agree.

    (pairs together in both + pairs apart in both) / all pairs
    """
    disputed = table.pairs("truths") + table.pairs("predictions") - 2 * table.pairs("cells")
    return 1 - disputed / table.pairs()


@of_pairs(
    range=(-0.5, 1),
    undefined=BOTH_TRIVIAL,
    misleads="The largest groups decide it almost alone.",
    trivial=0,
)
def adjusted_rand(table: Clusters) -> pl.Expr:
    """The Rand index corrected for chance, so that random clusters score about 0.

    (pairs together in both - expected) / (mean of class pairs and cluster pairs - expected)
    """
    truths, predictions = table.pairs("truths"), table.pairs("predictions")
    expected = truths * (predictions / table.pairs())
    return (table.pairs("cells") - expected) / ((truths + predictions) / 2 - expected)


@clustering(range=(0, inf), misleads=MANY_CLUSTERS, trivial=0)
def mutual_info(table: Clusters) -> pl.Expr:
    """How much a row's cluster tells about its class, in nats (units of the natural logarithm).

    H(classes) + H(clusters) - H(classes, clusters)
    """
    return table.mutual_information


@clustering(
    undefined=BOTH_ONE,
    misleads="With many small groups it is near 1 for any clustering.",
    trivial=0,
)
def nmi(table: Clusters) -> pl.Expr:
    """The normalised mutual information.

    mutual_info / mean(H(classes), H(clusters))
    """
    return table.mutual_information / _mean_entropy(table)


@clustering(
    weighs=False,
    range=(-inf, 1),
    undefined=BOTH_TRIVIAL,
    misleads="It favours small pure clusters over a few large ones.",
    trivial=0,
)
def ami(table: Clusters) -> Estimate:
    """The mutual information corrected for chance, so that random clusters score about 0.

    (mutual_info - expected) / (mean(H(classes), H(clusters)) - expected)
    """
    expected = table.counts.of_margins(expected_mutual_information)
    room = _mean_entropy(table) - expected
    value = pl.when(room > 1e-12).then((table.mutual_information - expected) / room)
    return Estimate(
        value,
        probes=towards((1, -1), value, table.size),
        reason=pl.when(expected.is_nan()).then(pl.lit(TOO_LARGE)),
    )


@clustering(
    undefined="there is only one class", misleads="A cluster for each row scores 1.", trivial=0
)
def homogeneity(table: Clusters) -> pl.Expr:
    """How far each cluster holds only one class.

    mutual_info / H(classes)
    """
    return table.mutual_information / table.entropy("truths")


@clustering(
    undefined="there is only one cluster", misleads="Merging clusters raises it.", trivial=nan
)
def completeness(table: Clusters) -> pl.Expr:
    """How far each class lies in only one cluster.

    mutual_info / H(clusters)
    """
    return table.mutual_information / table.entropy("predictions")


@clustering(undefined=BOTH_ONE, misleads=MANY_CLUSTERS, trivial=0)
def v_measure(table: Clusters) -> pl.Expr:
    """The harmonic mean of homogeneity and completeness, which equals nmi.

    2 * homogeneity * completeness / (homogeneity + completeness)
    """
    return nmi(table)


@of_pairs(
    undefined="no two rows share a class or a cluster",
    misleads="With few groups it is high even at random.",
)
def fowlkes_mallows(table: Clusters) -> pl.Expr:
    """The geometric mean of pair precision and pair recall. It is 0 where just one is undefined.

    sqrt(pair_precision * pair_recall)
    """
    truths, predictions = table.pairs("truths"), table.pairs("predictions")
    mean = table.pairs("cells") / truths.sqrt() / predictions.sqrt()
    return pl.when((truths == 0) ^ (predictions == 0)).then(0.0).otherwise(mean)


@clustering(
    misleads="A cluster for each row scores 1, and so does calling every row noise.",
    trivial=lambda one: max(one.shares),
    denominator=lambda table: table.total,
)
def purity(table: Clusters) -> pl.Expr:
    """The share of rows that belong to their cluster's largest class.

    sum over clusters of the largest class / total
    """
    return table.counts.tally("cells", COUNT * (IS_LARGEST | IS_NOISE)) / table.total


@of_pairs(
    undefined="no two rows share a cluster",
    misleads="Putting just two rows together, rightly, and no others, scores 1.",
    trivial=_alike,
    denominator=lambda table: table.pairs("predictions"),
)
def pair_precision(table: Clusters) -> pl.Expr:
    """Of the pairs that share a cluster, the share that share a class.

    pairs together in both / pairs in one cluster
    """
    return table.pairs("cells") / table.pairs("predictions")


@of_pairs(
    undefined="no two rows share a class",
    misleads="One cluster for all rows scores 1.",
    trivial=lambda one: 1 if _alike(one) else None,
    denominator=lambda table: table.pairs("truths"),
)
def pair_recall(table: Clusters) -> pl.Expr:
    """Of the pairs that share a class, the share that share a cluster.

    pairs together in both / pairs in one class
    """
    return table.pairs("cells") / table.pairs("truths")


def _alike_or_same(one_cluster: Trivial) -> float:
    return sum(share * share for share in one_cluster.shares)


@clustering(
    misleads="A cluster for each row scores 1. A sample tends to score higher than the whole.",
    trivial=_alike_or_same,
    denominator=lambda table: table.total,
)
def bcubed_precision(table: Clusters) -> Estimate:
    """The share of a row's cluster that has the same class as the row, averaged over all rows.

    mean over rows of (rows in both its cluster and its class / rows in its cluster)
    """
    return _flattered(*bcubed.precision(table))


@clustering(
    misleads="One cluster for all rows scores 1. A sample tends to score higher than the whole.",
    trivial=1,
    denominator=lambda table: table.total,
)
def bcubed_recall(table: Clusters) -> Estimate:
    """The share of a row's class that is in the same cluster as the row, averaged over all rows.

    mean over rows of (rows in both its cluster and its class / rows in its class)
    """
    return _flattered(*bcubed.recall(table))


@clustering(
    misleads="Each row matches itself, so it is high wherever most classes have one or two rows.",
    trivial=lambda one: 2 / (1 + 1 / _alike_or_same(one)),
)
def bcubed_f1(table: Clusters) -> Estimate:
    """The harmonic mean of B-cubed precision and recall.

    2 * bcubed_precision * bcubed_recall / (bcubed_precision + bcubed_recall)
    """
    both = zip(bcubed.precision(table), bcubed.recall(table), strict=True)
    return _flattered(*(2 / (1 / precision + 1 / recall) for precision, recall in both))


@clustering(better="lower", misleads="It is 0 unless `noise` names the label of unassigned rows.")
def noise_share(table: Clusters) -> Estimate:
    """The share of rows that are in no cluster.

    rows with the noise label / total
    """
    return proportion(table.counts.tally("predictions", COUNT * IS_NOISE), table.total)


def _mean_entropy(table: Clusters) -> pl.Expr:
    return (table.entropy("truths") + table.entropy("predictions")) / 2


def _flattered(value: pl.Expr, by_others: pl.Expr) -> Estimate:
    return Estimate(value, excess=(value - by_others).clip(lower_bound=0))
