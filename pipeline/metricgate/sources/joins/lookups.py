"""One join of a plan: the columns that it brings, and what it puts where there is no match."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Join
from metricgate.core.wording import quote
from metricgate.sources.cells.conversion import Conversion, as_text, convert
from metricgate.sources.cells.numbers import Notation
from metricgate.sources.cells.times import iso_calendar
from metricgate.sources.column_uses import ColumnUse, find
from metricgate.sources.joins.key_index import Index, build_index, common_type, comparable
from metricgate.sources.joins.tally import EXCUSED, USED, Asked, Tally
from metricgate.sources.joins.wide import Feed, Reordered
from metricgate.sources.raw_table import RawTable
from metricgate.sources.rows import KEY_ROWS, ROW, stack, unparsed_column, unparsed_columns

_building = threading.RLock()  # parts that are read side by side share one index

_EMPTY_LIST = "[]"
_MOST_COLUMNS_HELD = 32


class JoinedRows(Protocol):
    """What a lookup asks of the dataset that it looks rows up in."""

    name: str
    label: str
    table: RawTable
    columns: dict[str, Conversion]

    def provide(self, need: ColumnUse) -> str: ...

    def frames(
        self, columns: Sequence[str], batch_rows: int, tally: Tally
    ) -> Iterator[pl.DataFrame]: ...

    def no_rows(self, columns: Sequence[str]) -> pl.DataFrame: ...

    @property
    def fill_flags(self) -> list[str]: ...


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
        """`id`, `label` and `keys` are of the joining side. Without keys, row order decides."""
        self.join, self.id, self.number, self.plan = join, id, id[1], plan
        self.flag = f"__matched:{self.id}"
        # What the joined columns are named after. In long data, each row has a match for each.
        self.holders = join.models.values if join.models else (join.dataset,)
        self.by_position = not keys
        self.twin: Lookup[Joined] | None = None  # where this side is wide: one with just its keys
        self._label, self._keys = label, list(keys)
        self._their_keys = [plan.provide(ColumnUse(key, "key")) for key in join.keys if keys]
        self._key_types = [
            common_type(dtype, plan.columns[theirs].dtype)
            for dtype, theirs in zip(keys.values(), self._their_keys, strict=True)
        ]
        self._their_model = (
            [plan.provide(ColumnUse(join.models.column, "key"))] if join.models else []
        )
        self._brought: dict[str, pl.Series | None] = {}  # with what fills each
        self._takers: dict[str, set[int]] = {}  # of each of those, among the holders
        self._fill = {name.removeprefix(f"{plan.name}."): text for name, text in join.fill.items()}
        self._built: tuple[Index, Tally] | None = None
        self._reordered: tuple[object, Reordered] | None = None
        for name, text in self._fill.items():  # a misspelt name must not pass as an unused one
            plan.provide(ColumnUse(name, "set" if text == _EMPTY_LIST else "key"))

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads the joined side for itself."""
        return {**self.__dict__, "_built": None, "_reordered": None}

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
        return len(dtypes) > _MOST_COLUMNS_HELD or any(dtype.is_nested() for dtype in dtypes)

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
        if self.twin:
            return self.twin._build()
        with _building:
            if self._built is None:
                plan, tally, own = self.plan, Tally(), [*self._their_keys, *self._their_model]
                columns = list(dict.fromkeys([*own, *self._brought]))
                frames = plan.frames(columns, KEY_ROWS, tally)
                rows = stack([plan.no_rows(columns), *frames]).rechunk()
                keys = self._comparable(rows, self._their_keys, plan.label)
                if models := self.join.models:
                    keys = keys.with_columns(as_text(rows[own[-1]]).alias(models.column))
                values = rows.drop(set(own) - set(self._brought))
                index = build_index(keys, values, self.join, plan.label, plan.table.locate)
                self._built = index, tally
            return self._built

    def _comparable(self, rows: pl.DataFrame, columns: list[str], label: str) -> pl.DataFrame:
        if self.by_position:
            return (rows[ROW] + 1).to_frame(self.join.keys[0])
        return pl.DataFrame(
            comparable(rows[column].alias(key), dtype, label)
            for key, column, dtype in zip(self.join.keys, columns, self._key_types, strict=True)
        )

    def keys_of(self, batch: pl.DataFrame) -> pl.DataFrame:
        """For each row of the joining side and, in long data, each model in turn."""
        keys = self._comparable(batch, self._keys, self._label)
        if not (models := self.join.models):
            return keys
        rows, holders = np.divmod(np.arange(batch.height * len(self.holders)), len(self.holders))
        return keys[rows].with_columns(pl.Series(models.column, self.holders).gather(holders))

    def _mark(self, keys: pl.DataFrame, flag: int, tally: Tally) -> pl.Series:
        """Each key's row in the index, or null. Those rows get the flag."""
        index, inner = self._build()
        tally.inner |= inner.coverage | inner.inner
        tally.inner_selections |= {**inner.inner_selections, self.plan.name: inner.selection}
        tally.inner_rows |= {**inner.inner_rows, self.plan.name: inner.rows}
        if self.id not in tally.used:
            tally.used |= {**inner.used, self.id: np.zeros(index.keys.height, np.uint8)}
        rows = index.find(keys)
        tally.used[self.id][rows.drop_nulls().to_numpy()] |= flag
        return rows

    def excuse(self, batch: pl.DataFrame, tally: Tally) -> None:
        """These rows are left out, so it is no fault that their matches go unused."""
        self._mark(self.keys_of(batch), EXCUSED, tally)

    def feed(self, rows: object, asked: Callable[[], Asked], batch_rows: int) -> Feed:
        """A wide side's matches for some `rows`. The work of ordering them serves later passes."""
        columns = list(self._brought)
        with _building:
            if self._reordered is None or self._reordered[0] != rows:
                wanted = np.concatenate([np.zeros(0, np.uint32), *asked().get(self.id, ())])
                frames = partial(self.plan.frames, columns, tally=Tally())
                self._reordered = rows, Reordered(frames, wanted, batch_rows)
            return Feed(self._reordered[1].rows(batch_rows), self.plan.no_rows(columns))

    def attach(
        self, batch: pl.DataFrame, tally: Tally, feed: Feed | None
    ) -> tuple[pl.DataFrame, pl.DataFrame, pl.Series]:
        """The batch with the joined columns, its keys, and which of those have a match."""
        keys = self.keys_of(batch)
        rows = self._mark(keys, USED, tally)
        is_matched, values, places = rows.is_not_null(), self.index.values, self.index.places
        if tally.asked is not None:
            found = rows.drop_nulls() if places is None else places.gather(rows.drop_nulls())
            tally.asked.setdefault(self.id, []).append(found.to_numpy())
        if feed:
            if (taken := feed.take(len(rows) - rows.null_count())) is None:
                raise DataError(f"{self.plan.label}: it changed during the run. Run again.")
            if len(self.holders) == 1 and taken.height == batch.height:
                return batch.with_columns(self._columns(taken, None, is_matched)), keys, is_matched
            values = taken.rechunk()
            rows = pl.select(pl.when(is_matched).then(is_matched.cum_sum() - 1)).to_series()
        step = len(self.holders)
        columns = [
            column
            for holder in range(step)
            for column in self._columns(values, rows.gather_every(step, holder), is_matched, holder)
        ]
        return batch.with_columns(columns), keys, is_matched

    def _columns(
        self, values: pl.DataFrame, rows: pl.Series | None, is_matched: pl.Series, holder: int = 0
    ) -> Iterator[pl.Series]:
        def matching(column: str) -> pl.Series:
            return values[column] if rows is None else values[column].gather(rows)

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
