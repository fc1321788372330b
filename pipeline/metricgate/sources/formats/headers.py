"""Which row is a table's header, and whether it has one at all."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from metricgate.core.errors import DataError
from metricgate.core.wording import listed
from metricgate.sources.column_uses import fold
from metricgate.sources.formats.given_names import is_header, refuse_header

HEADER_WITHIN_ROWS = 200
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?%?")
_NO_VALUE = re.compile(r"|n/?a|nan|null|none|-?inf(inity)?|#.*[!?A]", re.IGNORECASE)
_YEARS = range(1900, 2200)

Row = Sequence[str]


class Header(NamedTuple):
    named: int  # how many of the config's columns it has
    rows: int  # how many rows from there on have its width
    position: int


def find_header(rows: Sequence[Row], hints: Collection[str]) -> Header:
    """The first row with most of the wanted names, or else the first that looks like a table's."""
    filled = [len(_filled(row)) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
    if not widths:
        return Header(0, 0, 0)
    width = max(widths, key=lambda width: (widths[width], width))
    regular = [n for n, row in enumerate(rows) if len(row) == width and filled[n]]
    fullest = max(filled[n] for n in regular)
    enough = max(min(2, fullest), min(fullest - 1, 0.75 * fullest))
    first = next(n for n in regular if filled[n] >= enough)
    # Names right above the data are its header, even where they do not fit its rows.
    above = next((n for n in reversed(range(first)) if filled[n]), first)
    are_names = filled[above] > max(1, width - 3) and not any(map(is_number, rows[above]))
    if are_names and above != first and looks_like_data(rows[first], rows[first + 1 :]):
        first = above
    named = [len({fold(cell) for cell in row}.intersection(hints)) for row in rows]
    index = first if named[first] == max(named) else named.index(max(named))
    like_it = sum(len(row) == len(rows[index]) > 1 for row in rows[index:])
    return Header(named[index], like_it, index)


class NoHeaderError(DataError):
    """Its message is the cause, and then the mend for a config."""

    MEND = (
        " Name the columns, as in read: {columns: [truth, score]}. If that row is the header, give"
        " those very names."
    )

    @property
    def cause(self) -> str:
        return str(self).removesuffix(self.MEND)


def check_header(label: str, row: Row, below: Sequence[Row]) -> None:
    if looks_like_data(row, below):
        raise NoHeaderError(
            f"{label}: it seems to have no header, as its first row ({listed(_filled(row))}) is"
            f" like the others.{NoHeaderError.MEND}"
        )


def check_not_late(label: str, rows: Iterable[Row], hints: Collection[str]) -> None:
    """For a file that has none of the wanted names at its top. `rows` are from its first."""
    for number, row in enumerate(rows, 1):
        if (
            len({fold(cell) for cell in row}.intersection(hints)) > 1
            and number > HEADER_WITHIN_ROWS
        ):
            raise late_header(label, number)


def late_header(label: str, number: int) -> DataError:
    return DataError(
        f"{label}: its header seems to be row {number:,}, but must be among the first"
        f" {HEADER_WITHIN_ROWS}. Delete the rows above it."
    )


def table_start(rows: Sequence[Row], width: int) -> int:
    """Where a table without a header begins: below empty rows and titles."""
    for n, row in enumerate(rows):
        if len(_filled(row)) == 1 < width:
            table = [other for other in rows[n + 1 :] if len(_filled(other)) > 1]
            lone = next(each for each in _columns(row, table) if each.top)
            if lone.is_number or lone.resembles or not (table and lone.is_word):
                return n
        elif _filled(row):
            return n
    return len(rows)


def starts_with_header(label: str, rows: Sequence[Row], given: Sequence[str]) -> bool:
    """Whether a file whose columns the config names has those names itself. Others are refused."""
    if is_header(label, rows[0], given):
        return not _is_common(rows[0], rows[1:])
    columns = list(_columns(rows[0], rows[1:]))
    numeric = [each for each in columns if each.holds_numbers]
    if numeric:
        are_labels = _are_labels(numeric) and sum(each.holds_fractions for each in numeric) > 1
        is_other = are_labels or all(each.is_word for each in numeric)
    else:  # every value comes several times, but for those of the first row
        is_other = len(rows) > 8 and all(each.all_recur for each in columns)
    if is_other and not any(each.recurs for each in columns):
        refuse_header(label, rows[0])
    return False


def looks_like_data(row: Row, below: Sequence[Row]) -> bool:
    """Numbers may be names too: class ids, years, quantiles, or pandas' 0, 1, 2."""
    if not any(map(is_number, row)):
        return len(_filled(row)) > 1 and all(each.recurs for each in _columns(row, below))
    columns = list(_columns(row, below))
    if any(each.is_word and each.holds_numbers for each in columns):
        return False
    numbers = [each for each in columns if each.is_number]
    if not columns[0].top and _are_labels(numbers):  # pandas leaves its index without a name
        return False
    if not any(each.is_word and not each.resembles for each in columns):
        is_chance = len(numbers) < 3 and all(each.recurs for each in numbers)
        return not _are_labels(numbers) or is_chance or numbers[0].counts_on
    values = [_value(each.top) for each in numbers]
    if len(set(values)) < len(values):
        return True
    if len(values) > 1 and _are_labels(numbers):
        return False
    are_ordered = len(values) > 1 and values == sorted(values)
    has_fractions = not all(each.top.isdecimal() for each in numbers)
    return all(each.is_typical for each in numbers) or (has_fractions and not are_ordered)


def could_be_a_row(names: Row, below: Sequence[Row]) -> bool:
    """Whether a row that equals the names may be data, as 0, 1, 2 among whole numbers."""
    return _is_common(names, below) or all(
        each.recurs or (each.is_number and each.holds_numbers and not each.holds_fractions)
        for each in _columns(names, below)
        if each.top
    )


def _is_common(row: Row, below: Sequence[Row]) -> bool:
    """In a file of one column, its name may be one of its values: y, among y and n."""
    equal = sum(list(map(fold, other)) == list(map(fold, row)) for other in below)
    return len(row) == 1 and equal > max(1, len(below) / 20)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


@dataclass(frozen=True)
class _Column:
    top: str
    cells: Sequence[str]  # those below it that have a value

    @property
    def is_number(self) -> bool:
        return is_number(self.top)

    @property
    def is_word(self) -> bool:
        return not (_NO_VALUE.fullmatch(self.top) or self.is_number)

    @property
    def holds_numbers(self) -> bool:
        return 2 * sum(map(is_number, self.cells)) > len(self.cells)

    @property
    def holds_fractions(self) -> bool:
        return self.holds_numbers and not all(cell.lstrip("-").isdecimal() for cell in self.cells)

    @property
    def recurs(self) -> bool:
        return self.top in self.cells

    @property
    def is_typical(self) -> bool:
        """Whether its top is a number such as those below."""
        if self.recurs or not self.holds_numbers or self.top.isdecimal() == self.holds_fractions:
            return self.recurs
        values = [_value(cell) for cell in self.cells if is_number(cell)]
        return min(values) <= _value(self.top) <= max(values)

    @property
    def all_recur(self) -> bool:
        return min(Counter(self.cells).values(), default=0) > 1

    @property
    def resembles(self) -> bool:
        """As ids and dates do, which differ only in their digits."""
        return _without_digits(self.top) in map(_without_digits, self.cells)

    @property
    def counts_on(self) -> bool:
        counted = [str(int(self.top) + n) for n in range(1, len(self.cells) + 1)]
        return len(counted) > 2 and list(self.cells) == counted


def _columns(row: Row, below: Iterable[Row]) -> Iterator[_Column]:
    """All but the empty ones. A row that is the first again tells nothing about it."""
    own = _filled(row)
    others = [other for other in below if len(other) >= len(row) and _filled(other) != own]
    for n, top in enumerate(row):
        cells = [cell for other in others if not _NO_VALUE.fullmatch(cell := other[n].strip())]
        if cells or top.strip():
            yield _Column(top.strip(), cells)


def _are_labels(columns: Sequence[_Column]) -> bool:
    """Whether their tops count from 0, or are years."""
    if not all(each.top.isdecimal() and len(each.top) < 5 for each in columns):
        return False
    values = [int(each.top) for each in columns]
    steps = {after - before for before, after in pairwise(values)}
    are_years = steps in ({1}, {-1}) and values[0] in _YEARS
    return are_years or (steps <= {1} and (values[0] == 0 or (values[0] == 1 and len(values) > 2)))


def _value(number: str) -> float:
    return float(number.replace(",", ".").removesuffix("%"))


def _without_digits(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _filled(row: Row) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]
