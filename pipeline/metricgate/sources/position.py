"""How far the reading of a dataset has come, for a terminal to show."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import IO
from weakref import WeakValueDictionary

import polars as pl

from metricgate.sources.formats.readers import Reader
from metricgate.system import progress

# By path, the bytes as they are stored, under any compression, of each file's latest pass.
streams: WeakValueDictionary[str, IO[bytes]] = WeakValueDictionary()


def shares_before(readers: Sequence[Reader]) -> list[float]:
    """Where each of a dataset's files starts, and the last ends. Each counts by its size."""
    ends = [0, *accumulate(each.file.size if each.file else 1 for each in readers)]
    return [end / ends[-1] for end in ends]


def reported(
    batches: Iterator[pl.DataFrame], label: str, reader: Reader, start: float, end: float
) -> Iterator[pl.DataFrame]:
    """The batches of a file that lies between these shares of its dataset."""
    rows, count_rows = 0, cache(reader.count_rows)
    for batch in batches:
        rows += batch.height
        if progress.is_shown():
            own = rows / total if (total := count_rows()) else _share_of_bytes(reader)
            if end - start == 1:
                progress.report(f"reading {label}", own, rows)
            else:
                progress.report(f"reading {label}", start + (own or 0) * (end - start))
        yield batch


def _share_of_bytes(reader: Reader) -> float | None:
    if reader.file and (stream := streams.get(reader.file.path)) and not stream.closed:
        with suppress(io.UnsupportedOperation):  # of a download
            return min(stream.tell() / reader.file.size, 1.0)
    return None
