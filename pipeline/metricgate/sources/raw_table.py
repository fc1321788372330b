"""One dataset's own rows, before joins and SQL: its files brought to one set of types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby, pairwise

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.core.labels import is_text
from metricgate.sources.bundles import bundled, read_bundle
from metricgate.sources.cells import lists
from metricgate.sources.cells.conversion import Conversion, convert
from metricgate.sources.cells.numbers import Notation
from metricgate.sources.column_types import StoredColumn, declared_use, settle
from metricgate.sources.column_uses import ColumnUse, fold
from metricgate.sources.formats.readers import Columnar, Request
from metricgate.sources.pieces import FEW_ROWS, Piece, learn_notations
from metricgate.sources.position import reported, shares_before
from metricgate.sources.rows import POSITION_BITS, ROW

_ITEMS_AT_ONCE = 16_000_000


@dataclass(frozen=True)
class RawTable:
    label: str
    pieces: Sequence[Piece]
    options: ReadOptions
    types: Mapping[str, str]

    @cached_property
    def names(self) -> list[str]:
        """Any file's columns. One that is used must be in all of them."""
        names: list[str] = []
        for layout in dict.fromkeys(tuple(piece.names) for piece in self._unlike):
            known = set(map(fold, names))
            names += [name for name in dict.fromkeys(layout) if name and fold(name) not in known]
        return names

    @cached_property
    def _unlike(self) -> list[Piece]:
        """The first of each run of files whose columns and types are the same."""
        return [next(alike) for _, alike in groupby(self.pieces, lambda piece: piece.likeness)]

    @cached_property
    def _shares(self) -> list[float]:
        return shares_before([piece.reader for piece in self.pieces])

    @property
    def file_names(self) -> list[str]:
        return [piece.reader.label for piece in self.pieces]

    def conversion(self, need: ColumnUse) -> Conversion:
        column = StoredColumn(need.name, self.label, self.pieces, self._unlike)
        return Conversion(need, *settle(column, declared_use(need, self.types), self.options))

    def rows(self, conversions: Sequence[Conversion], batch_rows: int) -> Iterator[pl.DataFrame]:
        for piece in bundled(self.pieces):
            yield from self.read(piece, conversions, batch_rows)

    def read(
        self, piece: Piece, conversions: Sequence[Conversion], batch_rows: int
    ) -> Iterator[pl.DataFrame]:
        placed = [(each, piece.position(each.need.name)) for each in conversions]
        positions = sorted({n for _, n in placed})
        numeric = {n for each, n in placed if each.dtype.is_numeric() and is_text(piece.dtype(n))}
        if piece.bundle:
            if (whole := self._read_bundle(piece.bundle, placed, numeric)) is None:
                for member in piece.bundle:
                    yield from self.read(member, conversions, batch_rows)
                return
            shares = [self._shares[piece.index], self._shares[piece.bundle[-1].index + 1]]
            reader = Columnar(self.label, whole)
            yield from reported(whole.iter_slices(batch_rows), self.label, reader, *shares)
            return
        as_they_are = {n for each, n in placed if each.dtype != pl.Categorical}
        categorical = {n for n in positions if is_text(piece.dtype(n))} - as_they_are
        notations = learn_notations(piece, sorted(numeric), self.options)
        start = piece.span[0] if piece.span else 0
        commas = {n for n, notation in notations.items() if notation.decimal == ","}
        times = {n for each, n in placed if each.calendar}
        batch_rows = min(batch_rows, _most_rows(piece, placed))
        numbers = {n for n, notation in notations.items() if notation.decimal}
        numbers -= {n for each, n in placed if each.dtype != pl.Float64}
        request = Request(
            positions, batch_rows, categorical, commas=commas, numbers=numbers, times=times
        )
        shares = self._shares[piece.index : piece.index + 2]
        for cells in reported(piece.batches(request), self.label, piece.reader, *shares):

            def place(row: int, start: int = start) -> str:
                return piece.locate(start + row)

            first = (piece.index << POSITION_BITS) + start
            rows = pl.int_range(first, first + cells.height, dtype=pl.UInt64, eager=True)
            yield _converted(cells, placed, notations, place, rows.alias(ROW))
            start += cells.height
        sets = {n for each, n in placed if each.need.use in ("set", "score")}
        if piece.reader.may_lose_empty_rows and sets >= set(range(len(piece.reader.names))):
            raise DataError(
                f"{piece.reader.label}: its only columns are scores or sets, so a row without any"
                " cannot be told from a blank one. Add a column that each row fills, like an id."
            )

    def _read_bundle(
        self, bundle: Sequence[Piece], placed: Sequence[tuple[Conversion, int]], numeric: set[int]
    ) -> pl.DataFrame | None:
        if any(each.need.use == "numbers" for each, _ in placed):
            return None
        with suppress(DataError):  # the file that is at fault will say so, and where
            if found := read_bundle(bundle, sorted({n for _, n in placed}), numeric, self.options):
                cells, notation = found
                return _converted(cells, placed, dict.fromkeys(numeric, notation), str, cells[ROW])
        return None

    def split(self, count: int) -> list[list[Piece]]:
        """About `count` runs of pieces. Where files are few, those that allow it are cut up."""
        pieces: list[Piece] = []
        if count > 1 and len(self.pieces) < 2 * count:
            sizes = [piece.reader.count_rows() or 0 for piece in self.pieces]
            step = -(-sum(sizes) // count)
            for piece, size in zip(self.pieces, sizes, strict=True):
                starts = range(0, size, step) if size > step else ()
                pieces += [replace(piece, span=(start, step)) for start in starts] or [piece]
        pieces = pieces or list(self.pieces)
        count = min(count, len(pieces))
        ends = [len(pieces) * n // count for n in range(count + 1)]
        return [pieces[start:end] for start, end in pairwise(ends)]

    def locate(self, row: int) -> str:
        index, position = divmod(row, 1 << POSITION_BITS)
        piece = self.pieces[index]
        is_named = self.label != piece.reader.label
        return piece.locate(position) if is_named else piece.reader.place(position)


def _converted(
    cells: pl.DataFrame,
    placed: Sequence[tuple[Conversion, int]],
    notations: Mapping[int, Notation],
    place: Callable[[int], str],
    rows: pl.Series,
) -> pl.DataFrame:
    columns = (convert(cells[str(n)], c, notations.get(n, Notation()), place) for c, n in placed)
    return pl.DataFrame([*chain.from_iterable(columns), rows])


def _most_rows(piece: Piece, placed: Sequence[tuple[Conversion, int]]) -> int:
    """So many that their lists of numbers fit in memory. Text takes ten times the room."""
    items = sum(
        lists.longest(piece.first_cells(n)) * (10 if is_text(piece.dtype(n)) else 1)
        for each, n in placed
        if each.need.use == "numbers" or (piece.dtype(n).is_nested() and not each.dtype.is_nested())
    )
    return max(_ITEMS_AT_ONCE // max(items, 1), FEW_ROWS)
