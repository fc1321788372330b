"""CSV and TSV. Polars reads each block, and a slower parser any block that is not regular."""

import csv
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.formats.dialect import find_dialect, parser_of
from metricgate.sources.formats.layout import is_data, trim
from metricgate.sources.formats.readers import Reader, Request
from metricgate.sources.formats.text import Text

_BLANK_LINE = re.compile(rb"^\r*\n", re.MULTILINE)

Lines = Sequence[int] | pl.Series  # the line on which each row starts


class Delimited(Reader):
    may_have_totals = True

    def __init__(self, text: Text, options: ReadOptions, hints: Collection[str]) -> None:
        self.label, self.text = text.file.label, text
        head = next(text.blocks(quoted=True), b"").decode()
        self._dialect = find_dialect(self.label, head, options, hints)
        self.separator, self.names = self._dialect.separator, self._dialect.names
        self.presumes_point = self.separator == ","

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        for cells, _, is_trimmed, has_na in self._blocks():
            wanted = [pl.col(str(n)) for n in request.columns]
            wanted = wanted if is_trimmed else list(map(trim, wanted))
            yield cells.select(map(_without_bare_na, wanted) if has_na else wanted)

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

    def _blocks(self) -> Iterator[tuple[pl.DataFrame, Lines, bool, bool]]:
        """Cells, their lines, whether they are trimmed, and whether any may be R's NA."""
        skipped, may_repeat = self._dialect.lines_above, self._dialect.may_repeat_header
        line = skipped + 1
        for number, block in enumerate(self.text.blocks(quoted=True)):
            if number == 0:
                block = b"".join(block.split(b"\n", skipped)[skipped:])
            if not block:
                continue
            has_quotes = b'"' in block
            if has_quotes and b"\\" in block:
                block = _without_backslashes(block, self.separator)
            if has_na := self._dialect.quotes_all_text and b"NA" in block:
                block = block.replace(b'"NA"', b'"NA\0"')  # no file has this byte
            lines: Lines
            if (cells := self._parse_regular(block, has_quotes)) is not None:
                lines = range(line, line + cells.height)
                line += cells.height
            else:
                cells, lines = self._parse_irregular(block, line)
                line += block.count(b"\n")
            kept = is_data(cells, self.names, self.label, may_repeat)
            if kept is not None and not kept.all():
                cells, lines = cells.filter(kept), pl.Series(lines).filter(kept)
                empty = rb'(?m)^(?:[" ]*%s)+[" ]*\r*$' % re.escape(self.separator.encode())
                if len(self.names) == 1:  # an empty cell in quotes, or a blank line above a row
                    empty = rb'(?m)^""\r*$|^\r*\n(?=[^\r\n])'
                self.may_lose_empty_rows |= bool(re.search(empty, block))
            yield cells, lines, not (has_quotes or self._may_have_padding(block)), has_na

    def _may_have_padding(self, block: bytes) -> bool:
        spaces = {b" ", b"\t"} - {self.separator.encode()}
        has_returns = b"\r" in block and b"\r\r" in block
        return has_returns or not block.isascii() or any(space in block for space in spaces)

    def _parse_regular(self, block: bytes, has_quotes: bool) -> pl.DataFrame | None:
        """The cells, if every row is one line and has the header's width."""
        width = len(self.names)
        if has_quotes and self.separator != " " and f'{self.separator} "'.encode() in block:
            return None
        # Reading all columns is what makes Polars refuse a long row. It pads a short one.
        schema = {str(n): pl.String for n in range(width)}
        try:
            cells = pl.read_csv(block, has_header=False, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        # Polars lets a stray quote swallow lines, so cells of several lines are left to the other.
        if has_quotes and (
            _count(block, '"') % 2
            or _count(block, "\n") + (block[-1:] != b"\n") != cells.height
            or cells.to_series(0).str.starts_with(' "').any()
        ):
            return None
        if not cells.to_series(width - 1).has_nulls():
            return cells
        separators = _count(block, self.separator)
        if has_quotes:
            inside = pl.all().str.count_matches(self.separator, literal=True).sum()
            separators -= sum(cells.select(inside).row(0))
        lacking = cells.height * (width - 1) - separators
        if lacking:
            lacking -= len(_BLANK_LINE.findall(block)) * (width - 1)
        return None if lacking else cells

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
        return cells.select(trim(pl.all()).name.keep()), pl.Series(lines, dtype=pl.Int64)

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


def _count(block: bytes, character: str) -> int:
    import numpy as np  # several times as fast as bytes.count

    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))
