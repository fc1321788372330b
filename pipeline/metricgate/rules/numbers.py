"""Numbers as text for messages, a whole column at a time."""

import polars as pl

from metricgate.core.wording import plural
from metricgate.language.compiler import TOLERANCE

NO_TEXT = pl.lit(None, pl.String)

_USUAL_DECIMALS = 3
_EXACT_DIGITS = 15  # what a Float64 holds


def gap(value: pl.Expr, other: pl.Expr, scale: pl.Expr | float = 1) -> pl.Expr:
    """The difference, or 0 where it is float noise."""
    return pl.when(_is_noise(value, other, scale)).then(0.0).otherwise(value - other)


def _is_noise(value: pl.Expr, other: pl.Expr, scale: pl.Expr | float) -> pl.Expr:
    return (value - other).abs() <= TOLERANCE * value.abs().clip(lower_bound=scale)


def is_whole(value: pl.Expr) -> pl.Expr:
    return value == value.round()


def decimals_for(value: pl.Expr, limit: pl.Expr, scale: pl.Expr | float = 1) -> pl.Expr:
    """Enough decimals to tell a value from its limit, and none for two whole numbers."""
    apart, differ = (value - limit).abs(), ~_is_noise(value, limit, scale)
    size = pl.max_horizontal(value.abs(), limit.abs())
    needed = pl.max_horizontal(
        _USUAL_DECIMALS,
        pl.when(differ).then((-(apart * 0.99).log10()).ceil()),
        pl.when(size > TOLERANCE * scale).then(1 - size.log10().floor()),
    )
    whole = is_whole(value) & is_whole(limit) & (size > 1)
    return pl.when(whole).then(0).otherwise(needed).cast(pl.Int32)


def fixed(value: pl.Expr, decimals: pl.Expr) -> pl.Expr:
    """The value with that many decimals, or as a float prints where that takes too many digits."""
    scaled = (value.abs() * pl.lit(10.0).pow(decimals)).round()
    digits = scaled.cast(pl.Int64, strict=False).cast(pl.String).str.zfill(decimals + 1)
    text = pl.concat_str(
        pl.when(value < 0, scaled > 0).then(pl.lit("-")).otherwise(pl.lit("")),
        digits.str.head(digits.str.len_bytes().cast(pl.Int32) - decimals),
        pl.when(decimals > 0).then("." + digits.str.tail(decimals)).otherwise(pl.lit("")),
    )
    return pl.when(scaled < 10.0**_EXACT_DIGITS).then(text).otherwise(value.cast(pl.String))


def whole_or_fixed(count: pl.Expr, decimals: pl.Expr) -> pl.Expr:
    """A count has decimals only where weights, or a formula, make it a fraction."""
    return fixed(count, decimals).str.replace(r"\.0+$", "")


def counted(count: pl.Expr, noun: str) -> pl.Expr:
    """Such as `1 row` and `12,000 rows`."""
    backwards = count.cast(pl.Int64).cast(pl.String).str.reverse()
    grouped = backwards.str.replace_all(r"(\d{3})", "${1},").str.strip_suffix(",").str.reverse()
    return grouped + " " + pl.when(count == 1).then(pl.lit(noun)).otherwise(pl.lit(plural(noun)))
