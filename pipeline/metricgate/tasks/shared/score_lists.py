"""Scores that stand in one list column, spread into a column for each class."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import as_text, binary_keys, recode, spell
from metricgate.core.wording import counted
from metricgate.sources import Source, unparsed_column
from metricgate.sources.cells.lists import LABELLED, items_of
from metricgate.sources.narrowing import narrowed
from metricgate.summaries.counts import MAX_CLASSES, in_order
from metricgate.tasks.shared.keys import list_column
from metricgate.tasks.shared.labels import find_class, label_column, score_range
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Requirement

_PEEK_ROWS = 1_000
_BLOCK_CELLS = 65_536  # so that a block is turned within the CPU's cache


def first_cells(columns: Collection[str], source: Source) -> dict[str, pl.Series]:
    """Some of each column's first cells that are filled in. A column without any is left out."""
    if not columns:
        return {}
    source = narrowed(source, columns)
    # A small part is read sooner. Where it is too small to tell, the whole is small too.
    start = next(source.parts(64)[0].batches(_PEEK_ROWS), pl.DataFrame())
    whole = (batch for part in source.parts() for batch in part.batches(_PEEK_ROWS))
    found: dict[str, pl.Series] = {}
    for batch in chain([start] * (2 * start.height > _PEEK_ROWS), whole):
        filled = {name: batch[name].drop_nulls() for name in columns if batch[name].count()}
        if len(found := filled | found) == len(columns):
            break
    return found


def classes_of_list(column: str, source: Source) -> tuple[tuple[str, ...], bool]:
    """The labels that the first lists hold, or else their positions. True for positions."""
    lists = first_cells([column], source).get(column, pl.Series())
    if lists.dtype == LABELLED:
        classes = in_order(spell(items_of(lists).struct.field("label")).drop_nulls().unique())
    else:
        size = lists.list.len().mode().sort()[-1] if len(lists) else 0
        classes = tuple(map(str, range(size)))
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = f"has {counted(len(classes), 'score')} in a cell" if classes else "holds no lists"
        raise DataError(
            f'{source.label}: {column} {found}, but "scores" needs one for each of 2 to'
            f" {MAX_CLASSES:,} classes: in a list such as [0.1, 0.9], or in columns such as"
            ' "p_{class}".' + ' A single score belongs under "score".' * (len(classes) == 1)
        )
    return classes, lists.dtype != LABELLED


def unknown_order(evaluation: Evaluation, column: str, why: str) -> str:
    return (
        f"nothing says which class each place in {column} stands for: {why}. List the classes in"
        f' the order of those places, under "classes" in evaluation {evaluation.name}.'
    )


def with_list(model: Model, evaluation: Evaluation, classes: tuple[str, ...]) -> Model:
    """The model with a derived column for each class. `classes` is in the order of its lists."""
    column = list_column(model)
    scores = {name: label_column(evaluation.name, repr((column, name))) for name in classes}
    return replace(model, scores=scores, settings={**model.settings, "list_column": column})


def _listing(evaluation: Evaluation) -> Iterator[tuple[Model, str, Mapping[str, str]]]:
    for model in evaluation.models:
        if isinstance(model.scores, Mapping) and (column := model.settings.get("list_column")):
            yield model, column, model.scores


def _misfits(evaluation: Evaluation, model: Model) -> str:
    return label_column(evaluation.name, repr(("misfits", model.name, "")))


def list_requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    for model, column, scores in _listing(evaluation):
        _, each = score_range(model)
        misfits = _misfits(evaluation, model)
        yield Requirement(
            Fault(column, f"a list with one score for each of the {len(scores)} classes"),
            pl.col(misfits).is_null(),
            misfits,
            'Does "classes" list all that the model has?',
        )
        yield Requirement(
            Fault(f"each score in {column}", each),
            pl.col(f"{misfits}:range").is_null(),
            f"{misfits}:range",
            'If they are no probabilities, set "score_type" to logit or rank.'
            * (model.score_type == "probability"),
        )


