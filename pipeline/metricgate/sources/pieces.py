"""One file of a dataset, with the columns that its folders give it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from metricgate.core.errors import DataError, did_you_mean
from metricgate.core.job import ReadOptions
from metricgate.core.labels import is_text
from metricgate.core.wording import listed, quote
from metricgate.sources.cells.numbers import Notation, declared_notation, learn_notation
from metricgate.sources.column_uses import find
from metricgate.sources.formats.readers import Reader, Request

FEW_ROWS, _SAMPLE_ROWS = 256, 20_000


@dataclass(frozen=True)
class Piece:
    """A file, or a range of its rows."""

    index: int
    reader: Reader
    partitions: Mapping[str, str | None]
    span: tuple[int, int] | None = None
    bundle: Sequence["Piece"] = ()  # for `RawTable.read`: it and the small files that it stands for

    @cached_property
    def names(self) -> list[str]:
        own = list(self.reader.names)
        return own + [name for name in self.partitions if not find(name, own)]

    @cached_property
    def likeness(self) -> Hashable:
        """Pieces that share it have the same columns and types, and can be read as one."""
        if self.span or not self.reader.layout:
            return self.index, self.span
        return self.reader.layout, *self.partitions

    def position(self, name: str) -> int:
        match find(name, self.names):
            case [position]:
                return position
            case []:
                raise DataError(no_column(self.reader.label, name, self.names))
        raise DataError(f"{self.reader.label}: several columns are named {quote(name)}.")

    def dtype(self, position: int) -> pl.DataType:
        return self.reader.dtypes[position] if position < len(self.reader.names) else pl.String()

    def is_untyped(self, position: int) -> bool:
        return position >= len(self.reader.names) or (
            self.reader.is_text and is_text(self.dtype(position))
        )

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        own = [n for n in request.columns if n < len(self.reader.names)]
        constants = {
            str(n): pl.lit(self.partitions[self.names[n]], pl.String)
            for n in request.columns
            if n not in own
        }
        coded, numbers = ({*own} & {*each} for each in (request.categorical, request.numbers))
        request = replace(request, columns=own or [0], categorical=coded, numbers=numbers)
        for batch in self.reader.batches(replace(request, span=self.span)):
            yield batch.with_columns(**constants) if constants else batch

    def texts(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        """From the file's start, so that what is learnt from them is the same for every range."""
        for batch in replace(self, span=None).batches(Request(positions, _SAMPLE_ROWS)):
            yield batch.select(pl.col(str(n)).cast(pl.String) for n in positions)

    def first_cells(self, position: int) -> pl.Series:
        """Some of a column's first cells that are filled in."""
        # Asked for all rows, a reader of Parquet would decode far ahead.
        spans = [(0, FEW_ROWS), None] if self.reader.count_rows() else [None]
        request = Request([position], FEW_ROWS)
        batches = (each for span in spans for each in replace(self, span=span).batches(request))
        found = (batch[str(position)].drop_nulls() for batch in batches)
        return next(filter(len, found), pl.Series(dtype=pl.String))

    def locate(self, position: int) -> str:
        return f"{self.reader.label} {self.reader.place(position)}"


def learn_notations(
    piece: Piece, positions: list[int], options: ReadOptions
) -> dict[int, Notation]:
    """Each column's marks: as declared, as its cells show, or as the file's other columns do."""
    if not positions:
        return {}
    declared = declared_notation(options.decimal, options.thousands)
    learnt = dict.fromkeys(positions, declared)
    for batch in piece.texts(positions):
        for n in positions:
            learnt[n] = learn_notation(batch[str(n)], learnt[n])
        if piece.reader.presumes_point or any(each.decimal for each in learnt.values()):
            break
    marks = {each.decimal for each in learnt.values() if each.decimal}
    shared = marks.pop() if len(marks) == 1 else "." if piece.reader.presumes_point else None
    groups = {each.decimal: each.thousands for each in learnt.values() if each.thousands}
    return {
        n: Notation(each.decimal or shared, each.thousands or groups.get(each.decimal or shared))
        for n, each in learnt.items()
    }


def no_column(label: str, name: str, names: Sequence[str]) -> str:
    known = listed([quote(other) for other in names if other], 20)
    return f"{label}: there is no column {quote(name)}.{did_you_mean(name, names)} It has {known}."
