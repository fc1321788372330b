"""The rows of JSON records. Polars reads each block, and Python any block that is not regular."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol, Self

import polars as pl

from metricgate.core.errors import DataError
from metricgate.sources.column_uses import fold
from metricgate.sources.formats.fields import all_fields, name_of, reachable
from metricgate.sources.formats.json_patterns import is_known
from metricgate.sources.formats.json_shapes import Path, Shape, fitted
from metricgate.sources.formats.json_syntax import (
    FAULTS,
    Repeated,
    fault,
    has_more_keys,
    parse,
    parse_marking_repeats,
    without_nan,
)
from metricgate.sources.formats.layout import trimmed
from metricgate.sources.formats.readers import Joined, Reader, Request
from metricgate.sources.formats.text import count_of

_SAMPLE_BYTES = 1 << 9
_TRIMMED_LISTS = pl.col(pl.List(pl.String)).list.eval(
    pl.element().str.strip_chars().str.normalize("NFC")
)


class Records(Protocol):
    @property
    def unit(self) -> str:
        """What a message calls a line: `line` or `record`."""

    def blocks(self) -> Iterator[bytes]:
        """With one record on each line."""


class JsonRecords(Reader):
    def __init__(self, label: str, records: Records, size: int = 0) -> None:
        self.label, self._records = label, records
        root = Shape()
        repeats: dict[Path, tuple[int, bool]] = {}
        for block, line in self._blocks():  # a key may first appear on the last line
            if not root.fields and is_known(block, sampled := _sampled(block)):
                root = sampled
            elif is_known(block, root):
                continue
            elif has_more_keys(block, root.add(self._parsed(block, line))):
                repeats |= _repeats(block, line, repeats)
        self._shapes = dict(sorted(root.below(), key=lambda each: len(each[0]) > 1))
        if not self._shapes:
            raise DataError(f"{label}: it is empty.")
        self._spellings = self._by_column(reachable(self._shapes))
        self.names = [name_of(paths[0]) for paths in self._spellings]
        self._dtypes = [self._shapes[paths[0]].column_dtype for paths in self._spellings]
        self.unreadable = {
            n: f"{records.unit} {line} gives one key twice, with different values. Keep one"
            for at, (line, is_own) in repeats.items()
            for n, paths in enumerate(self._spellings)
            if any((path[: len(at)] if is_own else path) == at for path in paths)
        }
        if size and not self.unreadable and all(len(paths) == 1 for paths in self._spellings):
            columns = [(p, self._is_regular(p), self._may_be_text(p)) for [p] in self._spellings]
            self.layout, self.size = (*columns, *self._dtypes), size

    @property
    def dtypes(self) -> Sequence[pl.DataType]:
        return self._dtypes

    def _by_column(self, paths: Iterable[Path]) -> list[list[Path]]:
        """`g` and `G` are one column, as they are across files, unless a line tells them apart."""
        alike: dict[str, list[Path]] = {}
        for path in paths:
            alike.setdefault(fold(name_of(path)), []).append(path)
        twins = [group for group in alike.values() if len(group) > 1]
        dtypes = {path: self._shapes[path].column_dtype for group in twins for path in group}
        for group in twins:
            group.sort(key=lambda path: dtypes[path] == pl.Null)
        apart = {g[0] for g in twins if len({dtypes[path] for path in g} - {pl.Null()}) > 1}
        twins = [group for group in twins if group[0] not in apart]
        for block, line in self._blocks() if twins else ():
            cells = self._cells(block, line, [path for group in twins for path in group])
            for group in twins:
                first = _first_given(cells, group)
                held = (cells[path] for path in group if dtypes[path] != pl.Null)
                if any((each != first).any() for each in held):
                    apart.add(group[0])
        columns = []
        for group in alike.values():
            columns += [[path] for path in group] if group[0] in apart else [group]
        return columns

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        columns = {n: self._spellings[n] for n in request.columns}
        paths = [path for group in columns.values() for path in group]
        commas = {path for n in columns if n in request.commas for path in columns[n]}
        single = {n: path for n, (path, *others) in columns.items() if not others}
        labels = {path for n, path in single.items() if n in request.categorical}
        numbers = {
            path
            for n, path in single.items()
            if n in request.numbers and {int, float} >= self._shapes[path].kinds
        }
        for block, line in self._blocks():
            cells = self._cells(block, line, paths, commas, numbers, labels)
            yield pl.DataFrame({str(n): _first_given(cells, group) for n, group in columns.items()})

    def read_alike(self, readers: Sequence[Self], columns: Sequence[int]) -> Joined | None:
        bodies = [b"".join(each._records.blocks()).strip() + b"\n" for each in readers]
        paths = {str(n): self._spellings[n][0] for n in columns}
        cells = self._cells(b"".join(bodies), 1, list(paths.values()))
        rows = pl.DataFrame({name: cells[path] for name, path in paths.items()})
        heights = [count_of(b"\n", body) for body in bodies]
        return (rows, heights) if sum(heights) == rows.height else None

    def _cells(
        self,
        block: bytes,
        line: int,
        paths: Sequence[Path],
        commas: Collection[Path] = (),
        numbers: Collection[Path] = (),
        labels: Collection[Path] = (),
    ) -> dict[Path, pl.Series]:
        dtypes = {path: self._shapes[path].column_dtype for path in paths}
        regular = {p: dtypes[p] for p in paths if p not in commas and self._is_regular(p)}
        structs = {p: dtype for p, dtype in regular.items() if isinstance(dtype, pl.Struct)}
        cells: dict[Path, pl.Series] = {}
        # A field is text as a column, and typed within its struct, so each takes its own reading.
        others = {p: dtype for p, dtype in regular.items() if p not in structs}
        others |= {p: pl.Float64() for p in numbers if p in others}
        readable = without_nan(block)
        for group in (others, structs):
            # It refuses Infinity and very long numbers, wherever they stand.
            with suppress(pl.exceptions.PolarsError):
                cells |= _read(readable, group) if group else {}
        if rest := [path for path in paths if path not in cells]:
            records = self._parsed(block, line)
            cells |= {p: _gathered(records, p, dtypes[p], p in commas) for p in rest}
        worded = [path for path in cells if self._may_be_text(path)]
        frame = pl.DataFrame({str(n): cells[path] for n, path in enumerate(worded)})
        frame = trimmed(frame, [str(n) for n, path in enumerate(worded) if path in labels])
        return cells | dict(zip(worded, frame.with_columns(_TRIMMED_LISTS), strict=True))

    def _may_be_text(self, path: Path) -> bool:
        return bool(self._shapes[path].kinds - {int, float, bool})

    def _is_regular(self, path: Path) -> bool:
        """Polars does not escape all that it should when it turns a list or an object to text."""
        above = (self._shapes[path[:n]] for n in range(1, len(path)))
        return not any(shape.is_irregular for shape in (*above, *self._shapes[path].within()))

    def place(self, position: int) -> str:
        return f"{self._records.unit} {self._lines[position]}"

    @cached_property
    def _lines(self) -> pl.Series:
        return pl.concat(
            (pl.Series(block.decode().split("\n")).str.strip_chars() != "").arg_true() + line
            for block, line in self._blocks()
        )

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        return numbered(self._records)

    def _parsed(self, block: bytes, first_line: int) -> list[dict[str, Any]]:
        return parse_lines(block, first_line, dict, self.label, self._records.unit)


def _sampled(block: bytes) -> Shape:
    """What the first few records hold."""
    shape = Shape()
    with suppress(DataError):
        shape.add(parse_lines(block[: block.find(b"\n", _SAMPLE_BYTES) + 1], 1, dict, "", ""))
    return shape


def numbered(records: Records) -> Iterator[tuple[bytes, int]]:
    line = 1
    for block in records.blocks():
        if block and not block.isspace():
            yield block, line
        line += count_of(b"\n", block)


def as_array(block: bytes) -> tuple[bytes, int]:
    lines = list(filter(None, map(bytes.strip, block.split(b"\n"))))
    return b"[%b]" % b",".join(lines), len(lines)


def parse_lines(block: bytes, first_line: int, kind: type, label: str, unit: str) -> list[Any]:
    """The value on each line, which must be of that kind."""
    text, count = as_array(block)
    with suppress(*FAULTS):
        values: list[Any] = parse(text)
        if len(values) == count and all(issubclass(each, kind) for each in set(map(type, values))):
            return values
    what = "object" if kind is dict else "list" if kind is list else "value"
    for line, content in enumerate(block.split(b"\n"), first_line):
        try:
            if not content.strip() or isinstance(json.loads(content), kind):
                continue
            reason = "no braces" if kind is dict else "no brackets"
        except FAULTS as error:
            reason = fault(error)
        advice = f" JSON Lines has one whole {what} on each line." if unit == "line" else ""
        raise DataError(f"{label}: {unit} {line} is not one JSON {what} ({reason}).{advice}")
    raise DataError(f"{label}: it is nested too deeply.")


def _repeats(
    block: bytes, first_line: int, known: Collection[Path]
) -> dict[Path, tuple[int, bool]]:
    """The first line on which each key comes twice, or (with False) a key within it."""

    def repeated(text: bytes) -> dict[Path, bool]:
        (marked := Shape()).add(parse_marking_repeats(as_array(text)[0]))
        return {p: Repeated in shape.kinds for p, shape in marked.below() if shape.has_repeats}

    found: dict[Path, tuple[int, bool]] = {}
    wanted = repeated(block).keys() - known
    for number, line in enumerate(block.split(b"\n"), first_line):
        if found.keys() >= wanted:
            break
        found |= {p: (number, is_own) for p, is_own in repeated(line).items() if p not in found}
    return {path: found[path] for path in wanted & found.keys()}


def _read(block: bytes, dtypes: Mapping[Path, pl.DataType]) -> dict[Path, pl.Series]:
    frame = pl.read_ndjson(block, schema=_schema(dtypes))
    fields = all_fields(frame.schema)
    cells = frame.select(fields[path].cells.alias(str(n)) for n, path in enumerate(dtypes))
    return dict(zip(dtypes, cells, strict=True))


def _schema(dtypes: Mapping[Path, pl.DataType]) -> dict[str, pl.DataType]:
    """Of these fields alone."""
    by_key: dict[str, dict[Path, pl.DataType]] = {}
    for path, dtype in dtypes.items():
        by_key.setdefault(path[0], {})[path[1:]] = dtype
    return {k: own[()] if () in own else pl.Struct(_schema(own)) for k, own in by_key.items()}


def _gathered(values: list[Any], path: Path, dtype: pl.DataType, with_commas: bool) -> pl.Series:
    for key in path:
        values = [value.get(key) if isinstance(value, dict) else None for value in values]
    if with_commas:
        values = [str(v).replace(".", ",") if isinstance(v, float) else v for v in values]
    return pl.Series([fitted(value, dtype) for value in values], dtype=dtype)


def _first_given(cells: Mapping[Path, pl.Series], paths: Sequence[Path]) -> pl.Series:
    if len(paths) == 1:
        return cells[paths[0]]
    return pl.select(pl.coalesce(cells[path] for path in paths)).to_series()
