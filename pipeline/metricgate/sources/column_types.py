"""The one type that a column has in all of a dataset's files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.core.labels import is_text
from metricgate.core.wording import quote
from metricgate.sources.bundles import bundled, read_cells
from metricgate.sources.cells import lists
from metricgate.sources.cells.conversion import dtype_for, infer_use, is_time
from metricgate.sources.cells.times import AmbiguousDatesError, Calendar, learn_calendar
from metricgate.sources.cells.widening import widen
from metricgate.sources.column_uses import ColumnUse, Use, find
from metricgate.sources.pieces import Piece

_DECLARED: dict[str, Use] = {
    "text": "text",
    "number": "number",
    "integer": "integer",
    "boolean": "boolean",
    "time": "time",
}


class StoredColumn(NamedTuple):
    name: str
    label: str  # of its table
    pieces: Sequence[Piece]
    unlike: Sequence[Piece]  # enough of them to show every type that it is stored as


def settle(
    column: StoredColumn, use: Use, options: ReadOptions
) -> tuple[pl.DataType, Calendar | None]:
    """Its type, and how its times are written. It looks at the cells where it must."""
    name = column.name
    placed = [(piece, piece.position(name)) for piece in column.unlike]
    if use == "numbers" or any(piece.dtype(n).is_nested() for piece, n in placed):
        placed = [(piece, piece.position(name)) for piece in column.pieces]  # lists vary
    if use == "moment":
        use = _kind_of_moments(column, [piece.dtype(n) for piece, n in placed])
    for piece, n in placed:
        _check_serves(piece, n, name, use)
    inferred, calendar = use, None
    if use in ("any", "numeric", "quoted") and any(piece.is_untyped(n) for piece, n in placed):
        inferred = infer_use(_texts(column, Piece.is_untyped), use)
    if inferred == "time" and not all(is_time(piece.dtype(n)) for piece, n in placed):
        calendar = _calendar(column, options.date_format)
    dtypes: dict[pl.DataType, str] = {}
    for piece, n in placed:
        stored = piece.dtype(n)
        dtype = dtype_for(inferred if piece.is_untyped(n) else use, stored)
        if use == "numbers" and is_text(stored):
            dtype = lists.written_dtype(piece.first_cells(n).cast(pl.String))
        if dtype is not None and (stored != pl.Null or len(column.pieces) == 1):
            dtype = calendar.dtype if calendar and not is_time(stored) else dtype
            dtypes.setdefault(dtype, piece.reader.label)
    return widen(name, dtypes), calendar


def declared_use(need: ColumnUse, types: Mapping[str, str]) -> Use:
    """`types` settles what a column is, unless its use leaves no choice."""
    names = list(types)
    if need.use in ("number", "numbers", "score", "time") or not (found := find(need.name, names)):
        return need.use
    return _DECLARED[types[names[found[0]]]]


def unusable(label: str, name: str, stored: pl.DataType, use: Use) -> str:
    wanted = {"time": "dates or times", "boolean": "true or false"}.get(use, "numbers")
    wanted = "single values" if use in ("label", "key", "text") else wanted
    wanted = "labels or lists of labels" if use == "set" else wanted
    wanted = "lists of numbers" if use == "numbers" else wanted
    return f"{label}: {name} must hold {wanted}, but its type is {stored}."


def _check_serves(piece: Piece, position: int, name: str, use: Use) -> None:
    label, stored = piece.reader.label, piece.dtype(position)
    if reason := piece.reader.unreadable.get(position):
        raise DataError(f"{label}: {name} cannot be used: {reason}.")
    if dtype_for(use, stored) is None:
        raise DataError(unusable(label, name, stored, use))
    if stored.is_nested() and use in ("number", "label"):
        # A list of one item is that item, and a one-hot list is a label. No other serves.
        cells = piece.first_cells(position)
        if len(cells) and not lists.as_single(cells, is_label=use == "label").count():
            raise DataError(
                f"{unusable(label, name, cells.dtype, use)} A list with a score for each class"
                ' belongs under "scores".'
            )


def _kind_of_moments(column: StoredColumn, dtypes: Sequence[pl.DataType]) -> Use:
    if any(map(is_text, dtypes)):
        texts = _texts(column, lambda piece, n: is_text(piece.dtype(n)))
        is_count = infer_use(islice(texts, 1), "any") in ("integer", "number")
    else:
        is_count = any(dtype.is_numeric() for dtype in dtypes)
    return "integer" if is_count else "time"


def _calendar(column: StoredColumn, date_format: str | None) -> Calendar:
    texts = _texts(column, lambda piece, n: not is_time(piece.dtype(n)))
    try:
        return learn_calendar(texts, date_format)
    except AmbiguousDatesError as doubt:
        choices = " or ".join(f"read: {{date_format: {quote(form)}}}" for form in doubt.formats)
        raise DataError(
            f"{column.label}: in {column.name}, dates such as {doubt.example} do not show which"
            f" part is the day. Say which, with {choices}."
        ) from None


def _texts(column: StoredColumn, is_wanted: Callable[[Piece, int], bool]) -> Iterator[pl.Series]:
    """File by file. The first is often enough, so it is read alone."""
    pieces = (each for each in column.pieces if is_wanted(each, each.position(column.name)))
    for piece in chain(islice(pieces, 1), bundled(pieces)):
        n = piece.position(column.name)
        if piece.bundle and (found := read_cells(piece.bundle, [n])):
            text, ends = found[0][str(n)].cast(pl.String), accumulate(found[1], initial=0)
            yield from (text.slice(a, b - a) for a, b in pairwise(ends) if b > a)
        else:
            members = piece.bundle or [piece]
            yield from (batch.to_series() for each in members for batch in each.texts([n]))
