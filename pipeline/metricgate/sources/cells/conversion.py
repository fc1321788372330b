"""A column as its use wants it. No cell is lost: one that does not fit is handed on as text."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.labels import as_text, is_text, without_point
from metricgate.core.wording import quote
from metricgate.sources.cells import lists
from metricgate.sources.cells.numbers import Notation, looks_numeric, to_numbers
from metricgate.sources.cells.times import Calendar, looks_like_times, to_times
from metricgate.sources.column_uses import ColumnUse, Use
from metricgate.sources.rows import unparsed_column

# In a column of text these are ordinary words: NA is North America.
_NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "0", "0.0"), False),
}
_MOSTLY = 0.9
_TICKS = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31, counted from 1970


@dataclass(frozen=True)
class Conversion:
    need: ColumnUse
    dtype: pl.DataType
    calendar: Calendar | None = None

    @property
    def expected(self) -> str:
        if self.calendar and not self.calendar.is_known:
            return "a date like 2025-03-01, or as read: {date_format: ...} describes it"
        if self.calendar and not self.calendar.has_clock:
            return "a date written like the others, without a time"
        if self.calendar:
            offset = "with" if self.calendar.is_zoned else "without"
            return f"a date or time written like the others, {offset} a UTC offset"
        if is_time(self.dtype):
            return "a date in the years 1 to 9999"
        if self.dtype.is_nested():
            return "a list of numbers"
        if is_text(self.dtype):
            return "a single value or a one-hot list"
        if self.dtype == pl.Boolean:
            return "true or false"
        return "a whole number" if self.dtype.is_integer() else "a number"


def is_time(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Date | pl.Datetime)


def dtype_for(use: Use, stored: pl.DataType) -> pl.DataType | None:
    """What a use makes of a stored type. None if it cannot use it. Text to time is not settled."""
    is_convertible = is_text(stored) or stored.is_numeric() or stored in (pl.Boolean, pl.Null)
    is_own_number = stored.is_integer() or stored in (pl.Float32, pl.Float64)
    as_list = lists.list_dtype(stored)
    is_vector = as_list not in (None, lists.LABELLED)
    match use:
        case "numbers":
            return lists.NUMBERS if is_text(stored) or stored == pl.Null else as_list
        case "number" if as_list and is_vector:
            return cast(pl.DataType, as_list.inner)
        case "label" if is_vector and getattr(stored, "inner", None) != pl.String:
            return pl.Categorical()
        case "number" | "numeric" | "score":
            return stored if is_own_number else pl.Float64() if is_convertible else None
        case "integer":
            return stored if stored.is_integer() else pl.Int64() if is_convertible else None
        case "boolean":
            return pl.Boolean() if is_convertible else None
        case "time":
            return stored if is_time(stored) else pl.Datetime() if is_convertible else None
    if stored == pl.Binary and use not in ("any", "numeric"):
        stored = pl.String()
    if use == "set" and isinstance(stored, pl.List | pl.Array):
        return None if stored.inner.is_nested() else stored
    if stored.is_nested() or stored == pl.Object:
        return stored if use in ("any", "numeric", "quoted") else None
    if use in ("text", "set") or (use == "quoted" and stored.is_numeric()):
        return pl.String()
    if is_text(stored) or stored == pl.Null:
        return pl.Categorical() if use == "label" else pl.String()
    if isinstance(stored, pl.Decimal) and not stored.scale:
        return pl.Int64() if (stored.precision or 38) <= 18 else pl.Int128()
    return pl.Float64() if stored.is_numeric() and not is_own_number else stored


def infer_use(batches: Iterable[pl.Series], use: Use) -> Use:
    """What text cells hold, judged by the first of them; by all, if those are whole numbers."""
    is_whole = False
    for text in batches:
        text = text.drop_nulls()
        if is_whole:
            text = text.filter(text.cast(pl.Int64, strict=False).is_null())
        if text.is_empty() or (text := text.filter(~says_no_value(text))).is_empty():
            continue
        if is_whole:
            if looks_numeric(text).any():
                return "number"
            continue
        if use != "numeric" and _mostly(looks_like_times(text)):
            return "time"
        if use == "any" and text.str.to_lowercase().is_in(["true", "false"]).all():
            return "boolean"
        numbers = text.filter(is_number := looks_numeric(text))
        is_code = numbers.str.contains(r"^0\d|^\d{19,}$").any()
        if use == "quoted" or (use == "any" and (is_code or not _mostly(is_number))):
            return "text"
        if numbers.cast(pl.Int64, strict=False).has_nulls():
            return "number"
        is_whole = True
    return "integer" if is_whole else "number" if use == "numeric" else "text"


def convert(
    cells: pl.Series, conversion: Conversion, notation: Notation, place: Callable[[int], str]
) -> list[pl.Series]:
    """The converted column, and one of unparsed text if any cell does not fit."""
    need, dtype = conversion.need, conversion.dtype
    if cells.dtype == pl.Binary and dtype != pl.Binary:
        cells = _decoded(cells, need.name, place)
    if is_time(cells.dtype) and (is_far := _beyond_calendar(cells)) is not None:
        far = pl.select(pl.when(is_far).then(pl.lit("infinity"))).to_series()
        values = convert(cells.set(is_far, None), conversion, notation, place)[0]
        return [values, far.alias(unparsed_column(need.column))]
    if cells.dtype == dtype:
        return [cells.alias(need.column)]
    if need.use == "numbers" or (cells.dtype.is_nested() and not dtype.is_nested()):
        return _from_lists(cells, conversion, place)
    if cells.dtype.is_nested():
        # Fields are matched by name. The type was widened to hold all files' values.
        return [cells.cast(dtype, strict=False).alias(need.column)]
    if is_text(dtype):
        text = cells if is_text(cells) else without_point(cells)
        return [text.cast(dtype).alias(need.column)]
    if is_text(cells) or (cells.dtype != pl.Null and not _casts(cells.dtype, dtype)):
        cells = without_point(cells)
        values, doubtful = _from_text(cells, conversion, notation)
        if doubtful is not None:
            raise DataError(_two_readings(place(doubtful), need.name, cells[doubtful]))
    else:
        values = cells.cast(dtype, strict=False)
        if need.use != "number" and cells.dtype.is_integer() and dtype.is_float():
            values = values.set(values.cast(cells.dtype, strict=False) != cells, None)
    return _with_unparsed(values, cells, need)


def _from_lists(
    cells: pl.Series, conversion: Conversion, place: Callable[[int], str]
) -> list[pl.Series]:
    need, dtype = conversion.need, conversion.dtype
    if not dtype.is_nested():
        values = lists.as_single(cells, is_label=is_text(dtype))
        return _with_unparsed(values.cast(dtype), cells, need)
    values = lists.to_lists(cells, dtype)
    is_unread = is_text(cells) and values.null_count() > cells.null_count()
    if is_unread and (row := lists.first_abbreviated(cells.cast(pl.String))) is not None:
        raise DataError(
            f'{place(row)}: {need.name} has "..." where NumPy or PyTorch left out the middle of'
            " a long list, so those numbers are lost. Save each list with .tolist(), or save"
            " the table as Parquet."
        )
    return _with_unparsed(values, cells, need)


def _with_unparsed(values: pl.Series, cells: pl.Series, need: ColumnUse) -> list[pl.Series]:
    if values.null_count() > cells.null_count():
        text = as_text(cells)
        is_bad = values.is_null() & ~says_no_value(text)
        if is_bad.any():
            unparsed = pl.select(pl.when(is_bad).then(text)).to_series()
            return [values.alias(need.column), unparsed.alias(unparsed_column(need.column))]
    return [values.alias(need.column)]


def _decoded(cells: pl.Series, name: str, place: Callable[[int], str]) -> pl.Series:
    """Bytes as the text that they are, or as UUIDs, whose mark Polars does not keep."""
    with suppress(pl.exceptions.PolarsError):
        if not (text := cells.cast(pl.String)).str.contains(r"[\x00-\x08\x0e-\x1f]").any():
            return text
    if (misfits := (cells.bin.size() != 16).arg_true()).len():
        raise DataError(f"{place(misfits[0])}: {name} holds bytes that are neither text nor UUIDs.")
    digits = cells.bin.encode("hex").str
    groups = (digits.slice(*span) for span in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12)))
    return pl.select(pl.concat_str(groups, separator="-")).to_series()


def _beyond_calendar(times: pl.Series) -> pl.Series | None:
    """Which times Python cannot hold, such as a database's `infinity`. None if there are none."""
    ticks = times.to_physical()
    a_day = 86_400 * _TICKS[times.dtype.time_unit] if isinstance(times.dtype, pl.Datetime) else 1
    extremes = [cast(int, end or 0) // a_day for end in (ticks.min(), ticks.max())]
    if all(_FIRST_DAY <= day <= _LAST_DAY for day in extremes):
        return None
    return ~(ticks // a_day).is_between(_FIRST_DAY, _LAST_DAY).fill_null(True)


def _casts(stored: pl.DataType, wanted: pl.DataType) -> bool:
    """Whether a cast keeps the meaning. It would cut 1.5 to 1, and take 20250301 for a count."""
    if wanted.is_integer():
        return stored.is_integer() or stored == pl.Boolean
    return wanted.is_float() or (stored.is_temporal() and wanted.is_temporal())


def _from_text(
    text: pl.Series, conversion: Conversion, notation: Notation
) -> tuple[pl.Series, int | None]:
    dtype = conversion.dtype
    if conversion.calendar:
        return to_times(text, conversion.calendar).cast(dtype), None
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict(
            _FLAGS, default=None, return_dtype=dtype
        ), None
    if conversion.need.use == "score" and text.cast(dtype, strict=False).count() < text.count():
        text = text.str.to_lowercase().replace({"true": "1", "false": "0"})
    if not dtype.is_integer():
        return to_numbers(text, notation)
    whole = text.cast(dtype, strict=False)
    if whole.null_count() == text.null_count():
        return whole, None
    numbers, doubtful = to_numbers(text, notation)
    is_exact = (numbers == numbers.round()) & (numbers.abs() < 2**53)
    rest = pl.select(pl.when(is_exact).then(numbers)).to_series()
    return whole.fill_null(rest.cast(dtype, strict=False)), doubtful


def _two_readings(place: str, column: str, cell: str) -> str:
    mark = "." if "." in cell else ","
    return (
        f"{place}: {quote(cell)} in {column} could be a fraction or thousands. Say which, with"
        f' read: {{decimal: "{mark}"}} or read: {{thousands: "{mark}"}}.'
    )


def says_no_value(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in(_NO_VALUE)


def _mostly(holds: pl.Series) -> bool:
    return bool(holds.sum() >= _MOSTLY * len(holds))
