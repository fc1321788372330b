"""The fields of a struct or a JSON object as columns, named `parent.field`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from metricgate.sources.column_uses import fold

MOST_DEPTH = 8  # levels below a column


class Field(NamedTuple):
    path: tuple[str, ...]
    positions: tuple[int, ...]  # by which it is reached, since Polars takes some names for patterns
    dtype: pl.DataType

    @property
    def cells(self) -> pl.Expr:
        cells = pl.nth(self.positions[0])
        for position in self.positions[1:]:
            cells = cells.struct[position]
        return cells


def all_fields(schema: pl.Schema) -> dict[tuple[str, ...], Field]:
    """The columns, and after them their fields."""
    fields = list(_below(Field((), (), pl.Struct(schema))))
    return {each.path: each for each in sorted(fields, key=lambda each: len(each.path) > 1)}


def _below(parent: Field) -> Iterator[Field]:
    if isinstance(parent.dtype, pl.Struct) and len(parent.path) <= MOST_DEPTH:
        for n, (name, dtype) in enumerate(pl.Schema(parent.dtype.to_schema()).items()):
            yield (child := Field((*parent.path, name), (*parent.positions, n), dtype))
            yield from _below(child)


def name_of(path: Sequence[str]) -> str:
    return ".".join(path)


def reachable(paths: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """A column that is really named `a.b` hides the field `b` of `a`."""
    names = {path: fold(name_of(path)) for path in paths}
    least: dict[str, int] = {}
    for path, name in names.items():
        least[name] = min(len(path), least.get(name, len(path)))
    return [path for path, name in names.items() if len(path) == least[name]]
