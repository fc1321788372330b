"""A metric's value, with what else is known about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from metricgate.summaries.terms import ROW_GRAIN, UNIT_GRAIN, WEIGHT, Terms

PROBES = 4  # the most that a value has
ENDLESS = 1e15  # so many of a probe's rows stand for nothing but such rows
NO_MOVE = 1e-14  # a probe that moves a value by this part of it has only rounded it


@dataclass(frozen=True)
class ClosedForm:
    """A value's variance by a formula, which then stands in for the jackknife's."""

    variance: pl.Expr

    def covariance(self, other: Self, terms: Terms) -> pl.Expr | None:
        """With the same metric of another model. Without one, the replicates tell."""
        return None


@dataclass(frozen=True)
class Grain:
    """What a typical row of some kind weighs, and what a typical unit's rows of that kind do."""

    row: pl.Expr
    unit: pl.Expr

    @property
    def clump(self) -> pl.Expr:
        return self.unit / self.row


@dataclass(frozen=True)
class Size:
    """How many rows of equal weight something is worth, and how many units."""

    rows: pl.Expr
    units: pl.Expr

    @classmethod
    def of(cls, weight: pl.Expr, grain: Grain) -> "Size":
        return cls(weight / grain.row, weight / grain.unit)


ANY_ROW = Grain(ROW_GRAIN, UNIT_GRAIN)
ALL_ROWS = Size.of(WEIGHT, ANY_ROW)


@dataclass(frozen=True)
class Probe:
    """What a kind of row would do to a value. The sample may have too few such rows, or none."""

    near: pl.Expr  # the value with one more of them
    far: pl.Expr | None  # the value if all rows were such; None for an end of its range
    clump: pl.Expr | None  # how many come in one unit; None where no row is the worst possible
    seen: pl.Expr | None = None  # how many there are, in typical rows, if none chose their kind


@dataclass(frozen=True)
class Estimate:
    value: pl.Expr
    reason: pl.Expr | None = None  # why it is undefined, where that is not the metric's usual cause
    trials: pl.Expr | None = None  # the denominator of a plain proportion
    denominator: pl.Expr | None = None  # what it divides by, if it is a ratio
    size: Size | None = None  # one row can move it by this part of the way to an end of its range
    probes: Sequence[Probe] = ()
    table: str | None = None  # values that share it have their probes from the same four counts
    closed_form: ClosedForm | None = None
    centre: pl.Expr | None = None  # of its interval, if that is not the value
    excess: pl.Expr | None = None  # how far noise alone may have raised the value
    withheld: pl.Expr | None = None  # why these rows give it no interval
    no_interval: str | None = None  # why no rows do


def proportion(hits: pl.Expr, trials: pl.Expr) -> Estimate:
    return Estimate(hits / trials, trials=trials, denominator=trials)


def as_estimate(result: pl.Expr | Estimate) -> Estimate:
    return result if isinstance(result, Estimate) else Estimate(result)


def towards(ends: Sequence[float], value: pl.Expr, size: Size | None) -> list[Probe]:
    """Probes for a value that is like a mean of so many rows, each between these ends."""
    if size is None:
        return [Probe(value, pl.lit(float(end)), pl.lit(1.0)) for end in ends]
    clump = size.rows / size.units
    return [
        Probe(value + (end - value) / (size.rows + 1), pl.lit(float(end)), clump) for end in ends
    ]


def outermost(probes: Sequence[Probe]) -> Sequence[Probe]:
    """Two probes that reach as low and as high as any of these."""
    fars = [each.far for each in probes if each.far is not None]
    clumps = [probe.clump for probe in probes if probe.clump is not None]
    clump = pl.max_horizontal(clumps) if len(clumps) == len(probes) > 0 else None
    return [
        Probe(end(each.near for each in probes), end(fars), clump)
        for end in (pl.min_horizontal, pl.max_horizontal)
        if probes
    ]


def first_reason(*reasons: pl.Expr | None) -> pl.Expr | None:
    given = [reason for reason in reasons if reason is not None]
    return pl.coalesce(given) if given else None
