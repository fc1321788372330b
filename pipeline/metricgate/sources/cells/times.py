"""Dates and times as people write them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

_ISO = "%Y-%m-%d"
# Excel's count of days, where a cell has lost its date format. The years 1980 to 2099 are taken,
# which keeps out today's counts of days since 1970 or 1960.
_SERIAL = "serial"
_SERIAL_DAYS, _SERIAL_1970 = (29_221, 73_051), 25_569
# Quarters and ISO weeks are dated by their first day.
_QUARTER, _WEEK = r"^(\d{4})[- ]?[Qq]([1-4])$", r"^(\d{4})[- ]?[Ww](\d\d?)$"
_PLAIN_DATES = (
    *(_ISO, "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%Y%m%d"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%d-%B-%y", "%d.%m.%y", "%Y-%m"),
)
# Written with slashes or dashes, these cannot be told apart until a day is above 12.
_ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
_UNORDERED = r"^(\d\d?[/-]\d\d?[/-]\d\d(?:\d\d)?)(?:$|[ T,])"
_CLOCKS = ("", "T%H:%M:%S%.f", " %H:%M:%S%.f", "T%H:%M", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_ZONED_CLOCKS = tuple(
    clock + zone for clock in _CLOCKS[1:5] for zone in ("%#z", " %#z", " UTC", " GMT")
)


class AmbiguousDatesError(Exception):
    def __init__(self, example: str, formats: Sequence[str]) -> None:
        self.example, self.formats = example, formats


@dataclass(frozen=True)
class Calendar:
    """The formats that a column may use, likeliest first: all with an offset, or all without."""

    formats: tuple[str, ...]
    is_zoned: bool
    has_clock: bool = True  # a bare date taken for midnight would change day with the time zone
    is_known: bool = True  # False if the first cells fit no format

    @property
    def dtype(self) -> pl.DataType:
        return pl.Datetime("us", "UTC" if self.is_zoned else None) if self.has_clock else pl.Date()


def learn_calendar(batches: Iterable[pl.Series], date_format: str | None) -> Calendar:
    """Reads on only until the order of day and month is certain."""
    sample = pl.Series(dtype=pl.String)
    misfits = dict.fromkeys(_ORDERS, 0)
    orders: list[str] = []
    example = ""
    has_clock = _has_clock(date_format or "")
    for text in batches:
        if (text := text.drop_nulls()).is_empty():
            continue
        sample = sample if len(sample) else text.head(100)
        has_clock = has_clock or bool(text.str.contains(r":|^\d{5}[.,]0*[1-9]\d*$").any())
        dates = text.str.extract(_UNORDERED).drop_nulls().unique(maintain_order=True)
        if date_format or (dates.is_empty() and not orders):
            break
        example = example or dates[0]
        for order in misfits:
            misfits[order] += _parse(dates.str.replace_all("-", "/"), order, False).null_count()
        orders = [order for order in misfits if misfits[order] == min(misfits.values())]
        if len(orders) == 1:
            break
    if len(orders) > 1 and not misfits[orders[0]]:
        mark = "-" if "-" in example else "/"
        raise AmbiguousDatesError(example, [order.replace("/", mark) for order in orders])
    for period in (_QUARTER, _WEEK):
        if sample.head(5).str.contains(period).any():
            return Calendar((period,), is_zoned=False, has_clock=False)
    if date_format:  # a workbook's true dates arrive in ISO form, whatever its text cells are like
        forms = [date_format, *[_ISO] * (not date_format.startswith("%Y"))]
    else:
        forms = [order.replace("/", mark) for order in orders[:1] for mark in "/-"]
        forms += _PLAIN_DATES
    calendar = _calendar(sample, forms)
    if not calendar.is_zoned:
        is_known = calendar.is_known or bool(_parse(sample, _SERIAL, False).count())
        calendar = replace(calendar, formats=(*calendar.formats, _SERIAL), is_known=is_known)
    if has_clock:
        return calendar
    bare = tuple(form for form in calendar.formats if not _has_clock(form))
    return replace(calendar, formats=bare, has_clock=False)


def _has_clock(form: str) -> bool:
    return any(mark in form for mark in ("%H", "%I", "%T", "%R", "%s"))


def iso_calendar(text: pl.Series) -> Calendar:
    return _calendar(text.drop_nulls().head(100), [_ISO])


def _calendar(sample: pl.Series, dates: Sequence[str]) -> Calendar:
    naive: list[str] = []
    zoned: list[str] = []
    for date in dates:
        if _has_clock(date):
            (zoned if "z" in date else naive).append(date)
        else:
            naive += [date + clock for clock in _CLOCKS]
            zoned += [date + clock for clock in _ZONED_CLOCKS]
    for row in range(min(len(sample), 5)):
        for formats, is_zoned in ((naive, False), (zoned, True)):
            for form in formats:
                if not _parse(sample.slice(row, 1), form, is_zoned).has_nulls():
                    # Other ways to write the date stay out: they would be slow to try, and suspect.
                    date = next(date for date in dates if form.startswith(date))
                    kin = [other for other in formats if other.startswith((date, _ISO))]
                    return Calendar(tuple(dict.fromkeys([form, *kin])), is_zoned)
    return Calendar(tuple((naive or zoned)[: len(_CLOCKS)]), not naive, is_known=sample.is_empty())


def looks_like_times(text: pl.Series) -> pl.Series:
    numeric = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}"
    worded = r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
    return text.str.contains(rf"^(?:{numeric}|{worded})(?:$|[ T]\d)")


def as_periods(text: pl.Series) -> pl.Series | None:
    """The first days of months, quarters or weeks, if all cells are written as one of those."""
    for form in ("%Y-%m", _QUARTER, _WEEK):
        is_likely = _parse(text.drop_nulls().head(1), form, False).count()
        if is_likely and (times := _parse(text, form, False)).count() == text.count():
            return times.cast(pl.Date).alias(text.name)
    return None


def to_times(text: pl.Series, calendar: Calendar) -> pl.Series:
    first, *others = calendar.formats
    times = _parse(text, first, calendar.is_zoned)
    for form in others:
        if times.null_count() == text.null_count():
            break
        times = times.fill_null(
            _parse(text.set(times.is_not_null(), None), form, calendar.is_zoned)
        )
    return times


def _parse(text: pl.Series, form: str, is_zoned: bool) -> pl.Series:
    if form == _SERIAL:
        days = text.str.extract(r"^(\d{5}(?:[.,]\d+)?)$").str.replace(",", ".").cast(pl.Float64)
        seconds = ((days - _SERIAL_1970) * 86_400).round().cast(pl.Int64)
        moments = (seconds * 1_000_000).cast(pl.Datetime("us"))
        return pl.select(pl.when(days.is_between(*_SERIAL_DAYS, "left")).then(moments)).to_series()
    if form == _QUARTER:
        months = text.str.extract(form, 2).cast(pl.Int8) * 3 - 2
        text, form = text.str.extract(form, 1) + "-" + months.cast(pl.String) + "-1", _ISO
    elif form == _WEEK:
        text, form = text.str.extract(form, 1) + "-" + text.str.extract(form, 2) + "-1", "%G-%V-%u"
    zone = "UTC" if is_zoned else None
    times = text.str.to_datetime(form, time_unit="us", time_zone=zone, strict=False)
    # %Y would take the 25 of 1/3/25 for a year in antiquity.
    return pl.select(pl.when(times.dt.year() >= 1000).then(times)).to_series()
