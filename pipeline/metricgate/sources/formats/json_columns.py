"""What pandas' `to_json` writes by default, turned into records without parsing each value."""

import json
import re
from collections.abc import Collection

import polars as pl

from metricgate.sources.column_uses import fold
from metricgate.sources.formats.json_syntax import as_lines

INDEX = "index"
ROW_LABEL = re.compile(r"-?\d+(\.0)?|\d{4}-\d\d-\d\d.*|\(.*,.*\)")
_MOST_COLUMNS = 1_000
_COLUMN = re.compile(rb'\s*("(?:[^"\\\x00-\x1f]|\\["\\/]|\\u[0-9a-fA-F]{4})*")\s*:\s*\{')


def transposed(content: str, hints: Collection[str], rows_at_once: int) -> list[bytes] | None:
    """Blocks of records. None unless all columns have the same row numbers, in one order."""
    lines, end = as_lines(content.lstrip().encode()[1:])
    if end.strip() != b"}" or lines.count(b"\n") >= _MOST_COLUMNS:
        return None
    columns: dict[str, pl.Series] = {}
    index = None
    for line in lines.split(b"\n"):
        if not (start := _COLUMN.match(line)) or (name := json.loads(start[1])) in columns:
            return None
        items, end = as_lines(line[start.end() :])
        pairs = pl.Series(items.decode().split("\n")).str.splitn(":", 2)
        keys, columns[name] = pairs.struct.unnest()
        index = keys if index is None else index
        if end.strip() != b"}" or not keys.equals(index) or columns[name].has_nulls():
            return None
    if index is None or any(map(ROW_LABEL.fullmatch, columns)):
        return None
    numbers = index.str.extract(r'^\s*"(-?[0-9]+)"\s*$')
    if numbers.has_nulls() or numbers.n_unique() < len(numbers) or numbers.is_in([*hints]).any():
        return None
    if INDEX not in map(fold, columns):
        columns = {INDEX: index, **columns}
    frame = pl.DataFrame({str(n): cells for n, cells in enumerate(columns.values())})
    fields = (pl.lit(f"{json.dumps(name)}:") + pl.nth(n) for n, name in enumerate(columns))
    block = (pl.lit("{") + pl.concat_str(fields, separator=",") + "}\n").str.join()
    return [rows.select(block).item().encode() for rows in frame.iter_slices(rows_at_once)]
