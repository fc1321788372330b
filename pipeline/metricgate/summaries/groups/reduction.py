"""From a task's tables to rows that can be summarised, with each group's aggregates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.wording import quote
from metricgate.sources import ROW
from metricgate.summaries.arrays import Ints, distinct_rows
from metricgate.summaries.buckets import GROUP_SEED, text_seeds
from metricgate.summaries.groups.declaration import Groups, Tables
from metricgate.summaries.groups.keys import names_of
from metricgate.summaries.groups.spool import GROUP
from metricgate.summaries.slices import key_values
from metricgate.summaries.summariser import Orderings, Summariser, Summary
from metricgate.summaries.terms import GROUP_NAME, IS_GROUP_HEAD, SHARE_OF_GROUP, Named, Terms
from metricgate.summaries.totals import Totals
from metricgate.system.space import Space

OWN_ROWS = ""  # the name of `Tables.rows` among the tables


def groups_of(evaluation: Evaluation) -> Groups:
    assert evaluation.task.groups is not None
    return evaluation.task.groups


def as_units(evaluation: Evaluation) -> Evaluation:
    """Where a group keeps its rows, it is their unit unless the config names another."""
    is_own_unit = groups_of(evaluation).keeps_rows and evaluation.unit is None
    return replace(evaluation, unit=GROUP_SEED) if is_own_unit else evaluation


def sliceable_rows(
    evaluation: Evaluation, keys: pl.DataFrame, tables: Tables, terms: Terms | None
) -> pl.DataFrame:
    """The tables' own rows, with what they need of their groups' keys and other tables."""
    groups, rows = groups_of(evaluation), tables.rows
    named = dict(zip(groups.keys(evaluation), keys, strict=True))
    wanted = [name for name in evaluation.described_by if name not in (*rows.columns, GROUP_SEED)]
    for name in wanted:
        if name not in named:
            raise DataError(f"{evaluation.name}: none of its data has a column {quote(name)}.")
    of_group = [named[name].alias(name) for name in wanted]
    is_drawn = evaluation.needs_replicates or evaluation.weak_segments
    if is_drawn or (terms and terms.furthest):
        of_group.append(names_of(keys).alias(GROUP_NAME))
    if is_drawn:  # by its name, so that the order of the rows changes no interval
        seeds = pl.Series(text_seeds(of_group[-1]))
        of_group.append(seeds.alias(GROUP_SEED if groups.keeps_rows else ROW))
    for name, aggregates in terms.of_groups.items() if terms else ():
        if name != OWN_ROWS:
            table = tables.others[name]
            of_group.extend(_aggregated(table, table[GROUP], aggregates, keys.height))
    if ROW not in rows.columns:  # only samples are drawn by it
        rows = rows.with_columns(pl.lit(0, pl.UInt64).alias(ROW))
    return rows.with_columns(pl.DataFrame(of_group)[rows[GROUP]]) if of_group else rows


def _aggregated(table: pl.DataFrame, ids: pl.Series, named: Named, count: int) -> pl.DataFrame:
    """A row for each id below `count`, null where the table has none."""
    grouped = table.lazy().with_columns(ids.alias(GROUP)).group_by(GROUP).agg(**named.expressions)
    found = grouped.collect(engine="in-memory")
    places = pl.repeat(None, count, dtype=pl.UInt32, eager=True)
    return found.drop(GROUP)[places.scatter(found[GROUP], np.arange(found.height))]


def gathered(batches: Iterable[pl.DataFrame], least_rows: int) -> Iterator[pl.DataFrame]:
    """Many rows read may leave few to summarise, and each batch of those costs time in Python."""
    held: list[pl.DataFrame] = []
    for rows in batches:
        if held and rows.schema != held[0].schema:
            yield pl.concat(held, rechunk=True)
            held = []
        if not rows.is_empty():
            first_free = cast(int, held[-1][GROUP].max()) + 1 if held else 0
            held.append(rows.with_columns(rows[GROUP] + first_free))
        if sum(map(len, held)) >= max(least_rows, 1):
            yield pl.concat(held, rechunk=True)
            held = []
    if held:
        yield pl.concat(held, rechunk=True)


def each_slicing(evaluation: Evaluation, terms: Terms) -> list[Evaluation]:
    """What is summarised apart. The aggregate of a group's rows in one slice does not roll up."""
    if OWN_ROWS not in terms.of_groups:
        return [evaluation]
    apart = ((), *((slicing,) for slicing in evaluation.slicings))
    return [replace(evaluation, slicings=slicings) for slicings in apart]


