"""What a multilabel evaluation asks of each row, and the columns that its metrics read."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import binary_keys, recode, spell
from metricgate.core.wording import shown
from metricgate.summaries.groups.keys import numbered
from metricgate.tasks.multilabel.classes import NEEDS_SEPARATOR, settle
from metricgate.tasks.multilabel.keys import has_labels, threshold_for
from metricgate.tasks.multilabel.sets import Sets, paired
from metricgate.tasks.shared.label_lists import labels_in
from metricgate.tasks.shared.labels import (
    find_class,
    flags,
    label_column,
    label_columns,
    labelled,
    score_requirements,
)
from metricgate.tasks.shared.score_lists import list_requirements, spread
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import FILLED_IN, Checks, Requirement

_IS_A_FLAG = 'If it is no class, list those that are under "classes".'
_IS_A_VECTOR = 'If it holds a flag for each class, give flags a column each, as in "y_{class}".'


def twin_name(evaluation: Evaluation, *parts: str) -> str:
    return label_column(evaluation.name, repr(parts))


def truth_twin(evaluation: Evaluation, label: str) -> str:
    """The column that says whether a row has the class. Sets get one only beside scores."""
    columns = evaluation.settings.get("flags", {}).get(evaluation.truth)
    if columns:
        return label_column(evaluation.name, columns[label])
    return twin_name(evaluation, "truth", label)


def _requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    for written in label_columns(evaluation):
        if columns := evaluation.settings["flags"].get(written):
            yield from (labelled(evaluation, c, "0 or 1", _IS_A_FLAG) for c in columns.values())
            continue
        for fault, must_be, hint in (
            ("absent", FILLED_IN, "A row without labels has an empty list."),
            ("unreadable", "a list", NEEDS_SEPARATOR),
            ("stray", f"made of {shown(evaluation.classes)}", ""),
            ("repeated", "a list of different classes", _IS_A_VECTOR),
        ):
            twin = twin_name(evaluation, fault, written)
            yield Requirement(Fault(written, must_be), pl.col(twin).is_null(), twin, hint)
    yield from score_requirements(evaluation)
    yield from list_requirements(evaluation)


def _derive(evaluation: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    sets, classes = {}, evaluation.classes
    yield from (scores := spread(evaluation, batch))
    batch = batch.hstack(scores)
    for written in label_columns(evaluation):
        if columns := evaluation.settings["flags"].get(written):
            twins = [
                flags(batch[c]).alias(label_column(evaluation.name, c)) for c in columns.values()
            ]
            yield from twins
            sets[written] = Sets.of_flags(twins, batch.height)
            continue
        sets[written], faults = _read_sets(batch[written], evaluation)
        yield from (
            each.alias(twin_name(evaluation, name, written)) for name, each in faults.items()
        )
        if written == evaluation.truth and any(model.scores for model in evaluation.models):
            for label, has_it in zip(classes, sets[written].flags(), strict=True):
                yield has_it.alias(truth_twin(evaluation, label))
    for model in evaluation.models:
        predicted = sets[model.prediction] if model.prediction else _flagged(model, batch)
        for name, each in paired(sets[evaluation.truth], predicted).items():
            yield each.alias(twin_name(evaluation, "pairs", model.name, name))


def _flagged(model: Model, batch: pl.DataFrame) -> Sets:
    assert isinstance(model.scores, Mapping)
    if not has_labels(model):
        return Sets.of(np.zeros(0, int), np.zeros(0, int), batch.height, len(model.scores))
    # Compared in the column's own type: a Float32 0.7 is below the Float64 0.7.
    reached = (pl.col(name) >= threshold_for(model, label) for label, name in model.scores.items())
    return Sets.of_flags(batch.select(reached), batch.height)


def _read_sets(cells: pl.Series, evaluation: Evaluation) -> tuple[Sets, dict[str, pl.Series]]:
    """The sets, and for each fault what to quote of the rows that have it."""
    if cells.dtype != pl.String:
        return _sets_in(cells, evaluation)
    # The same sets come again and again, and taking text apart is slow.
    different, rows = numbered([cells.to_frame("cell")])
    sets, faults = _sets_in(different.to_series(), evaluation)
    found = {name: each.gather(rows) for name, each in faults.items() if each.count()}
    return sets.take(rows), dict.fromkeys(faults, cells.clear(len(cells))) | found


def _sets_in(cells: pl.Series, evaluation: Evaluation) -> tuple[Sets, dict[str, pl.Series]]:
    classes, found = evaluation.classes, labels_in(cells, evaluation.settings["separator"])
    nothing = found.unreadable.clear(len(cells))
    faults = dict.fromkeys(("absent", "stray", "repeated"), nothing)
    if cells.has_nulls() and (cells.dtype.is_nested() or not evaluation.settings["separator"]):
        faults["absent"] = nothing.set(cells.is_null(), "")
    rows, positions = found.rows, recode(found.labels, partial(find_class, classes)).to_physical()
    if positions.has_nulls():
        unknown = positions.is_null()
        strays = recode(found.labels.filter(unknown), spell)  # null for a blank, which is no label
        at = rows[unknown.to_numpy()][strays.is_not_null().to_numpy()]
        faults["stray"] = nothing.clone().scatter(at, strays.drop_nulls())
        rows, positions = rows[~unknown.to_numpy()], positions.drop_nulls()
    sets = Sets.of(rows, positions.to_numpy(), len(cells), len(classes))
    sets.members.sort()
    if (is_again := np.append(False, sets.members[1:] == sets.members[:-1])).any():
        # A label that is named twice counts once. But [0, 1, 0] is a flag for each class.
        again = sets.members[is_again]
        names = pl.Series(classes).gather(again & (1 << sets.bits) - 1)
        is_flag = binary_keys(names).is_in(["0", "1"])
        at = (again >> sets.bits)[is_flag.to_numpy()]
        faults["repeated"] = nothing.clone().scatter(at, names.filter(is_flag) + " twice")
        sets = sets._replace(members=sets.members[~is_again])
    return sets, faults | {"unreadable": found.unreadable}


CHECKS = Checks(requirements=_requirements, settle=settle, derive=_derive)
