"""Draws blocks as lines that fit a terminal. Colour only repeats what the words say."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import click

from metricgate.outputs.blocks import Block, Facts, Heading, Item, Paragraph, Table, Verdict
from metricgate.outputs.text import contact, printable

_COLOURS = {"pass": "green", "warn": "yellow", "fail": "red", "error": "red"}
_COLOURS |= {"valid": "green", "reproduced": "green", "note": "cyan", "waived": "magenta"}
_GAP = "  "
_WIDEST_PROSE = 100
_LONGEST_TEXT = 2_000


class Screen(NamedTuple):
    width: int = 80
    encoding: str = "utf-8"

    def show(self, text: str) -> str:
        """The text as it will appear, so that it can be measured."""
        if len(text) > _LONGEST_TEXT:
            text = text[:_LONGEST_TEXT] + "..."
        return printable(text).encode(self.encoding, "backslashreplace").decode(self.encoding)

    def rule(self, width: int) -> str:
        return ("─" if self.show("─") == "─" else "-") * width

    def wrap(self, text: str, margin: int = 0) -> list[str]:
        text, room = self.show(text), max(min(self.width, _WIDEST_PROSE) - margin, 10)
        if text.isascii():
            return textwrap.wrap(text, room, break_on_hyphens=False) or [""]
        import wcwidth

        return wcwidth.wrap(text, room, break_on_hyphens=False) or [""]


def draw(blocks: Iterable[Block], screen: Screen) -> str:
    """The page with ANSI colours, which `click.echo` strips where they are unwanted."""
    lines: list[str] = []
    previous: Block | None = None
    for block in blocks:
        if previous is not None and not _adjoin(previous, block):
            lines.append("")
        lines.extend(_lines(block, screen))
        previous = block
    return "\n".join(lines)


def _adjoin(above: Block, below: Block) -> bool:
    """Items form one list, and what follows a section's heading hangs from it."""
    if isinstance(above, Heading) and above.level == 2:
        return not isinstance(below, Verdict)
    return isinstance(above, Item) and isinstance(below, Item)


def _lines(block: Block, screen: Screen) -> Iterator[str]:
    match block:
        case Heading(title, detail, level):
            titles = screen.wrap(title)
            details = screen.wrap(detail) if detail else []
            styled = [click.style(line, bold=True) for line in titles]
            if details and _width(titles[-1] + _GAP + screen.show(detail)) <= screen.width:
                styled[-1] += _GAP + screen.show(detail)
                details = []
            yield from styled + details
            if level == 1:
                yield _quiet(screen.rule(min(screen.width, _WIDEST_PROSE)))
        case Paragraph(text):
            yield from screen.wrap(text)
        case Item(status, title, details, owner, runbook):
            tag = _status(status) + _GAP
            margin = len(status + _GAP)
            titles = screen.wrap(title, margin)
            if status != "pass" and details:
                titles = [click.style(line, bold=True) for line in titles]
            yield from _hang(tag, margin, titles)
            for detail in details:
                yield from (" " * margin + line for line in screen.wrap(detail, margin))
            # Not wrapped, so that a terminal can follow a link.
            yield from (" " * margin + screen.show(line) for line in contact(owner, runbook))
        case Verdict(status, text):
            tag = click.style(status.upper(), fg=_COLOURS.get(status, "red"), bold=True) + _GAP
            margin = len(status + _GAP)
            yield from _hang(tag, margin, screen.wrap(text, margin))
        case Facts(pairs):
            margin = max(len(term) for term, _ in pairs) + 2 * len(_GAP)
            for term, text in pairs:
                tag = _GAP + click.style(screen.show(term).ljust(margin - len(_GAP)), fg="cyan")
                yield from _hang(tag, margin, screen.wrap(text, margin))
        case Table():
            yield from _table(block, screen)


def _hang(tag: str, margin: int, lines: Sequence[str]) -> list[str]:
    return [tag + lines[0], *(" " * margin + line for line in lines[1:])]


