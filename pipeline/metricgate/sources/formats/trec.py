"""TREC's run and judgment files: no header, no quotes, and any spaces or tabs between cells."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import polars as pl

from metricgate.core.errors import DataError
from metricgate.sources.formats.readers import Reader, Request
from metricgate.sources.formats.text import Text


class Layout(NamedTuple):
    written: str  # a line's cells
    columns: dict[str, int]  # the place of each in a line
    may_have_more: bool  # trec_eval passes over what follows a run's tag
    usual_line: bytes  # a pattern that no table with a header fits


LAYOUTS = {
    "trec_run": Layout(
        "query Q0 item rank score tag",
        {"query": 0, "item": 2, "score": 4, "rank": 3, "tag": 5},
        True,
        rb"\S+[ \t]+Q0[ \t]+\S+[ \t]+\d+[ \t]+[-+.\deE]+[ \t]+\S.*",
    ),
    "trec_qrels": Layout(
        "query iteration item grade",
        {"query": 0, "item": 2, "grade": 3},
        False,
        rb"[^\s,;]+[ \t]+Q?0[ \t]+\S+[ \t]+-?\d+",
    ),
}
_TELLING_LINES = 20
_AS_SPACES = bytes.maketrans(b"\t\r", b"  ")


def recognised(head: bytes) -> str | None:
    """The layout that a file's first lines all have, for a first config to suggest."""
    lines = [line.strip() for line in head.splitlines()[:_TELLING_LINES]]
    rows = [line for line in lines if line and not line.startswith(b"#")]
    for name, layout in LAYOUTS.items():
        if rows and all(re.fullmatch(layout.usual_line, row) for row in rows):
            return name
    return None


class Trec(Reader):
    def __init__(self, text: Text, form: str) -> None:
        self.label, self._text, self._form = text.file.label, text, form
        self._layout = LAYOUTS[form]
        self._width = len(self._layout.written.split())
        self.names = list(self._layout.columns)

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        places = list(self._layout.columns.values())
        for cells, _ in self._blocks():
            yield cells.select(pl.nth(places[n]).alias(str(n)) for n in request.columns)

    def place(self, position: int) -> str:
        return f"line {self._lines[position]}"

    @cached_property
    def _lines(self) -> pl.Series:
        lines = []
        with suppress(DataError):  # the rows to place came before it
            for _, numbers in self._blocks():
                lines.append(pl.Series(numbers, dtype=pl.Int64))
        return pl.concat(lines)

    def _blocks(self) -> Iterator[tuple[pl.DataFrame, range | pl.Series]]:
        line = 1
        for block in self._text.blocks():
            if (cells := self._parse_regular(block)) is not None:
                yield cells, range(line, line + cells.height)
                line += cells.height
            else:
                yield self._parse_irregular(block, line)
                line += block.count(b"\n")

    def _parse_regular(self, block: bytes) -> pl.DataFrame | None:
        """The cells, if each line is a row with no more than its cells."""
        if b"\t" in block:
            block = block.translate(_AS_SPACES)
        for tidy in (bytes, _single_spaced):
            with suppress(pl.exceptions.PolarsError):
                cells = pl.read_csv(
                    tidy(block),
                    has_header=False,
                    separator=" ",
                    quote_char=None,
                    schema={str(n): pl.String for n in range(self._width)},
                )
                if not any(each.has_nulls() for each in cells):
                    has_notes = b"#" in block and cells.to_series().str.starts_with("#").any()
                    return None if has_notes else cells
        return None

    def _parse_irregular(self, block: bytes, first_line: int) -> tuple[pl.DataFrame, pl.Series]:
        lines = pl.Series([_single_spaced(block.translate(_AS_SPACES)).decode()]).str.split("\n")[0]
        is_row = (lines != "") & ~lines.str.contains("^[#\x1a]")
        rows, numbers = lines.filter(is_row).str.split(" "), is_row.arg_true() + first_line
        counts = rows.list.len()
        is_bad = counts < self._width if self._layout.may_have_more else counts != self._width
        if is_bad.any():
            n = is_bad.arg_true()[0]
            raise DataError(
                f"{self.label}: line {numbers[n]} has {counts[n]} cell{'s' * (counts[n] != 1)}, but"
                f" {self._form} has {self._width}: {self._layout.written}."
            )
        return pl.DataFrame({str(n): rows.list.get(n) for n in range(self._width)}), numbers


def _single_spaced(block: bytes) -> bytes:
    """With one space between cells, and none at a line's ends."""
    import numpy as np

    codes = np.frombuffer(b"\n%b" % block, np.uint8)
    codes = codes[1:][(codes[1:] != ord(" ")) | (codes[:-1] > ord(" "))]
    return bytes(codes.data).replace(b" \n", b"\n").removesuffix(b" ")
