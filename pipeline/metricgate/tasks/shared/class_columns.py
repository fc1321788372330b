"""Which column belongs to each class, and which class a label means."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import spell
from metricgate.core.wording import in_prose, show, shown
from metricgate.sources import Source
from metricgate.sources.column_uses import CLASS, classes_in
from metricgate.tasks.shared.keys import list_column
from metricgate.tasks.shared.labels import find_class, label_columns
from metricgate.tasks.shared.score_lists import classes_of_list, unknown_order, with_list


def bind_scores(
    evaluation: Evaluation, source: Source, *, whole: bool = False, classes: tuple[str, ...] = ()
) -> Evaluation:
    """Fill in `classes` where scores name them, and give each model its scores in that order."""
    scored = {
        model.name: columns_by_class(model.scores, evaluation, source)
        for model in evaluation.models
        if model.scores and not list_column(model)
    }
    classes = evaluation.classes or classes or tuple(next(iter(scored.values()), ()))
    settings = dict(evaluation.settings)
    for column in filter(None, map(list_column, () if evaluation.classes else evaluation.models)):
        own, are_positions = classes_of_list(column, source)
        if are_positions and classes not in ((), own):
            why = f"the classes {shown(classes)} are not its positions, 0 to {len(own) - 1}"
            raise DataError(f"{source.label}: {unknown_order(evaluation, column, why)}")
        if are_positions and not classes:
            settings["positions_in"] = column
        classes = classes or own

    def bound(model: Model) -> Model:
        if list_column(model):
            return with_list(model, evaluation, classes)
        whose = f"{source.label}: the scores" + f" of {model.name}" * (model.name != "model")
        is_whole = whole or not isinstance(model.scores, str)
        return replace(model, scores=bind(scored[model.name], classes, whose, whole=is_whole))

    models = tuple(bound(model) if model.scores else model for model in evaluation.models)
    return replace(evaluation, classes=classes, models=models, settings=settings)


def columns_by_class(
    pattern: str | Mapping[str, str], evaluation: Evaluation, source: Source
) -> Mapping[str, str]:
    """The column for each class that a pattern finds."""
    if not isinstance(pattern, str):
        return pattern
    taken = {*label_columns(evaluation), evaluation.weight, evaluation.unit}
    if not evaluation.classes:  # with them, a class's column may be sliced by as well
        taken |= {key.column for slicing in evaluation.slicings for key in slicing}
    for other in [*label_columns(evaluation), *(model.scores for model in evaluation.models)]:
        # "p_{class}" also matches the columns of "p_new_{class}".
        if isinstance(other, str) and CLASS in other and len(other) > len(pattern):
            taken |= set(classes_in(other, source.columns))
        elif isinstance(other, Mapping) and not evaluation.classes:
            taken |= set(other.values()) - {pattern.replace(CLASS, name) for name in other}
    found = classes_in(pattern, [column for column in source.columns if column not in taken])
    if len(found) < 2 and not evaluation.classes:
        matched = f"only {in_prose(found)} does" if found else "none does"
        raise DataError(
            f"{source.label}: a column for each class must match {show(pattern)}, but {matched}."
        )
    names = pl.Series(list(found.values()), dtype=pl.String)
    scores = pl.DataFrame({"name": names, "column": list(found)})
    if not spell(names).is_duplicated().any() and not evaluation.classes:
        scores = scores.with_columns(name=spell(names))
    # Order counts for weighted kappa, and a file may well have p_10 before p_2.
    if not (numbers := names.cast(pl.Float64, strict=False)).has_nulls():
        scores = scores[numbers.arg_sort()]
    return dict(scores.iter_rows())


def bind(
    scores: Mapping[str, str], classes: tuple[str, ...], whose: str, *, whole: bool
) -> dict[str, str]:
    """One column for each class, in their order. With `whole`, none may be left over."""
    names = find_class(classes, pl.Series(list(scores), dtype=pl.String))
    columns: dict[str | None, list[str]] = {}
    for name, column in zip(names, scores.values(), strict=True):
        columns.setdefault(name, []).append(column)
    problems = [
        f"{whose} have {in_prose(columns[name])} for the one class {show(name)}."
        for name in classes
        if len(columns.get(name, ())) > 1
    ]
    if lacking := [name for name in classes if name not in columns]:
        problems.append(f"{whose} have no column for {shown(lacking)}.")
    if None in columns and whole:
        problems.append(f"{whose} have {in_prose(columns[None])} for none of {shown(classes)}.")
    if problems:
        raise DataError(*problems)
    return {name: columns[name][0] for name in classes}
