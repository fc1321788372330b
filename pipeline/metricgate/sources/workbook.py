"""Excel and OpenDocument workbooks. Cells are read as text, so that none is lost to a type."""

from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from metricgate.errors import DataError, did_you_mean
from metricgate.sources.failures import reading
from metricgate.sources.layout import HEADER_WITHIN_ROWS, find_header, is_data, trim
from metricgate.sources.readers import Reader, Request
from metricgate.wording import listed, quote


class Workbook(Reader):
    may_have_totals = True

    def __init__(
        self, label: str, content: bytes, sheet: str | None, hints: Collection[str]
    ) -> None:
        self.label, self._content = label, content
        with reading(label, "a workbook"):
            book = _open(content)
            self.sheet, header = self._choose(book, sheet, hints)
            cells = _cells(book, self.sheet)
        self.names = [cell or "" for cell in cells.row(header)]
        cells = cells.slice(header + 1)
        self._rows = pl.int_range(header + 2, header + 2 + cells.height, eager=True)
        if (kept := is_data(cells, self.names)) is not None:
            cells, self._rows = cells.filter(kept), self._rows.filter(kept)
        self._cells = cells

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        cells = self._cells.select(str(n) for n in request.columns)
        if commas := [n for n in request.columns if n in request.commas]:
            # Read as flags, numbers give true or false, and text gives nothing.
            flags = _load(_open(self._content), self.sheet, "boolean")[self._rows - 1]
            cells = cells.with_columns(
                pl.when(flags.to_series(n).is_null())
                .then(str(n))
                .otherwise(pl.col(str(n)).str.replace(".", ",", literal=True))
                for n in commas
            )
        yield cells

    def place(self, position: int) -> str:
        return f"row {self._rows[position]}"

    def _choose(self, book: Any, sheet: str | None, hints: Collection[str]) -> tuple[str, int]:
        """The sheet that has the table, and the index of its header."""
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(
                f"{self.label}: there is no sheet {quote(sheet)}."
                f"{did_you_mean(sheet, book.sheet_names)} It has {listed(book.sheet_names)}."
            )
        headers = {}
        for name in book.sheet_names if sheet is None else [sheet]:
            top = _load(book, name, "string", HEADER_WITHIN_ROWS).fill_null("").rows()
            if any(cell.strip() for row in top for cell in row):
                headers[name] = find_header(top, hints)
        if not headers:
            raise DataError(f"{self.label}: it is empty.")
        best = max(headers, key=lambda name: headers[name][:2])
        rivals = [name for name in headers if headers[name].named == headers[best].named > 0]
        if len(rivals) > 1:
            raise DataError(
                f"{self.label}: the sheets {listed([quote(name) for name in rivals])} all have the"
                f" columns. Choose one, as in read: {{sheet: {quote(rivals[0])}}}."
            )
        return best, headers[best].position


def _open(content: bytes) -> Any:
    import fastexcel

    return fastexcel.read_excel(content)


def _load(book: Any, sheet: str, dtype: str, rows: int | None = None) -> pl.DataFrame:
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)
    return pl.DataFrame(loaded) if loaded.width else pl.DataFrame()


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    columns = {}
    texts, numbers = _load(book, sheet, "string"), _load(book, sheet, "float")
    for n, (text, number) in enumerate(zip(texts, numbers, strict=True)):
        # fastexcel's text for a number is rounded to nine decimals.
        is_rounded = text.cast(pl.Float64, strict=False) != number
        exact = pl.when(is_rounded).then(number.cast(pl.String)).otherwise(text)
        columns[str(n)] = trim(exact.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
    return pl.select(cells.alias(name) for name, cells in columns.items())
