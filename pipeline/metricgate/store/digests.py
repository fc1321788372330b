"""The hash of a run's rows, by which an edit or a loss is noticed."""

import hashlib
from collections.abc import Callable, Iterator

import polars as pl

from metricgate.core.tables import SCHEMAS, Run

_ROWS_AT_ONCE = 100_000


def digest(run: Run) -> str:
    """SHA-256 of every value of a run, in an encoding that no library's version can change."""
    return digest_columns(lambda table, name: getattr(run, table)[name])


def digest_columns(column: Callable[[str, str], pl.Series]) -> str:
    """The same, of a run that gives a table's column by name. Each is asked for once."""
    hashed = hashlib.sha256()
    for table in sorted(SCHEMAS):
        for name in sorted(SCHEMAS[table]):
            values = column(table, name)
            for piece in _encode(f"{table}.{name}", values) if name != "digest" else ():
                hashed.update(piece)
    return hashed.hexdigest()


def _encode(name: str, values: pl.Series) -> Iterator[bytes]:
    nulls = values.null_count()
    if nulls == len(values):  # so a column added by a later release leaves old digests valid
        return
    yield f"{name}:{len(values)}:{nulls}:".encode()
    if nulls:
        yield values.is_null().to_numpy().tobytes()
        values = values.drop_nulls()
    if values.dtype == pl.String:
        yield from (_numbers(part.str.len_bytes()) for part in _parts(values))
        yield from (part.str.join("").cast(pl.Binary).item() for part in _parts(values))
    elif values.dtype == pl.List:
        yield from (_numbers(part.list.len()) for part in _parts(values))
        items = (part.explode(empty_as_null=False) for part in values.get_chunks())  # no copies
        yield from _encode(name, pl.concat(items))
    elif values.dtype == pl.Struct:
        for field in sorted(values.struct.unnest(), key=lambda field: field.name):
            yield from _encode(f"{name}.{field.name}", field)
    else:
        yield from map(_numbers, _parts(values))


def _parts(values: pl.Series) -> Iterator[pl.Series]:
    return (values.slice(start, _ROWS_AT_ONCE) for start in range(0, len(values), _ROWS_AT_ONCE))


def _numbers(values: pl.Series) -> bytes:
    """Times count microseconds."""
    return values.to_numpy().astype("<f8" if values.dtype.is_float() else "<i8").tobytes()
