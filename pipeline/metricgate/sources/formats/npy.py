"""NumPy's .npy files. Pickled objects are never loaded, since that would run their code."""

import io
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.sources.failures import reading
from metricgate.sources.formats.given_names import array_names, refuse_names
from metricgate.sources.formats.readers import Reader, Request
from metricgate.sources.formats.text import unpacked
from metricgate.sources.locations.file import File
from metricgate.system.s3 import is_remote

_BYTES_AT_ONCE = 1 << 26
_FORM = "a NumPy array"


class NumpyArray(Reader):
    is_text = False

    def __init__(
        self, file: File, head: bytes, given: Sequence[str], hints: Collection[str]
    ) -> None:
        self.label, self._path = file.label, file.path
        if b"'|O'" in head[10:].partition(b"\n")[0]:
            raise DataError(
                f"{self.label}: it holds pickled Python objects, which are never loaded. Save it"
                " with a plain type, as in np.save(file, array.astype(str)) or astype(float)."
            )
        self._loaded: Any = None
        with unpacked(file) as stream, reading(self.label, _FORM):
            if is_remote(file.path) or not isinstance(stream, io.BufferedReader):
                content = io.BytesIO(stream.read())
                array = self._loaded = np.load(content, allow_pickle=False)
                has_more = bool(content.read(1))
            else:
                array = self._array()
                has_more = array.offset + array.nbytes < file.size
        if has_more:
            raise DataError(
                f"{self.label}: there is more after its first array, as when np.save is called"
                " for each batch. Join them with np.concatenate, and save once."
            )
        if not 1 <= array.ndim <= (1 if array.dtype.names else 2) or 0 in array.shape[1:]:
            raise DataError(
                f"{self.label}: its shape is {array.shape}. It must be (rows,) or (rows, columns)."
            )
        if array.dtype.names:
            refuse_names(self.label, given)
        width = array.shape[1] if array.ndim == 2 else 1
        self.names = array.dtype.names or array_names(self.label, width, given, hints)
        self._height = len(array)
        empty = [self._column(array[:0], n) for n in range(len(self.names))]
        self.unreadable = {
            n: f"its type is {cells.dtype}. Save it as text or numbers"
            for n, cells in enumerate(empty)
            if cells.dtype.kind in "cV"
        }
        with reading(self.label, _FORM):
            self._dtypes = [_series(cells).dtype for cells in empty]

    @property
    def dtypes(self) -> Sequence[pl.DataType]:
        return self._dtypes

    def count_rows(self) -> int:
        return self._height

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        start, count = request.span or (0, self._height)
        end = min(start + count, self._height)
        with reading(self.label, _FORM):
            step = min(request.batch_rows, 1 + _BYTES_AT_ONCE // max(1, self._array()[:1].nbytes))
            for first in range(start, end, step):
                rows = self._array()[first : min(first + step, end)]
                yield pl.DataFrame(
                    {str(n): _series(self._column(rows, n)) for n in request.columns}
                )

    def _array(self) -> Any:
        """Mapped anew for each batch, so that the pages of earlier ones are let go."""
        if self._loaded is None:
            return np.load(self._path, mmap_mode="r", allow_pickle=False)
        return self._loaded

    def _column(self, rows: Any, n: int) -> Any:
        if rows.dtype.names:
            return rows[self.names[n]]
        return rows[:, n] if rows.shape[1:] == (len(self.names),) else rows


def _series(cells: Any) -> pl.Series:
    """A copy, in the machine's byte order and in a type that Polars has."""
    kind, dtype = cells.dtype.kind, cells.dtype.newbyteorder("=")
    if kind in "cV":
        return pl.repeat(None, len(cells), eager=True)
    if kind == "f":
        dtype = np.float32 if dtype.itemsize <= 4 else np.float64
    elif kind in "mM":
        is_day = kind == "M" and np.datetime_data(dtype)[0] in ("Y", "M", "W", "D")
        dtype = f"{kind}8[{'D' if is_day else 'us'}]"
    flat = np.array(cells, dtype, order="C").reshape(-1)
    values = pl.Series(flat, dtype={"U": pl.String, "S": pl.Binary}.get(kind))
    return values.reshape(cells.shape) if cells.ndim > 1 else values
