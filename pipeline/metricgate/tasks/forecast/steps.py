"""Time as a count of steps, so that a season is the same count wherever the gaps are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Ints
from metricgate.tasks.forecast.keys import STEP

_SECOND = 10**6
_HOUR, _DAY = 3_600 * _SECOND, 86_400 * _SECOND
_TICKS = {"h": _HOUR, "m": 60 * _SECOND, "s": _SECOND}
_DAYS, _MONTHS = {"w": 7, "d": 1, "b": 1}, {"y": 12, "q": 3, "mo": 1}
# A month's first business day is at most its 4th, and its last at least its 25th.
_MONTH_START, _MONTH_END = 4, 25
_PLACES_IN_MONTH = _MONTH_END - _MONTH_START + 1
_SHORTEST_MONTH = 26
_NAIVE = pl.Datetime("us")
_EVERY_DAY, _MONDAY_TO_FRIDAY = (True,) * 7, (True,) * 5 + (False,) * 2


class UnclearStepError(Exception):
    """Says what is unclear, and what to write."""


def clock_of(dtypes: Iterable[pl.DataType]) -> pl.DataType | None:
    """The one type in which these columns compare, if there is one."""
    dtypes = list(dtypes)
    if any(dtype.is_integer() for dtype in dtypes):
        return pl.Int64() if all(dtype.is_integer() for dtype in dtypes) else None
    zones = [dtype.time_zone for dtype in dtypes if isinstance(dtype, pl.Datetime)]
    if any(zones) and not all(zones):
        return None
    return pl.Datetime("us", min(zones, key=lambda zone: zone == "UTC")) if zones else pl.Date()


def _in_zone(midnights: pl.Series, zone: str | None, hour: int) -> pl.Series:
    local = (midnights + timedelta(hours=hour)).dt
    return local.replace_time_zone(zone, ambiguous="earliest", non_existent="null")


def ticks(times: pl.Series, clock: pl.DataType) -> Ints:
    """Whole numbers, days or microseconds, in the order of time. A date is its midnight."""
    if isinstance(clock, pl.Datetime) and times.dtype == pl.Date:
        zoned = partial(_in_zone, times.cast(_NAIVE), clock.time_zone)
        times = zoned(0).fill_null(zoned(1))  # where the clocks skip midnight
    elif isinstance(clock, pl.Datetime):
        times = times.dt.cast_time_unit("us")
    counts = times.to_physical().cast(pl.Int64, strict=False)
    return (counts.fill_null(0) if counts.has_nulls() else counts).to_numpy()


@dataclass(frozen=True)
class Step:
    clock: pl.DataType
    unit: Literal["tick", "day", "month"] = "tick"
    count: int = 1
    weekdays: tuple[bool, ...] = _EVERY_DAY  # those that count as days, from Monday
    is_local: bool = False  # steps follow the wall clock, and not the time that passes
    shift: int = 0  # brings a local midnight that is given in UTC to the same day all year

    def __str__(self) -> str:
        """As the key `step` takes it."""
        if self.clock.is_integer():
            return str(self.count)
        if self.weekdays != _EVERY_DAY:
            return f"{self.count}b"
        for name, size in {"tick": _TICKS, "day": _DAYS, "month": _MONTHS}[self.unit].items():
            if self.count % size == 0:
                return f"{self.count // size}{name}"
        return f"{self.count / _SECOND:g}s"

    @property
    def stride(self) -> int:
        return self.count * (_PLACES_IN_MONTH if self.unit == "month" else 1)

    def places(self, moments: Ints) -> Ints:
        """Where these ticks lie on a line on which a step is `stride` long."""
        if self.is_local:
            moments = ticks(pl.Series(moments).cast(self.clock).dt.replace_time_zone(None), _NAIVE)
        if self.unit == "tick":
            return moments
        days = moments if self.clock == pl.Date else (moments + self.shift) // _DAY
        if self.unit == "month":
            dates = pl.Series(days).cast(pl.Date).dt
            in_month = dates.day().clip(_MONTH_START, _MONTH_END) - _MONTH_START
            return (
                ((dates.year() * 12 + dates.month() - 1) * _PLACES_IN_MONTH + in_month)
                .cast(pl.Int64)
                .to_numpy()
            )
        if self.weekdays == _EVERY_DAY:
            return days
        weeks, weekday = _weeks_and_weekdays(days)
        counted: Ints = weeks * sum(self.weekdays) + np.cumsum(self.weekdays).take(weekday)
        return counted

    def numbers(self, places: Ints) -> Ints:
        return places if self.stride == 1 else places // self.stride


def _weeks_and_weekdays(days: Ints) -> tuple[Ints, Ints]:
    return np.divmod(days + 3, 7)  # 1970 began on a Thursday


def step_of(moments: Ints, clock: pl.DataType, written: str | None, season: int | None) -> Step:
    """The step that is written, or else that of these distinct, rising ticks."""
    number, count, unit = fit.groups() if (fit := STEP.fullmatch(written or "")) else [None] * 3
    if written and clock.is_integer() != bool(number):
        kind, example = ("dates or times", "1d") if number else ("whole numbers", "1")
        raise UnclearStepError(f"it holds {kind}, so write step as in step: {example}.")
    if clock.is_integer():
        return Step(clock, count=int(number) if number else _whole_step(moments, season))
    by_day = _by_day(moments, clock)
    days = np.unique(by_day.places(moments))
    if unit in _MONTHS:
        return replace(by_day, unit="month", count=int(count or 1) * _MONTHS[unit])
    if unit in _DAYS:
        weekdays = _business_days(days) if unit == "b" else _EVERY_DAY
        return replace(by_day, count=int(count or 1) * _DAYS[unit], weekdays=weekdays)
    if unit and clock == pl.Date:
        raise UnclearStepError(f"it holds dates without times, so a step cannot be {written}.")
    if unit or (clock != pl.Date and (np.diff(moments) < _DAY - _HOUR).any()):
        both = Step(clock), Step(clock, is_local=by_day.is_local)
        step = max(both, key=lambda each: _common(each.places(moments)))
        return replace(
            step, count=int(count or 1) * _TICKS[unit] if unit else _common(step.places(moments))
        )
    return _in_months(by_day, moments, days) or _in_days(by_day, days, season)


def _common(places: Ints) -> int:
    """The longest step that leads to all of them."""
    return int(np.gcd.reduce(np.diff(places))) or 1


def _whole_step(moments: Ints, season: int | None) -> int:
    hundreds, rest = np.divmod(moments, 100)
    is_coded = ((rest >= 1) & (rest <= 53)).all() and hundreds[0] != hundreds[-1]
    if is_coded and any(hundreds[0] // n >= 1900 and hundreds[-1] // n < 2100 for n in (1, 100)):
        raise UnclearStepError(
            f"numbers such as {moments[-1]} look like dates, and do not count steps. Read them as "
            "dates, with time under the dataset's types. If they do count steps, write step: 1."
        )
    return _common(moments) if season else 1


def _by_day(moments: Ints, clock: pl.DataType) -> Step:
    zone = getattr(clock, "time_zone", None)
    hours = moments % _DAY // _HOUR
    straddles = zone == "UTC" and (hours == 23).any() and set(np.unique(hours)) <= {23, 0}
    return Step(clock, "day", is_local=zone not in (None, "UTC"), shift=_HOUR * bool(straddles))


def _in_months(by_day: Step, moments: Ints, days: Ints) -> Step | None:
    by_month = replace(by_day, unit="month")
    months, in_month = np.divmod(by_month.places(moments), _PLACES_IN_MONTH)
    if len(days) < 2 or np.diff(days).min() < _SHORTEST_MONTH or not np.diff(months).all():
        return None
    # Every four weeks, or every 30 days, is not monthly.
    is_monthly = (in_month == in_month[0]).all() or _common(days) < 7
    return replace(by_month, count=_common(months)) if is_monthly else None


def _seen_weekdays(days: Ints) -> tuple[bool, ...]:
    return tuple(bool(n) for n in np.bincount(_weeks_and_weekdays(days)[1], minlength=7))


def _has_weekend(weekdays: Sequence[bool]) -> bool:
    return sum(weekdays) == 5 and any(not (weekdays[n] or weekdays[n - 1]) for n in range(7))


def _business_days(days: Ints) -> tuple[bool, ...]:
    """A week may start on Sunday, or seem to when local midnights are given in UTC."""
    seen = _seen_weekdays(days)
    return seen if sum(seen) in (5, 6) and any(seen[5:]) else _MONDAY_TO_FRIDAY


def _in_days(by_day: Step, days: Ints, season: int | None) -> Step:
    """Days that no week has are either no steps or gaps. Mostly the season tells which."""
    seen = _seen_weekdays(days)
    weeks = 1 if season == sum(seen) else 2  # one missing weekend may be a mere gap
    if days[-1] - days[0] < 7 * weeks or season == 7 or not (_has_weekend(seen) or sum(seen) == 6):
        return replace(by_day, count=_common(days))
    if season and season > 7 and (season % 7 == 0 or season == 365) and _has_weekend(seen):
        raise UnclearStepError(
            f"it has no weekends, so a season of {season} could count them or not. Write step: 1d "
            "to count them, or step: 1b for business days."
        )
    return replace(by_day, weekdays=seen) if _has_weekend(seen) or season == 6 else by_day
