"""Binary labels: which is the negative one, which rows are positive, and what else turned up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from metricgate.core.errors import DataError, did_you_mean
from metricgate.core.job import Dataset, Evaluation
from metricgate.core.labels import binary_key, binary_keys, distinct, recode, spell
from metricgate.core.wording import show, shown
from metricgate.sources import Source
from metricgate.sources.cells.conversion import says_no_value
from metricgate.tasks.binary import confidences
from metricgate.tasks.binary.two_scores import bind_two_scores, named_pairs
from metricgate.tasks.shared import markers
from metricgate.tasks.shared.labels import (
    as_twins,
    label_column,
    label_columns,
    labelled,
    score_requirements,
)
from metricgate.tasks.shared.markers import PEEK_ROWS, is_marker
from metricgate.tasks.shared.probability_sums import sum_requirements, with_sums
from metricgate.tasks.shared.score_lists import list_requirements
from metricgate.validation.checker import PARSED
from metricgate.validation.findings import Fault, Findings, Review
from metricgate.validation.requirements import Checks, Requirement

_LABELS_LISTED = 12
_OPPOSITE = {"1": "0", "0": "1", "true": "false", "false": "true"}


def _settle(evaluation: Evaluation, dataset: Dataset, source: Source) -> Evaluation:
    """Fill in `positive` and `classes`, from the first rows where the config leaves them open."""
    positive = given = evaluation.settings["positive"]
    if declared := evaluation.classes:
        negative, positive = _among(declared, evaluation, source)
    elif positive is None:
        first = _commonest_but(None, evaluation, source) or "1"
        positive = "true" if first.lower() in ("true", "false") else "1"
        negative = _OPPOSITE[positive]
        if any(model.scores for model in evaluation.models) and binary_key(first) not in ("0", "1"):
            labels = sorted(filter(None, (first, _commonest_but(first, evaluation, source))))
            raise DataError(f"{source.label}: {_say_which(evaluation, labels)}")
    else:
        named = (_other(pair, positive) for pair in named_pairs(evaluation, source))
        negative = (
            _commonest_but(positive, evaluation, source)
            or next(filter(None, named), None)
            or _OPPOSITE.get(positive.lower(), f"not {positive}")
        )
    evaluation = replace(
        evaluation,
        settings={"positive": positive, "positive_given": given is not None},
        classes=(negative, positive),
        models=tuple(bind_two_scores(evaluation, (negative, positive), source)),
    )
    unsettled = [] if declared else markers.undeclared(evaluation, dataset)
    # In any other case NA is a third label, and so a bad row.
    is_missing = (
        markers.are_numbers(pl.Series([positive]))
        and says_no_value(pl.Series(evaluation.classes)).any()
    )
    return markers.settle(evaluation, unsettled, unsettled if is_missing else ())


def _other(pair: tuple[str, ...], positive: str) -> str | None:
    others = [label for label in pair if binary_key(label) != binary_key(positive)]
    return others[0] if len(others) == 1 else None


def _among(classes: tuple[str, ...], evaluation: Evaluation, source: Source) -> tuple[str, str]:
    """The negative and the positive of two listed classes."""
    if (positive := evaluation.settings["positive"]) is None:
        if set(map(binary_key, classes)) != {"0", "1"}:
            raise DataError(f"{source.label}: {_say_which(evaluation, classes)}")
        positive = next(label for label in classes if binary_key(label) == "1")
    if (negative := _other(classes, positive)) is None:
        raise DataError(
            f'{source.label}: "positive" is {show(positive)} in evaluation {evaluation.name}, and'
            f" must be just one of its classes, {shown(classes)}.{did_you_mean(positive, classes)}"
        )
    return negative, positive


def _say_which(evaluation: Evaluation, labels: Sequence[str]) -> str:
    return (
        f"{evaluation.truth} has the label{'s' * (len(labels) > 1)} {shown(labels)}."
        f' Say which one is positive, with "positive" in evaluation {evaluation.name}.'
    )


def _commonest_but(positive: str | None, evaluation: Evaluation, source: Source) -> str | None:
    """The commonest other label in the first rows that hold one. A marker is the last resort."""
    question = _look_for_label, positive, tuple(label_columns(evaluation))
    if question not in source.noted:
        source.noted[question] = _look_for_label(*question[1:], source)
    label: str | None = source.noted[question]
    return label


def _look_for_label(positive: str | None, columns: Sequence[str], source: Source) -> str | None:
    marker = None
    label, key = pl.col("label"), pl.col("key")
    positive_key = binary_key(positive) or ""
    # Without `positive` any label will do, and a small part is read ten times sooner.
    for part in source.parts(1 if positive else 64):
        for batch in part.batches(PEEK_ROWS):
            for column in columns:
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


def _fault(evaluation: Evaluation, column: str) -> Fault:
    return Fault(column, shown(evaluation.classes, "or"))


def _requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    for column in label_columns(evaluation):
        hint = "" if column == evaluation.truth else 'If it holds scores, name it under "score".'
        yield labelled(evaluation, column, _fault(evaluation, column).must_be, hint)
    yield from score_requirements(evaluation)
    yield from list_requirements(evaluation)
    yield from sum_requirements(evaluation)


def _derive(evaluation: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    labels = markers.labels_of(evaluation, batch)
    yield from as_twins(evaluation, (_encode(evaluation, values) for values in labels))
    yield from with_sums(evaluation, batch)


def _encode(evaluation: Evaluation, values: pl.Series) -> pl.Series:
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


def _observe(evaluation: Evaluation, rows: pl.DataFrame, good: pl.DataFrame) -> Iterator[Findings]:
    """How often each class occurs in each column, and which other labels do."""
    tallies: Counter[tuple[str, str]] = Counter()
    spellings = {}
    for column in label_columns(evaluation):
        twin = rows[label_column(evaluation.name, column)]
        tallies[twin.name, "positive"] = positives = int(twin.sum())
        tallies[twin.name, "negative"] = twin.count() - positives
        if twin.has_nulls():
            others = spell(rows[column].filter(twin.is_null()))
            tallies[twin.name, "other"] = others.count()
            spellings[twin.name] = distinct(others).bottom_k(_LABELS_LISTED)
    yield Findings(tallies=tallies, spellings=spellings)
    yield from confidences.observe(evaluation, good)


def _review(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    yield _strays(evaluation, findings)
    yield from confidences.review(evaluation, findings)
    yield from _lists_as_a_score(evaluation, findings)
    negative = evaluation.classes[0]
    twins = (label_column(evaluation.name, column) for column in label_columns(evaluation))
    in_truth, *predicted = (findings.tallies[twin, "negative"] for twin in twins)
    is_usual = negative in ("-1", "None", "-") or not is_marker(pl.Series([negative])).item()
    if markers.is_in_doubt(evaluation) and in_truth and not any(predicted) and not is_usual:
        yield markers.refusal(evaluation, [negative])


def _lists_as_a_score(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    for column in {model.score for model in evaluation.models}:
        found = findings.faults.get(fault := Fault(column or "", PARSED))
        if found and found.rows == findings.rows_read and "[" in (cell := found.examples[0][1]):
            problem = f'{column} holds lists, such as {cell}. Name it under "scores", not "score".'
            yield Review([problem], explains={fault})


def _strays(evaluation: Evaluation, findings: Findings) -> Review:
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
        if is_truth and others and not evaluation.settings["positive_given"] and len(seen) < 2:
            review.explains |= {_fault(evaluation, name) for name in label_columns(evaluation)}
            review.problems.append(_say_which(evaluation, labels))
            break
        if is_truth and labels and not positives:
            absent = (
                f'"positive" is {show(positive)} in evaluation {evaluation.name},'
                f" but {column} has only {shown(labels)}.{did_you_mean(positive, labels)}"
            )
            if others:
                review.explains |= {_fault(evaluation, name) for name in label_columns(evaluation)}
                review.problems.append(absent)
                break
            if {binary_key(negative), binary_key(positive)} != {"0", "1"}:
                review.warnings.append(f"{absent} Every row counts as negative.")
        elif others and not is_truth and _are_two_codes(labels):
            review.explains.add(_fault(evaluation, column))
            review.problems.append(_other_codes(evaluation, column, labels))
        elif others and not findings.refused and (not positives or others > negatives):
            review.problems.append(
                f"{column} has the labels {shown(labels)}, and too few rows are"
                f" {show(negative if positives else positive)} for the others to be strays that"
                ' max_invalid may set aside. Mend them, or leave them out with "where".'
            )
    return review


def _are_two_codes(labels: list[str]) -> bool:
    return len(labels) == 2 and not pl.Series(labels).cast(pl.Int64, strict=False).has_nulls()


def _other_codes(evaluation: Evaluation, column: str, labels: list[str]) -> str:
    """Which code is positive cannot be told: 1 is an outlier to some tools, and -1 to others."""
    name = column if column.isidentifier() else show(column)
    return (
        f"{column} has the labels {shown(labels)}, but {evaluation.truth} has"
        f" {shown(evaluation.classes)}. Say which is which under the dataset's columns, as in"
        f" {name}: CASE WHEN {name} = {labels[0]} THEN '...'"
        f" WHEN {name} = {labels[1]} THEN '...' END."
    )


CHECKS = Checks(
    requirements=_requirements, settle=_settle, derive=_derive, observe=_observe, review=_review
)
