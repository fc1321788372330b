"""The distances between a column's current values and the reference's."""

from dataclasses import replace
from functools import partial
from math import inf, log
from typing import Annotated

import polars as pl

from metricgate.metrics.parameters import whole_number
from metricgate.metrics.registry import metric
from metricgate.metrics.views.estimate import Estimate
from metricgate.summaries.contrast.asked import BY_RANGE, IS_MISSING, REFERENCE_SHARE, SHARE
from metricgate.summaries.contrast.numbers import LARGEST
from metricgate.tasks.drift import noise
from metricgate.tasks.drift.noise import EMPTY_SHARE
from metricgate.tasks.drift.view import DriftRows

USUAL = ("psi", "js_distance", "ks", "wasserstein", "missing_share", "unseen_share")

Bins = Annotated[int, whole_number(2, 100)]

_LACKING = "the reference has no rows in the slice"
_UNORDERED = f"the column is text, one side has only missing values, or {_LACKING}"
_SMALL = "Small samples raise it by chance."

of_a_column = partial(metric, "drift", family="drift", better="lower", by_class=True)


def _instability(current: pl.Expr, reference: pl.Expr) -> pl.Expr:
    current, reference = current.replace(0, EMPTY_SHARE), reference.replace(0, EMPTY_SHARE)
    return (current - reference) * (current / reference).log()


def _divergence(current: pl.Expr, reference: pl.Expr) -> pl.Expr:
    lean = (current - reference) / (current + reference)
    nats = (current * lean.log1p()).fill_nan(0) + (reference * (-lean).log1p()).fill_nan(0)
    return (nats / (2 * log(2))).clip(lower_bound=0)


@of_a_column(
    range=(0, inf),
    undefined=_LACKING,
    misleads=f"{_SMALL} With no drift it is about (bins - 1) * (1 / rows + 1 / reference rows).",
)
def psi(rows: DriftRows, bins: Bins = 10) -> Estimate:
    """The population stability index: how much the rows' shares have shifted between bins.

    sum((current share - reference share) * ln(current share / reference share)) over the bins.
    Numbers are cut at the reference's quantiles, and each text is a bin.
    Missing values have a bin of their own, and an empty bin's share counts as 0.0001.
    """
    value = rows.column.over_bins(bins, _instability(SHARE, REFERENCE_SHARE).sum())
    return rows.unless_lacking(noise.of_psi(rows, value, bins, _instability))


@of_a_column(range=(0, 1), undefined=_LACKING, misleads=_SMALL)
def js_distance(rows: DriftRows, bins: Bins = 10) -> Estimate:
    """The Jensen-Shannon distance in base 2, over the bins of psi.

    sqrt((KL(current, middle) + KL(reference, middle)) / 2), where middle is the mean of both.
    """
    value = rows.column.over_bins(bins, _divergence(SHARE, REFERENCE_SHARE).sum().sqrt())
    return rows.unless_lacking(noise.of_js_distance(rows, value, bins, _divergence))


@of_a_column(range=(0, 1), undefined=_UNORDERED, misleads=f"{_SMALL} It leaves out missing values.")
def ks(rows: DriftRows) -> Estimate:
    """The Kolmogorov-Smirnov distance between a column's current values and the reference's.

    max(abs(current share up to x - reference share up to x)) over all x.
    """
    return rows.unless_unordered(noise.of_ks(rows, rows.column["largest_gap"]))


@of_a_column(
    range=(0, inf),
    undefined=f"a value is infinite, the reference alone is constant, {_UNORDERED}",
    misleads=f"{_SMALL} One outlier can decide it. It leaves out missing values.",
)
def wasserstein(rows: DriftRows) -> Estimate:
    """How far the values must move on average to match the reference, in its standard deviations.

    The area between the two distribution functions / the reference's standard deviation.
    """
    column = rows.column
    least = pl.min_horizontal(column.own("least"), column.reference("least"))
    greatest = pl.max_horizontal(column.own("greatest"), column.reference("greatest"))
    moved = column["area"] / column.reference("variance").sqrt()
    value = pl.when(least == greatest).then(0.0).otherwise(moved)
    is_constant = column.reference("least") == column.reference("greatest")
    return rows.unless_unordered(
        noise.of_wasserstein(rows, value, greatest - least),
        pl.when(pl.max_horizontal(-least, greatest) > LARGEST).then(
            pl.lit(f"a value is infinite, or beyond ±{LARGEST:g}")
        ),
        pl.when(is_constant, least < greatest).then(
            pl.lit("the reference is constant, so it has no standard deviation to measure in")
        ),
    )


@of_a_column(range=(0, 1), misleads="The reference may have had just as many missing values.")
def missing_share(rows: DriftRows) -> Estimate:
    """The share of current rows whose value is empty or NaN."""
    return noise.of_share(rows, rows.column.over_bins(BY_RANGE, SHARE.filter(IS_MISSING).sum()))


@of_a_column(
    range=(0, 1), undefined=_LACKING, misleads="Rare values look new if the reference is small."
)
def unseen_share(rows: DriftRows) -> Estimate:
    """The share of current rows with a text the reference lacks, or a number outside its range.

    rows with such a value / all rows
    """
    is_unseen = (REFERENCE_SHARE == 0) & ~IS_MISSING
    found = noise.of_share(rows, rows.column.over_bins(BY_RANGE, SHARE.filter(is_unseen).sum()))
    return rows.unless_lacking(replace(found, excess=noise.unseen_by_chance(rows)))
