"""Tables of millions of values, kept as the parts that they were made in and never copied whole."""

from collections.abc import Iterable, Iterator

import polars as pl

_FEW_ROWS = 1_000


def chunks_of(frame: pl.DataFrame, most: int) -> Iterator[pl.DataFrame]:
    """Its rows, at most so many at a time. A part that lies within a chunk needs no copy."""
    start = 0
    for length in frame.to_series().chunk_lengths() if frame.height > most else [frame.height]:
        yield from (part.rechunk() for part in frame.slice(start, length).iter_slices(most))
        start += length


def stacked_sparingly(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One frame of parts of one schema. A column that several parts have alike is held once.

    Texts take most of a value's memory, and each model repeats those of the first.
    """
    seen: dict[tuple[str, int, str], pl.Series] = {}

    def once(column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            return column
        key = column.name, len(column), str([*column.head(1).to_list(), *column.tail(1).to_list()])
        if key not in seen or not seen[key].equals(column):
            seen[key] = column
        return seen[key]

    frames = [
        pl.DataFrame(map(once, part.rechunk())) if len(part) >= _FEW_ROWS else part
        for part in parts
    ]
    return pl.concat(frames, rechunk=sum(map(len, frames)) < _FEW_ROWS * len(frames))
