"""What one more row would do to an average over classes, when its labels go wrong together."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from metricgate.metrics.probes import within_range
from metricgate.metrics.registry import Metric
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.estimate import ALL_ROWS, Probe


def with_whole_rows(found: Estimate, declared: Metric, answers: pl.Expr) -> Estimate:
    """Probes of one wrong answer become those of a row with so many.

    However few labels the rows have, a share is never surer than one of whole rows.
    """
    is_bounded = declared.low is not None and declared.high is not None

    def widened(probe: Probe) -> Probe:
        assert probe.far is not None
        step, room = probe.near - found.value, probe.far - found.value
        part = (step / room).fill_nan(0).clip(0, 1)
        step *= answers / (1 + (answers - 1) * part)
        if is_bounded:
            least = room / (ALL_ROWS.rows + 1)
            step = pl.when(least.abs() > step.abs()).then(least).otherwise(step)
        return replace(probe, near=found.value + step)

    return replace(found, probes=list(map(widened, within_range(found, declared).probes)))


def as_rare(positives: Sequence[pl.Expr]) -> pl.Expr:
    """A row in every class moves a mean so many times as far as one in the rarest class alone."""
    steps = [pl.when(each > 0).then(1 / each) for each in positives]
    return pl.sum_horizontal(steps) / pl.max_horizontal(steps)
