"""JSON Lines. Values are read as text, since inferred types would drop what does not fit them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain

import polars as pl

from metricgate.core.errors import DataError
from metricgate.sources.column_uses import fold
from metricgate.sources.failures import cause
from metricgate.sources.formats.layout import trim
from metricgate.sources.formats.readers import Reader, Request
from metricgate.sources.formats.text import Text

_TEXT = rb'"(?:[^"\\\n]|\\.)*+"'
_TEXT_OR_CONSTANT = re.compile(_TEXT + rb"|NaN|-?Infinity")
_TEXT_OR_FRACTION = re.compile(_TEXT + rb"|(-?\d+)\.(\d+(?:[eE][-+]?\d+)?)")
# Python's json module writes these, though JSON has no such values.
_CONSTANTS = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
_FAILURES = (
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
    *(ValueError, TypeError, RecursionError),
)


class JsonLines(Reader):
    def __init__(self, text: Text) -> None:
        self.label, self.text = text.file.label, text
        names: dict[str, None] = {}
        for block, line in self._blocks():  # a key may first appear on the last line
            with self._parsing(block, line):
                names.update(_keys(block))
        if not names:
            raise DataError(f"{self.label}: it is empty.")
        self._spellings = self._by_column(names)
        self.names = [keys[0] for keys in self._spellings]

    def _by_column(self, keys: Iterable[str]) -> list[list[str]]:
        """`g` and `G` are one column, as they are across files, unless a line tells them apart."""
        alike: dict[str, list[str]] = {}
        for key in keys:
            alike.setdefault(fold(key), []).append(key)
        columns = []
        for group in alike.values():
            are_distinct = len(group) > 1 and self._disagree(group)
            columns += [[key] for key in group] if are_distinct else [group]
        return columns

    def _disagree(self, keys: Sequence[str]) -> bool:
        values = [trim(pl.nth(at)) for at in range(len(keys))]
        differs = pl.any_horizontal(value != pl.coalesce(values) for value in values).any()
        for block, line in self._blocks():
            with self._parsing(block, line):
                cells = pl.read_ndjson(block, schema=dict.fromkeys(keys, pl.String))
            if cells.select(differs).item():
                return True
        return False

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        keys = {n: self._spellings[n] for n in request.columns}
        schema = {key: pl.String for n in keys for key in keys[n]}
        commas = {key: pl.String for n in keys if n in request.commas for key in keys[n]}
        values = {key: trim(pl.nth(at)) for at, key in enumerate(schema)}
        columns = [pl.coalesce(values[key] for key in keys[n]).alias(str(n)) for n in keys]
        for block, line in self._blocks():
            with self._parsing(block, line):
                cells = pl.read_ndjson(block, schema=schema)
                if commas:
                    cells = cells.with_columns(pl.read_ndjson(_with_commas(block), schema=commas))
            yield cells.select(columns)

    def place(self, position: int) -> str:
        return f"line {self._lines[position]}"

    @cached_property
    def _lines(self) -> pl.Series:
        return pl.concat(
            (pl.Series(block.decode().split("\n")).str.strip_chars() != "").arg_true() + line
            for block, line in self._blocks()
        )

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        line = 1
        for block in self.text.blocks():
            if b"NaN" in block or b"Infinity" in block:
                block = _TEXT_OR_CONSTANT.sub(lambda hit: _CONSTANTS.get(hit[0], hit[0]), block)
            if not block.isspace():
                yield block, line
            line += block.count(b"\n")

    @contextmanager
    def _parsing(self, block: bytes, first_line: int) -> Iterator[None]:
        """A block's parser does not say which line it failed on."""
        try:
            yield
        except _FAILURES as error:
            for line, content in enumerate(block.split(b"\n"), first_line):
                if content.strip() and (fault := _fault(content)):
                    raise DataError(
                        f"{self.label}: line {line} is not one JSON object ({fault}). JSON Lines"
                        " has one whole object on each line."
                    ) from error
            raise DataError(
                f"{self.label}: cannot be read as JSON Lines: {cause(error)}."
            ) from error


def _keys(block: bytes) -> dict[str, None]:
    """Polars would infer each key's type too, which can fail, and is quadratic in nested keys."""
    lines: Iterable[bytes] = filter(None, map(bytes.strip, block.split(b"\n")))
    records = json.loads(b"[%b]" % b",".join(lines))
    return dict.fromkeys(chain.from_iterable(map(dict.keys, records)))


def _with_commas(block: bytes) -> bytes:
    return _TEXT_OR_FRACTION.sub(lambda hit: b'"%b,%b"' % hit.groups() if hit[1] else hit[0], block)


def _fault(line: bytes) -> str | None:
    try:
        return None if isinstance(json.loads(line), dict) else "no braces"
    except (ValueError, RecursionError) as error:
        return str(getattr(error, "msg", error))
