"""Forecasts are finite, their quantiles rise, and each lies after its cutoff and comes once."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Dataset, Evaluation
from metricgate.core.wording import in_prose
from metricgate.metrics.views.rows import column
from metricgate.sources import Source
from metricgate.summaries.groups import GROUP
from metricgate.tasks.forecast.keys import quantiles_of
from metricgate.tasks.forecast.sides import LONE_SERIES, PAST, of_model, origin_of
from metricgate.tasks.forecast.steps import clock_of, ticks
from metricgate.validation.findings import Fault, Findings
from metricgate.validation.requirements import FILLED_IN, Checks, Requirement, bounded
from metricgate.validation.whole_groups import repeats

_IS_REPEAT = "__is_repeat"


def kind_of(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return f"times {'with' if dtype.time_zone else 'without'} a time zone"
    return "dates" if dtype == pl.Date else "whole numbers"


def times_key(side: Evaluation) -> str:
    """Where the findings keep a side's distinct times."""
    return f"times:{side.side}:{side.settings['time']}"


def _cutoff_of(side: Evaluation) -> str | None:
    return None if side.side == PAST else side.settings["cutoff"]


def _is_ahead(side: Evaluation) -> str:
    return f"__is_ahead:{side.name}"


def _settle(side: Evaluation, dataset: Dataset, source: Source) -> Evaluation:
    if cutoff := _cutoff_of(side):
        time = side.settings["time"]
        dtypes = [source.plan.conversion_of(source.outputs[n])[0].dtype for n in (time, cutoff)]
        if clock_of(dtypes) is None:
            raise DataError(
                f"{source.label}: {time} holds {kind_of(dtypes[0])} and {cutoff} holds "
                f"{kind_of(dtypes[1])}, which do not compare. Write both in the same way."
            )
    return side


def _derive(side: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    if not side.settings["series"]:
        yield pl.repeat("series", batch.height, eager=True).alias(LONE_SERIES)
    if cutoff := _cutoff_of(side):
        times, cutoffs = batch[side.settings["time"]], batch[cutoff]
        clock = clock_of([times.dtype, cutoffs.dtype])
        assert clock is not None
        is_ahead = pl.Series(ticks(times, clock) > ticks(cutoffs, clock))
        yield (is_ahead | times.is_null() | cutoffs.is_null()).alias(_is_ahead(side))


def _requirements(side: Evaluation) -> Iterator[Requirement]:
    time, truth = side.settings["time"], bounded(side.truth)
    for name in (time, *origin_of(side)):
        yield Requirement(Fault(name, FILLED_IN), column(name).is_not_null(), name)
    if side.side == PAST:  # a missing value is a gap
        assert isinstance(truth.holds, pl.Expr)
        is_gap = column(side.truth).cast(pl.Float64).is_nan().fill_null(True)
        yield Requirement(truth.fault, truth.holds | is_gap, side.truth)
        return
    yield truth
    if cutoff := _cutoff_of(side):
        hint = "Are time and cutoff swapped? Leave fitted values out with `where`."
        yield Requirement(Fault(time, f"after {cutoff}"), pl.col(_is_ahead(side)), time, hint)
    for model in side.models:
        yield from map(bounded, of_model(model))
        for (_, low), (_, high) in pairwise(quantiles_of(model).items()):
            is_crossed = (column(low) > column(high)) & column(low).cast(pl.Float64).is_finite()
            yield Requirement(
                Fault(high, f"at least {low}, a lower quantile"),
                ~is_crossed.fill_null(False),
                high,
                "Are their levels swapped under quantiles?",
            )


def _observe(side: Evaluation, batch: pl.DataFrame, good: pl.DataFrame) -> Iterator[Findings]:
    times = good[side.settings["time"]]
    # Polars sorts for `unique`, which is quick only on times that are in order already.
    yield Findings(spellings={times_key(side): times.unique(maintain_order=not times.is_sorted())})


def _find_repeats(side: Evaluation, rows: pl.DataFrame) -> Iterator[pl.Series]:
    time, groups = side.settings["time"], rows[GROUP].to_numpy()
    times = rows[time].to_physical().to_numpy()
    if np.all((times[1:] > times[:-1]) | (groups[1:] != groups[:-1])):
        yield pl.repeat(False, rows.height, eager=True).alias(_IS_REPEAT)
    else:
        yield repeats(rows, [*origin_of(side), time]).alias(_IS_REPEAT)


def _once(side: Evaluation) -> Iterator[Requirement]:
    time, shared = side.settings["time"], [*side.settings["series"], *origin_of(side)]
    hint = "Does series name all the columns that tell series apart?"
    if side.side != PAST:
        hint += " A backtest needs cutoff, and several models need model_column or forecaster."
    must_be = f"unique for each {in_prose(shared)}" if shared else "unique"
    yield Requirement(Fault(time, must_be), ~pl.col(_IS_REPEAT), time, hint)


CHECKS = Checks(
    requirements=_requirements,
    settle=_settle,
    derive=_derive,
    observe=_observe,
    of_groups=Checks(requirements=_once, derive=_find_repeats),
)
