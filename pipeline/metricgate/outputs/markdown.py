"""Draws blocks as GitHub's Markdown, short enough for a pull request comment."""

import re
from collections.abc import Iterable, Iterator

from metricgate.outputs.blocks import Block, Column, Facts, Heading, Item, Paragraph, Table, Verdict
from metricgate.outputs.text import is_link, printable

# GitHub refuses a comment of more than 65,536 characters.
LONGEST_PAGE = 60_000
_LONGEST_TEXT = 1_000

_MARKUP = re.compile(
    r"""[\\`*\[\]<|&~$\#]
    | (?<![^\W_])_ | _(?![^\W_])    # within a word, an underscore is only text
    | :(?=\S) | (?<=www)\.          # links and emoji
    | ^> | ^[-+](?!\d)              # what starts a quote or a list
    """,
    re.VERBOSE | re.IGNORECASE,
)


def draw(blocks: Iterable[Block]) -> str:
    page = ""
    previous: Block | None = None
    for block in blocks:
        joined = previous is None or (isinstance(previous, Item) and isinstance(block, Item))
        text = ("" if joined else "\n") + "\n".join(_lines(block)) + "\n"
        if len(page) + len(text) > LONGEST_PAGE:
            return page + "\nThe rest is too long for a comment: see `metricgate show`.\n"
        page += text
        previous = block
    return page


def escape(text: str) -> str:
    """Markdown that shows as this text, and neither links nor mentions anyone."""
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "..."
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    escaped = re.sub(r"^(\d+)([.)])(?!\S)", r"\1\\\2", escaped)  # a numbered list
    # GitHub finds @names and #numbers after it has read the escapes; a word joiner stops it.
    return re.sub(r"[@#](?=\w)", r"\g<0>&#8288;", escaped)


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(title, detail, level):
            yield f"{'#' * (level + 1)} {escape(title)}"
            if detail:
                yield f"\n{escape(detail)}"
        case Paragraph(text):
            yield escape(text)
        case Item(status, title, details, owner, runbook):
            yield f"- {status if status == 'pass' else f'**{status}**'}: {escape(title)}"
            yield from (f"  - {escape(detail)}" for detail in details)
            if owner:
                yield f"  - Owner: {escape(owner)}"
            if runbook:
                yield f"  - Runbook: {f'<{runbook}>' if is_link(runbook) else escape(runbook)}"
        case Verdict(status, text):
            yield f"**{status.upper()}** {escape(text)}"
        case Facts(pairs):
            yield from (f"- {escape(term)}: {escape(text)}" for term, text in pairs)
        case Table(columns=columns, rows=rows, heading=caption, notes=notes):
            if caption:
                yield f"{escape(caption)}\n"
            yield _row(escape(column.header) for column in columns)
            yield _row("--:" if column.kind == "number" else ":--" for column in columns)
            if rows and isinstance(last := rows[-1], str):  # in a cell, it would widen a column
                rows, notes = rows[:-1], [last, *notes]
            for row in rows:
                cells = [f"*{escape(row)}*"] if isinstance(row, str) else map(_cell, row, columns)
                yield _row(cells)
            yield from (f"\n{escape(note)}" for note in notes)


def _cell(text: str, column: Column) -> str:
    is_alarm = column.kind == "status" and text in ("fail", "warn")
    return f"**{text}**" if is_alarm else escape(text)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
