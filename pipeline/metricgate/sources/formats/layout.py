"""Finding the table in what a person saved: its header, and the rows that are data."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from metricgate.core.errors import DataError
from metricgate.sources.column_uses import fold

HEADER_WITHIN_ROWS = 200


class Header(NamedTuple):
    named: int  # how many of the config's columns it has
    rows: int  # how many rows from there on have its width
    position: int


def find_header(rows: Sequence[Sequence[str]], hints: Collection[str]) -> Header:
    """The first row with most of the wanted names, or else the first that looks like a table's."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
    if not widths:
        return Header(0, 0, 0)
    width = max(widths, key=lambda width: (widths[width], width))
    regular = [n for n, row in enumerate(rows) if len(row) == width and filled[n]]
    fullest = max(filled[n] for n in regular)
    enough = max(min(2, fullest), min(fullest - 1, 0.75 * fullest))
    first = next(n for n in regular if filled[n] >= enough)
    named = [len({fold(cell) for cell in row}.intersection(hints)) for row in rows]
    index = first if named[first] == max(named) == 0 else named.index(max(named))
    if named[index] == named[first] == 1:  # a title may well be one column's name
        index = first
    like_it = sum(len(row) == len(rows[index]) > 1 for row in rows[index:])
    return Header(named[index], like_it, index)


def trim(cells: pl.Expr) -> pl.Expr:
    """Also composes accents, which macOS may save apart from their letters."""
    trimmed = cells.str.strip_chars().str.normalize("NFC")
    return pl.when(trimmed != "").then(trimmed)


def is_data(cells: pl.DataFrame, names: Sequence[str], label: str) -> pl.Series | None:
    """Which rows are neither empty nor the header again. None if all are."""
    named = {n: name.lower() for n, name in enumerate(names) if name}
    leading = cells.to_series(min(named))
    spellings = {spell(names[n]) for n in named for spell in (str, str.lower, str.upper, str.title)}
    may_be_header = leading.is_in(spellings)
    if not leading.has_nulls() and not may_be_header.any():
        return None
    is_empty = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    words = [pl.nth(n).str.strip_chars().str.to_lowercase() for n in named]
    is_header = pl.all_horizontal(map(pl.Expr.eq_missing, words, named.values()))
    is_shuffled = pl.concat_list(words).list.sort() == sorted(named.values())
    if cells.filter(may_be_header).select((is_shuffled & ~is_header).any()).item():
        raise DataError(
            f"{label}: its header comes again with the columns in another order, as when two"
            " exports are joined. Keep them as two files in one folder."
        )
    return cells.select(~(is_empty | is_header)).to_series()
