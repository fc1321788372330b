"""Labels that are written as a flag for each class: in one list, or in a column each."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.labels import distinct, is_text, recode
from metricgate.core.wording import counted, shown
from metricgate.sources import Source
from metricgate.sources.cells.lists import NUMBERS, one_hot_position, to_lists
from metricgate.sources.column_uses import CLASS
from metricgate.tasks.shared.class_columns import bind, bind_scores, columns_by_class
from metricgate.tasks.shared.labels import flags, label_column, label_columns
from metricgate.tasks.shared.score_lists import first_cells, unknown_order
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Requirement


def settle(given: Evaluation, source: Source) -> Evaluation:
    """Bind the scores, and note under `one_hot` each such label's columns, or None for a list."""
    written = label_columns(given)
    patterns = {name: columns_by_class(name, given, source) for name in written if CLASS in name}
    evaluation = bind_scores(given, source, classes=tuple(next(iter(patterns.values()), ())))
    found: dict[str, Mapping[str, str] | None] = {
        name: bind(columns, evaluation.classes, f"{source.label}: the columns {name}", whole=False)
        for name, columns in patterns.items()
    }
    for name, cells in first_cells([each for each in written if each not in found], source).items():
        if not (size := _size_of_lists(cells, given.classes)):
            continue
        found[name], positions = None, tuple(map(str, range(size)))
        if not evaluation.classes:
            settings = {**evaluation.settings, "positions_in": name}
            evaluation = replace(evaluation, classes=positions, settings=settings)
        elif not given.classes and evaluation.classes != positions:
            why = f"the classes {shown(evaluation.classes)} are not its positions, 0 to {size - 1}"
            raise DataError(f"{source.label}: {unknown_order(given, name, why)}")
    return replace(evaluation, settings={**evaluation.settings, "one_hot": found})


def _size_of_lists(cells: pl.Series, classes: tuple[str, ...]) -> int:
    """0 unless the cells are one-hot lists. One class may be the range [0, 1]."""
    if not is_text(cells):
        return 0
    texts = distinct(cells).cast(pl.String)
    if not texts.str.contains(r"[\[({]").any() or texts.is_in(classes).any():
        return 0
    lists = to_lists(texts, NUMBERS)
    hot = lists.filter(one_hot_position(lists).is_not_null() & (lists.list.len() > 1))
    shares = (lists.list.min() >= 0) & (lists.list.max() <= 1)
    is_meant = len(hot) > 1 or (len(hot) and 2 * shares.sum() > len(texts))
    return int(hot.list.len().mode().sort()[-1]) if is_meant else 0


def requirement(evaluation: Evaluation, written: str) -> Requirement:
    is_known = pl.col(label_column(evaluation.name, written)).is_not_null()
    fault = Fault(
        written, f"one-hot, with one 1 and {counted(len(evaluation.classes) - 1, 'zero')}"
    )
    is_list = evaluation.settings["one_hot"][written] is None
    quotes = written if is_list else _quoted(evaluation, written)
    hint = 'Does "classes" list them all? If a row may have several, the task is multilabel.'
    return Requirement(fault, is_known, quotes, hint)


def _quoted(evaluation: Evaluation, written: str) -> str:
    return label_column(evaluation.name, repr(("flags", written, "")))


def decode(evaluation: Evaluation, written: str, batch: pl.DataFrame) -> list[pl.Series]:
    """Each row's class, null unless it is one-hot, and any column that a message quotes."""
    classes = pl.Series(written, evaluation.classes, dtype=pl.Enum(evaluation.classes))

    def of_lists(texts: pl.Series) -> pl.Series:
        lists = to_lists(texts, NUMBERS)
        fits = (lists.list.len() == len(classes)).fill_null(False)
        return classes.gather(one_hot_position(lists).set(~fits, None))

    if (columns := evaluation.settings["one_hot"][written]) is None:
        return [recode(batch[written], of_lists)]
    ones, at = np.zeros((2, batch.height), np.int32)
    is_flags = pl.repeat(True, batch.height, eager=True)
    for position, name in enumerate(columns.values()):
        marks = flags(batch[name])
        rows = marks.arg_true().to_numpy()
        ones[rows] += 1
        at[rows] = position
        is_flags &= marks.is_not_null()
    unfit = ~(is_flags & pl.Series(ones == 1))
    cells = batch.select(columns.values()).filter(unfit)
    texts = cells.select(pl.concat_str(pl.all().cast(pl.String).fill_null("empty"), separator=" "))
    nothing = pl.repeat(None, batch.height, dtype=pl.String, eager=True)
    quoted = nothing.scatter(unfit.arg_true(), texts.to_series())
    return [
        classes.gather(pl.Series(at).set(unfit, None)),
        quoted.alias(_quoted(evaluation, written)),
    ]
