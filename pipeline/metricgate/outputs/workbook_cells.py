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

from metricgate.outputs.text import printable
from metricgate.system import progress

MOST_ROWS = 1_048_000  # Excel's 1,048,576, less room for a sheet's heading
# Columns that are not shown. `_X` says what stands in the column X where that is null.
DECIMALS, LINK = "_decimals", "_link"  # of the row's fractions; the sheet that its Rule leads to

_LONGEST_TEXT = 16_000  # Excel holds 32,767 UTF-16 units, and a character may take two
_LONGEST_NAME = 31
_MOST_DIGITS = 15
_ROWS_AT_ONCE = 5_000
_LINE_POINTS, _MOST_POINTS = 15, 409
_NARROWEST_SHEET, _WIDEST_COLUMN, _WIDEST_PROSE = 110, 40, 68
_INK, _MUTED, _RULE, _LINKED = "#1C2430", "#5A6575", "#DFE3E9", "#005F96"
_TONES = {
    "fail": ("#B42318", "#FDECEA"),
    "warn": ("#8A5300", "#FFF6E0"),
    "waived": ("#3B4A9E", "#EEF0FB"),
    "pass": ("#00695C", "#E8F5F1"),
    "error": ("#6B2D90", "#F6EFFA"),
}
# To the right of a number, and of its header, where a filter has its button.
_GAP = "_0_0_."
_RIGHT: dict[str, Any] = {"align": "right", "num_format": f"@{_GAP}"}
_NO_TONE = _MUTED, "#F5F6F8"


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
    meter = progress.Meter("rows", sum(min(each.rows.height, each.most_rows) for each in sheets))
    with TemporaryDirectory(prefix="metricgate-") as scratch:
        book = Workbook(file, {"constant_memory": True, "tmpdir": scratch})
        book.set_properties({"title": _fitted(sheets[0].title)[:255]})
        for key, text in properties.items():
            book.set_custom_property(key, text)
        style = cache(
            lambda **look: book.add_format({"font_color": _INK, "valign": "vcenter", **look})
        )
        for name, sheet in zip(names, sheets, strict=True):
            _draw(book.add_worksheet(name), sheet, names, style, meter)
        progress.report("compressing")
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError
    return file.getvalue()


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


def _fitted(text: str) -> str:
    shown = text if text.isprintable() else printable(text)
    if len(shown) <= _LONGEST_TEXT:
        return shown
    return f"{shown[:_LONGEST_TEXT]}… ({len(text):,} characters in all)"


def _draw(
    page: Any, sheet: Sheet, names: Sequence[str], style: Callable[..., Any], meter: progress.Meter
) -> None:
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
        look = dict(_RIGHT) if rows[name].dtype.is_numeric() else {}
        look |= {"bold": True, "font_color": "white", "bg_color": _INK}
        page.write_string(top, at, name, style(**look))
    # Not every program fits a row's height to its text.
    texts = (pair for pair in zip(headers, widths, strict=True) if rows[pair[0]].dtype == pl.String)
    needed = pl.max_horizontal(1, *((_length(name) / (width - 1)).ceil() for name, width in texts))
    rows = rows.with_columns(_height=(needed * _LINE_POINTS + 3).clip(upper_bound=_MOST_POINTS))
    _cells(page, top + 1, rows, headers, names, style, meter)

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


def _heading(
    page: Any, sheet: Sheet, lines: Sequence[str], widths: Sequence[int], style: Callable[..., Any]
) -> int:
    """Gives the row for the table's headers. Excel fits no height to merged cells, so we do."""
    tone, tint = _TONES.get(sheet.status or "", (_INK, _NO_TONE[1]))
    if sheet.status in _TONES:
        page.set_tab_color(tone)
    band = {"bg_color": tint, "text_wrap": True, "indent": 1}
    band |= {"align": "left", "quote_prefix": True}
    for row, line in enumerate([sheet.title, *lines]):
        size, text = 11 if row else 16, _fitted(line)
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
        digits = cells.cast(pl.Float64).abs().clip(1, 10.0**_MOST_DIGITS).log10().floor() + 1
        decimals = pl.col(DECIMALS).clip(0, _MOST_DIGITS) if rows[name].dtype.is_float() else 0
        size = digits * 4 / 3 + decimals + 2
    else:
        size = _length(name)
    if f"_{name}" in rows:
        size = pl.when(cells.is_finite()).then(size).otherwise(_length(f"_{name}") + 1)
    longest = rows.select(size.max()).item() or 0
    most = _WIDEST_PROSE if name == prose else _WIDEST_COLUMN
    return min(math.ceil(max(longest + 3, len(name) + 4)), most)


def _cells(
    page: Any,
    top: int,
    rows: pl.DataFrame,
    headers: Sequence[str],
    names: Sequence[str],
    style: Callable[..., Any],
    meter: progress.Meter,
) -> None:
    """XlsxWriter takes a cell at a time. Its calls for rows and tables would guess at formulas."""
    ruled = {"bottom": 1, "bottom_color": _RULE}
    text = {**ruled, "quote_prefix": True, "text_wrap": True}
    sign = style(**text, align="center")
    plain, said = style(**text), style(**ruled, **_RIGHT, font_color=_MUTED, italic=True)

    @cache
    def figure(decimals: int) -> Any:
        form = f"#,##0.{'0' * decimals}".rstrip(".") if decimals <= _MOST_DIGITS else "0.00E+00"
        return style(**ruled, num_format=form + _GAP)

    @cache
    def toned(status: str) -> Any:
        tone, tint = _TONES.get(status, _NO_TONE)
        return style(**ruled, bold=True, font_color=tone, bg_color=tint)

    for chunk in rows.iter_slices(_ROWS_AT_ONCE):
        for row, cells in enumerate(chunk.iter_rows(named=True), top):
            page.set_row(row, cells["_height"])
            for at, name in enumerate(headers):
                value = cells[name]
                if name == "Status":
                    page.write_string(row, at, value, toned(value))
                elif name == "Rule" and value and (to := cells.get(LINK)) is not None:
                    look = style(**text, font_color=_LINKED, underline=1)
                    page.write_url(row, at, f"internal:'{names[to]}'!A1", look)
                    page.write_string(row, at, _fitted(value), look)
                elif type(value) is str:
                    page.write_string(row, at, _fitted(value), sign if name == "Needs" else plain)
                elif type(value) is int:
                    page.write_number(row, at, value, figure(0))
                elif value is None and not cells.get(f"_{name}"):
                    page.write_blank(row, at, None, plain)
                elif value is None or not math.isfinite(value):
                    word = {math.inf: "infinite", -math.inf: "-infinite"}.get(value, "undefined")
                    page.write_string(row, at, word if value else cells[f"_{name}"], said)
                else:
                    decimals = cells[DECIMALS] if abs(value) < 10**_MOST_DIGITS else 99
                    page.write_number(row, at, value, figure(decimals))
        top += chunk.height
        meter.add(chunk.height)
