"""Reading some of a dataset's rows as its plan says."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.labels import without_point
from metricgate.core.work import Done, Pending, Workers
from metricgate.sources.bundles import bundled
from metricgate.sources.cells.conversion import convert
from metricgate.sources.cells.numbers import Notation
from metricgate.sources.derivation import FAILURES, Derivation, Formula
from metricgate.sources.failures import cause
from metricgate.sources.formats.totals import Totals, describe_totals
from metricgate.sources.joins.tally import Tally
from metricgate.sources.pieces import Piece
from metricgate.sources.rows import KEY_ROWS, POSITION_BITS, ROW, checksum, resize, unparsed_column

if TYPE_CHECKING:
    from metricgate.sources.joins.lookups import Lookup
    from metricgate.sources.joins.matches import Finder, Matches, Side

T = TypeVar("T")

KEPT = "__kept"


@dataclass(frozen=True)
class Portion:
    plan: Derivation
    pieces: Sequence[Piece]
    sides: Sequence[Side] = ()  # for each lookup. They serve a bare plan too

    @property
    def rows(self) -> range:
        """It has the ROW of each of its rows, and of no other portion's."""
        first, last = self.pieces[0], self.pieces[-1]
        start = (first.index << POSITION_BITS) + (first.span[0] if first.span else 0)
        stop = (last.index << POSITION_BITS) + (sum(last.span) if last.span else 1 << POSITION_BITS)
        return range(start, stop)

    def sent(self, workers: Workers, task: Callable[[Portion], T]) -> Pending[T]:
        """Only as a task's arguments do the sides' shares go straight from worker to worker."""
        shares = [share for side in self.sides for share in side.shares]
        return workers.submit(partial(_on_arrival, task, self._with([None] * len(shares))), *shares)

    def _with(self, shares: Sequence[object]) -> Portion:
        left = map(Done, shares)
        sides = [replace(cast(Any, s), shares=[*islice(left, len(s.shares))]) for s in self.sides]
        return replace(self, sides=sides)

    def batches(self, batch_rows: int, tally: Tally) -> Iterator[pl.DataFrame]:
        plan, finders = self.plan, self._finders(tally)
        own = (
            batch for piece in bundled(self.pieces) for batch in self._checked(piece, batch_rows)
        )
        rows: Iterator[pl.DataFrame] = (
            _kept(plan, batch, finders, tally) for batch in resize(own, batch_rows)
        )
        if plan.pairings:
            from metricgate.sources.joins.pairing import pair

            gathered = resize(rows, batch_rows) if plan.only else filter(len, rows)
            rows = (pair(plan, batch, finders, tally) for batch in gathered)
        for batch in filter(len, rows):
            tally.found.update(flag for flag in plan.fill_flags if batch[flag].any())
            yield batch

    def asking(self, lookup: Lookup) -> Iterator[pl.DataFrame]:
        """The ROW and key columns of the rows that a pass will look up, or excuse if not KEPT.

        Only the sides of earlier lookups need be there.
        """
        plan, tally = self.plan, Tally()
        finders, columns = self._finders(tally), [ROW, *dict.fromkeys(lookup.key_columns)]
        own = (batch for piece in bundled(self.pieces) for batch in self._read(piece, KEY_ROWS))
        for batch in resize(own, KEY_ROWS):
            if not lookup.join.pairs:
                yield _attached(plan.joins[: lookup.number], batch, finders)[0][columns]
                continue
            batch, is_kept = _derived(plan, batch, finders, tally)
            if is_kept is None:
                yield batch[columns]
            elif lookup.join.models:
                yield batch[columns].filter(is_kept)
            else:
                yield batch[columns].with_columns(is_kept.alias(KEPT))

    def _finders(self, tally: Tally) -> list[Finder]:
        return [side.finder(tally) for side in self.sides]

    def _read(self, piece: Piece, batch_rows: int) -> Iterator[pl.DataFrame]:
        return self.plan.table.read(piece, [*self.plan.conversions.values()], batch_rows)

    def _checked(self, piece: Piece, batch_rows: int) -> Iterator[pl.DataFrame]:
        """Refuses rows of totals, unless they are left out anyway."""
        plan = self.plan
        totals = Totals([*plan.conversions.values()] if piece.reader.may_have_totals else [])
        yield from map(totals.add, self._read(piece, batch_rows))
        if (rows := totals.find()).len():
            tally = Tally()
            finders = self._finders(tally)
            suspects = (
                b.filter(b[ROW].is_in(rows.implode())) for b in self._read(piece, batch_rows)
            )
            kept = pl.concat(_kept(plan, b, finders, tally)[ROW] for b in filter(len, suspects))
            if kept.len():
                raise DataError(f"{plan.label}: {describe_totals(kept, plan.table.locate)}")


