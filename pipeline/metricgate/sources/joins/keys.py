"""A join's keys: the type in which they are compared, and how messages show them."""

from collections.abc import Callable, Sequence

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.labels import is_text, without_point
from metricgate.core.wording import quote
from metricgate.sources.cells.conversion import is_time
from metricgate.sources.cells.times import iso_calendar, to_times
from metricgate.sources.joins.tally import EXAMPLES, Examples

_KEY = "__key:"
KEYS = pl.selectors.starts_with(_KEY)
_NUMBER_IN_DISGUISE = r"^[-+]?0\d+$|^\d+\.0+$"


def as_keys(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Under names that KEYS selects, and that no other column has."""
    return pl.DataFrame({f"{_KEY}{n}": cells for n, cells in enumerate(columns)})


def common_type(left: pl.DataType, right: pl.DataType) -> pl.DataType | None:
    """The type in which two sides' keys are compared. None: as text, for want of a better."""
    if left == right:
        return left
    if left.is_integer() and right.is_integer():
        return pl.Int128() if {left, right} & {pl.UInt64(), pl.Int128()} else pl.Int64()
    if is_time(left) or is_time(right):
        return pl.Datetime("us", "UTC")
    return None


def comparable(cells: pl.Series, dtype: pl.DataType | None, label: str) -> pl.Series:
    """One side's key in the common type. Text that would then never match is refused."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if dtype is None and not is_text(cells):
        return without_point(cells)
    if dtype is None:
        doubtful = cells.filter(cells.str.contains(_NUMBER_IN_DISGUISE))
        advice = f"Say how to compare them, with types: {{{cells.name}: integer}} here."
    elif is_time(dtype) and not is_time(cells.dtype):
        text = without_point(cells)
        cells = to_times(text, iso_calendar(text)).alias(cells.name)
        doubtful = text.filter(cells.is_null()).drop_nulls()
        advice = f"Say what it is, with types: {{{cells.name}: time}} here."
    else:
        return cells.cast(dtype)
    if len(doubtful):
        raise DataError(
            f"{label}: the join key {cells.name} is text such as {quote(doubtful[0])}, but on the"
            f" other side it is not text. {advice}"
        )
    return cells if dtype is None else cells.cast(dtype)


def describe(examples: Examples, locate: Callable[[int], str]) -> str:
    return ", ".join(f"{locate(row)}: {key}" for row, key in examples)


def spell_key(key: Sequence[object]) -> str:
    return " ".join("empty" if part is None else quote(part) for part in key)


def examples(keys: pl.DataFrame, rows: pl.Series, chosen: pl.Series) -> Examples:
    places = chosen.arg_true().to_numpy()
    earliest = places[rows.gather(places).to_numpy().argsort(kind="stable")[:EXAMPLES]]
    return [(rows[n], spell_key(keys.row(n))) for n in earliest.tolist()]


def has_zeros(keys: pl.DataFrame) -> pl.Series:
    return keys.select(pl.any_horizontal(pl.col(pl.String).str.contains(r"^0\d"))).to_series()


def lacks_key(keys: pl.DataFrame) -> pl.Series:
    return keys.select(pl.any_horizontal(pl.all().is_null())).to_series()


def loosely(keys: pl.DataFrame) -> pl.Series:
    text = pl.all().cast(pl.String).str.strip_chars().str.to_lowercase()
    return keys.select(
        pl.concat_str(text.str.replace_all(r"^0+|\.0+$", ""), separator="\0")
    ).to_series()
