"""How a dataset's rows come about: its table, then its joins, `columns` and `where`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Dataset, Join
from metricgate.core.wording import quote
from metricgate.sources.bundles import bundled
from metricgate.sources.cells.conversion import Conversion, as_text, convert, dtype_for, is_time
from metricgate.sources.cells.numbers import Notation
from metricgate.sources.cells.times import iso_calendar
from metricgate.sources.column_uses import ColumnUse, Use, find
from metricgate.sources.failures import cause
from metricgate.sources.joins.owners import lacks, owners_of
from metricgate.sources.joins.tally import Asked, Tally
from metricgate.sources.pieces import Piece
from metricgate.sources.raw_table import RawTable, declared_use, unusable
from metricgate.sources.rows import (
    KEY_ROWS,
    ROW,
    checksum,
    resize,
    unparsed_column,
    unparsed_columns,
)
from metricgate.sources.sql import expressions

if TYPE_CHECKING:
    from metricgate.sources.joins.lookups import Lookup
    from metricgate.sources.joins.wide import Feed

_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class Formula:
    expression: expressions.Expression
    inputs: Mapping[str, str]  # the batch's column for each name in it

    def evaluate(self, batch: pl.DataFrame) -> pl.Series:
        inputs = {name: batch[column] for name, column in self.inputs.items()}
        return expressions.evaluate(self.expression, inputs, batch.height)


class Derivation:
    """Built up by `provide`, which is asked for each column that is wanted; then only read."""

    def __init__(
        self,
        dataset: Dataset,
        table: RawTable,
        joined: Sequence["Derivation"],
        uses: Mapping[str, Use],
    ) -> None:
        self.name, self.table, self.label = dataset.written_name, table, table.label
        self._given = dataset, joined, uses
        self.conversions: dict[ColumnUse, Conversion] = {}
        self.columns: dict[str, Conversion] = {}  # every column of a batch, by its name there
        self.lookups: list[Lookup[Derivation]] = []
        self._types = dataset.types
        # What an evaluation wants of a derived column says nothing of the one that it replaces.
        self._uses = {name: use for name, use in uses.items() if not find(name, [*dataset.columns])}
        self._derived: dict[str, Formula] = {}
        self._derived_types: dict[str, pl.DataType] = {}
        self._results: dict[str, list[tuple[str, Conversion]]] = {}
        self._joins_behind: dict[str, set[int]] = {}
        self._where: Formula | None = None
        # Long data: a row's own column, and that of each model's row with its key.
        self.repeated: list[tuple[str, list[str]]] = []
        self._bare: Derivation | None = None
        self._only = dataset.only
        joins = list(zip(dataset.joins, joined, strict=True))
        self._add_joins(each for each in joins if not each[0].pairs)
        for name, text in dataset.columns.items():
            formula, dtype = self._formula(text, f"dataset {self.name}, column {name}")
            self._derived[name], self._derived_types[name] = formula, dtype
        if dataset.where:
            self._where, dtype = self._formula(dataset.where, f"dataset {self.name}, where")
            if dtype != pl.Boolean:
                raise ConfigError(
                    f"dataset {self.name}, where: it gives {dtype}, not true or false."
                )
        self.model_column = self.provide(ColumnUse(self._only.column, "key")) if self._only else ""
        self._add_joins(each for each in joins if each[0].pairs)

    def bare(self) -> "Derivation":
        """One that gives the same rows, and has not been asked for any column."""
        dataset, joined, uses = self._given
        return Derivation(dataset, self.table, [each.bare() for each in joined], uses)

    def settle(self) -> None:
        """All columns have been asked for. Joined sides that are wide will not be held."""
        for lookup in self.lookups:
            lookup.plan.settle()
            if lookup.is_wide:
                self._bare = self._bare or self.bare()
                lookup.twin = self._bare.lookups[lookup.number]

    @property
    def pairings(self) -> list["Lookup[Derivation]"]:
        return [lookup for lookup in self.lookups if lookup.join.pairs]

    @property
    def joins(self) -> list["Lookup[Derivation]"]:
        return [lookup for lookup in self.lookups if not lookup.join.pairs]

    @property
    def names(self) -> list[str]:
        joined = (name for lookup in self.joins for name in lookup.plan.names)
        return list(dict.fromkeys([*self.table.names, *joined, *self._derived]))

    def has(self, name: str) -> bool:
        return bool(find(name, list(self._derived)) or owners_of(self, name))

    def joined(self, column: str) -> tuple["Lookup[Derivation]", int, str] | None:
        """The join that brings a batch's column, for which of its holders, and its name there."""
        if not column[0].isdigit():
            return None
        place, _, theirs = column.partition("/")
        number, holder = map(int, place.split("."))
        return self.lookups[number], holder, theirs

    def conversion_of(self, column: str) -> tuple[Conversion, "Derivation"]:
        """How a batch's column was made, and by which plan."""
        if joined := self.joined(column):
            return joined[0].plan.conversion_of(joined[2])
        return self.columns[column], self

    def lineage(self, column: str) -> Iterator[tuple["Derivation", str]]:
        """A batch's column and all that it is made from, each with the plan that makes it."""
        if joined := self.joined(column):
            yield from joined[0].plan.lineage(joined[2])
            return
        yield self, column
        for each in self._inputs_behind(self._formula_of(column)) if column[0] == "=" else ():
            yield from [(self, each)] if each[0] == "=" else self.lineage(each)

    def holders(self, column: str) -> frozenset[str]:
        """The datasets whose own cells a batch's column is made from."""
        return frozenset(plan.name for plan, each in self.lineage(column) if each[0] != "=")

    def texts_behind(self, column: str) -> Iterator[str]:
        """The SQL and the names of `key=value` folders that a batch's column is made from."""
        for plan, each in self.lineage(column):
            if each[0] == "=":
                yield plan._formula_of(each).expression.sql
                continue
            for piece in plan.table.pieces:
                values = list(piece.partitions.values())
                for n in find(each.partition(":")[2], list(piece.partitions)):
                    yield values[n] or ""

    def _formula_of(self, column: str) -> Formula:
        return self._derived[column.partition(":")[2]]

    @property
    def fill_flags(self) -> list[str]:
        """For each join with `fill`, at any depth, the column that says which rows it matched."""
        lookups = (each for plan in self.plans() for each in plan.lookups)
        return list(dict.fromkeys(each.flag for each in lookups if each.join.fill))

    def plans(self) -> Iterator["Derivation"]:
        yield self
        for lookup in self.lookups:
            yield from lookup.plan.plans()

    def provide(self, need: ColumnUse) -> str:
        """See that batches have this column, and return its name in them."""
        if found := find(need.name, list(self._derived)):
            return self._provide_derived(list(self._derived)[found[0]], need)
        owners = owners_of(self, need.name)
        if not owners:
            raise DataError(lacks(self, need.name))
        if len(owners) > 1:
            names = [self.name if n is None else self.lookups[n].holders[h] for n, h, _ in owners]
            raise ConfigError(
                f"dataset {self.name}: both {names[0]} and {names[1]} have a column"
                f" {quote(need.name)}. Write {names[0]}.{need.name} or {names[1]}.{need.name}."
            )
        [(number, holder, name)] = owners
        if number is None:
            own = ColumnUse(name, need.use)
            if own not in self.conversions:
                self.conversions[own] = self.columns[own.column] = self.table.conversion(own)
            return own.column
        use = declared_use(need, self._types)
        column, conversion = self.lookups[number].provide(ColumnUse(name, use), holder)
        self.columns[column], self._joins_behind[column] = conversion, {number}
        return column

    def _add_joins(self, joins: Iterable[tuple[Join, "Derivation"]]) -> None:
        for join, other in joins:
            from metricgate.sources.joins.lookups import Lookup  # NumPy is slow to import
            from metricgate.sources.joins.pairing import is_by_position

            names = () if is_by_position(join, self, other) else join.keys
            columns = [self.provide(ColumnUse(key, "key")) for key in names]
            keys = {column: self.columns[column].dtype for column in columns}
            self.lookups.append(
                Lookup(join, (self.name, len(self.lookups)), self.label, other, keys)
            )

    def _formula(self, text: str, place: str) -> tuple[Formula, pl.DataType]:
        """Checked on no rows, so that a mistake in it is the config's and shows at once."""
        expression = expressions.parse(text, place)
        inputs = {}
        for name, use in expression.inputs.items():
            known = self._uses.get(name)
            is_known = (known == "time" and use != "text") or (known, use) == ("number", "any")
            inputs[name] = self.provide(ColumnUse(name, known if known and is_known else use))
        formula = Formula(expression, inputs)
        schema = {column: self.columns[column].dtype for column in inputs.values()}
        try:
            return formula, formula.evaluate(pl.DataFrame(schema=schema)).dtype
        except _FAILURES as error:
            problem = cause(error).removeprefix("sql parser error: ").partition(" at Line: ")[0]
            types = ", ".join(f"{name} is {schema[column]}" for name, column in inputs.items())
            is_syntax = isinstance(error, pl.exceptions.SQLInterfaceError) or not types
            hint = "" if is_syntax else f' Here {types}; the dataset\'s "types" can change that.'
            raise ConfigError(f"{place}: {problem}.{hint}") from None

    def _provide_derived(self, name: str, need: ColumnUse) -> str:
        column = f"={need.use}:{name}"
        if column not in self.columns:
            use, stored = declared_use(need, self._types), self._derived_types[name]
            if use == "moment":
                use = "integer" if stored.is_numeric() else "time"
            if (dtype := dtype_for(use, stored)) is None:
                raise ConfigError(unusable(f"dataset {self.name}", name, stored, use))
            is_parsed = use == "time" and not is_time(stored)
            calendar = iso_calendar(pl.Series(dtype=pl.String)) if is_parsed else None
            self.columns[column] = Conversion(need, calendar.dtype if calendar else dtype, calendar)
            self._results.setdefault(name, []).append((column, self.columns[column]))
            self._joins_behind[column] = self._joins_in(self._derived[name])
        return column

    def _joins_in(self, formula: Formula) -> set[int]:
        return {n for column in formula.inputs.values() for n in self._joins_behind.get(column, ())}

    def batches(
        self, pieces: Sequence[Piece], batch_rows: int, tally: Tally
    ) -> Iterator[pl.DataFrame]:
        feeds = self._feeds(pieces, batch_rows)
        own = (batch for piece in bundled(pieces) for batch in self._read(piece, batch_rows))
        rows: Iterator[pl.DataFrame] = (
            self._complete(batch, tally, feeds) for batch in resize(own, batch_rows)
        )
        if self.pairings:
            from metricgate.sources.joins.pairing import pair

            gathered = resize(rows, batch_rows) if self._only else rows
            rows = (pair(self, batch, tally, feeds) for batch in gathered)
        for batch in rows:
            for lookup in (each for plan in self.plans() for each in plan.lookups):
                if lookup.join.fill and batch[lookup.flag].any():
                    tally.found.add(lookup.id)
            if not batch.is_empty():
                yield batch

    def _feeds(self, pieces: Sequence[Piece], batch_rows: int) -> dict[int, "Feed"]:
        """For each wide join. A pass over the keys shows which of its rows are wanted when."""

        @cache
        def asked() -> Asked:
            assert self._bare
            tally = Tally(asked={})
            deque(self._bare.batches(pieces, KEY_ROWS, tally), maxlen=0)
            return tally.asked or {}

        rows = [(piece.index, piece.span) for piece in pieces]
        return {
            each.number: each.feed(rows, asked, batch_rows) for each in self.lookups if each.twin
        }

    def _read(self, piece: Piece, batch_rows: int) -> Iterator[pl.DataFrame]:
        from metricgate.sources.formats.totals import (  # NumPy is slow to import
            Totals,
            describe_totals,
        )

        conversions = [*self.conversions.values()]
        read = partial(self.table.read, piece, conversions, batch_rows)
        totals = Totals(conversions if piece.reader.may_have_totals else [])
        yield from map(totals.add, read())
        if (rows := totals.find()).len():
            suspects = (batch.filter(batch[ROW].is_in(rows.implode())) for batch in read())
            plan = self._bare or self
            kept = pl.concat(plan._complete(batch, Tally(), {})[ROW] for batch in suspects)
            if kept.len():
                raise DataError(f"{self.label}: {describe_totals(kept, self.table.locate)}")

    def no_rows(self, columns: Sequence[str]) -> pl.DataFrame:
        schema = {column: self.columns[column].dtype for column in columns}
        schema |= {**dict.fromkeys(self.fill_flags, pl.Boolean()), ROW: pl.UInt64()}
        return pl.DataFrame(schema=schema)

    def frames(
        self, columns: Sequence[str], batch_rows: int, tally: Tally
    ) -> Iterator[pl.DataFrame]:
        """All rows: these columns, `fill_flags`, ROW, and any unparsed text."""
        names = self.no_rows(columns).columns
        for batch in self.batches(self.table.pieces, batch_rows, tally):
            yield batch[[*names, *unparsed_columns(batch.columns).values()]]

    def _complete(
        self, batch: pl.DataFrame, tally: Tally, feeds: Mapping[int, "Feed"]
    ) -> pl.DataFrame:
        tally.rows += batch.height
        matches = []
        for lookup in self.joins:
            batch, keys, is_matched = lookup.attach(batch, tally, feeds.get(lookup.number))
            matches.append((keys, is_matched))
        for name, results in self._results_in_order():
            cells = self._evaluate(self._derived[name], batch)
            for column, conversion in results:
                values, *unparsed = convert(cells, conversion, Notation(), self._placer(batch))
                texts = (text.alias(unparsed_column(column)) for text in unparsed)
                batch = batch.with_columns(values.alias(column), *texts)
        if not (matches or self._where or self._only):
            return batch
        present = wanted = pl.repeat(True, batch.height, eager=True)
        if self._where:
            wanted = self._evaluate(self._where, batch).fill_null(False)
            for column in self._inputs_behind(self._where):
                if unparsed_column(column) in batch.columns:
                    wanted |= batch[unparsed_column(column)].is_not_null()
            tally.selection += checksum(batch[ROW].filter(wanted))
        if self._only:
            present = as_text(batch[self.model_column]).is_in(self._only.values).fill_null(False)
        for lookup, (keys, is_matched) in zip(self.joins, matches, strict=True):
            # A `where` that reads the joined side cannot excuse a row that has no match there.
            is_involved = (
                self._where and max(self._joins_in(self._where), default=-1) >= lookup.number
            )
            counted = present if is_involved else present & wanted
            # `fill` would hide keys that lost their zeros, unless `types` vouches for them.
            doubts_zeros = bool(lookup.join.fill) and any(
                cells.dtype == pl.String and not find(cells.name, [*self._types]) for cells in keys
            )
            seen = lookup.index.coverage(
                keys.filter(counted),
                batch[ROW].filter(counted),
                is_matched.filter(counted),
                doubts_zeros,
            )
            tally.add_coverage(lookup.id, seen)
            if not lookup.join.fill:
                present = present & is_matched
        for lookup in self.pairings:
            if not lookup.join.models:  # in long data, `where` must keep all rows of a key or none
                lookup.excuse(batch.filter(~(present & wanted)), tally)
        return batch.filter(present & wanted)

    def _results_in_order(self) -> list[tuple[str, list[tuple[str, Conversion]]]]:
        return [(name, self._results[name]) for name in self._derived if name in self._results]

    def _inputs_behind(self, formula: Formula) -> Iterator[str]:
        for column in formula.inputs.values():
            yield column
            if column.startswith("="):
                yield from self._inputs_behind(self._formula_of(column))

    def _evaluate(self, formula: Formula, batch: pl.DataFrame) -> pl.Series:
        try:
            return formula.evaluate(batch)
        except _FAILURES as error:
            place = formula.expression.place
            raise DataError(f"{self.label}: {place}: {cause(error)}.") from error

    def _placer(self, batch: pl.DataFrame) -> Callable[[int], str]:
        return lambda n: f"{self.label}, {self.table.locate(batch[ROW][n])}"
