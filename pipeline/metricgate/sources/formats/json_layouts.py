"""The ways in which JSON holds a table, each brought to one record a line."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from types import NoneType
from typing import Any

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.core.wording import quote
from metricgate.sources.column_uses import fold
from metricgate.sources.formats.given_names import VALUE, array_names, is_header, refuse_names
from metricgate.sources.formats.json_columns import INDEX, ROW_LABEL, transposed
from metricgate.sources.formats.json_records import JsonRecords, Records, numbered, parse_lines
from metricgate.sources.formats.json_syntax import FAULTS, as_lines, fault
from metricgate.sources.formats.text import BLOCK_BYTES, HEAD_BYTES, MOST_LINE_BYTES, Text

MOST_WHOLE_BYTES = 1 << 27
_RECORDS_AT_ONCE = 20_000
_AS_RECORDS = "Save it with one record a line, as pandas does with orient='records', lines=True."


def open_json(text: Text, options: ReadOptions, hints: Collection[str]) -> JsonRecords:
    label = text.file.label
    with text.open() as stream:
        head = stream.read(HEAD_BYTES).removeprefix("\ufeff").lstrip()
    records: Records = _Lines(text)
    if head.startswith("["):
        if not re.match(r"\[.*\]\s*\n\s*\[", head):
            records, head = _Array(text), head[1:].lstrip()
        if not head.startswith(("{", "]")):
            return JsonRecords(label, _named(label, records, head[:1] == "[", options, hints))
    elif (
        options.format != "jsonl" and head.startswith("{") and not re.match(r".*\}\s*\n\s*\{", head)
    ):
        records = _whole(text, hints) or records
    reader = JsonRecords(label, records, text.size)
    refuse_names(label, options.columns)
    return reader


@dataclass(frozen=True)
class _Lines:
    text: Text
    unit = "line"

    def blocks(self) -> Iterator[bytes]:
        return self.text.blocks()


@dataclass(frozen=True)
class _Array:
    """A file that is one array, of any size: the commas between its items become line ends."""

    text: Text
    unit = "record"

    def blocks(self) -> Iterator[bytes]:
        label = self.text.file.label
        with self.text.open() as stream:
            rest = stream.read(HEAD_BYTES).partition("[")[2].encode()
            while len(rest) < MOST_LINE_BYTES:
                lines, rest = as_lines(rest)
                yield lines
                if rest.startswith((b"]", b"}")):
                    if (rest + stream.read(HEAD_BYTES).encode()).strip() != b"]":
                        raise DataError(f"{label}: there is more after its array. {_AS_RECORDS}")
                    return
                if not (more := stream.read(BLOCK_BYTES)):
                    raise DataError(f"{label}: its JSON array does not end. It may be cut off.")
                rest += more.encode()
        raise DataError(f"{label}: a record is longer than {MOST_LINE_BYTES >> 20} MB.")


@dataclass(frozen=True)
class _Named:
    """Rows that are lists or single values, as records."""

    label: str
    rows: Records
    names: Sequence[str]  # one for the whole row, or one for each item

    @property
    def unit(self) -> str:
        return self.rows.unit

    def blocks(self) -> Iterator[bytes]:
        line = 1
        for block, first in numbered(self.rows):
            yield b"\n" * (first - line)
            line = first + block.count(b"\n")
            yield self._whole(block) if len(self.names) == 1 else self._spread(block, first)

    def _whole(self, block: bytes) -> bytes:
        key = json.dumps(self.names[0]).encode().replace(b"\\", b"\\\\")
        return re.sub(rb"(?m)^[ \t\r]*+(.+)$", rb"{%b:\1}" % key, block)

    def _spread(self, block: bytes, first: int) -> bytes:
        rows = iter(parse_lines(block, first, list, self.label, self.unit))
        lines = block.split(b"\n")
        for n in (n for n, line in enumerate(lines) if line.strip()):
            if len(row := next(rows)) != len(self.names):
                raise DataError(
                    f"{self.label}: {self.unit} {first + n} has {len(row)} values, but"
                    f" read: {{columns: ...}} names {len(self.names)}."
                )
            is_data = first + n > 1 or not is_header(self.label, map(str, row), self.names)
            lines[n] = _encode(dict(zip(self.names, row, strict=True))).encode() * is_data
        return b"\n".join(lines)


def _named(
    label: str, rows: Records, are_lists: bool, options: ReadOptions, hints: Collection[str]
) -> Records:
    block, line = next(numbered(rows))
    first = parse_lines(block, line, list if are_lists else object, label, rows.unit)[0]
    width = len(first) if are_lists else 1
    return _Named(label, rows, array_names(label, width, options.columns, hints))


_encode = json.JSONEncoder().encode


class _Held:
    """The records of a file that had to be parsed whole, kept as text, which is far smaller."""

    unit = "record"

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = list(blocks)

    def blocks(self) -> Iterator[bytes]:
        return iter(self._blocks)


def _encoded(records: Iterable[Any]) -> Iterator[bytes]:
    rows = iter(records)
    while part := list(islice(rows, _RECORDS_AT_ONCE)):
        yield as_lines(_encode(part)[1:].encode())[0] + b"\n"


def _whole(text: Text, hints: Collection[str]) -> Records | None:
    """The rows of a file that is one object. None if it is JSON Lines after all."""
    label, is_named_lines = text.file.label, text.file.suffix in ("jsonl", "ndjson")
    with text.open() as stream:
        start = stream.readline(MOST_WHOLE_BYTES).removeprefix("\ufeff")
        more = stream.read(HEAD_BYTES)
        is_line = start.endswith("\n") and start.rstrip().endswith("}")
        if is_line and (more.strip() or is_named_lines):
            return None
        content = start + more + stream.read(max(0, MOST_WHOLE_BYTES - len(start) - len(more)))
        if len(content) > MOST_WHOLE_BYTES or stream.read(1):
            raise DataError(
                f"{label}: a file that is one JSON object may have at most"
                f" {MOST_WHOLE_BYTES >> 20} MB. {_AS_RECORDS}"
            )

    if blocks := transposed(content, hints, _RECORDS_AT_ONCE):
        return _Held(blocks)

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(values := dict(pairs)) < len(pairs):
            twice = next(key for key, _ in pairs if values.pop(key, pairs) is pairs)
            raise DataError(f"{label}: one object has the key {quote(twice)} twice.")
        return values

    try:
        document = json.loads(content, object_pairs_hook=distinct)
    except FAULTS as error:
        if is_named_lines:
            return None
        place = f" on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise DataError(f"{label}: it is not valid JSON{place} ({fault(error)}).") from error
    del content, start
    return _Held(_encoded(_rows(label, document, is_line or is_named_lines, hints)))


def _rows(
    label: str, document: dict[str, Any], is_line: bool, hints: Collection[str]
) -> Iterable[Any]:
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if {"columns", "data"} <= lists.keys() and document.keys() <= {"columns", "data", INDEX}:
        return _split(label, lists)
    if document.keys() == {"name", INDEX, "data"} and "data" in lists:  # a pandas Series
        return _zipped(label, {INDEX: lists[INDEX], document["name"] or VALUE: lists["data"]})
    kinds = set(map(type, document.values()))
    # One line with values of several kinds is a record of JSON Lines, as a small part may have.
    may_be_table = kinds == {list} or document.keys() == {"schema", "data"} or not is_line
    if may_be_table and [set(map(type, each)) for each in lists.values()] == [{dict}]:
        return chain(*lists.values())
    if kinds == {list} or (may_be_table and len(lists) > 1):
        return _zipped(label, lists)
    if kinds == {dict}:
        return _keyed(label, document, hints)
    if len(document) > 1 and not is_line and all(map(ROW_LABEL.fullmatch, document)):  # a Series
        return _zipped(label, {INDEX: list(document), VALUE: list(document.values())})
    return [document]


def _zipped(label: str, columns: dict[str, list[Any]]) -> Iterable[Any]:
    short, long = (end(columns, key=lambda name: len(columns[name])) for end in (min, max))
    if len(columns[short]) != len(columns[long]):
        raise DataError(
            f"{label}: its lists are read as columns, but {quote(short)} has"
            f" {len(columns[short]):,} values and {quote(long)} has {len(columns[long]):,}."
        )
    return map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))


def _split(label: str, parts: dict[str, list[Any]]) -> Iterable[Any]:
    names, rows = list(map(str, parts["columns"])), parts["data"]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"{label}: several columns are named {quote(twice)}.")
    if set(map(type, rows)) - {list} or set(map(len, rows)) - {len(names)}:
        n = next(n for n, r in enumerate(rows, 1) if type(r) is not list or len(r) != len(names))
        raise DataError(f"{label}: record {n} is not a list of {len(names)} values, one a column.")
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=False))
    return _zipped(label, _with_index(columns, parts.get(INDEX))) if columns else []


def _with_index(columns: dict[str, list[Any]], index: list[Any] | None) -> dict[str, list[Any]]:
    return columns if index is None or INDEX in map(fold, columns) else {INDEX: index, **columns}


def _keyed(label: str, outer: dict[str, dict[str, Any]], hints: Collection[str]) -> Iterable[Any]:
    """An object of objects, in which either the outer or the inner keys name the columns."""
    inner = list(dict.fromkeys(chain.from_iterable(outer.values())))
    if _are_columns(label, outer, inner, hints):
        columns = {name: list(map(cells.get, inner)) for name, cells in outer.items()}
        return _zipped(label, _with_index(columns, inner))
    if INDEX in map(fold, inner):
        return outer.values()
    return ({INDEX: key, **row} for key, row in outer.items())


def _are_columns(
    label: str, outer: dict[str, dict[str, Any]], inner: list[str], hints: Collection[str]
) -> bool:
    """Whether the outer keys are the columns, by the first sign that only one reading has."""

    def by_names(names: Collection[str]) -> tuple[bool, bool]:
        first = list(islice(names, _RECORDS_AT_ONCE))
        return any(fold(name) in hints for name in first), not all(map(ROW_LABEL.fullmatch, first))

    def has_one_type_each(names: Iterable[str]) -> tuple[bool]:
        kinds = map(type, chain.from_iterable(map(dict.values, outer.values())))
        typed = [pair for pair in set(zip(names, kinds, strict=True)) if pair[1] is not NoneType]
        return (len(typed) == len(dict(typed)),)

    by_outer: tuple[bool, ...] = by_names(outer)
    by_inner: tuple[bool, ...] = by_names(inner)
    if by_outer == by_inner:
        owners = chain.from_iterable(map(repeat, outer, map(len, outer.values())))
        by_outer = has_one_type_each(owners)
        by_inner = has_one_type_each(chain.from_iterable(outer.values()))
    if by_outer == by_inner:
        raise DataError(
            f"{label}: it does not show whether {quote(next(iter(outer)))} names a column or a"
            f" row, as pandas' layouts columns and index look alike. {_AS_RECORDS}"
        )
    return by_outer > by_inner
