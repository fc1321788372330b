"""Cluster labels: ids, often a million of them, in which case counts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from metricgate.core.job import Dataset, Evaluation
from metricgate.core.labels import as_text, is_text, respell, spell, whole_numbers
from metricgate.core.wording import show
from metricgate.sources import Source
from metricgate.tasks.shared import markers
from metricgate.tasks.shared.labels import as_twins, label_column, label_columns, labelled
from metricgate.validation.findings import Findings, Review
from metricgate.validation.requirements import Checks, Requirement

# DBSCAN and its kin give this label, and often to no point at all.
_USUAL_NOISE = "-1"


def _settle(evaluation: Evaluation, dataset: Dataset, source: Source) -> Evaluation:
    if (noise := evaluation.settings["noise"]) is not None:
        evaluation = replace(evaluation, settings={"noise": spell(pl.Series([noise])).item()})
    unsettled = markers.undeclared(evaluation, dataset)
    return markers.settle(evaluation, unsettled, markers.numbered_columns(unsettled, source))


def _requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    for column in label_columns(evaluation):
        yield labelled(evaluation, column, "a name or a whole number")


def _derive(evaluation: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    labels = markers.labels_of(evaluation, batch, kept=evaluation.settings["noise"])
    return as_twins(evaluation, map(_encode, labels))


def _encode(values: pl.Series) -> pl.Series:
    """Null where a label is blank, or a float with a fraction."""
    if values.dtype.is_integer():
        return values
    if values.dtype.is_float():
        return whole_numbers(values)
    return respell(values if is_text(values) else as_text(values))


def _predictions(evaluation: Evaluation) -> list[str]:
    is_unusual = evaluation.settings["noise"] not in (None, _USUAL_NOISE)
    return label_columns(evaluation)[1:] if is_unusual else []


def _observe(evaluation: Evaluation, rows: pl.DataFrame, good: pl.DataFrame) -> Iterator[Findings]:
    yield markers.observe(evaluation, good)
    tallies: Counter[tuple[str, str]] = Counter()
    for column in _predictions(evaluation):
        twin = good[label_column(evaluation.name, column)]
        text = twin if is_text(twin) else twin.cast(pl.String)
        tallies[twin.name, "noise"] = int((text == evaluation.settings["noise"]).sum())
    yield Findings(tallies=tallies)


def _review(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    noise = evaluation.settings["noise"]
    yield markers.review(evaluation, findings, kept=noise)
    yield Review(
        warnings=[
            f'"noise" is {show(noise)} in evaluation {evaluation.name},'
            f" but no row of {column} has that label."
            for column in _predictions(evaluation)
            if not findings.tallies[label_column(evaluation.name, column), "noise"]
        ]
    )


CHECKS = Checks(
    requirements=_requirements, settle=_settle, derive=_derive, observe=_observe, review=_review
)
