"""One type for a column that files hold in several."""

from collections.abc import Mapping
from typing import Any, cast

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.labels import is_text
from metricgate.core.wording import listed
from metricgate.sources.cells.conversion import dtype_for, is_time


def widen(name: str, files: Mapping[pl.DataType, str]) -> pl.DataType:
    """The one type that holds what each file has, without loss."""
    dtypes = list(files) or [pl.String()]
    texts = [dtype for dtype in dtypes if is_text(dtype)]
    zones = {getattr(dtype, "time_zone", None) for dtype in dtypes}
    if len(dtypes) == 1:
        return dtypes[0]
    if all(isinstance(dtype, pl.List | pl.Array) for dtype in dtypes):
        held = [(cast(Any, dtype).inner, label) for dtype, label in files.items()]
        items = {dtype_for("key", item) or item: label for item, label in held if item != pl.Null}
        return pl.List(widen(name, items))
    if all(isinstance(dtype, pl.Struct) for dtype in dtypes):  # as dense and sparse vectors are
        fields: dict[str, dict[pl.DataType, str]] = {}
        for dtype, label in files.items():
            for field in cast(pl.Struct, dtype).fields:
                held = [(field.dtype, label)] * (field.dtype != pl.Null)
                fields.setdefault(field.name, {}).update(cast(Any, held))
        return pl.Struct({key: widen(f"{name}.{key}", each) for key, each in fields.items()})
    if all(dtype.is_integer() for dtype in dtypes):
        return pl.Int128() if {pl.UInt64(), pl.Int128()} & set(dtypes) else pl.Int64()
    if all(dtype.is_numeric() for dtype in dtypes):
        return pl.Float64()
    if texts and all(dtype.is_numeric() or dtype in (pl.Date, *texts) for dtype in dtypes):
        return texts[0]
    if all(map(is_time, dtypes)) and (zones == {None} or None not in zones):
        return pl.Datetime("us", None if None in zones else "UTC")
    found = listed([f"{dtype} in {label}" for dtype, label in files.items()])
    raise DataError(
        f"The files disagree on {name}: it is {found}. Save them alike, or say what it is under"
        ' the dataset\'s "types".'
    )