def _table(table: Table, screen: Screen) -> Iterator[str]:
    """Columns that do not fit continue in another table below, unless they are spare."""
    body = [row for row in table.rows if not isinstance(row, str)]
    columns = []
    for position, column in enumerate(table.columns):
        cells = [screen.show(row[position]) for row in body]
        aligned = _align_points(cells) if column.kind == "number" else cells
        columns.append([screen.show(column.header), *aligned])
    widths = _fit(table, [max(map(_width, cells)) for cells in columns], screen.width)
    kinds = [column.kind for column in table.columns]

    if table.heading:
        yield from screen.wrap(table.heading)
    for count, part in enumerate(_parts(table, widths, screen.width)):
        if count and part[table.keys] >= len(columns) - table.spare:
            break
        header, *rows = zip(
            *(_cells(columns[at], widths[at], kinds[at]) for at in part), strict=True
        )
        if count:
            yield ""
        yield _quiet((_GAP + _GAP.join(header)).rstrip())
        remaining = iter(rows)
        for row in table.rows:
            if not isinstance(row, str):
                yield (_GAP + _GAP.join(next(remaining))).rstrip()
            elif not count:
                yield from (_GAP + _quiet(line) for line in screen.wrap(row, len(_GAP)))
    for note in table.notes:
        yield from (_GAP + _quiet(line) for line in screen.wrap(note, len(_GAP)))


def _fit(table: Table, natural: Sequence[int], width: int) -> list[int]:
    """Column widths. Long keys give way to the values, down to half of the screen."""
    keys, values = list(natural[: table.keys]), natural[table.keys :]
    needed = sum(each + len(_GAP) for each in values[: len(values) - table.spare])
    room = max(width - needed, width // 2) - len(_GAP) * len(keys)
    while sum(keys) > room:
        keys[keys.index(max(keys))] -= 1
    rest = width - sum(keys) - len(_GAP) * (len(keys) + 1)
    return [*keys, *(min(each, rest) for each in values)]


def _parts(table: Table, widths: Sequence[int], width: int) -> list[list[int]]:
    """The columns' positions in runs that fit the screen. Each run starts with the keys."""
    keys = list(range(table.keys))
    parts = [keys.copy()]
    for position in range(table.keys, len(widths)):
        part = parts[-1]
        if sum(widths[at] + len(_GAP) for at in (*part, position)) <= width:
            part.append(position)
            continue
        # A value takes its asides along, unless the run would be left with keys alone.
        start = max(at for at in range(position + 1) if table.columns[at].kind != "aside")
        moved = (
            [at for at in part if at >= start]
            if start > min(part[table.keys :], default=start)
            else []
        )
        parts[-1] = part[: len(part) - len(moved)]
        parts.append([*keys, *moved, position])
    return parts


def _align_points(cells: Sequence[str]) -> list[str]:
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [
        cell + " " * (longest - tail) * cell[-1:].isdigit()
        for cell, tail in zip(cells, tails, strict=True)
    ]


def _cells(texts: Sequence[str], width: int, kind: str) -> Iterator[str]:
    for position, text in enumerate(texts):
        text = _shorten(text, width)
        padding = " " * (width - _width(text))
        if position and text and kind in ("aside", "status"):
            text = _quiet(text) if kind == "aside" else _status(text)
        yield padding + text if kind == "number" else text + padding


def _shorten(text: str, width: int) -> str:
    """The text without its middle, as long names tend to differ at their ends."""
    whole = _width(text)
    if whole <= width:
        return text
    import wcwidth

    tail = (width - 3) // 2
    return f"{wcwidth.clip(text, 0, width - 3 - tail)}...{wcwidth.clip(text, whole - tail, whole)}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    import wcwidth  # its import costs as much as all the rest of the printing

    return int(wcwidth.width(text))


def _status(status: str) -> str:
    return click.style(status, fg=_COLOURS.get(status))


def _quiet(text: str) -> str:
    return click.style(text, dim=True)
