"""Batches of rows, and the columns that they carry beside the user's own."""

from collections.abc import Iterable, Iterator

import polars as pl

ROW = "__row"
POSITION_BITS = 40
KEY_ROWS = 500_000  # in a batch of a few columns, such as a join's keys

_UNPARSED = "__unparsed:"


def unparsed_column(column: str) -> str:
    """The name of the column that holds the text of the cells that `column` could not take."""
    return _UNPARSED + column


def unparsed_columns(names: Iterable[str]) -> dict[str, str]:
    """Among a batch's columns, each one with unparsed text, by the column that it speaks of."""
    return {name.removeprefix(_UNPARSED): name for name in names if name.startswith(_UNPARSED)}


def checksum(rows: pl.Series) -> int:
    """Of some values of ROW. Those of several batches add up, modulo 2**64, in any order.

    It is stored, so it cannot be Polars' hash, which may change with a release.
    """
    mixed = rows.to_numpy() + 1
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        mixed *= factor
        mixed ^= mixed >> 31
    return int(mixed.sum())


def stream(scan: pl.LazyFrame, batch_rows: int) -> Iterator[pl.DataFrame]:
    """A query's rows, in order and in bounded memory. Polars marks this call as unstable."""
    yield from scan.collect_batches(chunk_size=batch_rows)


def stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One frame of several, of which only some may have unparsed text."""
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal")


def resize(frames: Iterable[pl.DataFrame], batch_rows: int) -> Iterator[pl.DataFrame]:
    """The same rows in batches of at most `batch_rows`, with small ones gathered."""
    waiting: list[pl.DataFrame] = []
    height = 0
    for frame in frames:
        for piece in frame.iter_slices(batch_rows):
            if height + piece.height > batch_rows:
                yield stack(waiting)
                waiting, height = [], 0
            waiting.append(piece)
            height += piece.height
            if 4 * height > 3 * batch_rows:
                yield stack(waiting)
                waiting, height = [], 0
    if waiting:
        yield stack(waiting)
