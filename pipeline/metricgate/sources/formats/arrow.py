"""Parquet and Arrow data. Polars refuses all of it for one column of a type that it lacks, so
such data is read by arro3, and handed to Polars a column at a time."""

import base64
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import polars as pl

from metricgate.core.errors import DataError
from metricgate.sources.failures import reading
from metricgate.sources.formats.extensions import unreadable
from metricgate.sources.formats.readers import Columnar, Joined, Reader, Request
from metricgate.sources.locations.file import File, scan_options
from metricgate.system.s3 import is_remote

# In a type as arro3 prints it. Polars would panic on these, which writes to the terminal.
_FOREIGN = re.compile(
    r'\b(?:Interval|Decimal256|Union|RunEndEncoded|(?:Large)?ListView)\(|s, "[-+]\d\d:?[1-5]\d"\)'
)
_FOREIGN_ZONE = re.compile(rb"\0[-+]\d\d:[1-5]\d\0")
_BATCH_ROWS = 65_536
_WIDE, _FEW_UNUSED = 64, 8  # columns
_SMALL_BYTES, _MOST_JOINED_CELLS = 1 << 19, 8_000_000
_PATH = "__path"


class _Written(NamedTuple):
    """All that a file says of its columns."""

    names: Sequence[str] = ()
    kinds: str = ""
    notes: Sequence[object] = ()
    for_arrow: bytes = b""

    @property
    def is_foreign(self) -> bool:
        return bool(_FOREIGN.search(self.kinds) or _FOREIGN_ZONE.search(self.for_arrow))


def open_columnar(file: File, form: str, before: Reader | None = None) -> Columnar:
    """`form` is Parquet or Arrow. The file `before` it often has the same columns."""
    written = _Written() if is_remote(file.path) else _written_schema(file, form)
    if form == "Parquet" and isinstance(before, _LocalParquet) and before.has_schema(written):
        return before.for_file(file)
    if not written.is_foreign:
        scan = pl.scan_parquet if form == "Parquet" else pl.scan_ipc
        try:
            rows = scan(file.path, **scan_options(file.path))
            if form == "Parquet" and not is_remote(file.path):
                return _LocalParquet(file, rows, written)
            return Columnar(file.label, rows, form)
        except DataError as refusal:
            with suppress(DataError):
                return _open_foreign(file, form)
            raise refusal
    return _open_foreign(file, form)


class _LocalParquet(Columnar):
    """Polars holds several whole row groups, which is gigabytes where rows are wide.

    arro3 holds a page of each column. It cannot leave one out, so it reads where most are wanted.
    """

    def __init__(self, file: File, rows: pl.LazyFrame, written: _Written) -> None:
        super().__init__(file.label, rows, "Parquet")
        self._written = written
        self._is_flat = not any(
            each.dtype.is_nested() or isinstance(each.dtype, pl.BaseExtension)
            for each in self._fields
        )
        self._take(file)

    def _take(self, file: File) -> None:
        self._file, self.label, self.size = file, file.label, file.size
        self.layout = self._fields if file.size < _SMALL_BYTES else None

    def has_schema(self, written: _Written) -> bool:
        """Of nested types, the two libraries may tell different ones apart."""
        return self._is_flat and bool(written.names) and written == self._written

    def for_file(self, file: File) -> Self:
        (twin := copy(self))._take(file)
        return twin

    @property
    def rows(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._file.path, **scan_options(self._file.path))

    def read_alike(self, readers: Sequence[Self], columns: Sequence[int]) -> Joined | None:
        paths, most = [each._file.path for each in readers], _MOST_JOINED_CELLS // len(columns)
        wanted = [self._column(n, Request(columns, most)) for n in columns]
        with reading(self.label, "Parquet"):
            scan = pl.scan_parquet(paths, include_file_paths=_PATH, **scan_options(paths[0]))
            rows = scan.select(_PATH, *wanted).head(most).collect()  # few bytes may be many rows
        counts = dict(rows.drop_in_place(_PATH).value_counts().iter_rows())
        heights = [counts.get(path, 0) for path in paths]
        return (rows, heights) if sum(heights) == rows.height < most else None

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        schema = self.rows.collect_schema()
        names, dtypes = schema.names(), schema.dtypes()
        used = {self._fields[n].positions[0] for n in request.columns}
        unused = [dtype for at, dtype in enumerate(dtypes) if at not in used]
        if (
            request.span
            or not (len(used) >= _WIDE or any(_is_list(dtypes[at]) for at in used))
            or not all(_is_plain(dtypes[at]) for at in used)
            or len(unused) > _FEW_UNUSED + len(used) / 2
            or any(dtype.is_nested() for dtype in unused)
        ):
            yield from super().batches(request)
            return
        wanted = [self._column(n, request) for n in request.columns]
        read_as = pl.Schema({names[at]: dtypes[at] for at in used})
        with reading(self.label, "Parquet"):
            for batch in _record_batches(self._file, "Parquet", request.batch_rows):
                yield pl.DataFrame(batch).cast(read_as).select(wanted)


