"""A text file as blocks of whole lines in UTF-8, however it is compressed and encoded."""

import codecs
import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from metricgate.errors import DataError
from metricgate.sources.failures import reading
from metricgate.sources.files import File

HEAD_BYTES = 1 << 18  # the first block is small, since many passes stop after it
BLOCK_BYTES = 1 << 23
MOST_LINE_BYTES = 1 << 26
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


@contextmanager
def unpacked(file: File) -> Iterator[IO[bytes]]:
    with reading(file.label), file.open() as stored:
        stream: Any = stored
        magic = stream.peek(4)[:4]
        if magic.startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stored)
        elif magic == b"\x28\xb5\x2f\xfd":
            if sys.version_info >= (3, 14):
                from compression import zstd
            else:
                from backports import zstd
            stream = zstd.ZstdFile(stored)
        yield stream


@dataclass(frozen=True)
class Text:
    file: File
    encoding: str | None  # None: ASCII so far, so each block shows its own
    is_declared: bool
    is_transcoded: bool  # whether a line ends in anything other than the byte \n

    def blocks(self, warnings: set[str], *, quoted: bool = False) -> Iterator[bytes]:
        """With `quoted`, a block does not end between double quotes."""
        with unpacked(self.file) as raw:
            stream: Any = io.TextIOWrapper(raw, self.encoding) if self.is_transcoded else raw
            mark = '"' if self.is_transcoded else b'"'
            size = HEAD_BYTES
            try:
                while start := stream.read(size):
                    lines = [start, self._line(stream)]
                    if quoted and any(mark in line for line in lines):
                        is_open, room = sum(line.count(mark) for line in lines) % 2, HEAD_BYTES * 4
                        while is_open and room > 0 and (line := self._line(stream)):
                            lines.append(line)
                            is_open, room = (is_open + line.count(mark)) % 2, room - len(line)
                    block = self._as_utf8(start[:0].join(lines), warnings)
                    yield block.removeprefix(codecs.BOM_UTF8) if size == HEAD_BYTES else block
                    size = BLOCK_BYTES
            except UnicodeError as error:
                raise DataError(
                    f"{self.file.label}: it is cut off, or is not {self.encoding or 'UTF-8'} text."
                    " Name its encoding, as in read: {encoding: windows-1250}."
                ) from error

    def _line(self, stream: Any) -> Any:
        line = stream.readline(MOST_LINE_BYTES)
        if len(line) == MOST_LINE_BYTES:
            raise DataError(f"{self.file.label}: a line is longer than {MOST_LINE_BYTES >> 20} MB.")
        return line

    def _as_utf8(self, block: bytes | str, warnings: set[str]) -> bytes:
        if isinstance(block, bytes) and b"\0" in block:
            raise DataError(f"{self.file.label}: it holds zero bytes, so it is damaged or binary.")
        if isinstance(block, bytes) and block.isascii():
            return block
        encoding = self.encoding
        if isinstance(block, bytes):
            encoding = encoding or _detect(block, self.file.label)
            block = block.decode(encoding)
        if encoding == "cp1252" and not self.is_declared:
            warnings.add(
                f"{self.file.label}: it is not UTF-8, so it was read as Windows-1252. To confirm"
                " that or name another encoding, set read: {encoding: windows-1252}."
            )
        return block.encode()


def open_text(file: File, head: bytes, declared: str | None) -> Text:
    if b"\0" not in head:
        head = head.rpartition(b"\n")[0] + b"\n" if b"\n" in head else head  # whole characters
    is_plain = head.isascii() and b"\0" not in head
    encoding = declared or (None if is_plain else _detect(head, file.label))
    ends_in_newline_byte = b"\n".decode(encoding or "ascii", "replace") == "\n"
    ends_in_return = b"\r" in head and b"\n" not in head
    is_transcoded = ends_in_return or not ends_in_newline_byte
    return Text(
        file, encoding or ("utf-8" if is_transcoded else None), bool(declared), is_transcoded
    )


def _detect(content: bytes, label: str) -> str:
    import chardet

    # Only bytes beyond ASCII tell encodings apart, and they may come late in a block.
    start = 0 if b"\0" in content else len(content) - len(content.lstrip(bytes(range(128))))
    sample = content[max(0, start - 1000) :]
    if not (encoding := chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]):
        raise DataError(
            f"{label}: it is binary, and not CSV, JSON Lines, Parquet, Arrow or a workbook."
        )
    return codecs.lookup(encoding).name.removesuffix("-sig")
