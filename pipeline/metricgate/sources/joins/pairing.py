"""Pairing each model's rows with an evaluation's, one to one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.wording import listed, quote, show
from metricgate.sources.joins.keys import spell_key
from metricgate.sources.joins.matches import Finder
from metricgate.sources.joins.tally import Tally
from metricgate.sources.rows import ROW, unparsed_column

if TYPE_CHECKING:
    from metricgate.sources.derivation import Derivation


def pair(
    plan: Derivation, batch: pl.DataFrame, finders: Sequence[Finder], tally: Tally
) -> pl.DataFrame:
    """The batch with its models' columns. Rows that a model lacks are counted, to be refused."""
    is_whole = np.ones(batch.height, bool)
    for lookup in plan.pairings:
        batch, found = lookup.attach(batch, finders[lookup.number])
        tally.coverage[lookup.number] += found.coverage(lookup.rows_of(batch))
        is_whole &= found.is_matched.to_numpy().reshape(-1, len(lookup.holders)).all(axis=1)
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
