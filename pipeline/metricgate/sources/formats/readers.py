"""What every format's reader offers, and the reader of formats that Polars scans with types."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from metricgate.sources.failures import reading
from metricgate.sources.formats.extensions import plain, unreadable_reason
from metricgate.sources.formats.fields import all_fields, name_of, reachable
from metricgate.sources.locations.file import File
from metricgate.sources.rows import stream

Joined = tuple[pl.DataFrame, list[int]]  # the rows of some files, and how many each has


@dataclass(frozen=True)
class Request:
    columns: Sequence[int]  # by position; a batch names them "0", "3", ...
    batch_rows: int
    categorical: Collection[int] = ()  # text that a reader may turn Categorical, if it is quicker
    span: tuple[int, int] | None = None  # first row and count, for a reader that can `count_rows`
    # Columns whose text has decimal commas. A cell that is a true number must be written so too.
    commas: Collection[int] = ()
    numbers: Collection[int] = ()  # text that a reader may give as Float64, where all is plain
    times: Collection[int] = ()  # columns in which a number is one of Excel's serial dates


class Reader:
    """One file's columns and rows. Text formats give String: trimmed, with empty cells as null."""

    label: str
    names: Sequence[str]
    file: File | None = None
    is_text = True
    may_have_totals = False
    may_lose_empty_rows = False  # rows of empty cells have been passed over, or cannot be seen
    presumes_point = True  # whether 1.234 is a fraction when no other cell tells
    unreadable: Mapping[int, str] = {}  # why each of these columns is refused, once it is used
    layout: Hashable = None  # of a small file. Those that share it can be read as one
    size = 0  # of a small file's content, in bytes

    @property
    def dtypes(self) -> Sequence[pl.DataType]:
        return [pl.String()] * len(self.names)

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        raise NotImplementedError

    def read_alike(self, readers: Sequence[Self], columns: Sequence[int]) -> Joined | None:
        """The rows of files with this one's layout. None if they have to be read one by one."""
        raise NotImplementedError

    def count_rows(self) -> int | None:
        """None where the rows can only be read from the start."""
        return None

    def place(self, position: int) -> str:
        return f"row {position + 1}"

    def rows_after_gaps(self) -> list[int]:
        """Their positions. In a file of one column, an empty line may be a row's empty cell."""
        return []


class Columnar(Reader):
    """Parquet, Arrow, a Delta table, a query's result or a frame."""

    hashed_rows = 65_536  # at a time, of all columns

    def __init__(self, label: str, rows: pl.LazyFrame | pl.DataFrame, form: str = "") -> None:
        self.label, self._rows, self._form = label, rows, form
        self.is_text = False
        with reading(label, form):
            schema = rows.collect_schema()
        fields = all_fields(schema)
        self._fields = tuple(fields[path] for path in reachable(fields))
        self.names = [name_of(each.path) for each in self._fields]
        self._dtypes = [each.dtype for each in self._fields]
        self.unreadable: dict[int, str] = {}
        for n, dtype in enumerate(self._dtypes):
            if not isinstance(dtype, pl.BaseExtension):
                continue
            if reason := unreadable_reason(dtype):
                self.unreadable[n] = reason
            empty = pl.LazyFrame(schema={"cells": dtype.ext_storage()})
            self._dtypes[n] = empty.select(plain(pl.first(), dtype)).collect_schema().dtypes()[0]

    @property
    def dtypes(self) -> Sequence[pl.DataType]:
        return self._dtypes

    @property
    def rows(self) -> pl.LazyFrame | pl.DataFrame:
        return self._rows

    def _column(self, n: int, request: Request) -> pl.Expr:
        cells, stored = self._fields[n].cells, self._fields[n].dtype
        if isinstance(stored, pl.BaseExtension):
            cells = plain(cells.ext.storage(), stored)
        return (cells.cast(pl.Categorical) if n in request.categorical else cells).alias(str(n))

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        scan = self.rows.lazy().slice(*request.span) if request.span else self.rows.lazy()
        columns = [self._column(n, request) for n in request.columns]
        with reading(self.label, self._form):
            yield from stream(scan.select(columns), request.batch_rows)

    def count_rows(self) -> int:
        with reading(self.label, self._form):
            return int(self.rows.lazy().select(pl.len()).collect().item())