def spread(evaluation: Evaluation, batch: pl.DataFrame) -> list[pl.Series]:
    """Each class's scores, and what to quote of the rows whose lists are unfit."""
    derived: dict[str, pl.Series] = {}
    for model, column, scores in _listing(evaluation):
        lists = batch[column]
        table, fits = (_by_label if lists.dtype == LABELLED else _by_position)(lists, tuple(scores))
        most, _ = score_range(model)
        least = 0 if model.score_type == "probability" else -most
        texts = pl.repeat(None, len(lists), dtype=pl.String, eager=True)
        strays = pl.repeat(None, len(lists), dtype=pl.Series(table[0, :0]).dtype, eager=True)
        if not fits.all():
            told = lists.is_null() & _is_unparsed(batch, column)
            rows = (~told & ~pl.Series(fits)).arg_true()
            texts = texts.scatter(rows, _described(lists.gather(rows)))
        if not (least <= float(table.min()) and float(table.max()) <= most):
            is_stray = ~((table >= np.float64(least)) & (table <= np.float64(most))) & fits
            at = np.flatnonzero(is_stray.any(axis=0))
            strays = strays.scatter(at, table[is_stray[:, at].argmax(axis=0), at])
        name = _misfits(evaluation, model)
        derived |= {name: texts.alias(name), f"{name}:range": strays.alias(f"{name}:range")}
        derived |= {n: pl.Series(n, row) for n, row in zip(scores.values(), table, strict=True)}
    return list(derived.values())


def _is_unparsed(batch: pl.DataFrame, column: str) -> pl.Series | bool:
    texts = batch.get_column(unparsed_column(column), default=None)
    return False if texts is None else texts.is_not_null()


def _described(lists: pl.Series) -> pl.Series:
    """A message shows only a list's start, so its length comes first. Empty for a null."""
    start = as_text(lists.list.head(12)).str.replace_all('"', "", literal=True)
    return (lists.list.len().cast(pl.String) + " items: " + start).fill_null("")


def _by_position(
    lists: pl.Series, classes: tuple[str, ...]
) -> tuple[NDArray[np.floating], NDArray[np.bool_]]:
    """A row of scores for each class, NaN where a list does not fit, and which lists fit."""
    fits = (lists.list.len() == len(classes)).fill_null(False)
    if items_of(lists).has_nulls():
        fits &= lists.list.drop_nulls().list.len() == len(classes)
    kept = items_of(lists if fits.all() else lists.filter(fits))
    rows = kept.to_numpy().reshape(-1, len(classes))
    table = np.empty((len(classes), len(rows)), rows.dtype)
    step = max(_BLOCK_CELLS // len(classes), 16)
    for start in range(0, len(rows), step):
        table[:, start : start + step] = rows[start : start + step].T
    if len(rows) < len(lists):
        table, found = np.full((len(classes), len(lists)), np.nan, rows.dtype), table
        table[:, fits.to_numpy()] = found
    return table, fits.to_numpy()


def _by_label(
    lists: pl.Series, classes: tuple[str, ...]
) -> tuple[NDArray[np.floating], NDArray[np.bool_]]:
    def position(labels: pl.Series) -> pl.Series:
        found = find_class(classes, labels).to_physical()
        if len(classes) == 2 and found.has_nulls():
            keys = tuple(binary_keys(pl.Series(classes)))
            return (
                find_class(keys, binary_keys(labels)).to_physical() if len({*keys}) > 1 else found
            )
        return found

    sizes, pairs = lists.list.len().fill_null(0).to_numpy(), items_of(lists).struct.unnest()
    pairs = pairs.with_columns(
        at=recode(pairs["label"], position), row=np.arange(len(lists)).repeat(sizes)
    ).drop_nulls()
    table = np.full((len(classes), len(lists)), np.nan)
    table[pairs["at"], pairs["row"]] = pairs["score"]
    fits = (sizes == len(classes)) & ~np.isnan(table).any(axis=0)
    table[:, ~fits] = np.nan
    return table, fits
