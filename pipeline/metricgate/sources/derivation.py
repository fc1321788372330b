"""The plan of a dataset's rows: its table, then its joins, `columns` and `where`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Dataset, Join
from metricgate.core.wording import quote
from metricgate.sources.cells.conversion import Conversion, dtype_for, is_time
from metricgate.sources.cells.times import iso_calendar
from metricgate.sources.column_types import declared_use, unusable
from metricgate.sources.column_uses import ColumnUse, Use, find
from metricgate.sources.failures import cause
from metricgate.sources.joins.owners import lacks, owners_of
from metricgate.sources.raw_table import RawTable
from metricgate.sources.sql import expressions

if TYPE_CHECKING:
    from metricgate.sources.joins.lookups import Lookup

FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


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
        self.lookups: list[Lookup] = []
        self.types = dataset.types
        # What an evaluation wants of a derived column says nothing of the one that it replaces.
        self._uses = {name: use for name, use in uses.items() if not find(name, [*dataset.columns])}
        self._derived: dict[str, Formula] = {}
        self._derived_types: dict[str, pl.DataType] = {}
        self._results: dict[str, list[tuple[str, Conversion]]] = {}
        self._joins_behind: dict[str, set[int]] = {}
        self.where: Formula | None = None
        # Long data: a row's own column, and that of each model's row with its key.
        self.repeated: list[tuple[str, list[str]]] = []
        self.only = dataset.only
        joins = list(zip(dataset.joins, joined, strict=True))
        self._add_joins(each for each in joins if not each[0].pairs)
        for name, text in dataset.columns.items():
            formula, dtype = self._formula(text, f"dataset {self.name}, column {name}")
            self._derived[name], self._derived_types[name] = formula, dtype
        if dataset.where:
            self.where, dtype = self._formula(dataset.where, f"dataset {self.name}, where")
            if dtype != pl.Boolean:
                raise ConfigError(
                    f"dataset {self.name}, where: it gives {dtype}, not true or false."
                )
        self.model_column = self.provide(ColumnUse(self.only.column, "key")) if self.only else ""
        self._add_joins(each for each in joins if each[0].pairs)

    def bare(self) -> "Derivation":
        """One that gives the same rows, and has not been asked for any column."""
        dataset, joined, uses = self._given
        return Derivation(dataset, self.table, [each.bare() for each in joined], uses)

    @property
    def pairings(self) -> list["Lookup"]:
        return [lookup for lookup in self.lookups if lookup.join.pairs]

    @property
    def joins(self) -> list["Lookup"]:
        return [lookup for lookup in self.lookups if not lookup.join.pairs]

    @property
    def names(self) -> list[str]:
        joined = (name for lookup in self.joins for name in lookup.plan.names)
        return list(dict.fromkeys([*self.table.names, *joined, *self._derived]))

    def has(self, name: str) -> bool:
        return bool(find(name, list(self._derived)) or owners_of(self, name))

    def joined(self, column: str) -> tuple["Lookup", int, str] | None:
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

    def formula_of(self, column: str) -> Formula:
        return self._derived[column.partition(":")[2]]

    def inputs_behind(self, formula: Formula) -> Iterator[str]:
        for column in formula.inputs.values():
            yield column
            if column.startswith("="):
                yield from self.inputs_behind(self.formula_of(column))

    @property
    def results(self) -> list[tuple[Formula, list[tuple[str, Conversion]]]]:
        """The formulas that are wanted, in order, each with the columns that are made of it."""
        return [(each, self._results[n]) for n, each in self._derived.items() if n in self._results]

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
        use = declared_use(need, self.types)
        column, conversion = self.lookups[number].provide(ColumnUse(name, use), holder)
        self.columns[column], self._joins_behind[column] = conversion, {number}
        return column

    def _add_joins(self, joins: Iterable[tuple[Join, "Derivation"]]) -> None:
        for join, other in joins:
            from metricgate.sources.joins.lookups import Lookup  # most datasets have no join
            from metricgate.sources.joins.row_order import is_by_position

            names = () if is_by_position(join, self, other) else join.keys
            keys = [self.provide(ColumnUse(key, "key")) for key in names]
            self.lookups.append(Lookup(join, self, other, keys))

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
        except FAILURES as error:
            problem = cause(error).removeprefix("sql parser error: ").partition(" at Line: ")[0]
            types = ", ".join(f"{name} is {schema[column]}" for name, column in inputs.items())
            is_syntax = isinstance(error, pl.exceptions.SQLInterfaceError) or not types
            hint = "" if is_syntax else f' Here {types}; the dataset\'s "types" can change that.'
            raise ConfigError(f"{place}: {problem}.{hint}") from None

    def _provide_derived(self, name: str, need: ColumnUse) -> str:
        column = f"={need.use}:{name}"
        if column not in self.columns:
            use, stored = declared_use(need, self.types), self._derived_types[name]
            if use == "moment":
                use = "integer" if stored.is_numeric() else "time"
            if (dtype := dtype_for(use, stored)) is None:
                raise ConfigError(unusable(f"dataset {self.name}", name, stored, use))
            is_parsed = use == "time" and not is_time(stored)
            calendar = iso_calendar(pl.Series(dtype=pl.String)) if is_parsed else None
            self.columns[column] = Conversion(need, calendar.dtype if calendar else dtype, calendar)
            self._results.setdefault(name, []).append((column, self.columns[column]))
            self._joins_behind[column] = self.joins_in(self._derived[name])
        return column

    def joins_in(self, formula: Formula) -> set[int]:
        return {n for column in formula.inputs.values() for n in self._joins_behind.get(column, ())}
