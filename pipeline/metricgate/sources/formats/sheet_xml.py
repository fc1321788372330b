"""What calamine does not tell of a workbook, and its XML does."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cached_property
from xml.etree import ElementTree

import polars as pl

Range = tuple[tuple[int, int], tuple[int, int]]  # the first and last row and column, from 0

_FORMULA = re.compile(
    rb"<(?:\w+:)?c\s([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[\w:]+>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_MOST_EMPTY_CELLS = 20_000_000
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


class SheetXml:
    """Of an xlsx, xlsm or ods file. The binary formats have none, and so nothing to tell."""

    def __init__(self, content: bytes, sheet: str) -> None:
        self._sheet = sheet
        is_zip = content.startswith(b"PK")
        self._archive = zipfile.ZipFile(io.BytesIO(content)) if is_zip else None
        self._book = self._part("xl/workbook.xml")
        self._open_document = self._part("content.xml")

    @property
    def is_open_document(self) -> bool:
        return bool(self._open_document)

    @property
    def counts_from_1904(self) -> bool:
        return bool(re.search(rb'date1904="(?:1|true)"', self._book))

    def is_vast_and_empty(self) -> bool:
        """Whether a few filled cells lie so far apart that the space between would fill memory."""
        stated = re.search(rb'dimension ref="[^"]*?([A-Z]+)(\d+)"', self._worksheet(4096))
        if not stated or (span := _span([(stated[1], stated[2])])) <= _MOST_EMPTY_CELLS:
            return False
        if len(xml := self._worksheet(span)) == span:
            return False
        filled = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', xml)  # the rest only have a style
        return bool(filled) and _span(filled) > max(_MOST_EMPTY_CELLS, len(xml))

    def merged_ranges(self) -> list[Range]:
        """Only those of an OpenDocument sheet."""
        return [
            ((row, column), (row + rows - 1, column + columns - 1))
            for row, column, cell in self._open_cells
            if (rows := _count(cell, "rows-spanned")) * (columns := _count(cell, "columns-spanned"))
            > 1
        ]

    def uncached_formulas(self, below: int) -> dict[int, int]:
        """For each column, the first row under `below` whose formula was saved with no result."""
        if self._open_document:
            return {
                column: row
                for row, column, cell in reversed(self._open_cells)
                if row > below and cell.get(f"{_TABLE}formula") and not _has_value(cell)
            }
        xml = self._worksheet()
        if not re.search(rb"[<:]f[ >/]", xml):
            return {}
        formulas = pl.DataFrame(_FORMULA.findall(xml), ["tag", "value"], orient="row")
        tag, value = pl.col("tag").cast(pl.String), pl.col("value").cast(pl.String)
        is_uncached = (value == "") & ~tag.str.contains(r"""\bt=["']str""")
        if re.search(rb'fullCalcOnLoad="(?:1|true)"', self._book):
            # XlsxWriter, and so pandas, saves 0 for every result, and asks Excel to work them out.
            is_uncached |= value.is_in(["", "0"]).all().over("letters")
        firsts = (
            formulas.with_columns(
                letters=tag.str.extract(r"""\br=["']([A-Z]+)"""),
                row=tag.str.extract(r"""\br=["'][A-Z]+(\d+)""").cast(pl.Int64) - 1,
            )
            .filter(pl.col("row") > below)
            .filter(is_uncached)
            .group_by("letters")
            .agg(pl.col("row").min())
        )
        return {_column_number(letters): row for letters, row in firsts.rows()}

    def _part(self, name: str, size: int = -1) -> bytes:
        if self._archive is None or name not in self._archive.namelist():
            return b""
        with self._archive.open(name) as part:
            return part.read(size)

    def _worksheet(self, size: int = -1) -> bytes:
        if not self._book:
            return b""
        sheets = ElementTree.fromstring(self._book).iterfind(".//{*}sheet")
        sheet = next(each for each in sheets if each.get("name") == self._sheet)
        key = next(value for name, value in sheet.items() if name.endswith("}id"))
        links = ElementTree.fromstring(self._part("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        return self._part(target[1:] if target.startswith("/") else f"xl/{target}", size)

    @cached_property
    def _open_cells(self) -> list[tuple[int, int, ElementTree.Element]]:
        """The cells of an OpenDocument sheet that are merged or hold a formula."""
        if not re.search(rb"-spanned=|:formula=", self._open_document):
            return []
        tables = ElementTree.fromstring(self._open_document).iter(f"{_TABLE}table")
        table = next(each for each in tables if each.get(f"{_TABLE}name") == self._sheet)
        return [
            (first + again, column, cell)
            for first, row in _numbered(table.iter(f"{_TABLE}table-row"), "rows-repeated")
            for column, cell in _numbered(iter(row), "columns-repeated")
            if any(name.endswith(("-spanned", "}formula")) for name in cell.attrib)
            for again in range(_count(row, "rows-repeated"))
        ]


def _numbered(
    elements: Iterator[ElementTree.Element], repeats: str
) -> Iterator[tuple[int, ElementTree.Element]]:
    number = 0
    for element in elements:
        yield number, element
        number += _count(element, repeats)


def _count(element: ElementTree.Element, what: str) -> int:
    return max(1, int(element.get(f"{_TABLE}number-{what}", 1)))  # pandas writes spans of 0


def _has_value(cell: ElementTree.Element) -> bool:
    return len(cell) > 0 or any(
        name.startswith(_OFFICE) and name.endswith("value") for name in cell.attrib
    )


def _span(places: list[tuple[bytes, bytes]]) -> int:
    """How many cells there are from A1 to the last of these columns and rows."""
    letters, rows = zip(*places, strict=True)
    return (max(_column_number(each.decode()) for each in set(letters)) + 1) * max(map(int, rows))


def _column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - 64) for place, letter in enumerate(letters[::-1])) - 1
