"""JSON text: its values, the marks that give it structure, and keys that come twice."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

FAULTS = (ValueError, RecursionError)


class Repeated:
    """Stands for the values of a key that one object has twice."""


def parse(text: bytes) -> Any:
    """NaN and Infinity, which Python writes, are numbers."""
    try:
        return from_json(text)
    except ValueError:  # it is quicker, but refuses half a surrogate pair, as in cut-off emoji
        return json.loads(text)


def parse_marking_repeats(text: bytes) -> Any:
    return json.loads(text, object_pairs_hook=_marked)


def _marked(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) == len(pairs):
        return values
    return values | {key: Repeated() for key, value in pairs if repr(value) != repr(values[key])}


def has_more_keys(text: bytes, parsed: int) -> bool:
    """Whether the text has more keys than were parsed. Each has a colon, as strings may too."""
    return text.count(b":") > parsed and len(marks(text, b":")) > parsed


def marks(text: bytes, wanted: bytes) -> NDArray[np.intp]:
    """Where these characters stand outside strings."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(text, np.uint8)
    is_wanted = codes == ord('"')
    for mark in wanted:
        is_wanted |= codes == mark
    places = np.flatnonzero(is_wanted)
    is_quote = codes[places] == ord('"')
    return np.extract(~is_quote & ~np.logical_xor.accumulate(is_quote), places)


def without_nan(text: bytes) -> bytes:
    """With null for each NaN, which Polars refuses. It stays as it is if a string has that word."""
    is_bare = b"N" in text and 0 < text.count(b"NaN") == len(marks(text, b"N")) // 2
    return text.replace(b"NaN", b"null") if is_bare else text


def fault(error: BaseException) -> str:
    return (
        "it is nested too deeply"
        if isinstance(error, RecursionError)
        else str(getattr(error, "msg", error)).removesuffix(" at")
    )


def as_lines(items: bytes) -> tuple[bytes, bytes]:
    """An array's whole items, one on each line, and the rest: half an item, or the array's end."""
    codes = np.frombuffer(items.translate(bytes.maketrans(b"\r\n", b"  ")), np.uint8).copy()
    places = marks(items, b"[]{},")
    found = codes[places]
    depth = np.cumsum(np.isin(found, list(b"[{")) * 1 - np.isin(found, list(b"]}")))
    commas, ends = places[(depth == 0) & (found == ord(","))], places[depth < 0]
    codes[commas] = ord("\n")
    cut = ends[0] if len(ends) else commas[-1] + 1 if len(commas) else 0
    return codes[:cut].tobytes(), items[cut:]
