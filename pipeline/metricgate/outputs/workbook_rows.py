"""A sheet's rows as Excel's XML, a column at a time. XlsxWriter takes a call for each cell."""

import io
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
from xlsxwriter.utility import xl_col_to_name  # type: ignore[import-untyped]

from metricgate.outputs.text import UNPRINTABLE, printable
from metricgate.system import progress

# Columns that are not shown. `_X` says what stands in the column X where that is null.
DECIMALS, LINK = "_decimals", "_link"  # of the row's fractions; the sheet that its Rule leads to

MOST_DIGITS = 15
INK, _MUTED, _RULE, _LINKED = "#1C2430", "#5A6575", "#DFE3E9", "#005F96"
TONES = {
    "fail": ("#B42318", "#FDECEA"),
    "warn": ("#8A5300", "#FFF6E0"),
    "waived": ("#3B4A9E", "#EEF0FB"),
    "pass": ("#00695C", "#E8F5F1"),
    "error": ("#6B2D90", "#F6EFFA"),
}
NO_TONE = _MUTED, "#F5F6F8"
# To the right of a number, and of its header, where a filter has its button.
_GAP = "_0_0_."
RIGHT: dict[str, Any] = {"align": "right", "num_format": f"@{_GAP}"}

_LONGEST_TEXT = 16_000  # Excel holds 32,767 UTF-16 units, and a character may take two
_ROWS_AT_ONCE = 20_000
_ROW = pl.col("_row")
_TEXT = {"quote_prefix": True, "text_wrap": True}


class Body(NamedTuple):
    rows: pl.DataFrame
    first: int  # the number of the first, as Excel counts
    xml: pl.Expr  # of a row


def fitted(text: str) -> str:
    shown = printable(text)
    if len(shown) <= _LONGEST_TEXT:
        return shown
    return f"{shown[:_LONGEST_TEXT]}… ({len(text):,} characters in all)"


def body_of(
    rows: pl.DataFrame, headers: Sequence[str], first: int, style: Callable[..., Any]
) -> Body:
    """Call it before the book is closed, which then lists the styles that are numbered here."""

    def numbered(**look: Any) -> int:
        return int(style(bottom=1, bottom_color=_RULE, **look)._get_xf_index())

    cells = [
        pl.concat_str(pl.lit(f'<c r="{xl_col_to_name(at)}'), _ROW, pl.lit('" s="'), rest)
        for at, rest in enumerate(_cell(rows, name, numbered) for name in headers)
    ]
    start = pl.format('<row r="{}" ht="{}" customHeight="1">', _ROW, "_height")
    rows = rows.with_columns(
        *(_all_fitted(rows[name]) for name in headers if rows[name].dtype == pl.String),
        _row=pl.int_range(first, first + pl.len()).cast(pl.String),
    )
    return Body(rows, first, pl.concat_str(start, *cells, pl.lit("</row>")))


def _all_fitted(texts: pl.Series) -> pl.Series:
    is_odd = texts.str.contains(UNPRINTABLE) | (texts.str.len_chars() > _LONGEST_TEXT)
    odd = texts.filter(is_odd).unique()
    return texts.replace(odd, pl.Series(map(fitted, odd), dtype=pl.String))


def _cell(rows: pl.DataFrame, name: str, numbered: Callable[..., int]) -> pl.Expr:
    """Its XML from its style's number on."""
    value, plain = pl.col(name), numbered(**_TEXT)
    blank = pl.lit(f'{plain}"/>')
    if rows[name].dtype.is_numeric():
        absent = pl.col(f"_{name}") if f"_{name}" in rows else pl.lit(None, pl.String)
        words = {math.inf: "infinite", -math.inf: "-infinite"}
        word = value.cast(pl.Float64).replace_strict(words, default="undefined")
        word = pl.when(value.is_null()).then(absent).otherwise(word)
        said = _text(word, pl.lit(numbered(**RIGHT, font_color=_MUTED, italic=True)))
        return pl.coalesce(_figure(rows[name], numbered), said, blank)
    look = pl.lit(numbered(**_TEXT, align="center") if name == "Needs" else plain)
    if name == "Status":
        tones = {each: TONES.get(each, NO_TONE) for each in rows[name].unique().sort()}
        looks = {k: numbered(bold=True, font_color=a, bg_color=b) for k, (a, b) in tones.items()}
        look = value.replace_strict(looks, return_dtype=pl.Int64)
    elif name == "Rule" and LINK in rows:
        linked = numbered(**_TEXT, font_color=_LINKED, underline=1)
        look = pl.when(pl.col(LINK).is_null()).then(plain).otherwise(linked)
    return pl.coalesce(_text(value.cast(pl.String), look), blank)


def _figure(column: pl.Series, numbered: Callable[..., int]) -> pl.Expr:
    """Null unless it is finite."""
    value, forms = (
        pl.col(column.name),
        [f"#,##0.{'0' * n}".rstrip(".") for n in range(MOST_DIGITS + 1)],
    )
    looks = [numbered(num_format=form + _GAP) for form in (*forms, "0.00E+00")]
    look = pl.lit(looks[0])
    if column.dtype.is_float():
        decimals = pl.when(value.abs() < 10.0**MOST_DIGITS).then(DECIMALS)
        look = decimals.replace_strict(range(len(forms)), looks[:-1], default=looks[-1])
    return pl.when(value.is_finite()).then(pl.format('{}"><v>{}</v></c>', look, value))


def _text(text: pl.Expr, look: pl.Expr) -> pl.Expr:
    """An inline string, which is never read as a formula. Excel would decode _x000D_."""
    escaped = text.str.replace_many({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
    escaped = escaped.str.replace_all(r"_(x[0-9a-fA-F]{4})", "_x005F_${1}")
    return pl.format('{}" t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>', look, escaped)


def with_bodies(book: io.BytesIO, bodies: Sequence[Body]) -> bytes:
    """The book, with each sheet's rows in the place of what it has from their first on."""
    waiting = {f"xl/worksheets/sheet{at}.xml": body for at, body in enumerate(bodies, 1)}
    meter, file = progress.Meter("rows", sum(each.rows.height for each in bodies)), io.BytesIO()
    with ZipFile(book) as old, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=3) as new:
        for name in old.namelist():
            if (body := waiting.pop(name, None)) is None:
                new.writestr(name, old.read(name))
                continue
            head, end, tail = old.read(name).partition(b"</sheetData>")
            rows = (x for x in re.finditer(rb'<row r="(\d+)"', head) if int(x[1]) >= body.first)
            with new.open(name, "w") as part:
                part.write(head[: next((x.start() for x in rows), len(head))])
                for chunk in body.rows.iter_slices(_ROWS_AT_ONCE):
                    part.write(chunk.select(body.xml.str.join()).item().encode())
                    meter.add(chunk.height)
                part.write(end + tail)
    assert not waiting
    return file.getvalue()