def _is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_float()


def _is_plain(dtype: pl.DataType) -> bool:
    """Of a type that both libraries read alike."""
    is_single = dtype.is_integer() or dtype.is_float() or dtype in (pl.String, pl.Boolean, pl.Date)
    return is_single or _is_list(dtype) or isinstance(dtype, pl.Categorical)


def read_stream(content: bytes) -> pl.DataFrame:
    from arro3.io import read_ipc_stream

    return from_arrow(read_ipc_stream(io.BytesIO(content)))


def from_arrow(data: Any) -> pl.DataFrame:
    from arro3.core import Table

    table = Table.from_arrow(data)
    return side_by_side([_series(table, n) for n in range(table.num_columns)])


def side_by_side(columns: Sequence[pl.Series]) -> pl.DataFrame:
    counts = Counter(cells.name for cells in columns)
    return pl.DataFrame(
        cells
        if counts[name] == 1
        else unreadable(name, len(cells), "several columns have this name")
        for name, cells in {cells.name: cells for cells in columns}.items()
    )


def _series(table: Any, n: int) -> pl.Series:
    """As it is if Polars can hold it; else a time in UTC, or the text that Arrow makes of it."""
    from arro3.core import DataType

    cells, field = table.column(n), table.schema.field(n)
    kind = str(field.type).strip().removeprefix("arro3.core.DataType<").removesuffix(">")
    if not _FOREIGN.search(kind):
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return pl.Series(cells).alias(field.name)
    if DataType.is_timestamp(field.type):
        in_utc = DataType.timestamp(field.type.time_unit, tz="UTC")
        return pl.Series(cells.cast(DataType.int64()).cast(in_utc)).alias(field.name)
    if not DataType.is_nested(field.type) or DataType.is_run_end_encoded(field.type):
        with suppress(Exception):  # arro3 raises nothing narrower
            return pl.Series(cells.cast(DataType.large_string())).alias(field.name)
    return unreadable(field.name, table.num_rows, f"its type is {kind}. Save it as text or numbers")


def _record_batches(file: File, form: str, rows: int = _BATCH_ROWS) -> Any:
    from arro3.io import read_ipc, read_parquet

    with file.open() as stream:
        source = io.BytesIO(stream.read()) if is_remote(file.path) else stream
        source.seek(-4, io.SEEK_END)
        if source.read() not in (b"PAR1", b"ROW1"):  # arro3 would panic
            raise ValueError("it is cut off")
        source.seek(0)
    opened: Any = source if is_remote(file.path) else file.path
    try:
        if form == "Parquet":
            return read_parquet(opened, batch_size=min(rows, _BATCH_ROWS))
        return read_ipc(opened)
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # each Rust library has a class of its own
            raise ValueError(str(error)) from error
        raise


def _written_schema(file: File, form: str) -> _Written:
    """As arro3 sees it. Empty if it cannot, and Polars will then say what is wrong."""
    with suppress(DataError), reading(file.label):
        schema = _record_batches(file, form).schema
        kinds, stored = "".join(map(str, schema.types)), b""
        if form == "Parquet" and "Timestamp" in kinds:
            # Where Parquet had to change a time's unit, arro3 drops its zone, but Polars does not.
            stored = base64.b64decode(pl.read_parquet_metadata(file.path).get("ARROW:schema", ""))
        notes = [schema.field(n).metadata for n in range(len(schema))]
        return _Written(schema.names, kinds, notes, stored)
    return _Written()


def _open_foreign(file: File, form: str) -> Columnar:
    from polars.io.plugins import register_io_source

    with reading(file.label, form):
        schema = from_arrow(_record_batches(file, form).schema.empty_table()).schema
    rows = register_io_source(partial(_frames, file, form), schema=schema)
    return Columnar(file.label, rows, form)


def _frames(
    file: File, form: str, columns: list[str] | None, where: None, most: int | None, _: object
) -> Iterator[pl.DataFrame]:
    """A source for Polars, to which `Columnar` passes no filter."""
    for batch in _record_batches(file, form):
        frame = from_arrow(batch)
        yield (frame if columns is None else frame.select(columns))[:most]
        if most is not None and (most := most - frame.height) <= 0:
            break
