"""Joins that pair rows one to one: each model's with an evaluation's, or any by position."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import BY_POSITION, Join
from metricgate.core.wording import listed, quote, show
from metricgate.sources.joins.key_index import build_index, spell_key
from metricgate.sources.joins.lookups import Lookup
from metricgate.sources.joins.tally import Tally
from metricgate.sources.joins.wide import Feed
from metricgate.sources.rows import KEY_ROWS, ROW, unparsed_column

if TYPE_CHECKING:
    from metricgate.sources.derivation import Derivation


def is_by_position(join: Join, own: Derivation, other: Derivation) -> bool:
    """`key: position` is a column where both sides have one, and row order where neither has."""
    if len(join.keys) > 1 or join.keys[0] not in BY_POSITION or join.models:
        return False
    if join.keys[0] == BY_POSITION[0]:
        has, lacks = (own, other) if own.has(BY_POSITION[0]) else (other, own)
        if lacks.has(BY_POSITION[0]):
            return False
        if has.has(BY_POSITION[0]):
            raise DataError(
                f"{has.label} has a column position, and {lacks.label} has none. To pair them by"
                f" the order of their rows, write key: {BY_POSITION[1]}."
            )
    for plan in (own, other):
        if (files := len(plan.table.file_names)) > 1:
            raise DataError(
                f"{plan.label}: it is {files:,} files, whose rows have no sure order, so it cannot"
                " be paired by position. Save it as one file, or make an id column the key."
            )
    _refuse_unlike_gaps(own, other)
    return True


def _refuse_unlike_gaps(own: Derivation, other: Derivation) -> None:
    """Each file then loses a row in another place, and their lengths agree all the same."""
    ours, theirs = (plan.table.pieces[0].reader for plan in (own, other))
    if len(ours.names) == 1 == len(theirs.names):
        one, two = ours.rows_after_gaps(), theirs.rows_after_gaps()
        if len(one) == len(two) and one != two:
            raise DataError(
                f"{ours.label} has an empty line above {ours.place(min({*one} - {*two}))}, and"
                f" {theirs.label} has one elsewhere, so their rows cannot be paired by position."
                " Fill them in, or give both an id column and make that the key."
            )


def pair(
    plan: Derivation, batch: pl.DataFrame, tally: Tally, feeds: Mapping[int, Feed]
) -> pl.DataFrame:
    """The batch with its models' columns. Rows that a model lacks are counted, to be refused."""
    is_whole = np.ones(batch.height, bool)
    for lookup in plan.pairings:
        batch, keys, is_matched = lookup.attach(batch, tally, feeds.get(lookup.number))
        count = len(lookup.holders)
        rows = pl.Series(batch[ROW].to_numpy().repeat(count))
        tally.add_coverage(lookup.id, lookup.index.coverage(keys, rows, is_matched, False))
        is_whole &= is_matched.to_numpy().reshape(-1, count).all(axis=1)
    batch = batch if is_whole.all() else batch.filter(pl.Series(is_whole))
    for own, others in plan.repeated:
        for other in others:
            _check_agreement(plan, batch, own, other)
        batch = batch.drop(map(unparsed_column, others), strict=False)
    return batch


def _check_agreement(plan: Derivation, batch: pl.DataFrame, own: str, other: str) -> None:
    differs = batch[own].ne_missing(batch[other])
    if (text := unparsed_column(other)) in batch:  # a bad cell of the first row is found later
        is_bad = batch[bad].is_not_null() if (bad := unparsed_column(own)) in batch else False
        differs |= batch[text].is_not_null() > is_bad
    if differs.any() and (joined := plan.joined(other)):
        lookup, holder, _ = joined
        row = batch.filter(differs).head(1)
        key = spell_key(lookup.keys_of(row).row(0)[:-1])
        first, second = (
            f"{plan.table.locate(row[place].item())} has {_cell(row, column)}"
            for place, column in ((ROW, own), (lookup.ours(ROW, holder), other))
        )
        raise DataError(
            f"{plan.label}: the rows of one key must agree on {plan.columns[own].need.name}, but"
            f" for {listed(lookup.join.keys)} {key}, {first} and {second}. Models are compared on"
            " the same truth, weights, units and slices."
        )


def _cell(row: pl.DataFrame, column: str) -> str:
    text = row[unparsed_column(column)].item() if unparsed_column(column) in row else None
    return show(row[column].to_list()[0]) if text is None else quote(text)


def _keys_alone(plan: Derivation) -> Iterator[pl.DataFrame]:
    return plan.bare().batches(plan.table.pieces, KEY_ROWS, Tally())


def refuse_repeated_keys(plan: Derivation, lookup: Lookup[Derivation]) -> None:
    """Reads the keys again, for their places."""
    found = [(lookup.keys_of(batch), batch[[ROW]]) for batch in _keys_alone(plan)]
    keys, rows = (pl.concat(each) for each in zip(*found, strict=True))
    build_index(keys, rows, lookup.join, plan.label, plan.table.locate)
    raise DataError(f"{plan.label}: it changed during the run. Run again.")
