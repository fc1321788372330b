"""One join of a plan: the columns that it brings, and what it puts where there is no match."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.job import Join
from metricgate.core.wording import quote
from metricgate.sources.cells.conversion import Conversion, convert
from metricgate.sources.cells.numbers import Notation
from metricgate.sources.cells.times import iso_calendar
from metricgate.sources.column_uses import ColumnUse, find
from metricgate.sources.joins.key_index import Index, build_index, common_type, comparable
from metricgate.sources.joins.tally import Tally
from metricgate.sources.raw_table import RawTable
from metricgate.sources.rows import unparsed_column, unparsed_columns

_building = threading.RLock()  # parts that are read side by side share one index

_EMPTY_LIST = "[]"


class JoinedRows(Protocol):
    """What a lookup asks of the dataset that it looks rows up in."""

    name: str
    label: str
    table: RawTable
    columns: dict[str, Conversion]

    @property
    def fill_flags(self) -> list[str]: ...

    def provide(self, need: ColumnUse) -> str: ...

    def whole(self, columns: Sequence[str], tally: Tally) -> pl.DataFrame: ...


Joined = TypeVar("Joined", bound=JoinedRows)


class Lookup(Generic[Joined]):
    def __init__(
        self,
        join: Join,
        id: tuple[str, int],
        label: str,
        plan: Joined,
        keys: Mapping[str, pl.DataType],
    ) -> None:
        """`id`, `label` and `keys` are of the joining side: its name and this join's place."""
        self.join, self.id, self.number, self.plan = join, id, id[1], plan
        self.flag = f"__matched:{self.id}"
        self._label, self._keys = label, list(keys)
        self._their_keys = [plan.provide(ColumnUse(key, "key")) for key in join.keys]
        self._key_types = [
            common_type(dtype, plan.columns[theirs].dtype)
            for dtype, theirs in zip(keys.values(), self._their_keys, strict=True)
        ]
        self._brought: dict[str, pl.Series | None] = {}  # with what fills each
        self._fill = {name.removeprefix(f"{plan.name}."): text for name, text in join.fill.items()}
        self._built: tuple[Index, Tally] | None = None
        for name, text in self._fill.items():  # a misspelt name must not pass as an unused one
            plan.provide(ColumnUse(name, "set" if text == _EMPTY_LIST else "key"))

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads the joined side for itself."""
        return {**self.__dict__, "_built": None}

    def provide(self, need: ColumnUse) -> tuple[str, Conversion]:
        theirs = self.plan.provide(need)
        conversion = self.plan.columns[theirs]
        fills = [list(self._fill.values())[n] for n in find(need.name, list(self._fill))]
        self._brought[theirs] = self._filler(fills[0], conversion) if fills else None
        return self._ours(theirs), conversion

    def _ours(self, theirs: str) -> str:
        return f"{self.number}/{theirs}"

    def _filler(self, text: str, conversion: Conversion) -> pl.Series:
        if conversion.dtype.is_nested():  # any other fill of a list has been refused
            return pl.Series([[]], dtype=pl.List(cast(pl.List, conversion.dtype).inner))
        cell = pl.Series([text])
        calendar = iso_calendar(cell) if conversion.dtype.is_temporal() else None
        wanted = Conversion(conversion.need, conversion.dtype, calendar)
        value = convert(cell, wanted, Notation(".", ","), str)[0].cast(conversion.dtype)
        if value.has_nulls():
            raise ConfigError(
                f"join of {self.plan.name}: {conversion.need.name} must be {wanted.expected}, but"
                f" its fill is {quote(text)}."
            )
        return value

    @property
    def index(self) -> Index:
        return self._build()[0]

    def _build(self) -> tuple[Index, Tally]:
        with _building:
            if self._built is None:
                plan, tally = self.plan, Tally()
                rows = plan.whole(list(dict.fromkeys([*self._their_keys, *self._brought])), tally)
                keys = self._comparable(rows, self._their_keys, plan.label)
                values = rows.drop(set(self._their_keys) - set(self._brought))
                self._built = build_index(keys, values, plan.label, plan.table.locate), tally
            return self._built

    def _comparable(self, rows: pl.DataFrame, columns: list[str], label: str) -> pl.DataFrame:
        return pl.DataFrame(
            comparable(rows[column].alias(key), dtype, label)
            for key, column, dtype in zip(self.join.keys, columns, self._key_types, strict=True)
        )

    def attach(
        self, batch: pl.DataFrame, tally: Tally
    ) -> tuple[pl.DataFrame, pl.DataFrame, pl.Series]:
        """The batch with the joined columns, its keys, and which rows have a match."""
        index, inner = self._build()
        tally.inner |= inner.coverage | inner.inner
        tally.inner_selections |= {**inner.inner_selections, self.plan.name: inner.selection}
        keys = self._comparable(batch, self._keys, self._label)
        rows = index.find(keys)
        is_matched = rows.is_not_null()
        if self.id not in tally.used:
            tally.used |= {**inner.used, self.id: np.zeros(index.keys.height, bool)}
        tally.used[self.id][rows.drop_nulls().to_numpy()] = True
        columns = [
            index.values[theirs].gather(rows).alias(unparsed_column(self._ours(name)))
            for name, theirs in unparsed_columns(index.values.columns).items()
        ]
        columns += [index.values[flag].gather(rows) for flag in self.plan.fill_flags]
        columns += [is_matched.alias(self.flag)] if self.join.fill else []
        for theirs, filler in self._brought.items():
            cells = index.values[theirs].gather(rows)
            if filler is not None:
                cells = pl.select(pl.when(is_matched).then(cells).otherwise(filler)).to_series()
            columns.append(cells.alias(self._ours(theirs)))
        return batch.with_columns(columns), keys, is_matched
