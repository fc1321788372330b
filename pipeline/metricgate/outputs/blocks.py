"""What a page says, apart from its look. The terminal and Markdown draw the same blocks.

All text in a block is raw: whoever draws it escapes it.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Heading(NamedTuple):
    title: str
    detail: str = ""
    level: Literal[1, 2] = 2


class Paragraph(NamedTuple):
    text: str


class Item(NamedTuple):
    """A check or a warning, with the sentences that explain it. Items in a row form a list."""

    status: str
    title: str
    details: Sequence[str] = ()
    owner: str | None = None
    runbook: str | None = None


class Verdict(NamedTuple):
    status: str
    text: str


class Facts(NamedTuple):
    """Terms, each with a text that may take several lines."""

    pairs: Sequence[tuple[str, str]]


class Column(NamedTuple):
    header: str
    # An aside, such as an interval, belongs to the column before it.
    kind: Literal["text", "number", "aside", "status"] = "number"


class Table(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[Sequence[str] | str]  # a bare text is a remark between rows
    keys: int = 1  # the leading columns that say what a row is about
    spare: int = 0  # the trailing columns that may be left out where there is no room
    caption: str = ""
    notes: Sequence[str] = ()
    order: str = ""  # as in "worst recall first". A page rewrites it when a reader sorts

    @property
    def heading(self) -> str:
        return ", ".join(filter(None, (self.caption, self.order)))

    def without_empty_columns(self) -> "Table":
        body = [row for row in self.rows if not isinstance(row, str)]
        kept = [at for at in range(len(self.columns)) if any(row[at] for row in body)]
        return self._replace(
            columns=[self.columns[at] for at in kept],
            rows=[row if isinstance(row, str) else [row[at] for at in kept] for row in self.rows],
            keys=sum(at < self.keys for at in kept),
            spare=sum(at >= len(self.columns) - self.spare for at in kept),
        )


Block = Heading | Paragraph | Item | Verdict | Facts | Table
