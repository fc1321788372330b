"""What the keys of JSON records hold. Polars' own inference can fail on a key that is not used,
and is quadratic in distinct nested keys."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, compress, repeat
from math import isnan
from types import NoneType
from typing import Any

import polars as pl

from metricgate.sources.formats.fields import MOST_DEPTH
from metricgate.sources.formats.json_syntax import Repeated

MOST_KEYS = 5_000  # of a nested object. One with more is a lookup table, and has no fields

Path = tuple[str, ...]


@dataclass
class Shape:
    """All values at one place in the records."""

    depth: int = 0
    kinds: set[type] = field(default_factory=set)
    fields: dict[str, "Shape"] = field(default_factory=dict)
    item: "Shape | None" = None
    is_opaque: bool = False  # too deep or too wide to look into
    has_huge_integers: bool = False
    order: tuple[str, ...] = ()  # the keys of the fullest object

    def add(self, values: list[Any]) -> int:
        """Returns how many keys it met."""
        kinds = set(map(type, values)) - {NoneType}
        self.kinds |= kinds
        if kinds == {int} and self.depth > 1:
            self.has_huge_integers |= max(map(abs, filter(None, values)), default=0) >= 2**63
        self.is_opaque |= self.depth > MOST_DEPTH and bool(kinds & {list, dict})
        keys = 0
        if list in kinds and not self.is_opaque:
            self.item = self.item or Shape(self.depth + 1)
            keys += self.item.add(list(chain.from_iterable(_only(list, values))))
        if dict in kinds and not self.is_opaque:
            keys += self._add_objects(list(_only(dict, values)))
        return keys

    def _add_objects(self, objects: list[dict[str, Any]]) -> int:
        by_key: defaultdict[str, list[Any]] = defaultdict(list)
        holders = map(by_key.__getitem__, chain.from_iterable(objects))
        deque(map(list.append, holders, chain.from_iterable(map(dict.values, objects))), 0)
        keys = sum(map(len, objects))
        if self.depth and len(self.fields) + len(by_key.keys() - self.fields) > MOST_KEYS:
            self.is_opaque, self.fields = True, {}
            return keys
        if len(fullest := max(objects, key=len)) > len(self.order):
            self.order = tuple(fullest)
        for key, values in by_key.items():
            keys += self.fields.setdefault(key, Shape(self.depth + 1)).add(values)
        return keys

    def below(self, path: Path = ()) -> Iterator[tuple[Path, "Shape"]]:
        for key, shape in self.fields.items():
            yield (*path, key), shape
            yield from shape.below((*path, key))

    def within(self) -> Iterator["Shape"]:
        yield self
        for shape in filter(None, [self.item, *self.fields.values()]):
            yield from shape.within()

    @property
    def is_irregular(self) -> bool:
        """Whether it has lists or objects that fit no type, and so are read as their text."""
        if self.kinds == {dict}:
            return not self.fields
        return bool(self.kinds & {list, dict}) and (self.is_opaque or len(self.kinds) > 1)

    @property
    def has_repeats(self) -> bool:
        return any(Repeated in shape.kinds for shape in self.within())

    @property
    def column_dtype(self) -> pl.DataType:
        """Single values are text, as in a CSV file, so that their use decides their type."""
        dtype = self.dtype
        return dtype if dtype.is_nested() or dtype == pl.Null else pl.String()

    @property
    def dtype(self) -> pl.DataType:
        if not self.kinds:
            return pl.Null()
        if self.is_irregular or self.has_huge_integers:
            return pl.String()
        if self.item:
            return pl.List(self.item.dtype)
        if self.fields:
            return pl.Struct({key: shape.dtype for key, shape in self.fields.items()})
        if self.kinds <= {int, float}:
            return pl.Float64() if float in self.kinds else pl.Int64()
        return pl.Boolean() if self.kinds == {bool} else pl.String()


def _only(kind: type, values: list[Any]) -> Iterable[Any]:
    return compress(values, map(isinstance, values, repeat(kind)))


def fitted(value: Any, dtype: Any) -> Any:
    """A parsed value as Polars would read it with that type."""
    if value is None or (isinstance(value, float) and isnan(value)):
        return None
    if isinstance(dtype, pl.List):
        return [fitted(item, dtype.inner) for item in value]
    if isinstance(dtype, pl.Struct):
        return {each.name: fitted(value.get(each.name), each.dtype) for each in dtype.fields}
    if isinstance(dtype, pl.String):
        return _text(value)
    return float(value) if isinstance(dtype, pl.Float64) else value


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}".removesuffix(".0").replace("Infinity", "inf")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
