"""CSV and TSV. Polars reads each block, and a slower parser any block that is no plain grid."""

import csv
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.formats.dialect import find_dialect, parser_of
from metricgate.sources.formats.grid import Grid, find_grid
from metricgate.sources.formats.layout import is_data, may_be_header, trimmed, unpadded
from metricgate.sources.formats.readers import Joined, Reader, Request
from metricgate.sources.formats.text import Text, count_of

_NO_COLUMNS = Request([], 1)
_MAY_BE_NUMBER = re.compile(r"[-+]?(?:[\d.,][-+\d.,e]*|nan|inf|infinity)", re.IGNORECASE)

Lines = Sequence[int] | pl.Series  # the line on which each row starts


class _Block(NamedTuple):
    cells: pl.DataFrame  # the wanted columns, and perhaps more
    lines: Lines
    is_trimmed: bool
    has_na: bool  # whether any cell may be R's NA


class _Way(NamedTuple):
    columns: Sequence[int]
    numbers: Collection[int] = ()
    has_commas: bool = False


class Delimited(Reader):
    may_have_totals = True

    def __init__(self, text: Text, options: ReadOptions, hints: Collection[str]) -> None:
        self.label, self.text = text.file.label, text
        head = next(text.blocks(quoted=True), b"").decode()
        self._dialect = find_dialect(self.label, head, options, hints)
        self.separator, self.names = self._dialect.separator, self._dialect.names
        self.presumes_point = self.separator == ","
        if text.size and len(self.names) > 1:
            self.layout, self.size = self._dialect, text.size

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        return (_wanted(block, request) for block in self._blocks(request))

    def read_alike(self, readers: Sequence[Self], columns: Sequence[int]) -> Joined | None:
        bodies = [b"".join(each._bodies()).rstrip(b"\r\n") for each in readers]
        block, request = b"".join(body + b"\n" for body in bodies if body), Request(columns, 1)
        if not block or not (grid := find_grid(block, self.separator, len(self.names))):
            return None
        ends = list(accumulate((count_of(b"\n", b) + bool(b) for b in bodies), initial=0))
        rows = grid.lines.searchsorted(ends)
        [parsed] = copy(self)._parse([block], 0, request)
        # One file's quote may be closed by the next, and some rows may have been passed over.
        if (grid.lines[rows] != ends).any() or parsed.cells.height != rows[-1]:
            return None
        return _wanted(parsed, request), (rows[1:] - rows[:-1]).tolist()

    def place(self, position: int) -> str:
        starts, lines = self._lines
        block = bisect_right(starts, position) - 1
        return f"line {lines[block][position - starts[block]]}"

    def rows_after_gaps(self) -> list[int]:
        if len(self.names) > 1:
            return []
        above = pl.Series([self._dialect.lines_above])
        blocks = (pl.Series(lines, dtype=pl.Int64) for _, lines, *_ in self._blocks())
        return (pl.concat([above, *blocks]).diff().slice(1) > 1).arg_true().to_list()

    @cached_property
    def _lines(self) -> tuple[list[int], list[Lines]]:
        """Each block's first position, and the lines of its rows. It takes a pass of its own."""
        starts, lines = [0], []
        with suppress(DataError):  # the rows to place came before it
            for _, numbers, *_ in self._blocks():
                starts.append(starts[-1] + len(numbers))
                lines.append(numbers)
        return starts, lines

    def _blocks(self, request: Request = _NO_COLUMNS) -> Iterator[_Block]:
        return self._parse(self._bodies(), self._dialect.lines_above + 1, request)

    def _bodies(self) -> Iterator[bytes]:
        """The blocks without the header, each with a line break at its end."""
        skipped = self._dialect.lines_above
        for block in self.text.blocks(quoted=True):
            if skipped:
                block, skipped = b"".join(block.split(b"\n", skipped)[skipped:]), 0
            if b"\\" in block and b'"' in block:
                block = _without_backslashes(block, self.separator)
            if block:
                yield block if block.endswith(b"\n") else block + b"\n"

    def _parse(self, bodies: Iterable[bytes], line: int, request: Request) -> Iterator[_Block]:
        may_repeat = self._dialect.may_repeat_header
        ways = self._ways(request)
        for block in bodies:
            if has_na := self._dialect.quotes_all_text and b"NA" in block:
                block = block.replace(b'"NA"', b'"NA\0"')  # no file has this byte
            lines: Lines
            grid = find_grid(block, self.separator, len(self.names))
            is_trimmed = not (b'"' in block or self._may_have_padding(block))
            if grid and (cells := self._parse_grid(block, grid, ways, is_trimmed)) is not None:
                count = int(grid.lines[-1])
                is_even = count == cells.height
                lines = range(line, line + count) if is_even else pl.Series(grid.lines[:-1] + line)
            else:
                cells, lines = self._parse_irregular(block, line)
                count = block.count(b"\n")
            line += count
            is_whole = cells.width == len(self.names) and set(cells.dtypes) == {pl.String()}
            kept = is_data(cells, self.names, self.label, may_repeat) if is_whole else None
            if kept is not None and not kept.all():
                cells, lines = cells.filter(kept), pl.Series(lines).filter(kept)
                empty = rb'(?m)^(?:[" ]*%s)+[" ]*\r*$' % re.escape(self.separator.encode())
                if len(self.names) == 1:  # an empty cell in quotes, or a blank line above a row
                    empty = rb'(?m)^""\r*$|^\r*\n(?=[^\r\n])'
                self.may_lose_empty_rows |= bool(re.search(empty, block))
            yield _Block(cells, lines, is_trimmed, has_na)

    def _may_have_padding(self, block: bytes) -> bool:
        spaces = {b" ", b"\t"} - {self.separator.encode()}
        has_returns = b"\r" in block and b"\r\r" in block
        return has_returns or not block.isascii() or any(space in block for space in spaces)

    @cached_property
    def _leading(self) -> int:
        """The column that shows which rows may be empty, or the header again."""
        return next(n for n, name in enumerate(self.names) if name)

    def _ways(self, request: Request) -> list[_Way]:
        """To read a grid, the quickest first."""
        columns = sorted({self._leading, *request.columns})
        commas = set(request.numbers).intersection(request.commas)
        ways = []
        if request.numbers and not any(map(_MAY_BE_NUMBER.fullmatch, self.names)):
            ways.append(_Way(sorted(request.columns), commas or request.numbers, bool(commas)))
        ways += [_Way(columns)] * (len(columns) < len(self.names))
        return [*ways, _Way(range(len(self.names)))]

    def _parse_grid(
        self, block: bytes, grid: Grid, ways: list[_Way], is_trimmed: bool
    ) -> pl.DataFrame | None:
        """A way that does not serve is taken from the list, since blocks tend to be alike."""
        while True:
            cells = self._read(block, grid, way := ways[0])
            if cells is not None and not (is_trimmed or way.numbers):
                cells = cells.with_columns(unpadded(pl.col(str(self._leading))))
            if len(ways) == 1 or (cells is not None and self._are_all_data(cells, way)):
                return cells
            del ways[0]

    def _read(self, block: bytes, grid: Grid, way: _Way) -> pl.DataFrame | None:
        if way.has_commas and (self.separator == "," or b"." in block):  # Polars takes both marks
            return None
        width = way.columns[-1] + 1
        try:
            cells = pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                quote_char='"' if grid.is_quoted else None,
                schema={
                    str(n): pl.Float64 if n in way.numbers else pl.String for n in range(width)
                },
                columns=way.columns,
                decimal_comma=way.has_commas,
                truncate_ragged_lines=True,
                extra_columns="ignore",
                missing_columns="insert",
            )
        except pl.exceptions.PolarsError:
            return None
        return cells if cells.height == len(grid.lines) - 1 else None

    def _are_all_data(self, cells: pl.DataFrame, way: _Way) -> bool:
        """Whether some of the columns are enough to show it."""
        if way.numbers:  # a row with a number is neither empty nor the header
            has_number = pl.any_horizontal(pl.selectors.float().is_not_null())
            return bool(cells.select(has_number.all()).item())
        leading = cells[str(self._leading)]
        if self._dialect.may_repeat_header and may_be_header(leading, self.names).any():
            return False
        if not leading.has_nulls():
            return True
        texts = unpadded(pl.selectors.string())
        is_filled = cells.with_columns(texts).select(pl.any_horizontal(pl.all().is_not_null()))
        is_name = leading.str.to_lowercase() == self.names[self._leading].lower()
        return bool(is_filled.to_series().all() and not is_name.any())

    def _parse_irregular(self, block: bytes, first_line: int) -> tuple[pl.DataFrame, Lines]:
        width = len(self.names)
        least = max(n for n, name in enumerate(self.names) if name) + 1
        parser = parser_of(block.decode(), self.separator, strict=True)
        rows, lines = [], []
        line = first_line
        try:
            for row in parser:
                if len(row) == width or (len(row) >= least and not "".join(row[width:]).strip()):
                    rows.append(row if len(row) == width else (row + [""] * width)[:width])
                    lines.append(line)
                elif "".join(row).strip(" \t\x1a"):
                    raise DataError(self._ragged(line, len(row)))
                line = first_line + parser.line_num
        except csv.Error as error:
            raise DataError(
                f"{self.label}: line {line} has a quote that is not closed, or a stray quote or"
                " line break. The file may be cut off."
            ) from error
        columns = zip(*rows, strict=True) if rows else [()] * width
        cells = pl.DataFrame({str(n): pl.Series(c, dtype=pl.String) for n, c in enumerate(columns)})
        return trimmed(cells), pl.Series(lines, dtype=pl.Int64)

    def _ragged(self, line: int, cells: int) -> str:
        if cells > len(self.names):
            advice = f"Put a cell that holds {self.separator!r} in double quotes."
        elif self.separator == " ":
            advice = "Between spaces an empty cell cannot be seen. Save the table as CSV."
        else:
            advice = "The file may be cut off, or have a note below its table."
        return (
            f"{self.label}: line {line} has {cells} cell{'s' * (cells != 1)}, but the header has"
            f" {len(self.names)}. {advice}"
        )


def _wanted(block: _Block, request: Request) -> pl.DataFrame:
    cells = pl.DataFrame([block.cells.get_column(str(n)) for n in request.columns])
    if not block.is_trimmed:
        cells = trimmed(cells, () if block.has_na else map(str, request.categorical))
    if block.has_na:
        cells = cells.with_columns(_without_bare_na(pl.selectors.string()).name.keep())
    return cells


def _without_bare_na(cells: pl.Expr) -> pl.Expr:
    return pl.when(cells != "NA").then(cells.str.replace_all("\0", "", literal=True))


def _without_backslashes(block: bytes, separator: str) -> bytes:
    r"""Spark writes a quote inside a cell as \". In other files the backslash is a plain letter.

    The block is Spark's if its quotes pair up only in that reading.
    """
    mark = re.escape(separator.encode())
    cell = rb'(?: *+"(?:[^"]|"")*+" *+|[^"\n%b][^\n%b]*+|)' % (mark, mark)
    if b'\\"' not in block or re.fullmatch(rb"(?:%b(?:%b|\r*+\n|\Z))*+" % (cell, mark), block):
        return block
    return re.sub(rb'\\(["\\])', lambda hit: b'""' if hit[1] == b'"' else hit[1], block)
