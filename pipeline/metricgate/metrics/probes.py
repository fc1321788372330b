"""What rows that the sample may lack would do to a value. Intervals leave room for them.

A sample that flatters a model is one that happens to lack its bad rows, and just such a sample
also shows too little variation. So the rows' own spread is not enough to go by.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from metricgate.language.nodes import MetricUse
from metricgate.metrics.registry import Metric
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.estimate import (
    ANY_ROW,
    ENDLESS,
    NO_MOVE,
    Probe,
    Size,
    outermost,
    towards,
)
from metricgate.metrics.views.matrix import TwoClasses
from metricgate.summaries.terms import WEIGHT


def of_table(
    formula: Callable[[TwoClasses], Estimate], matrix: TwoClasses, declared: Metric
) -> Estimate:
    """A formula of four counts, with a probe for each of them."""
    found, counts = formula(matrix), matrix.positive
    if matrix.grains is None:
        return found
    is_bounded, probes = declared.low is not None and declared.high is not None, []
    for kind, grain in counts.kinds(matrix.grains):
        near, far = (
            formula(TwoClasses(counts.with_more(kind, weight))).value
            for weight in (grain.row, ENDLESS * WEIGHT)
        )
        seen = getattr(counts, kind) / grain.row if matrix.is_drawn else None
        probes.append(Probe(near, None if is_bounded else far, grain.clump, seen))
    return replace(found, probes=probes, trials=None, table=counts.tp.meta.output_name())


def of_formula(
    value: Callable[[Mapping[MetricUse, pl.Expr | None]], pl.Expr],
    parts: Mapping[MetricUse, Estimate],
) -> Estimate:
    """A custom metric. `value` gives it with some of its parts at other values."""
    if not parts or not all(part.probes for part in parts.values()):
        return Estimate(value({}))

    def moved(probes: Mapping[MetricUse, Probe]) -> Probe:
        return replace(
            next(iter(probes.values())),
            near=value({each: probe.near for each, probe in probes.items()}),
            far=value({each: probe.far for each, probe in probes.items()}),
        )

    table, *others = {part.table for part in parts.values()}
    if len(parts) == 1 or (table and not others):  # the same rows move all parts at once
        kinds = zip(*(part.probes for part in parts.values()), strict=True)
        together = [moved(dict(zip(parts, kind, strict=True))) for kind in kinds]
        return Estimate(value({}), probes=together, table=table)
    apart = [moved({each: probe}) for each, part in parts.items() for probe in part.probes]
    return Estimate(value({}), probes=outermost(apart))


def within_range(found: Estimate, declared: Metric) -> Estimate:
    """Complete a value's probes from its metric's range."""
    value, low, high = found.value, declared.low, declared.high
    if found.probes:
        probes = [
            replace(each, far=_end(value, each.near, low, high)) if each.far is None else each
            for each in found.probes
        ]
    elif low is None or high is None:
        return found
    else:
        size = found.size if found.trials is None else Size.of(found.trials, ANY_ROW)
        probes = towards((high, low), value, size)
    return replace(found, probes=probes)


def _end(value: pl.Expr, near: pl.Expr, low: float | None, high: float | None) -> pl.Expr:
    """The end of the range that a probe moves the value towards."""
    step, noise = near - value, NO_MOVE * (value.abs() + 0.1)
    endless = value + ENDLESS * step
    return (
        pl.when(step.fill_nan(0).abs() <= noise)
        .then(value)
        .when(step > 0)
        .then(endless if high is None else high)
        .otherwise(endless if low is None else low)
    )
