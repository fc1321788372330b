"""The rows of what a person saved that are data, and their cells without padding."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.labels import distinct

_MANY_ROWS = 10_000


def trim(cells: pl.Expr) -> pl.Expr:
    """Also composes accents, which macOS may save apart from their letters."""
    may_be_apart = cells.str.contains(r"[^\x00-\u02ff]")  # composing is slow
    composed = pl.when(may_be_apart).then(cells).str.normalize("NFC").fill_null(cells)
    return unpadded(composed)


def unpadded(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().replace("", None)


_TRIMMED = trim(pl.selectors.string()).name.keep()


def trimmed(cells: pl.DataFrame, labels: Iterable[str] = ()) -> pl.DataFrame:
    """Each text column. `labels` may turn Categorical: a look at their few values is quicker."""
    for name in labels if cells.height >= _MANY_ROWS else ():
        coded = cells[name].cast(pl.Categorical)
        values = distinct(coded).cast(pl.String).to_frame()
        if values.select(_TRIMMED).equals(values):
            cells = cells.with_columns(coded)
    return cells.with_columns(_TRIMMED)


def may_be_header(leading: pl.Series, names: Sequence[str]) -> pl.Series:
    """By the cells of the first column that has a name."""
    return leading.is_in(_spellings(tuple(names)))


@lru_cache(maxsize=4)
def _spellings(names: tuple[str, ...]) -> pl.Series:
    ways = (str, str.lower, str.upper, str.title)
    return pl.Series(list({way(n) for n in names if n for way in ways}), dtype=pl.String).implode()


def is_data(
    cells: pl.DataFrame, names: Sequence[str], label: str, may_repeat: bool
) -> pl.Series | None:
    """Which rows are neither empty nor, if it may repeat, the header again. None if all are."""
    named = {n: name.lower() for n, name in enumerate(names) if name}
    leading = cells.to_series(min(named))
    suspects = may_be_header(leading, names if may_repeat else [])
    if not leading.has_nulls() and not suspects.any():
        return None
    is_empty = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    words = [pl.nth(n).str.strip_chars().str.to_lowercase() for n in named]
    is_header = pl.all_horizontal(map(pl.Expr.eq_missing, words, named.values())) & may_repeat
    is_shuffled = pl.concat_list(words).list.sort() == sorted(named.values())
    if cells.filter(suspects).select((is_shuffled & ~is_header).any()).item():
        raise DataError(
            f"{label}: its header comes again with the columns in another order, as when two"
            " exports are joined. Keep them as two files in one folder."
        )
    return cells.select(~(is_empty | is_header)).to_series()
