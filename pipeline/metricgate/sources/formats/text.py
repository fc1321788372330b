"""A text file as blocks of whole lines in UTF-8, however it is compressed and encoded."""

import gzip
import io
import json
import sys
from codecs import BOM_UTF8, lookup
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from metricgate.core.errors import DataError
from metricgate.core.wording import quote
from metricgate.sources.failures import reading
from metricgate.sources.locations.file import File
from metricgate.sources.position import streams

HEAD_BYTES = 1 << 18  # the first block is small, since many passes stop after it
BLOCK_BYTES = 1 << 23
MOST_LINE_BYTES = 1 << 26
_LATER_BYTES = bytes(range(0x80, 0xC0))  # of a character in UTF-8


@contextmanager
def unpacked(file: File) -> Iterator[IO[bytes]]:
    with reading(file.label), file.open() as stored:
        stream: Any = stored
        streams[file.path] = stored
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


@dataclass
class Text:
    file: File
    encoding: str
    newline: str | None  # as `open` takes it
    size: int = 0  # in bytes, if its first block is all of it
    content: bytes = b""  # of such a small file, while its reader is being made

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self._decoding() as raw:
            yield io.TextIOWrapper(raw, self.encoding, newline=self.newline)

    @contextmanager
    def _decoding(self) -> Iterator[IO[bytes]]:
        with io.BytesIO(self.content) if self.content else unpacked(self.file) as raw:
            try:
                yield raw
            except UnicodeDecodeError as error:
                near = error.object[max(0, error.start - 20) : error.end + 20]
                raise DataError(
                    f"{self.file.label}: it is not {self.encoding} text near"
                    f" {quote(near.decode('ascii', 'backslashreplace'))}. Unless it is binary or"
                    " cut off, save it as UTF-8 or name its encoding, as in"
                    " read: {encoding: windows-1252}."
                ) from error

    def blocks(self, *, quoted: bool = False) -> Iterator[bytes]:
        """With `quoted`, a block does not end between double quotes."""
        with self._decoding() as raw:
            # UTF-8 is only checked. Decoding and encoding it takes as long as parsing.
            name = lookup(self.encoding).name
            stream: IO[Any] = raw
            if self.newline is None or name not in ("utf-8", "utf-8-sig"):
                stream = io.TextIOWrapper(raw, self.encoding, newline=self.newline)
            start = _head(stream)
            while start:
                lines = [start.removeprefix(BOM_UTF8), self._line(stream)]
                if quoted and any(b'"' in line for line in lines):
                    is_open, room = sum(count_of(b'"', line) for line in lines) % 2, HEAD_BYTES * 4
                    while is_open and room > 0 and (line := self._line(stream)):
                        lines.append(line)
                        is_open, room = (is_open + line.count(b'"')) % 2, room - len(line)
                # Decoding checks it. Files that were joined have each kept their byte order mark.
                if not (block := b"".join(lines)).isascii() and "\ufeff" in block.decode():
                    block = block.replace(b"\n" + BOM_UTF8, b"\n")
                if b"\0" in block:
                    raise DataError(
                        f"{self.file.label}: it holds zero bytes, so it is damaged or binary."
                    )
                yield block
                start = b"" if self.size else _utf8(stream.read(BLOCK_BYTES))

    def _line(self, stream: IO[Any]) -> bytes:
        line = stream.readline(MOST_LINE_BYTES)
        if len(line) == MOST_LINE_BYTES:
            raise DataError(f"{self.file.label}: a line is longer than {MOST_LINE_BYTES >> 20} MB.")
        return _utf8(line)


def count_of(byte: bytes, block: bytes) -> int:
    """Several times as fast as bytes.count."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def _utf8(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode()


def _head(stream: IO[Any]) -> bytes:
    """As many characters in any encoding, so that the same is learnt from them."""
    parts, lacking = [], HEAD_BYTES
    while lacking and (part := _utf8(stream.read(lacking))):
        parts.append(part)
        lacking -= len(part if part.isascii() else part.translate(None, _LATER_BYTES))
    return b"".join(parts).removeprefix(BOM_UTF8)


@contextmanager
def open_text(file: File, head: bytes, declared: str | None) -> Iterator[Text]:
    """Only Unicode is told from the bytes. Code pages look alike, so one has to be declared."""
    ends_in_return = b"\r" in head and b"\n" not in head
    encoding, content = declared or json.detect_encoding(head), head * (len(head) < HEAD_BYTES)
    yield (text := Text(file, encoding, None if ends_in_return else "\n", len(content), content))
    text.content = b""
