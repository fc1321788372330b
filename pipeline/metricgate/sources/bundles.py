"""Small files that are laid out alike, read as one. Each call to Polars costs as much as thousands
of rows. Whatever is unusual in one of them has them all read one by one."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.cells.numbers import Notation, declared_notation, shared_notation
from metricgate.sources.formats.readers import Joined
from metricgate.sources.pieces import Piece
from metricgate.sources.rows import POSITION_BITS, ROW

_MOST_FILES, _MOST_BYTES = 256, 1 << 23


def bundled(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The same rows, in the same order, in fewer pieces."""
    for _, alike in groupby(pieces, lambda piece: piece.likeness):
        bundles: list[list[Piece]] = []
        room = 0
        for piece in alike:
            if not bundles or room < piece.reader.size or len(bundles[-1]) == _MOST_FILES:
                bundles.append([])
                room = _MOST_BYTES
            bundles[-1].append(piece)
            room -= piece.reader.size
        yield from (replace(own[0], bundle=own) if len(own) > 1 else own[0] for own in bundles)


def read_cells(bundle: Sequence[Piece], positions: Sequence[int]) -> Joined | None:
    first, found = bundle[0], None
    if any(first.dtype(n).is_nested() or first.dtype(n) == pl.Binary for n in positions):
        return None
    own = [n for n in positions if n < len(first.reader.names)]
    with suppress(DataError):  # the file that is at fault will say so, and where
        found = first.reader.read_alike([each.reader for each in bundle], own or [0])
    if not found:
        return None
    cells, heights = found
    for n in set(positions).difference(own):
        values = pl.Series(str(n), [each.partitions[first.names[n]] for each in bundle], pl.String)
        cells = cells.with_columns(values.gather(_files(heights)))
    return cells, heights


def read_bundle(
    bundle: Sequence[Piece], positions: Sequence[int], numeric: Collection[int], read: ReadOptions
) -> tuple[pl.DataFrame, Notation] | None:
    """The cells with ROW, and the notation that each file would be found to have."""
    if not (found := read_cells(bundle, positions)):
        return None
    cells, heights = found
    files, declared = _files(heights), declared_notation(read.decimal, read.thousands)
    texts = [cells[str(n)].cast(pl.String) for n in numeric]
    if not (notation := shared_notation(texts, files, declared, bundle[0].reader.presumes_point)):
        return None
    starts = pl.Series([each.index << POSITION_BITS for each in bundle])
    shifts = starts - pl.Series([0, *heights[:-1]]).cum_sum()
    rows = shifts.gather(files) + pl.int_range(cells.height, eager=True)
    return cells.with_columns(rows.cast(pl.UInt64).alias(ROW)), notation


def _files(heights: list[int]) -> pl.Series:
    """Which of a bundle's files each row is from."""
    return pl.Series(np.repeat(np.arange(len(heights)), heights))
