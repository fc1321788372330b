"""Whether a block of delimited text is a plain grid, and where its rows start.

A set of places in the block is a bit for each byte, so that one operation deals with 64 bytes.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
Counts = NDArray[np.int64]

_CACHED_BYTES = 1 << 18  # so many at a time stay in the CPU's cache


class Grid(NamedTuple):
    lines: Counts  # how many are above each row, and last how many the block has
    is_quoted: bool  # if not, any quote is a letter, as in 5" disk


def find_grid(block: bytes, separator: str, width: int) -> Grid | None:
    """None unless each row is blank or has this width, and its quotes leave no doubt.

    A row may end with one separator too many. The block ends with a line break.
    """
    codes = np.frombuffer(block, np.uint8)
    breaks, marks = _places(codes, "\n"), _places(codes, separator)
    ends = _positions(breaks)
    lines, is_quoted = np.arange(len(ends) + 1), False
    if b'"' in block:
        quotes, returns = _places(codes, '"'), _places(codes, "\r")
        borders = marks | breaks
        starts = _next(borders, first=1)
        if is_quoted := bool((quotes & starts).any()):
            inside = _from_odd_to_even(quotes)
            may_open = starts | _next(quotes)
            may_follow = borders | quotes | returns
            faults = (quotes & inside & ~may_open) | (_next(quotes & ~inside) & ~may_follow)
            if faults.any() and not _are_pairs_within_cells(block, separator, borders & inside):
                return None
            is_row_end = _count_before(quotes, ends) % 2 == 0
            if not is_row_end[-1]:
                return None
            ends, lines = ends[is_row_end], lines[np.append(True, is_row_end)]
            marks, returns = marks & ~inside, returns & ~inside
        elif (starts & _places(codes, " ")).any() and _has_padded_quote(block, separator):
            return None
        is_unusual = lines[-1] > len(ends) or np.bitwise_count(quotes).sum() % 2
        if is_unusual and (_next(returns) & ~(breaks | returns)).any():  # a stray line break
            return None
    counts = np.diff(_count_before(marks, ends), prepend=0)
    if len(misfits := np.flatnonzero(counts != width - 1)):
        lasts = ends[misfits] - 1 - (codes[ends[misfits] - 1] == ord("\r"))
        is_blank = lasts == np.append(-1, ends)[misfits]
        has_empty_end = (counts[misfits] == width) & (codes[lasts] == ord(separator))
        if not (is_blank | (has_empty_end & (separator != " "))).all():
            return None
    return Grid(lines, is_quoted)


def _are_pairs_within_cells(block: bytes, separator: str, enclosed: Bits) -> bool:
    """Whether the quotes that are not around a cell enclose no border, as in: a "good" one."""
    codes = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    if len(quotes) % 2 or _has_padded_quote(block, separator):
        return False
    opens, closes, edges = quotes[::2], quotes[1::2], list(f'{separator}\n"'.encode())
    is_stray, after = ~np.isin(codes[opens - 1], edges), codes[closes + 1]
    is_empty = _count_before(enclosed, opens) == _count_before(enclosed, closes)
    is_harmless = is_empty & (after != ord('"'))
    return bool(np.where(is_stray, is_harmless, np.isin(after, [*edges, ord("\r")])).all())


def _has_padded_quote(block: bytes, separator: str) -> bool:
    return bool(re.search(rb'[\n%b] +"' % re.escape(separator.encode()), b"\n" + block))


def _places(codes: NDArray[np.uint8], character: str) -> Bits:
    bits = np.zeros((len(codes) + 63) // 64 * 8, np.uint8)
    for at in range(0, len(codes), _CACHED_BYTES):
        part = np.packbits(codes[at : at + _CACHED_BYTES] == ord(character), bitorder="little")
        bits[at // 8 :][: len(part)] = part
    return bits.view("<u8")


def _positions(places: Bits) -> Counts:
    octets = places.view(np.uint8)
    filled = np.flatnonzero(octets != 0)
    bits = np.flatnonzero(np.unpackbits(octets[filled], bitorder="little").view(np.bool_))
    return np.asarray(filled[bits >> 3] * 8 + (bits & 7))


def _next(places: Bits, first: int = 0) -> Bits:
    """The places one byte on. `first` is for the block's first byte."""
    return np.asarray((places << 1) | np.append(np.uint64(first), places[:-1] >> 63))


def _from_odd_to_even(quotes: Bits) -> Bits:
    """From each quote that opens, up to the one that closes, which is left out."""
    for shift in (1, 2, 4, 8, 16, 32):
        quotes = np.asarray(quotes ^ (quotes << shift))
    is_open = np.logical_xor.accumulate(quotes[:-1] >> 63)
    return np.where(np.append(False, is_open), ~quotes, quotes)


def _count_before(places: Bits, ends: Counts) -> Counts:
    words = ends >> 6
    through = np.bitwise_count(places).cumsum(dtype=np.int64)[words]
    return np.asarray(through - np.bitwise_count(places[words] >> (ends & 63).view(np.uint64)))
