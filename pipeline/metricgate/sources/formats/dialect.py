"""How a delimited file is written, as its first lines show."""

import csv
import io
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.column_uses import fold
from metricgate.sources.formats import headers
from metricgate.sources.formats.given_names import check_count
from metricgate.sources.formats.headers import HEADER_WITHIN_ROWS, Header, find_header

_SEPARATORS = ("\t", ";", "|", ",")
_MOST_CELL_CHARACTERS = 1 << 24
# Text in quotes, and what R writes without them: numbers, times and its own constants.
_AS_R_WRITES = re.compile(
    r"""(?:"[^"]*+"|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=\d)[eETZ]|[-+\d\s.,:;|]++)*+"""
)


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: tuple[str, ...]
    lines_above: int  # the first row
    may_repeat_header: bool
    quotes_all_text: bool  # as R does, so that an NA without quotes is no word


class _Sample(NamedTuple):
    rows: list[list[str]]
    starts: list[int]  # how many lines are above each row, and above the one after the last
    header: Header


def find_dialect(label: str, head: str, options: ReadOptions, hints: Collection[str]) -> Dialect:
    given = options.columns
    if not given and (plain := _plain_header(head, options.separator, hints)):
        return Dialect(*plain, 1, True, _quotes_all_text(head))
    hints = set(map(fold, given)) if given else hints
    separator, (rows, starts, header) = _best_sample(head, options, hints)
    if not any(cell.strip() for row in rows for cell in row):
        raise DataError(f"{label}: it is empty.")
    if given:
        names, top = list(given), headers.table_start(rows, len(given))
        first = _without_empty_end(rows[top], len(given))
        check_count(label, len(first), given)
        body = top + headers.starts_with_header(label, [first, *rows[top + 1 :]], given)
    else:
        top, body = header.position, header.position + 1
        names = [cell.strip() for cell in rows[top]]
        if not header.named:
            _check_not_late(label, head, hints)
        headers.check_header(label, names, rows[body:])
    quotes_all_text = _quotes_all_text(head.split("\n", starts[top])[-1])
    may_repeat = body > top and not headers.could_be_a_row(names, rows[body:])
    return Dialect(separator, tuple(names), starts[body], may_repeat, quotes_all_text)


def _plain_header(
    head: str, separator: str | None, hints: Collection[str]
) -> tuple[str, tuple[str, ...]] | None:
    """The separator and the names, where the first line is the header beyond doubt: it has more
    of the wanted names than all the others together. Weighing the rows takes far longer."""
    top, _, body = head.partition("\n")
    marks = [mark for mark in _SEPARATORS if mark in top]
    if len(marks) != 1 or separator not in (None, marks[0]) or top.count('"') % 2:
        return None
    parser = parser_of(top + "\n" + body.partition("\n")[0], marks[0], strict=True)
    try:
        header, first = next(parser), next(parser, ())
    except csv.Error:
        return None
    names = tuple(map(str.strip, header))
    if len(first) != len(names) or any(map(headers.is_number, names)):
        return None
    text = fold.__wrapped__(body)
    seen = sum(bool(hint in text and _as_word(hint).search(text)) for hint in hints)
    named = len(set(map(fold, names)).intersection(hints))
    return (marks[0], names) if named > max(seen, 1) else None


@cache
def _as_word(name: str) -> re.Pattern[str]:
    """It starts with the name itself, which makes the search quick."""
    return re.compile(rf"{re.escape(name)}(?!\w)(?<!\w{re.escape(name)})")


def _quotes_all_text(table: str) -> bool:
    table = table.replace('\\"', "")
    return '"' in table and bool(_AS_R_WRITES.fullmatch(table))


def parser_of(text: str, separator: str, *, strict: bool = False) -> "csv.Reader":  # type: ignore[name-defined]
    csv.field_size_limit(max(csv.field_size_limit(), _MOST_CELL_CHARACTERS))
    lines: Iterable[str]
    if separator == " ":
        lines = map(_unpadded, io.StringIO(text, newline="\n"))
    else:
        text = re.sub(f'" +(?={re.escape(separator)}|\r|\n|$)', '"', text)
        lines = io.StringIO(text, newline="\n")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _unpadded(line: str) -> str:
    """In aligned text a space at a line's end is no empty cell. It would hide a short row."""
    return line.rstrip() + "\n" if "  " in line or line[0] == " " else line


def _best_sample(head: str, options: ReadOptions, hints: Collection[str]) -> tuple[str, _Sample]:
    lone_mark = options.decimal if len(options.columns) == 1 else None
    marks = [mark for mark in _SEPARATORS if mark in head and mark != lone_mark]
    marks = [options.separator] if options.separator else marks
    unseen = next((mark for mark in ",\t" if mark not in head), ",")
    samples = {mark: _sample(head, mark, hints) for mark in marks or unseen}
    named, rows, _ = max(each.header for each in samples.values())
    if not options.separator and named < 2 and not rows:
        spaced = _sample(head, " ", hints)
        is_one_column = len(options.columns) == 1 and not all(
            headers.is_number(cell) for row in spaced.rows for cell in row
        )
        samples |= {} if is_one_column else {" ": spaced}
    return max(samples.items(), key=lambda each: each[1].header[:2])


def _sample(head: str, separator: str, hints: Collection[str]) -> _Sample:
    parser = parser_of(head, separator)
    rows, starts = [], [0]
    with suppress(csv.Error):
        for row in islice(parser, HEADER_WITHIN_ROWS):
            rows.append(row)
            starts.append(parser.line_num)
    header = find_header(rows, hints)
    for at in (header.position, header.position - 1) if rows else ():
        body = [row for row in rows[at + 1 :] if row]
        is_rival = at >= 0 and (at == header.position or not header.named)
        if is_rival and body and all(len(row) == len(rows[at]) + 1 for row in body):
            lines = head.split("\n", starts[at + 1] + 1)[starts[at] :]
            if _has_row_names(lines, rows[at], body, separator):
                rows[at] = ["", *rows[at]]
                return _Sample(rows, starts, Header(header.named, len(body) + 1, at))
    return _Sample(rows, starts, header)


def _has_row_names(lines: list[str], header: list[str], body: list[list[str]], mark: str) -> bool:
    """R's write.table starts each row with a name, for which the header has no cell."""
    names = [row[0] for row in body]
    if not header or len(set(names)) < len(names) or not any(row[-1].strip() for row in body):
        return False
    are_numbers, is_quoted = all(map(str.isdigit, names)), lines[1].startswith('"')
    if is_quoted:
        return are_numbers or (lines[0].startswith('"') and mark != "," and len(header) > 1)
    # Without quotes, a decimal comma or the space in a time would make a row as long.
    return mark in " \t" and are_numbers and len(header) > 1 and ":" not in lines[1]


def _without_empty_end(row: list[str], width: int) -> list[str]:
    return row if "".join(row[width:]).strip() else row[:width]


def _check_not_late(label: str, head: str, hints: Collection[str]) -> None:
    """A header too far down has the wanted names, or is the first line to have separators."""
    lines = head.split("\n")
    cells = (re.split(r'["\t;|,]', line) for line in lines)
    headers.check_not_late(label, cells if hints else (), hints)
    if found := re.search(r"[\t;|,]", head):
        at = head.count("\n", 0, found.start())
        if at >= HEADER_WITHIN_ROWS and all(
            found[0] in line for line in lines[at:-1] if line.strip()
        ):
            raise headers.late_header(label, at + 1)