def portions_of(plan: Derivation, sides: Sequence[Side], count: int) -> list[Portion]:
    """About so many."""
    portions = (Portion(plan, pieces) for pieces in plan.table.split(count))
    return [replace(each, sides=[side.within(each.rows) for side in sides]) for each in portions]


def _on_arrival(task: Callable[[Portion], T], portion: Portion, *shares: object) -> T:
    return task(portion._with(shares))


def _kept(
    plan: Derivation, batch: pl.DataFrame, finders: Sequence[Finder], tally: Tally
) -> pl.DataFrame:
    batch, is_kept = _derived(plan, batch, finders, tally)
    if is_kept is None:
        return batch
    for lookup in plan.pairings:
        if not lookup.join.models:  # in long data, `where` must keep all rows of a key or none
            finders[lookup.number].excuse(lookup.keys_of(batch.filter(~is_kept)))
    return batch.filter(is_kept)


def _attached(
    joins: Sequence[Lookup], batch: pl.DataFrame, finders: Sequence[Finder]
) -> tuple[pl.DataFrame, list[Matches]]:
    matches = []
    for lookup in joins:
        batch, found = lookup.attach(batch, finders[lookup.number])
        matches.append(found)
    return batch, matches


def _derived(
    plan: Derivation, batch: pl.DataFrame, finders: Sequence[Finder], tally: Tally
) -> tuple[pl.DataFrame, pl.Series | None]:
    """The batch with its joins and `columns`, and which rows are kept. None: there is no choice."""
    tally.rows += batch.height
    batch, matches = _attached(plan.joins, batch, finders)
    batch = _with_results(plan, batch)
    if not (matches or plan.where or plan.only):
        return batch, None
    present = wanted = pl.repeat(True, batch.height, eager=True)
    if plan.where:
        wanted = _evaluate(plan, plan.where, batch).fill_null(False)
        for column in plan.inputs_behind(plan.where):
            if unparsed_column(column) in batch.columns:
                wanted |= batch[unparsed_column(column)].is_not_null()
        tally.selection += checksum(batch[ROW].filter(wanted))
    if plan.only:
        present = without_point(batch[plan.model_column]).is_in(plan.only.values).fill_null(False)
    # A `where` that reads a joined side cannot excuse a row that has no match there.
    last_involved = max(plan.joins_in(plan.where), default=-1) if plan.where else -1
    for lookup, found in zip(plan.joins, matches, strict=True):
        counted = present if lookup.number <= last_involved else present & wanted
        tally.coverage[lookup.number] += found.coverage(batch[ROW], counted)
        if not lookup.join.fill:
            present = present & found.is_matched
    return batch, present & wanted


def _with_results(plan: Derivation, batch: pl.DataFrame) -> pl.DataFrame:
    def place(n: int) -> str:
        return f"{plan.label}, {plan.table.locate(batch[ROW][n])}"

    for formula, results in plan.results:
        cells = _evaluate(plan, formula, batch)
        for column, conversion in results:
            values, *unparsed = convert(cells, conversion, Notation(), place)
            texts = (text.alias(unparsed_column(column)) for text in unparsed)
            batch = batch.with_columns(values.alias(column), *texts)
    return batch


def _evaluate(plan: Derivation, formula: Formula, batch: pl.DataFrame) -> pl.Series:
    try:
        return formula.evaluate(batch)
    except FAILURES as error:
        raise DataError(f"{plan.label}: {formula.expression.place}: {cause(error)}.") from error
