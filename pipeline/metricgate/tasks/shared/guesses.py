"""Telling columns of labels, and of each class's scores, in a file that has no config yet."""

import polars as pl

from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import Choice, Keys


def shares_labels(column: Candidate, truth: Candidate) -> bool:
    if column.is_continuous or not 0 < column.distinct <= max(3 * truth.distinct, 8):
        return False
    if len(truth.labels) <= 2:
        return len(column.labels | truth.labels) <= 2 and bool(column.labels & truth.labels)
    return len(column.labels & truth.labels) > len(column.labels) / 2


def class_scores(truth: Candidate, columns: list[Candidate]) -> Keys:
    """A number column for each class, all named alike: `cat` and `dog`, or `p_cat` and `p_dog`."""
    numbers = {column.name: column for column in columns if column.is_number}
    if not 2 <= truth.distinct <= len(numbers):
        return {}
    classes = sorted(
        text.removesuffix(".0") if truth.is_number else text for text in truth.spellings
    )
    prefixes = [name.removesuffix(classes[0]) for name in numbers if name.endswith(classes[0])]
    for prefix in prefixes:
        scores = [numbers[prefix + label] for label in classes if prefix + label in numbers]
        if len(scores) < len(classes) or not any(score.is_continuous for score in scores):
            continue
        named = {label: prefix + label for label in classes}
        keys = {"scores": Choice(named, "each is named for a class")}
        total = pl.DataFrame([score.values for score in scores]).sum_horizontal(ignore_nulls=False)
        if scores[0].is_named("logit"):
            keys["score_type"] = Choice("logit", "by their names")
        elif not total.is_between(0.98, 1.02).all():
            keys["score_type"] = Choice("rank", "they do not add up to 1")
        return keys
    return {}