class GroupSummariser:
    """Takes the sliceable rows of whole groups."""

    def __init__(self, evaluation: Evaluation, terms: Terms, space: Space) -> None:
        self._evaluation, self._terms = evaluation, terms
        self._summarisers = [
            (each.slicings, Summariser(each, terms, space))
            for each in each_slicing(evaluation, terms)
        ]

    def add(self, batch: pl.DataFrame) -> None:
        if weight := self._evaluation.weight:
            batch = batch.filter(batch[weight] > 0)
        if batch.is_empty():
            return None
        if OWN_ROWS not in self._terms.of_groups:
            return self._summarisers[0][1].add(batch)
        within = [batch[name] for name in groups_of(self._evaluation).within(self._evaluation)]
        ids, examples = distinct_rows([batch[GROUP], *within])
        reduced = partial(_reduced, self._evaluation, self._terms, batch)
        whole = reduced(ids, examples)
        for slicings, summariser in self._summarisers:
            values = [key_values(key, batch[key.column]) for each in slicings for key in each]
            parts, firsts = distinct_rows([pl.Series(ids), *values]) if values else (ids, examples)
            is_split = len(firsts) > len(examples)
            summariser.add(reduced(parts, firsts) if is_split else whole)
        return None

    def finish(self) -> list[tuple[Summary, Orderings]]:
        return [summariser.finish() for _, summariser in self._summarisers]


def _reduced(
    evaluation: Evaluation, terms: Terms, rows: pl.DataFrame, ids: Ints, examples: Ints
) -> pl.DataFrame:
    groups, numbers = groups_of(evaluation), pl.Series(ids, dtype=pl.UInt32)
    if numbers.is_sorted():
        numbers = numbers.set_sorted()
    found = _aggregated(rows, numbers, terms.of_groups[OWN_ROWS], len(examples))
    if GROUP_NAME in rows.columns and (within := groups.within(evaluation)):
        names = names_of(rows[[GROUP_NAME, *within]][examples])
        found = found.with_columns(names.alias(GROUP_NAME))
    if not groups.keeps_rows:
        return rows[examples].with_columns(found)
    found = found.with_columns(pl.Series(SHARE_OF_GROUP, 1 / np.bincount(ids)))
    is_head = np.zeros(rows.height, np.bool_)
    is_head[examples] = True
    return rows.with_columns(*found[numbers], pl.Series(IS_GROUP_HEAD, is_head))


def finest_rows(
    evaluation: Evaluation, terms: Terms, columns: Sequence[str], rows: pl.DataFrame
) -> pl.DataFrame:
    """The rows that metrics would see in slices by all of these columns at once."""
    if OWN_ROWS not in terms.of_groups or rows.is_empty():
        return rows
    keys = rows[list(dict.fromkeys([GROUP, *groups_of(evaluation).within(evaluation), *columns]))]
    return _reduced(evaluation, terms, rows, *distinct_rows(keys.get_columns()))


def side_by_side(apart: Sequence[Totals]) -> Totals:
    """The totals of `each_slicing` as one. All but the first give up their overall slice."""
    first, *others = apart
    return replace(
        first,
        slices=pl.concat([first.slices, *(each.slices.slice(1) for each in others)]),
        slicing_sizes=[*first.slicing_sizes, *(each.slicing_sizes[1] for each in others)],
        buckets=np.concatenate([first.buckets, *(each.buckets[1:] for each in others)]),
        # Threads add the orderings' columns in whatever order they finish.
        terms=pl.concat([first.terms, *(each.terms[1:, first.terms.columns] for each in others)]),
        slicings=[*first.slicings, *(each.slicings[1] for each in others)],
    )
