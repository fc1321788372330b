"""Whole series: each forecast gets its horizon, its scale and the seasonal naive forecast."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.wording import counted
from metricgate.summaries.arrays import Ints, distinct_rows
from metricgate.summaries.groups import GROUP, Groups, Seen, Tables
from metricgate.tasks.forecast.checks import kind_of, times_key
from metricgate.tasks.forecast.past import Past
from metricgate.tasks.forecast.sides import FORECASTS, HORIZON, PAST, origin_of, series_of
from metricgate.tasks.forecast.steps import Step, UnclearStepError, clock_of, step_of, ticks

ABSOLUTE_SCALE, SQUARED_SCALE, NAIVE = "__absolute_scale", "__squared_scale", "__naive"

AHEAD = "__ahead"  # the horizon as a number

_GAP = "gap of "
_LONGEST_GAP = 10_000  # in steps; longer ones are counted together
_ROUNDING = 1e-6  # between the same truth in two files, of which one may have 32 bits


def _needs_step(evaluation: Evaluation, has_horizon: bool) -> bool:
    """Otherwise only a chart counts steps."""
    is_sliced = HORIZON in evaluation.described_by and not has_horizon
    return bool(evaluation.settings["past"]) or is_sliced


def _settle(evaluation: Evaluation, seen: Mapping[str, Seen]) -> Evaluation:
    given, own = evaluation.settings, seen[FORECASTS]
    time, cutoff = given["time"], given["cutoff"]
    dtypes = [each.schema[time] for each in seen.values()]
    clock = clock_of([*dtypes, *([own.schema[cutoff]] if cutoff else [])])
    if clock is None or (pl.Date in dtypes and any(getattr(d, "time_zone", 0) for d in dtypes)):
        raise DataError(
            f"{evaluation.name}: {time} holds {kind_of(dtypes[0])} in {own.label} and "
            f"{kind_of(dtypes[-1])} in {seen[PAST].label}, which do not compare. Write both in the "
            "same way."
        )
    times = [ticks(each.spellings[times_key(each.side)], clock) for each in seen.values()]
    needs_step = _needs_step(evaluation, HORIZON in own.schema)
    try:
        step = step_of(np.unique(np.concatenate(times)), clock, given["step"], given["season"])
    except UnclearStepError as doubt:
        if needs_step or given["step"]:
            raise DataError(f"{evaluation.name}: the step of {time} is unclear: {doubt}") from None
        step = Step(clock)
    found = {"stepping": step, "is_step_in_doubt": needs_step and not given["step"]}
    return replace(evaluation, settings={**given, **found})


def _tables(
    evaluation: Evaluation, keys: pl.DataFrame, frames: Mapping[str, pl.DataFrame]
) -> Tables:
    given, rows, counts = evaluation.settings, frames[FORECASTS], Counter[str]()
    step: Step = given["stepping"]
    if PAST in frames:
        counts["unforecast"] = keys.height - rows[GROUP].n_unique()
    if rows.is_empty():
        return Tables(rows.with_columns(_horizons(rows, pl.Series(dtype=pl.Int64))), counts=counts)
    series, times = rows[GROUP].to_numpy(), ticks(rows[given["time"]], step.clock)
    places = step.places(times)
    if given["cutoff"]:
        cutoffs = ticks(rows[given["cutoff"]], step.clock)
        origin, examples = distinct_rows([rows[GROUP], pl.Series(cutoffs).rank("dense")])
        cutoffs = cutoffs.take(examples)
        ahead = -((step.places(cutoffs).take(origin) - places) // step.stride)
    else:
        origin, examples = distinct_rows([rows[GROUP]])
        first = np.minimum.reduceat(times, series.searchsorted(series.take(examples)))
        cutoffs = first - 1
        ahead = step.numbers(places) - step.numbers(step.places(first)).take(origin) + 1
    added = _horizons(rows, pl.Series(np.maximum(ahead, 1)))
    if PAST in frames:
        origins = series.take(examples), cutoffs
        added += _from_past(evaluation, frames, step.numbers(places), origin, origins, counts)
    elif given["is_step_in_doubt"]:
        ordered = pl.DataFrame([rows[GROUP], pl.Series("at", step.numbers(places))]).unique()
        ordered = ordered.sort(GROUP, "at").select(pl.col("at").diff().over(GROUP).drop_nulls())
        counts += _gaps(ordered["at"].to_numpy())
    return Tables(rows.with_columns(added), counts=counts)


def _horizons(rows: pl.DataFrame, derived: pl.Series) -> list[pl.Series]:
    if HORIZON not in rows:
        return [derived.alias(HORIZON), derived.alias(AHEAD)]
    own = rows[HORIZON]
    own = own.cast(pl.String) if own.dtype == pl.Categorical else own
    if not (own.dtype.is_numeric() or own.dtype == pl.String):
        return [derived.alias(AHEAD)]
    return [own.cast(pl.Float64, strict=False).fill_nan(None).fill_null(derived).alias(AHEAD)]


def _from_past(
    evaluation: Evaluation,
    frames: Mapping[str, pl.DataFrame],
    numbers: Ints,
    origin: Ints,
    origins: tuple[Ints, Ints],
    counts: Counter[str],
) -> list[pl.Series]:
    """`origins` are each series and cutoff, in order, and `origin` says which a forecast has."""
    given, (series, cutoffs), rows = evaluation.settings, origins, frames[PAST]
    step, season = given["stepping"], given["season"]
    times = ticks(rows[given["time"]], step.clock)
    earlier, limits = (step.numbers(step.places(each)) for each in (times, cutoffs))
    all_numbers = [each for each in (earlier, limits, numbers) if len(each)]
    least = min(int(each.min()) for each in all_numbers)
    span = 2 * (max(int(each.max()) for each in all_numbers) - least + season + 1)
    if span * (len(series) + rows.height + 1) > 2**62:
        raise DataError(f"{evaluation.name}: {given['time']} spans too many steps. Set step.")

    def keys_of(groups: Ints, steps: Ints | int) -> Ints:
        keys: Ints = np.multiply(groups, span, dtype=np.int64)
        keys += steps
        return keys

    values = rows[evaluation.truth].cast(pl.Float64).to_numpy()
    everything = Past.ordered(keys_of(rows[GROUP].to_numpy(), earlier), times, values)
    gaps = np.diff(everything.keys)
    counts += _gaps(gaps, within=span // 2)
    past, limits = everything.known(), keys_of(series, limits)
    starts, ends = past.keys.searchsorted(keys_of(series, least)), past.ends(limits, cutoffs)
    scale = past.scales(season, starts, ends, series)

    wanted = keys_of(series, 0).take(origin) + numbers
    last = past.keys.take(ends - 1) if len(past.keys) else limits
    latest = last.take(origin)
    back = (latest - wanted) % season  # from the last known step to the same place in the season
    naive = past.at(latest - back, (ends - 1).take(origin) - back)
    naive[(ends <= starts).take(origin)] = np.nan

    counts["forecasts"] = len(series)
    counts["pastless"] = int((ends <= starts).sum())
    counts["unpaired"] = int((scale["pairs"] == 0).sum())
    counts["unscaled"] = scale["absolute"].null_count()
    counts["stale"] = int(((ends > starts) & (limits - last > season)).sum())
    if (past.keys.searchsorted(keys_of(series, least + span // 2)) > ends).any():
        truth, other = frames[FORECASTS][evaluation.truth].cast(pl.Float64), past.at(wanted)
        counts["revised"] = int((abs(other - truth.to_numpy()) > _ROUNDING * abs(other)).sum())
    return [
        scale["absolute"].gather(origin).alias(ABSOLUTE_SCALE),
        scale["squared"].gather(origin).alias(SQUARED_SCALE),
        pl.Series(NAIVE, naive, nan_to_null=True),
    ]


def _gaps(steps: Ints, within: float = np.inf) -> Counter[str]:
    """How often a series goes on by so many steps. From `within` up, the next series begins."""
    unusual = steps[steps != 1]
    sizes, counts = np.unique(unusual[unusual < within].clip(0, _LONGEST_GAP), return_counts=True)
    found = {1: len(steps) - len(unusual), **dict(zip(sizes, counts.tolist(), strict=True))}
    return Counter({f"{_GAP}{size}": count for size, count in found.items()})


def _check_step(evaluation: Evaluation, counts: Counter[str]) -> None:
    given = evaluation.settings
    step, time = given["stepping"], given["time"]
    gaps = {int(name.removeprefix(_GAP)): n for name, n in counts.items() if name.startswith(_GAP)}
    if gaps.get(0):
        raise DataError(
            f"{evaluation.name}: in {given['past']}, {time} has {counted(gaps[0], 'row')} in the "
            f"same step of {step} as the row before. Shorten step, or leave such rows out."
        )
    usual = max(sorted(gaps), key=gaps.__getitem__, default=1)
    if given["is_step_in_doubt"] and gaps.get(usual, 0) > 2 * gaps.get(1, 0):
        longer = replace(step, count=step.count * usual)
        mend = f"step: {step}" + f" or step: {longer}" * (usual < _LONGEST_GAP)
        raise DataError(
            f"{evaluation.name}: the step of {time} is unclear: its values lie multiples of {step} "
            f"apart, but few neighbours in a series are that close. Say what it is, as in {mend}."
        )


def _notes(evaluation: Evaluation, counts: Counter[str]) -> Iterator[str]:
    _check_step(evaluation, counts)
    given = evaluation.settings
    past = given["past"]
    of_all = f"of {counts['forecasts']:,} series" + " and cutoffs" * bool(given["cutoff"])
    if unscaled := counts["unscaled"]:
        causes = {
            f"no rows in {past} up to the cutoff": counts["pastless"],
            "no two values a season apart": counts["unpaired"] - counts["pastless"],
            "no change from one season to the next": unscaled - counts["unpaired"],
        }
        effect = (
            "Scaled metrics leave them out."
            if given["if_unscaled"] == "skip"
            else "Scaled metrics are undefined until if_unscaled: skip leaves them out."
        )
        why = "; ".join(f"{count:,} with {cause}" for cause, count in causes.items() if count)
        yield f"there is no scale for {unscaled:,} {of_all} ({why}). {effect}"
    if stale := counts["stale"]:
        yield f"{past} ends more than a season before the cutoff for {stale:,} {of_all}."
    if unforecast := counts["unforecast"]:
        yield f"there is no forecast for {unforecast:,} of the series in {past}."
    if revised := counts["revised"]:
        yield (
            f"{past} has another {evaluation.truth} for the same series and time in "
            f"{counted(revised, 'row')} of the forecasts. Check that both have the same unit."
        )


GROUPS = Groups(
    noun="series",
    keys=series_of,
    tables=_tables,
    within=origin_of,
    keeps_rows=True,
    settle=_settle,
    notes=_notes,
)
