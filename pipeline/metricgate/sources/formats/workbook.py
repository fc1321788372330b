"""Excel and OpenDocument workbooks. Cells are read as text, so that none is lost to a type."""

import io
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any

import polars as pl

from metricgate.core.errors import DataError, did_you_mean
from metricgate.core.job import ReadOptions
from metricgate.core.wording import listed, quote
from metricgate.sources.column_uses import fold
from metricgate.sources.failures import reading
from metricgate.sources.formats.given_names import check_count
from metricgate.sources.formats.headers import (
    HEADER_WITHIN_ROWS,
    Header,
    check_header,
    check_not_late,
    could_be_a_row,
    find_header,
    starts_with_header,
    table_start,
)
from metricgate.sources.formats.layout import is_data, trim
from metricgate.sources.formats.readers import Reader, Request
from metricgate.sources.formats.sheet_xml import Range, SheetXml

_CELLS_AT_ONCE = 1 << 20
_DAYS_TO_1904 = 1462
_LATE_ROWS = 2_000  # within which a header that is too far down is noticed


class Workbook(Reader):
    may_have_totals = may_lose_empty_rows = True

    def __init__(
        self, label: str, content: bytes, options: ReadOptions, hints: Collection[str]
    ) -> None:
        self.label = label
        with reading(label, "a workbook"):
            chosen = self._choose(content, options, hints)
            self.sheet, header, names = chosen.name, chosen.header.position, chosen.names
            if options.columns:
                header, names = chosen.named_as(options.columns, label)
            else:
                if not chosen.header.named:
                    check_not_late(label, chosen.texts(_LATE_ROWS), hints)
                check_header(label, names, chosen.top[header + 1 :])
            has_header = header >= 0 and fold(names[-1]) in map(fold, chosen.top[header])
            may_repeat = has_header and not could_be_a_row(names, chosen.top[header + 1 :])
            # No job can use a column without a name, so a note beside the table makes no row.
            columns = [n for n, name in enumerate(names, chosen.left) if name]
            self.names = [name for name in names if name]
            cells = chosen.cells(columns)
            uncached = chosen.xml.uncached_formulas(below=header)
            self._is_from_1904 = chosen.xml.counts_from_1904
        self.unreadable = {
            n: f"its formula in row {uncached[column] + 1} was saved without a result. Open the"
            " workbook in a spreadsheet program and save it, or write values in place of formulas"
            for n, column in enumerate(columns)
            if column in uncached
        }
        self._rows = pl.int_range(header + 1, cells.height, eager=True)
        # A row that only a merged cell reaches stays empty, and a header over two rows is one.
        filled = _fill(cells, columns, chosen.merged)
        for version in (cells, filled):
            texts = version[self._rows].select(pl.all().struct.field("text").name.keep())
            if (kept := is_data(texts, self.names, label, may_repeat)) is not None:
                self._rows = self._rows.filter(kept)
        self._cells = filled[self._rows]

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        yield self._cells.select(self._text(n, request).alias(str(n)) for n in request.columns)

    def _text(self, n: int, request: Request) -> pl.Expr:
        text, is_number = (pl.nth(n).struct.field(name) for name in ("text", "is_number"))
        number = text.str.replace(".", ",", literal=True) if n in request.commas else text
        if self._is_from_1904 and n in request.times:
            serial = text.cast(pl.Float64, strict=False) + _DAYS_TO_1904
            number = pl.when(serial < 100_000).then(serial.cast(pl.String)).otherwise(text)
        return pl.when(is_number).then(number).otherwise(text)

    def place(self, position: int) -> str:
        return f"row {self._rows[position] + 1}"

    def _choose(self, content: bytes, options: ReadOptions, hints: Collection[str]) -> "_Sheet":
        from python_calamine import CalamineError, CalamineWorkbook

        sheet = options.sheet
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(
                f"{self.label}: there is no sheet {quote(sheet)}."
                f"{did_you_mean(sheet, book.sheet_names)} It has {listed(book.sheet_names)}."
            )
        best, named = None, {}
        for name in book.sheet_names if sheet is None else [sheet]:
            xml = SheetXml(content, name)
            advice = (
                f"{self.label}: the sheet {quote(name)} spans too many cells. Delete the stray cell"
                " far from its table, to which Ctrl+End leads, or choose another sheet with"
                " read: {sheet: ...}."
            )
            if xml.is_vast_and_empty():  # calamine would take 32 bytes for each empty cell
                raise DataError(advice)
            try:
                candidate = _Sheet(book, xml, name, hints)
            except CalamineError as error:
                raise DataError(advice) if "Cell limit" in str(error) else error from None
            if any(candidate.names):
                named[name] = candidate.header.named
                if best is None or candidate.header[:2] > best.header[:2]:
                    best = candidate
        if best is None:
            raise DataError(f"{self.label}: it is empty in its first {HEADER_WITHIN_ROWS} rows.")
        if options.columns and len(named) > 1:
            raise DataError(
                f"{self.label}: without a header, nothing shows which sheet is meant. Choose one,"
                f" as in read: {{sheet: {quote(best.name)}}}."
            )
        rivals = [name for name in named if named[name] == best.header.named > 0]
        if len(rivals) > 1:
            raise DataError(
                f"{self.label}: the sheets {listed([quote(name) for name in rivals])} all have the"
                f" columns. Choose one, as in read: {{sheet: {quote(rivals[0])}}}."
            )
        return best


