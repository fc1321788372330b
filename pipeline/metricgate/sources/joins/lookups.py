"""One join of a plan: the columns that it brings, and what it puts where there is no match."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Join
from metricgate.core.labels import without_point
from metricgate.core.wording import listed, quote
from metricgate.sources.cells.conversion import Conversion, convert
from metricgate.sources.cells.numbers import Notation
from metricgate.sources.cells.times import iso_calendar
from metricgate.sources.column_uses import ColumnUse, find
from metricgate.sources.joins.keys import as_keys, common_type, comparable, describe, has_zeros
from metricgate.sources.joins.matches import Finder, Matches
from metricgate.sources.joins.tally import KeyFaults
from metricgate.sources.rows import ROW, unparsed_column, unparsed_columns

if TYPE_CHECKING:
    from metricgate.sources.derivation import Derivation

_EMPTY_LIST = "[]"
_MOST_NARROW_COLUMNS = 32
_ONE_MATCH = (
    "A join would multiply rows. Keep one row for each key, add to the key, or say which row counts"
    " with if_repeated: first or last."
)
_ONE_PREDICTION = "A model has one row for each key. Keep one, or add a column to the key."


class Lookup:
    def __init__(self, join: Join, own: Derivation, plan: Derivation, keys: Sequence[str]) -> None:
        """`plan` is the joined side's. `keys` are columns of `own`; none for row order."""
        self.join, self.number, self.plan = join, len(own.lookups), plan
        self.flag = f"__matched:{own.name}:{self.number}"
        # What the joined columns are named after. In long data, each row has a match for each.
        self.holders = join.models.values if join.models else (join.dataset,)
        self.by_position = not keys
        self._label, self.key_columns = own.label, list(keys)
        self._their_keys = [plan.provide(ColumnUse(key, "key")) for key in join.keys if keys]
        self._key_types = [
            common_type(own.columns[ours].dtype, plan.columns[theirs].dtype)
            for ours, theirs in zip(keys, self._their_keys, strict=True)
        ]
        # `fill` would hide keys that lost their zeros, unless `types` vouches for them.
        self.doubts_zeros = bool(join.fill) and any(
            dtype in (None, pl.String) and not find(key, [*own.types])
            for key, dtype in zip(join.keys, self._key_types, strict=False)
        )
        self._their_model = (
            [plan.provide(ColumnUse(join.models.column, "key"))] if join.models else []
        )
        self._brought: dict[str, pl.Series | None] = {}  # with what fills each
        self._takers: dict[str, set[int]] = {}  # of each of those, among the holders
        self._fill = {name.removeprefix(f"{plan.name}."): text for name, text in join.fill.items()}
        for name, text in self._fill.items():  # a misspelt name must not pass as an unused one
            plan.provide(ColumnUse(name, "set" if text == _EMPTY_LIST else "key"))

    def provide(self, need: ColumnUse, holder: int = 0) -> tuple[str, Conversion]:
        theirs = self.plan.provide(need)
        conversion = self.plan.columns[theirs]
        fills = [list(self._fill.values())[n] for n in find(need.name, list(self._fill))]
        self._brought[theirs] = self._filler(fills[0], conversion) if fills else None
        self._takers.setdefault(theirs, set()).add(holder)
        return self.ours(theirs, holder), conversion

    def ours(self, theirs: str, holder: int = 0) -> str:
        """The name of one of the joined side's columns in a batch of the joining side."""
        return f"{self.number}.{holder}/{theirs}"

    @property
    def is_wide(self) -> bool:
        dtypes = [self.plan.columns[theirs].dtype for theirs in self._brought]
        return len(dtypes) > _MOST_NARROW_COLUMNS or any(dtype.is_nested() for dtype in dtypes)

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

    def their_values(self, batch: pl.DataFrame) -> pl.DataFrame:
        """What the join brings of a batch of the joined side."""
        unparsed = unparsed_columns(batch.columns).values()
        return batch[[*self._brought, *self.plan.fill_flags, ROW, *unparsed]]

    def their_rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Those values, and the keys."""
        keys = self._comparable(batch, self._their_keys, self.plan.label)
        keys += [without_point(batch[column]) for column in self._their_model]
        return self.their_values(batch).hstack(as_keys(keys))

    def no_rows(self) -> pl.DataFrame:
        schema = {column: conversion.dtype for column, conversion in self.plan.columns.items()}
        schema |= {**dict.fromkeys(self.plan.fill_flags, pl.Boolean()), ROW: pl.UInt64()}
        return self.their_rows(pl.DataFrame(schema=schema))

    def keeps_zeros(self, keys: pl.DataFrame) -> bool:
        return self.doubts_zeros and has_zeros(keys).any()

    def refusal(self, faults: KeyFaults, plan: Derivation) -> DataError:
        """`plan` is that of the side with the faults."""
        join = self.join
        names = [*join.keys, *([join.models.column] if join.models else [])]
        fault, count, places = "repeated", faults.repeated, faults.twins
        advice = _ONE_PREDICTION if join.pairs else _ONE_MATCH
        if faults.missing:
            fault, count, places = "missing", faults.missing, faults.keyless
            advice = 'Mend them, or leave them out with "where".'
        return DataError(
            f"{plan.label}: the {'' if join.pairs else 'join '}key {listed(names)} is {fault} in"
            f" {count:,} of {faults.rows:,} rows ({describe(places, plan.table.locate)}). {advice}"
        )

    def _comparable(self, rows: pl.DataFrame, columns: list[str], label: str) -> list[pl.Series]:
        if self.by_position:
            return [rows[ROW] + 1]
        return [
            comparable(rows[column].alias(key), dtype, label)
            for key, column, dtype in zip(self.join.keys, columns, self._key_types, strict=True)
        ]

    def keys_of(self, batch: pl.DataFrame) -> pl.DataFrame:
        """For each row of the joining side and, in long data, each model in turn."""
        keys = self._comparable(batch, self.key_columns, self._label)
        if not self.join.models:
            return as_keys(keys)
        rows, holders = np.divmod(np.arange(batch.height * len(self.holders)), len(self.holders))
        return as_keys([*(key.gather(rows) for key in keys), pl.Series(self.holders)[holders]])

    def rows_of(self, batch: pl.DataFrame) -> pl.Series:
        """The ROW of each of those keys."""
        return pl.Series(batch[ROW].to_numpy().repeat(len(self.holders)))

    def attach(self, batch: pl.DataFrame, finder: Finder) -> tuple[pl.DataFrame, Matches]:
        """The batch with the joined columns."""
        found = finder.find(self.keys_of(batch), batch[ROW])
        columns = (self._columns(found, holder) for holder in range(len(self.holders)))
        return batch.with_columns([column for each in columns for column in each]), found

    def _columns(self, found: Matches, holder: int) -> Iterator[pl.Series]:
        def own(cells: pl.Series) -> pl.Series:
            return cells.gather_every(len(self.holders), holder) if self.join.models else cells

        values, is_matched = found.values, found.is_matched
        rows = None if found.rows is None else own(found.rows)

        def matching(column: str) -> pl.Series:
            return own(values[column]) if rows is None else values[column].gather(rows)

        for name, theirs in unparsed_columns(values.columns).items():
            if holder in self._takers.get(name, (holder,)):
                yield matching(theirs).alias(unparsed_column(self.ours(name, holder)))
        if not self.join.models:  # else they are the joining side's own
            yield from map(matching, self.plan.fill_flags)
        if self.join.fill:
            yield is_matched.alias(self.flag)
        if self.join.pairs:
            yield matching(ROW).alias(self.ours(ROW, holder))
        for theirs, filler in self._brought.items():
            if holder in self._takers[theirs]:
                cells = matching(theirs)
                if filler is not None:
                    cells = pl.select(pl.when(is_matched).then(cells).otherwise(filler)).to_series()
                yield cells.alias(self.ours(theirs, holder))
