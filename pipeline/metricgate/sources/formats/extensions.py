"""Arrow's extension types as plain ones, and the stand-in for a column that cannot be read."""

import json

import polars as pl

_UNREADABLE = "metricgate.unreadable"
_PERIODS = ("D", "M", "Q-DEC", "Y-DEC", "A-DEC")


def unreadable(name: str, rows: int, reason: str) -> pl.Series:
    """It keeps the column's place, so that only a job that uses the column is refused."""
    empty = pl.repeat(None, rows, dtype=pl.String, eager=True)
    return empty.ext.to(pl.Extension(_UNREADABLE, pl.String, reason)).alias(name)


def unreadable_reason(dtype: pl.BaseExtension) -> str | None:
    if dtype.ext_name() == "pandas.period" and _frequency(dtype) not in _PERIODS:
        return f"it holds pandas periods of {_frequency(dtype)}. Save it as text or as dates"
    return dtype.ext_metadata() if dtype.ext_name() == _UNREADABLE else None


def plain(stored: pl.Expr, dtype: pl.BaseExtension) -> pl.Expr:
    """What the stored values of an extension type mean."""
    if dtype.ext_name() == "arrow.bool8":
        return stored != 0
    if dtype.ext_name() != "pandas.period":
        return stored
    match _frequency(dtype):  # periods are counted from 1970, and written as pandas prints them
        case "D":
            return stored.cast(pl.Date)
        case "M":
            month = (stored % 12 + 1).cast(pl.String).str.zfill(2)
            return pl.format("{}-{}", stored // 12 + 1970, month)
        case "Q-DEC":
            return pl.format("{}Q{}", stored // 4 + 1970, stored % 4 + 1)
    return stored + 1970


def _frequency(period: pl.BaseExtension) -> str:
    return str(json.loads(period.ext_metadata() or "{}").get("freq"))
