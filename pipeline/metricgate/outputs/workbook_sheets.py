"""Draws sheets as an Excel file, in which no text can act as a formula, a link or a number."""

import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl
from xlsxwriter import Workbook  # type: ignore[import-untyped]
from xlsxwriter.exceptions import FileCreateError  # type: ignore[import-untyped]

from metricgate.outputs.workbook_rows import (
    DECIMALS,
    INK,
    LINK,
    MOST_DIGITS,
    NO_TONE,
    RIGHT,
    TONES,
    Body,
    body_of,
    fitted,
    with_bodies,
)

MOST_ROWS = 1_048_000  # Excel's 1,048,576, less room for a sheet's heading
_LONGEST_NAME = 31
_LINE_POINTS, _MOST_POINTS = 15, 409
_NARROWEST_SHEET, _WIDEST_COLUMN, _WIDEST_PROSE = 110, 40, 68


class Sheet(NamedTuple):
    """A heading above one table, whose headers are the names of the columns."""

    name: str  # any text: it is made legal and unique
    title: str
    lines: Sequence[str]
    rows: pl.DataFrame
    status: str | None = None  # colours the heading and the tab
    prose: str = "Finding"  # the column that may be wide
    most_rows: int = MOST_ROWS
    rest: str = ""  # where to find the rows that are left out
    is_table: bool = True  # whether to filter it makes sense


def draw(sheets: Sequence[Sheet], properties: Mapping[str, str]) -> bytes:
    """LINK holds positions in `sheets`."""
    names, file = _names([each.name for each in sheets]), io.BytesIO()
    with TemporaryDirectory(prefix="metricgate-") as scratch:
        book = Workbook(file, {"constant_memory": True, "tmpdir": scratch})
        book.set_properties({"title": fitted(sheets[0].title)[:255]})
        for key, text in properties.items():
            book.set_custom_property(key, text)
        style = cache(
            lambda **look: book.add_format({"font_color": INK, "valign": "vcenter", **look})
        )
        pages = zip(map(book.add_worksheet, names), sheets, strict=True)
        bodies = [_draw(page, sheet, names, style) for page, sheet in pages]
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError
    return with_bodies(file, bodies)


def _names(wishes: Sequence[str]) -> list[str]:
    names, taken = [], {"HISTORY"}  # which Excel keeps for itself
    for wish in wishes:
        plain = re.sub(r"(?:_(?=x[\da-fA-F]{4}_)|[^\w.,()<>=%+-])+", " ", wish).strip() or "Rule"
        for number in range(1, len(wishes) + 2):
            end = f" ({number})" * (number > 1)
            units = plain.encode("utf-16-le")[: 2 * (_LONGEST_NAME - len(end))]
            name = units.decode("utf-16-le", "ignore").rstrip() + end
            if name.lower().upper() not in taken:
                break
        taken.add(name.lower().upper())
        names.append(name)
    return names


def _draw(page: Any, sheet: Sheet, names: Sequence[str], style: Callable[..., Any]) -> Body:
    """All but the table's rows, which are put in later."""
    rows, lines = sheet.rows.head(sheet.most_rows), list(sheet.lines)
    if left_out := sheet.rows.height - rows.height:
        lines.append(
            f"The last {left_out:,} of {sheet.rows.height:,} rows are left out. {sheet.rest}"
        )
    headers = [name for name in rows.columns if not name.startswith("_")]
    widths = [_width(rows, name, sheet.prose) for name in headers]
    spare = max(_NARROWEST_SHEET - sum(widths), 0)
    if sheet.prose in headers:
        widths[headers.index(sheet.prose)] += spare
    else:
        widths = [width + spare // len(widths) for width in widths]
    for at, width in enumerate(widths):
        page.set_column(at, at, width)
    top, last = _heading(page, sheet, lines, widths, style), len(headers) - 1
    page.set_row(top, 20)
    for at, name in enumerate(headers):
        look = dict(RIGHT) if rows[name].dtype.is_numeric() else {}
        look |= {"bold": True, "font_color": "white", "bg_color": INK}
        page.write_string(top, at, name, style(**look))
    # Not every program fits a row's height to its text.
    texts = (pair for pair in zip(headers, widths, strict=True) if rows[pair[0]].dtype == pl.String)
    needed = pl.max_horizontal(1, *((_length(name) / (width - 1)).ceil() for name, width in texts))
    rows = rows.with_columns(_height=(needed * _LINE_POINTS + 3).clip(upper_bound=_MOST_POINTS))
    for row, to in enumerate(rows.get_column(LINK, default=()), top + 1):
        if to is not None:
            page.write_url(row, headers.index("Rule"), f"internal:'{names[to]}'!A1")
    if rows.height:  # so that the sheet states its true size
        page.write_blank(top + rows.height, last, None, style())

    if sheet.is_table and rows.height > 1:
        page.autofilter(top, 0, top + rows.height, last)
    page.freeze_panes(top + 1, 0)
    page.ignore_errors({"number_stored_as_text": "A:Z"})
    page.hide_gridlines(2)
    page.set_landscape()
    page.set_paper(9)  # A4
    page.fit_to_pages(1, 0)
    page.repeat_rows(top)
    page.set_margins(left=0.5, right=0.5, top=0.6, bottom=0.7)
    page.set_footer("&L&8&F: &A&R&8Page &P of &N")
    return body_of(rows, headers, top + 2, style)


def _heading(
    page: Any, sheet: Sheet, lines: Sequence[str], widths: Sequence[int], style: Callable[..., Any]
) -> int:
    """Gives the row for the table's headers. Excel fits no height to merged cells, so we do."""
    tone, tint = TONES.get(sheet.status or "", (INK, NO_TONE[1]))
    if sheet.status in TONES:
        page.set_tab_color(tone)
    band = {"bg_color": tint, "text_wrap": True, "indent": 1}
    band |= {"align": "left", "quote_prefix": True}
    for row, line in enumerate([sheet.title, *lines]):
        size, text = 11 if row else 16, fitted(line)
        look = style(**band) if row else style(**band, bold=True, font_size=size, font_color=tone)
        count = math.ceil(len(text) * size / 11 / sum(widths))
        page.set_row(row, min(count, 6) * size * 1.35 + (3 if row else 10))
        page.merge_range(row, 0, row, len(widths) - 1, "", look)
        page.write_string(row, 0, text, look)
    page.set_row(len(lines) + 1, 8)
    page.write_blank(len(lines) + 1, 0, None, style())  # or the row would not be written
    return len(lines) + 2


def _length(name: str) -> pl.Expr:
    """An East Asian letter has three bytes, and is two digits wide."""
    return (pl.col(name).str.len_chars() + pl.col(name).str.len_bytes()) / 2


def _width(rows: pl.DataFrame, name: str, prose: str) -> int:
    """In digits, with room for a filter's button. A number that does not fit would show as ###."""
    cells = pl.col(name)
    if rows[name].dtype.is_numeric():
        digits = cells.cast(pl.Float64).abs().clip(1, 10.0**MOST_DIGITS).log10().floor() + 1
        decimals = pl.col(DECIMALS).clip(0, MOST_DIGITS) if rows[name].dtype.is_float() else 0
        size = digits * 4 / 3 + decimals + 2
    else:
        size = _length(name)
    if f"_{name}" in rows:
        size = pl.when(cells.is_finite()).then(size).otherwise(_length(f"_{name}") + 1)
    longest = rows.select(size.max()).item() or 0
    most = _WIDEST_PROSE if name == prose else _WIDEST_COLUMN
    return min(math.ceil(max(longest + 3, len(name) + 4)), most)
