"""Rows without a truth or a prediction. Those that a model skipped may be its hardest."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from metricgate.core.wording import shown
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import NONE, Choice, File, Keys, Question, Sample
from metricgate.tasks.shared.guessing import evidence
from metricgate.tasks.shared.guessing.outputs import Model, is_among, sql_name
from metricgate.tasks.shared.guessing.truth import Truth
from metricgate.tasks.shared.markers import is_marker

_MOST_SKIPPED = 0.01
_MOST_SKIPPED_OF_A_CLASS = 0.02
_MOST_CLASSES = 20
_IGNORE_INDEX = "-100"  # PyTorch's


def treat(
    sample: Sample, truth: Truth, models: Sequence[tuple[File, Model]], *, has_labels: bool
) -> tuple[dict[str, Keys], list[str]]:
    """Keys for the datasets, and notes."""
    keys, is_labelled = _unlabelled(sample, truth, [model for _, model in models], has_labels)
    notes = [f"{choice.guess}." for choice in keys.values()]
    if has_labels and keeps_markers(sample, truth.column):
        keys["types"] = Choice({truth.column.name: "text"})
    for file in sample.files:
        read = [c for each, model in models if each is file for c in model.columns]
        if not read:
            continue
        is_empty = np.logical_or.reduce([_is_empty(column) for column in read])
        is_empty = is_empty & is_labelled if file is truth.file else is_empty
        if not (count := int(is_empty.sum())):
            continue
        gaps = f"{count:,} of {_rows(file)} lack a prediction"
        if len(sample.files) == 1 and _is_harmless(
            is_empty[is_labelled], truth.column, is_labelled
        ):
            share = math.ceil(100 * count / is_labelled.sum()) / 100
            keys["max_invalid"] = Choice(share, f"{gaps}, and are set aside")
            notes.append(f"{gaps}, and are set aside.")
        else:
            notes.append(
                f"{gaps}. Leaving them out could flatter the model, so a run refuses {file.path}"
                " until they are filled in."
            )
    return {truth.file.name: keys}, notes


def keeps_markers(sample: Sample, truth: Candidate) -> bool:
    """Whether the user has said that what looks like a mark for no label is a label."""
    told = sample.given.get("unlabelled", ())
    doubtful = truth.labels - evidence.real_labels(truth) if told else ()
    return any(truth.spellings[key] not in told for key in doubtful)


def _rows(file: File) -> str:
    return f"{len(file.columns[0].values):,} {'' if file.is_whole else 'sampled '}rows"


def _is_empty(column: Candidate) -> np.ndarray:
    if column.vectors is not None:
        return np.asarray(np.isnan(column.vectors).any(axis=1))
    return np.isnan(column.numbers) if column.is_number else column.text.is_null().to_numpy()


def _is_harmless(is_empty: np.ndarray, truth: Candidate, is_labelled: np.ndarray) -> bool:
    if is_empty.mean() > _MOST_SKIPPED or truth.distinct > _MOST_CLASSES:
        return bool(is_empty.mean() <= _MOST_SKIPPED)
    rows = pl.DataFrame({"label": truth.keys.filter(is_labelled), "is_empty": is_empty})
    return bool((rows.group_by("label").mean()["is_empty"] <= _MOST_SKIPPED_OF_A_CLASS).all())


def _unlabelled(
    sample: Sample, truth: Truth, models: Sequence[Model], has_labels: bool
) -> tuple[Keys, np.ndarray]:
    """`where` leaves out just these rows, while `max_invalid` would excuse any."""
    column = truth.column
    is_label = column.is_discrete and has_labels
    markers = _markers(sample, column, models) if is_label else _far_markers(sample, column)
    is_blank = _is_empty(column)
    is_unlabelled = is_blank | column.text.is_in(markers).fill_null(False).to_numpy()
    # Beside a single label, an empty cell may well be the other one.
    if not is_unlabelled.any() or column.distinct == 1:
        return {}, np.ones(len(is_blank), bool)
    name = sql_name(column.name)
    where = f"NOT {is_among(column, markers)}" if markers else f"{name} IS NOT NULL"
    if not markers and column.is_number:
        where = f"{name} = {name}" if column.values.cast(pl.Float64).is_nan().any() else where
    marked = f" or {shown(markers, 'or')}" if markers else ""
    count = f"{int(is_unlabelled.sum()):,} of {_rows(truth.file)}"
    why = f"{count} have an empty truth{marked}, and are left out"
    return {"where": Choice(where, why)}, ~is_unlabelled


def _markers(sample: Sample, truth: Candidate, models: Sequence[Model]) -> list[str]:
    if told := sample.given.get("unlabelled"):
        return [label for label in truth.spellings.values() if label in told]
    known = {key for model in models for c in model.columns if c.is_discrete for key in c.labels}
    for model in models:
        scores = model.classes or model.keys.get("scores") or Choice([])
        known |= {
            str(label).casefold() for label in scores.value if not isinstance(scores.value, str)
        }
    # Predictions are padded with it as well. Beside 100, it is the end of a scale.
    known -= set() if "100" in truth.labels else {_IGNORE_INDEX}
    doubtful = [
        truth.spellings[key] for key in sorted(truth.labels - evidence.real_labels(truth) - known)
    ]
    if doubtful and doubtful != [_IGNORE_INDEX]:
        text = (
            f"No model gives the label {shown(doubtful, 'or')}. Which marks a row without a label?"
        )
        raise Question("unlabelled", text, [*doubtful, NONE])
    return doubtful


def _far_markers(sample: Sample, truth: Candidate) -> list[str]:
    """Such as -999 among amounts, if it lies further from the others than they do apart."""
    if told := sample.given.get("unlabelled"):
        return [each for each in told if (truth.text == each).any()]
    is_marked = is_marker(truth.text).fill_null(False).to_numpy()
    rest = truth.numbers[~is_marked & ~np.isnan(truth.numbers)] if truth.is_number else []
    if len(rest) < evidence.ROWS_TO_RULE_OUT_CHANCE:
        return []
    gap = np.abs(truth.numbers - np.clip(truth.numbers, np.min(rest), np.max(rest)))
    is_far = gap > np.ptp(rest)
    if far := truth.text.filter(is_marked & is_far).unique().sort().to_list():
        text = f"{shown(far)} lies far from all other truths. Which marks a row without a value?"
        raise Question("unlabelled", text, [*far, NONE])
    return []
