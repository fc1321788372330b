"""A binary model with a score for each of the two classes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import binary_key
from metricgate.core.wording import in_prose, show, shown
from metricgate.sources import Source
from metricgate.tasks.shared.class_columns import columns_by_class
from metricgate.tasks.shared.keys import list_column
from metricgate.tasks.shared.score_lists import classes_of_list, unknown_order, with_list


def named_pairs(evaluation: Evaluation, source: Source) -> Iterator[tuple[str, ...]]:
    """The two classes as the config or the names of score columns give them."""
    if evaluation.classes:
        yield evaluation.classes
    for model in evaluation.models:
        if model.scores and not list_column(model):
            names = tuple(columns_by_class(model.scores, evaluation, source))
            yield from [names] if len(names) == 2 else ()


def bind_two_scores(given: Evaluation, classes: tuple[str, str], source: Source) -> list[Model]:
    """The models, with their scores under the negative and the positive label."""
    by_key = {binary_key(label): label for label in classes}

    def of_list(model: Model, column: str) -> Model:
        order = given.classes
        if not order:
            order, are_positions = classes_of_list(column, source)
            if len(order) > 2:
                raise DataError(
                    f"{source.label}: {column} has {len(order)} scores in a cell, but a binary task"
                    " has two classes. Is it multiclass?"
                )
            if not are_positions:
                order = classes
            elif by_key.keys() != {"0", "1"}:
                why = f"the labels {shown(classes)} are not its positions, 0 and 1"
                raise DataError(f"{source.label}: {unknown_order(given, column, why)}")
        return with_list(model, given, tuple(by_key[binary_key(label)] for label in order))

    def of_columns(model: Model, written: str | Mapping[str, str]) -> Model:
        found, scores = columns_by_class(written, given, source), {}
        for key, label in by_key.items():
            columns = [column for name, column in found.items() if binary_key(name) == key]
            if len(columns) != 1:
                has = in_prose(columns) if columns else "no column"
                raise DataError(
                    f"{source.label}: the scores have {has} for the class {show(label)}. Name one"
                    f" for each, as in scores: {{{classes[0]}: ..., {classes[1]}: ...}}."
                )
            scores[label] = columns[0]
        return replace(model, scores=scores)

    def bound(model: Model) -> Model:
        if column := list_column(model):
            return of_list(model, column)
        return of_columns(model, model.scores) if model.scores else model

    return [bound(model) for model in given.models]