class _Sheet:
    """Calamine gives its rows from the sheet's first, and its columns from the first in use."""

    def __init__(self, book: Any, xml: SheetXml, name: str, hints: Collection[str]) -> None:
        self.name, self.xml = name, xml
        self._sheet = book.get_sheet_by_name(name, load_merged_cells=not xml.is_open_document)
        self.left: int = (self._sheet.start or (0, 0))[1]
        self.merged: list[Range] = (
            xml.merged_ranges() if xml.is_open_document else self._sheet.merged_cell_ranges
        )
        rows = self.top = self.texts(HEADER_WITHIN_ROWS)
        for (first, column), (last, _) in self.merged:  # a header may be two rows high
            if first < len(rows) and 0 <= (n := column - self.left) < len(rows[first]):
                for row in rows[first + 1 : last + 1]:
                    row[n] = rows[first][n]
        self.header: Header = find_header(rows, hints)
        self.names: list[str] = rows[self.header.position]

    def texts(self, most_rows: int) -> list[list[str]]:
        top = list(islice(self._sheet.iter_rows(), most_rows))
        texts = _cells([cell for row in top for cell in row]).struct.field("text").fill_null("")
        return texts.reshape((len(top), -1)).to_list() if len(texts) else [[]]

    def named_as(self, given: Sequence[str], label: str) -> tuple[int, list[str]]:
        """The row above the data, and a name or none for each of the sheet's columns."""
        rows = self.top[(start := table_start(self.top, len(given))) :]
        used = [n for n, column in enumerate(zip(*rows, strict=True)) if any(column)]
        span = slice(used[0], used[-1] + 1)
        check_count(label, span.stop - span.start, given)
        has_header = starts_with_header(label, [row[span] for row in rows], given)
        return start - 1 + has_header, [""] * span.start + list(given)

    def cells(self, columns: Sequence[int]) -> pl.DataFrame:
        rows, parts = self._sheet.iter_rows(), []
        while part := list(islice(rows, 1 + _CELLS_AT_ONCE // self._sheet.width)):
            values = {str(n): list(map(itemgetter(n - self.left), part)) for n in columns}
            parts.append(pl.DataFrame({name: _cells(each) for name, each in values.items()}))
        return pl.concat(parts, rechunk=True)


def _cells(values: list[Any]) -> pl.Series:
    """Each cell's `text`, and whether it `is_number`."""
    text, kind = pl.col("text"), pl.col("kind")
    cells = {"text": map(str, values), "kind": map(attrgetter("__name__"), map(type, values))}
    written = (
        pl.when(kind == "float")
        .then(text.str.strip_suffix(".0"))
        .when(kind == "bool")
        .then(text.str.to_lowercase())
        .otherwise(trim(text))
    )
    frame = pl.DataFrame(
        {name: pl.Series(list(each), dtype=pl.String) for name, each in cells.items()}
    )
    # Python writes 0.00001 as 1e-05, which a label or a key would show.
    short = frame.filter(kind == "float", text.str.contains(r"^-?\d(?:\.\d{1,4})?e-0|e\+[12]\d$"))
    if plain := {each: f"{Decimal(each):f}" for each in short["text"].unique()}:
        written = pl.when(kind == "float").then(written.replace(plain)).otherwise(written)
    return frame.select(text=written, is_number=kind.is_in(["float", "int"])).to_struct()


def _fill(cells: pl.DataFrame, columns: Sequence[int], merged: Sequence[Range]) -> pl.DataFrame:
    """Each merged cell's value in the empty cells of its range."""
    if not merged:
        return cells
    top, left, bottom, right = map(pl.col, corners := ["top", "left", "bottom", "right"])
    # A heading across the table is no row of data in which truth and prediction agree.
    is_alone = cells.select(pl.sum_horizontal(pl.all().struct.field("text").is_not_null()) < 2)
    ranges = (
        pl.DataFrame([(*first, *last) for first, last in merged], corners, orient="row")
        .filter(top < cells.height, left.is_in(columns))
        .with_columns(
            right=pl.when(pl.lit(is_alone.to_series()).gather(top)).then(left).otherwise(right),
            source=left.replace_strict(columns, range(len(columns)), return_dtype=pl.Int64)
            * cells.height
            + top,
        )
    )
    everything = pl.concat(cells.get_columns())
    rows, filled = pl.int_range(cells.height, eager=True).to_frame("row"), []
    for column in columns:
        starts = ranges.filter(left <= column, right >= column).sort(top)
        above = rows.join_asof(starts, left_on="row", right_on="top")
        sources = above.select(pl.when(pl.col("row") <= bottom).then("source")).to_series()
        own = cells[str(column)]
        is_kept = own.struct.field("text").is_not_null() | sources.is_null()
        filled.append(own.zip_with(is_kept, everything.gather(sources)))
    return pl.DataFrame(filled)
