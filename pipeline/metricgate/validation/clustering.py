"""Cluster labels: ids, often a million of them, in which case counts."""

from collections import Counter
from dataclasses import replace

import polars as pl

from metricgate.job import Evaluation
from metricgate.validation.findings import Findings, Review
from metricgate.validation.labels import (
    as_text,
    is_text,
    label_column,
    label_columns,
    respell,
    spell,
    whole_numbers,
)
from metricgate.wording import show

# DBSCAN and its kin give this label, and often to no point at all.
_USUAL_NOISE = "-1"


def settle(evaluation: Evaluation) -> Evaluation:
    if evaluation.noise is None:
        return evaluation
    return replace(evaluation, noise=spell(pl.Series([evaluation.noise])).item())


def encode(values: pl.Series) -> pl.Series:
    """Null where a label is blank, or a float with a fraction."""
    if values.dtype.is_integer():
        return values
    if values.dtype.is_float():
        return whole_numbers(values)
    return respell(values if is_text(values) else as_text(values))


def _predictions(evaluation: Evaluation) -> list[str]:
    return [] if evaluation.noise in (None, _USUAL_NOISE) else label_columns(evaluation)[1:]


def observe(evaluation: Evaluation, good: pl.DataFrame) -> Findings:
    tallies: Counter[tuple[str, str]] = Counter()
    for column in _predictions(evaluation):
        twin = good[label_column(evaluation.name, column)]
        text = twin if is_text(twin) else twin.cast(pl.String)
        tallies[twin.name, "noise"] = int((text == evaluation.noise).sum())
    return Findings(tallies=tallies)


def review(evaluation: Evaluation, findings: Findings) -> Review:
    return Review(
        warnings=[
            f'"noise" is {show(evaluation.noise)} in evaluation {evaluation.name},'
            f" but no row of {column} has that label."
            for column in _predictions(evaluation)
            if not findings.tallies[label_column(evaluation.name, column), "noise"]
        ]
    )
