"""Binary labels: which is the negative one, which rows are positive, and what else turned up."""

from collections import Counter
from dataclasses import replace

import polars as pl

from metricgate.errors import did_you_mean
from metricgate.job import Evaluation
from metricgate.sources import Source
from metricgate.validation.findings import Fault, Findings, Review
from metricgate.validation.labels import (
    binary_key,
    binary_keys,
    distinct,
    label_column,
    label_columns,
    recode,
    spell,
)
from metricgate.validation.markers import PEEK_ROWS, is_marker
from metricgate.wording import show, shown

_LABELS_LISTED = 12
_OPPOSITE = {"1": "0", "0": "1", "true": "false", "false": "true"}


def settle(evaluation: Evaluation, source: Source) -> Evaluation:
    """Fill in `positive` and `classes`, from the first rows where the config leaves them open."""
    positive = evaluation.positive
    if positive is None:
        words = (_commonest_but(None, evaluation, source) or "").lower() in ("true", "false")
        positive = "true" if words else "1"
        negative = None
    else:
        negative = _commonest_but(positive, evaluation, source)
    negative = negative or _OPPOSITE.get(positive.lower(), f"not {positive}")
    return replace(evaluation, positive=positive, classes=(negative, positive))


def _commonest_but(positive: str | None, evaluation: Evaluation, source: Source) -> str | None:
    """The commonest other label in the first rows that hold one. A marker is the last resort."""
    marker = None
    label, key = pl.col("label"), pl.col("key")
    positive_key = binary_key(positive) or ""
    # Without `positive` any label will do, and a small part is read ten times sooner.
    for part in source.parts(1 if positive else 64):
        for batch in part.batches(PEEK_ROWS):
            for column in label_columns(evaluation):
                counts = batch.group_by(label=column, maintain_order=True).agg(rows=pl.len())
                others = (
                    counts.with_columns(label=spell(counts[:, 0]), key=binary_keys(counts[:, 0]))
                    .filter(key != positive_key)
                    .group_by(key, maintain_order=True)
                    .agg(label.first(), pl.col("rows").sum())
                    .sort(
                        key == _OPPOSITE.get(positive_key, ""),
                        "rows",
                        descending=True,
                        maintain_order=True,
                    )
                )
                labels = others["label"]
                if (real := labels.filter(~is_marker(labels))).len():
                    return str(real[0])
                if "-1" in labels:  # the usual negative beside 1
                    return "-1"
                marker = marker or next(iter(labels), None)
    return marker


def fault(evaluation: Evaluation, column: str) -> Fault:
    return Fault(column, shown(evaluation.classes, "or"))


def encode(evaluation: Evaluation, values: pl.Series) -> pl.Series:
    """Whether each label is the positive one; null if it is neither."""
    negative, positive = map(binary_key, evaluation.classes)
    # A clean column has two values. Comparing with each is far quicker than finding them by hash.
    if len(values) and not values.has_nulls():
        is_first: pl.Series = values == values[0]
        first, second = values[0], values[is_first.arg_min() or 0]
        keys = [binary_key(first), binary_key(second)]
        if set(keys) <= {negative, positive} and (is_first | (values == second)).all():
            if keys[0] == keys[1]:
                return pl.repeat(keys[0] == positive, len(values), eager=True)
            return is_first if keys[0] == positive else ~is_first
    meanings = {negative: False, positive: True}
    return recode(
        values,
        lambda old: binary_keys(old).replace_strict(
            meanings, default=None, return_dtype=pl.Boolean
        ),
    )


def observe(evaluation: Evaluation, labelled: pl.DataFrame) -> Findings:
    """How often each class occurs in each column, and which other labels do."""
    tallies: Counter[tuple[str, str]] = Counter()
    spellings = {}
    for column in label_columns(evaluation):
        twin = labelled[label_column(evaluation.name, column)]
        tallies[twin.name, "positive"] = positives = int(twin.sum())
        tallies[twin.name, "negative"] = twin.count() - positives
        if twin.has_nulls():
            others = spell(labelled[column].filter(twin.is_null()))
            tallies[twin.name, "other"] = others.count()
            spellings[twin.name] = distinct(others).bottom_k(_LABELS_LISTED)
    return Findings(tallies=tallies, spellings=spellings)


def review(evaluation: Evaluation, findings: Findings, *, positive_given: bool) -> Review:
    """Tell stray labels, which are bad rows, from a config that misnames the classes."""
    review = Review()
    negative, positive = evaluation.classes
    for column in label_columns(evaluation):
        twin = label_column(evaluation.name, column)
        positives, negatives, others = (
            findings.tallies[twin, kind] for kind in ("positive", "negative", "other")
        )
        seen = [name for name, rows in ((negative, negatives), (positive, positives)) if rows]
        labels = sorted([*seen, *findings.spellings_of(twin).head(_LABELS_LISTED)])
        is_truth = column == evaluation.truth
        if is_truth and others and not positive_given and len(seen) < 2:
            review.explains |= {fault(evaluation, name) for name in label_columns(evaluation)}
            review.problems.append(
                f"{column} has the label{'s' * (len(labels) > 1)} {shown(labels)}."
                f' Say which one is positive, with "positive" in evaluation {evaluation.name}.'
            )
            break
        if is_truth and labels and not positives:
            absent = (
                f'"positive" is {show(positive)} in evaluation {evaluation.name},'
                f" but {column} has only {shown(labels)}.{did_you_mean(positive, labels)}"
            )
            if others:
                review.explains |= {fault(evaluation, name) for name in label_columns(evaluation)}
                review.problems.append(absent)
                break
            if {binary_key(negative), binary_key(positive)} != {"0", "1"}:
                review.warnings.append(f"{absent} Every row counts as negative.")
        elif others and not findings.refused and (not positives or others > negatives):
            review.problems.append(
                f"{column} has the labels {shown(labels)}, and too few rows are"
                f" {show(negative if positives else positive)} for the others to be strays that"
                ' max_invalid may set aside. Mend them, or leave them out with "where".'
            )
    return review
