"""How far the luck of both samples may have moved each distance.

Noise on either side raises a distance, so an interval reaches further below it, by its `excess`.
"""

from collections.abc import Callable
from math import log

import polars as pl

from metricgate.metrics.views.estimate import ClosedForm, Estimate, Probe
from metricgate.summaries.contrast.asked import (
    BY_RANGE,
    IS_MISSING,
    IS_OF_NUMBERS,
    REFERENCE_SHARE,
    REFERENCE_SIZE,
    SHARE,
    SIZE,
)
from metricgate.tasks.drift.view import DriftRows

EMPTY_SHARE = 1e-4

Term = Callable[[pl.Expr, pl.Expr], pl.Expr]  # what a bin adds, given its two shares

_FEW_ROWS = 3.5
_AS_EDGES = 1.5  # the reference's noise also moves the bins' edges
_STEEPEST = 4
_NOISE = 1 / SIZE + 1 / REFERENCE_SIZE  # what a well-filled bin adds to psi by chance
_PSI_PER_BIT = 8 * log(2)  # of the Jensen-Shannon divergence, while both are small


def _of_sparse_bins(term: Term) -> pl.Expr:
    """What bins with few rows would not add if each side had one row more, or one less."""
    gap = SHARE - REFERENCE_SHARE
    closed = (gap.abs() / _NOISE).clip(upper_bound=1) * gap.sign()
    nearer = term(SHARE - closed / SIZE, REFERENCE_SHARE + closed / REFERENCE_SIZE)
    is_sparse = pl.min_horizontal(SHARE * SIZE, REFERENCE_SHARE * REFERENCE_SIZE) < _FEW_ROWS
    return (term(SHARE, REFERENCE_SHARE) - nearer).clip(lower_bound=0).filter(is_sparse).sum()


def _by_chance() -> pl.Expr:
    """The mean psi of two samples of one population: a chi-square's, less for bins often empty."""
    middle = (SHARE + REFERENCE_SHARE) / 2
    return (pl.min_horizontal(_NOISE, middle) * (1 - middle)).sum()


def _by_edges(slope: pl.Expr) -> pl.Expr:
    """A bin's variance from where its edges fell, given the value's slope in its current share.

    An edge that takes in more of the reference takes in current rows at about the bin's own ratio.
    """
    ratio = (SHARE / REFERENCE_SHARE).clip(upper_bound=_STEEPEST)
    variance = REFERENCE_SHARE * (ratio * slope) ** 2 / REFERENCE_SIZE
    return pl.when(IS_OF_NUMBERS, SHARE > 0).then(variance).otherwise(0)


def of_psi(rows: DriftRows, value: pl.Expr, bins: int, term: Term) -> Estimate:
    if not rows.terms.with_replicates:
        return Estimate(value)
    column = rows.column

    def filled(share: pl.Expr, size: pl.Expr, other: pl.Expr) -> pl.Expr:
        half_a_row = pl.min_horizontal(0.5 / size, other).clip(lower_bound=EMPTY_SHARE)
        return pl.when(share > 0).then(share).otherwise(half_a_row)

    current = filled(SHARE, SIZE, REFERENCE_SHARE)
    reference = filled(REFERENCE_SHARE, REFERENCE_SIZE, SHARE)
    ratio = current / reference
    slope, reference_slope = ratio.log() + 1 - 1 / ratio, ratio.log() - 1 + ratio
    theirs = pl.max_horizontal(reference * reference_slope**2 / REFERENCE_SIZE, _by_edges(slope))
    variance = current * slope**2 / SIZE + _AS_EDGES * theirs
    # The sample may lack the rows that count most: those of a bin that the reference has none of.
    size, reference_size = column.own("size"), column.reference("size")
    unseen_row = (2 / size / EMPTY_SHARE).log() / size
    step = pl.max_horizontal(unseen_row, 2 / size + 2 / reference_size)
    return Estimate(
        value,
        closed_form=ClosedForm(column.over_bins(bins, variance.sum())),
        centre=value - column.over_bins(bins, _by_chance()),
        excess=column.over_bins(bins, _of_sparse_bins(term)),
        probes=[Probe(value + step, None, None)],
    )


def of_js_distance(rows: DriftRows, value: pl.Expr, bins: int, term: Term) -> Estimate:
    """A distance is at most the true one plus that of the noise."""
    if not rows.terms.with_replicates:
        return Estimate(value)
    column = rows.column
    firm = (value**2 - column.over_bins(bins, _of_sparse_bins(term))).clip(lower_bound=0).sqrt()
    by_chance = (column.over_bins(bins, _by_chance()) / _PSI_PER_BIT).sqrt()
    slope = (2 * SHARE / (SHARE + REFERENCE_SHARE)).log(2) / 2
    by_edges = column.over_bins(bins, _by_edges(slope).sum()) / (4 * value**2)
    own, theirs = (1 / side("size") / _PSI_PER_BIT for side in (column.own, column.reference))
    variance = own + _AS_EDGES * pl.max_horizontal(theirs, pl.when(value > 0).then(by_edges))
    return Estimate(value, closed_form=ClosedForm(variance), excess=value - firm + by_chance)


def of_ks(rows: DriftRows, value: pl.Expr) -> Estimate:
    """One gap varies most at the median. The excess takes that to Kolmogorov's largest of all."""
    noise = 1 / rows.column.own("numbers") + 1 / rows.column.reference("numbers")
    return Estimate(value, closed_form=ClosedForm(noise / 4), excess=0.55 * noise.sqrt())


def of_wasserstein(rows: DriftRows, value: pl.Expr, span: pl.Expr) -> Estimate:
    """The area varies no more than the difference of the means. The divisor may vary with it."""
    if not rows.terms.with_replicates:
        return Estimate(value)
    column, unit = rows.column, rows.column.reference("variance")
    size, reference_size = column.own("numbers"), column.reference("numbers")
    own, theirs = column.own("variance") / unit / size, 1 / reference_size
    of_unit = value * ((column.reference("kurtosis") - 1).clip(0) / (4 * reference_size)).sqrt()
    far_row = span / unit.sqrt() / (2 * size)
    return Estimate(
        value,
        closed_form=ClosedForm(own + (theirs.sqrt() + of_unit) ** 2),
        excess=1.3 * (own + theirs).sqrt() + of_unit,
        probes=[Probe(value + far_row, None, None)],
        withheld=pl.when(span == 0).then(pl.lit("no interval: both sides are constant")),
    )


def of_share(rows: DriftRows, value: pl.Expr) -> Estimate:
    variance = value * (1 - value) / rows.column.own("size")
    return Estimate(value, trials=rows.weight, closed_form=ClosedForm(variance))


def unseen_by_chance(rows: DriftRows) -> pl.Expr:
    """About as much is unseen as the reference has seen just once (Good, 1953)."""
    is_lone = (REFERENCE_SHARE * REFERENCE_SIZE).is_between(0, 1.5, "none") & ~IS_MISSING
    lone = rows.column.over_bins(BY_RANGE, is_lone.sum())
    return (lone + 4 * lone.sqrt() + 8) / rows.column.reference("size")
