"""Which reader a file gets."""

import json
import re
from collections.abc import Collection, Iterable

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.failures import reading
from metricgate.sources.formats.arrow import open_columnar, read_stream
from metricgate.sources.formats.delimited import Delimited
from metricgate.sources.formats.given_names import refuse_names
from metricgate.sources.formats.readers import Columnar, Reader
from metricgate.sources.formats.text import HEAD_BYTES, open_text, unpacked
from metricgate.sources.formats.trec import LAYOUTS, Trec
from metricgate.sources.locations.file import FORMATS, File

_ARROW_STREAM = b"\xff\xff\xff\xff"
_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "ipc",
    _ARROW_STREAM: "ipc",
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_NPZ = re.compile(rb"PK\x03\x04.{26}[^/]{1,200}?\.npy", re.DOTALL)
# A header may start with a bracket too, as in [id],[score].
_JSON = re.compile(r'[\s\ufeff]*(?:(?:\[\s*)*\{\s*"[^"]*"\s*:|\[\s*\[\s*[-\d"])')


def open_files(files: Iterable[File], options: ReadOptions, hints: Collection[str]) -> list[Reader]:
    """`hints` are the folded names that the config mentions, which show where the header is."""
    readers: list[Reader] = []
    for file in files:
        readers.append(_reader(file, options, hints, readers[-1] if readers else None))
        readers[-1].file = file
    return readers


def _reader(
    file: File, options: ReadOptions, hints: Collection[str], before: Reader | None
) -> Reader:
    if not file.size:
        raise DataError(
            f"{file.label}: it is empty. Export it again, or delete it if it should have no rows."
        )
    form = options.format or FORMATS.get(file.suffix)
    head = b""
    if form != "parquet":
        with unpacked(file) as stream:
            head = stream.read(HEAD_BYTES)
        signed = (name for mark, name in _SIGNATURES.items() if head.startswith(mark))
        start = head[:4096].decode(json.detect_encoding(head), "replace")
        is_json = _JSON.match(start) or (not form and re.match(r"\s*(\{|\[\s*[-\d])", start))
        form = options.format or next(signed, "json" if is_json else form)
    _refuse_foreign(file, head)
    if form in ("parquet", "ipc", *LAYOUTS):
        refuse_names(file.label, options.columns)
    match form:
        case "parquet":
            return open_columnar(file, "Parquet", before)
        case "ipc" if head.startswith(_ARROW_STREAM):
            with unpacked(file) as stream, reading(file.label, "Arrow"):
                return Columnar(file.label, read_stream(stream.read()))
        case "ipc":
            return open_columnar(file, "Arrow")
        case "excel":
            from metricgate.sources.formats.workbook import Workbook

            if file.suffix == "zip":
                raise DataError(f"{file.label}: it is a zip archive. Unpack it, or use gzip.")
            with unpacked(file) as stream:
                return Workbook(file.label, stream.read(), options, hints)
        case "npy":
            from metricgate.sources.formats.npy import NumpyArray

            return NumpyArray(file, head, options.columns, hints)
    with open_text(file, head, options.encoding) as text:
        if form in ("json", "jsonl"):
            from metricgate.sources.formats.json_layouts import open_json

            return open_json(text, options, hints)
        return Trec(text, form) if form in LAYOUTS else Delimited(text, options, hints)


def _refuse_foreign(file: File, head: bytes) -> None:
    if _PICKLE.match(head):
        raise DataError(
            f"{file.label}: it is a Python pickle, which is never loaded, since that would run its"
            " code. Save the table as Parquet or CSV, or an array with np.save."
        )
    if _NPZ.match(head):
        raise DataError(
            f"{file.label}: it is an .npz archive of NumPy arrays. Unzip it and read each .npy file"
            " as a dataset, or save the arrays as the columns of one Parquet file."
        )
