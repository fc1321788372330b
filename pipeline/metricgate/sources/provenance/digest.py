"""A SHA-256 of rows that have no file. It depends on names and values alone: not on batches, the
order of columns, the width of a number type, or any library's way of storing them."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np
import polars as pl

from metricgate.core.labels import is_text
from metricgate.sources.rows import stream


def digest_rows(rows: pl.LazyFrame, batch_rows: int) -> tuple[str, int]:
    """The hash, and how many bytes went into it."""
    streams = {}
    size = 0
    for batch in stream(rows, batch_rows):
        for cells in batch:
            for kind, content in _encode(cells.alias("cell")):  # a name may read as a pattern
                key = f"{kind}:{cells.name}"
                if key not in streams:
                    streams[key] = hashlib.sha256()
                streams[key].update(content)
                size += content.nbytes
    digests = {key: digest.hexdigest() for key, digest in streams.items()}
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest(), size


def _encode(cells: pl.Series) -> Iterator[tuple[str, memoryview]]:
    if isinstance(cells.dtype, pl.BaseExtension):
        cells = cells.ext.storage()
    if isinstance(cells.dtype, pl.Map):
        cells = cells.map.entries()
    dtype = cells.dtype
    yield "missing", _little_endian(cells.is_null(), "u1")
    if dtype in (pl.Null, pl.Object):  # no evaluation can use a column of Python objects
        return
    cells = cells.drop_nulls()
    if isinstance(dtype, pl.Struct):
        for member in cells.struct.unnest():
            yield from ((f"{json.dumps(member.name)}.{k}", part) for k, part in _encode(member))
    elif dtype.is_nested():
        lists = cells.arr.to_list() if isinstance(dtype, pl.Array) else cells
        yield "counts", _little_endian(lists.list.len(), "<i8")
        items = lists.filter(lists.list.len() > 0).explode()
        yield from ((f"item.{kind}", part) for kind, part in _encode(items))
    elif dtype.is_float():
        is_nan = cells.is_nan()  # NaN has many bit patterns
        yield "nan", _little_endian(is_nan, "u1")
        yield "number", _little_endian(cells.fill_nan(0.0) if is_nan.any() else cells, "<f8")
    elif dtype == pl.Boolean or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
        yield "flag" if dtype == pl.Boolean else "integer", _little_endian(cells, "<i8")
    elif isinstance(dtype, pl.Date | pl.Datetime):
        yield "time", _little_endian(cells.dt.epoch("us").fill_null(-(2**63)), "<i8")
    elif dtype.is_temporal():
        span = cells.dt.total_microseconds() if dtype == pl.Duration else cells.to_physical()
        yield "span", _little_endian(span, "<i8")
    else:
        text = cells.bin.encode("hex") if dtype == pl.Binary else cells.cast(pl.String)
        yield "lengths", _little_endian(text.str.len_bytes(), "<i8")
        joined = text.str.join("").cast(pl.Binary).item()
        yield "text" if is_text(dtype) else "written", memoryview(joined)


def _little_endian(cells: pl.Series, form: str) -> memoryview:
    return np.ascontiguousarray(cells.to_numpy(), form).data
