"""Which reader a file gets."""

from codecs import BOM_UTF8
from collections.abc import Collection

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.failures import reading
from metricgate.sources.formats.arrow import open_columnar, read_stream
from metricgate.sources.formats.delimited import Delimited
from metricgate.sources.formats.jsonlines import JsonLines
from metricgate.sources.formats.readers import Columnar, Reader
from metricgate.sources.formats.text import HEAD_BYTES, open_text, unpacked
from metricgate.sources.formats.workbook import Workbook
from metricgate.sources.locations.file import FORMATS, File

_ARROW_STREAM = b"\xff\xff\xff\xff"
_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "ipc",
    _ARROW_STREAM: "ipc",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}


def open_file(file: File, options: ReadOptions, hints: Collection[str]) -> Reader:
    """`hints` are the folded names that the config mentions, which show where the header is."""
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
        is_json = not form and head.removeprefix(BOM_UTF8).lstrip().startswith(b"{")
        form = options.format or next(signed, "jsonl" if is_json else form)
    match form:
        case "parquet":
            return open_columnar(file, "Parquet")
        case "ipc" if head.startswith(_ARROW_STREAM):
            with unpacked(file) as stream, reading(file.label, "Arrow"):
                return Columnar(file.label, read_stream(stream.read()))
        case "ipc":
            return open_columnar(file, "Arrow")
        case "excel":
            if file.suffix == "zip":
                raise DataError(f"{file.label}: it is a zip archive. Unpack it, or use gzip.")
            with unpacked(file) as stream:
                return Workbook(file.label, stream.read(), options.sheet, hints)
        case "jsonl":
            return JsonLines(open_text(file, head, options.encoding))
    return Delimited(open_text(file, head, options.encoding), options.separator, hints)
