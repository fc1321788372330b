"""Labels that say a row has no label: NA as R writes it, PyTorch's -100, a mask's 255."""

from collections.abc import Collection, Sequence

import polars as pl

from metricgate.job import Evaluation
from metricgate.sources import Source
from metricgate.sources.cells import says_no_value
from metricgate.validation.findings import Findings, Review
from metricgate.validation.labels import distinct, is_text, label_column, label_columns, spell
from metricgate.wording import shown

PEEK_ROWS = 20_000

# Case counts: "none" is often a class, and "Na" is sodium.
_WORDS = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "(null)", "None", "\\N"),
    *("?", "-", ".", "unlabeled", "unlabelled"),
)
_NUMBERS = ("-1", "-9", "-99", "-100", "-999", "-9999", "99", "255", "999", "9999", "65535")


def is_marker(labels: pl.Series) -> pl.Series:
    return labels.is_in(_WORDS + _NUMBERS)


def numbered_columns(
    evaluations: Sequence[Evaluation], source: Source, declared_text: Collection[str]
) -> frozenset[tuple[str, str]]:
    """Each evaluation's columns of text whose first labels are all numbers, apart from NA."""
    numbered, open_ones = set(), set()
    for evaluation in evaluations:
        pairs = {(evaluation.name, column) for column in _open_columns(evaluation, declared_text)}
        if evaluation.task != "binary":
            open_ones |= pairs
        elif _are_numbers(pl.Series(evaluation.classes[1:])) and _says_missing(evaluation.classes):
            numbered |= pairs  # elsewhere in a binary task, NA is a third label and so a bad row
    parts = source.parts(64) if open_ones else []
    for batch in (batch for part in parts for batch in part.batches(PEEK_ROWS)):
        for pair in list(open_ones):
            labels = distinct(batch[pair[1]])
            if is_text(labels):
                if says_no_value(labels := spell(labels).drop_nulls()).all():
                    continue
                if _are_numbers(labels.filter(~says_no_value(labels))):
                    numbered.add(pair)
            open_ones.remove(pair)
        if not open_ones:
            break
    return frozenset(numbered)


def _open_columns(evaluation: Evaluation, declared_text: Collection[str]) -> list[str]:
    """The columns of labels in which the config has not settled what a marker means."""
    if evaluation.task == "multiclass":
        return [] if evaluation.classes else label_columns(evaluation)
    columns = [] if evaluation.task == "regression" else label_columns(evaluation)
    return [column for column in columns if column not in declared_text]


def _are_numbers(labels: pl.Series) -> bool:
    return not labels.cast(pl.Float64, strict=False).has_nulls()


def _says_missing(labels: Sequence[str]) -> bool:
    return says_no_value(pl.Series(labels)).any()


def without_missing(values: pl.Series, evaluation: Evaluation) -> pl.Series:
    """A column of numbers, with null for NA and its like."""
    if not is_text(values):
        return values
    labels = distinct(values).cast(pl.String)
    missing = labels.filter(says_no_value(labels) & labels.ne_missing(evaluation.noise))
    return values.set(values.is_in(missing.to_list()), None) if len(missing) else values


def observe(evaluation: Evaluation, good: pl.DataFrame) -> Findings:
    """Each column's markers, and its least and greatest other number."""
    if evaluation.task == "binary":  # which counts its two classes itself
        return Findings()
    spellings = {}
    for column in _open_columns(evaluation, ()):
        twin = good[label_column(evaluation.name, column)]
        labels = pl.Series([str(twin.min()), str(twin.max())]) if twin.dtype.is_integer() else None
        if labels is None or is_marker(labels).any():
            labels = distinct(twin).cast(pl.String)
        marked = is_marker(labels)
        numbers = labels.filter(~marked).cast(pl.Int64, strict=False)
        extremes = pl.Series([numbers.min(), numbers.max()], dtype=pl.Int64).drop_nulls()
        spellings[_key(twin.name)] = pl.concat([labels.filter(marked), extremes.cast(pl.String)])
    return Findings(spellings=spellings)


def _key(twin: str) -> str:
    return f"markers:{twin}"


def review(evaluation: Evaluation, findings: Findings, declared_text: Collection[str]) -> Review:
    """A marker that no model predicts may be a missed class or no class. Only the user knows."""
    if evaluation.truth not in _open_columns(evaluation, declared_text):
        return Review()
    truth, *predictions = (label_column(evaluation.name, c) for c in label_columns(evaluation))
    mend = f"say so with types: {{{evaluation.truth}: text}} in its dataset"
    has_numbers = False
    if evaluation.task == "binary":
        negative = evaluation.classes[0]
        in_truth, *predicted = (findings.tallies[t, "negative"] for t in (truth, *predictions))
        is_usual = negative in ("-1", "None", "-") or not is_marker(pl.Series([negative])).item()
        doubtful = [negative] if in_truth and not any(predicted) and not is_usual else []
    else:
        said = {label for twin in predictions for label in findings.spellings_of(_key(twin))}
        labels = findings.spellings_of(_key(truth))
        has_numbers = not is_marker(labels).all() and not labels.is_in(_WORDS).any()
        doubtful = [
            label
            for label in labels.filter(is_marker(labels))
            if label not in {*said, evaluation.noise} and _stands_apart(label, {*labels, *said})
        ]
    if evaluation.task == "multiclass":
        mend = f'list all classes under "classes" in evaluation {evaluation.name}'
    if not doubtful:
        return Review()
    values = ", ".join(label if has_numbers else f"'{label}'" for label in doubtful)
    column = evaluation.truth if evaluation.truth.isidentifier() else f'("{evaluation.truth}")'
    return Review(
        problems=[
            f"{evaluation.truth} has {shown(doubtful)}, which often marks a row without a label"
            f"{' and is never predicted' * bool(predictions)}. Leave such rows out with where:"
            f" {column} NOT IN ({values}). If it is a real label, {mend}."
        ]
    )


def _stands_apart(marker: str, labels: Collection[str]) -> bool:
    """99 is no marker among 100 classes, nor is -1 on a scale from -1 to 1, or from -2."""
    if marker in _WORDS:
        return True
    others = [int(label) for label in labels if label not in _WORDS + _NUMBERS]
    if int(marker) > 0:
        return int(marker) > 2 * max(others, default=0)
    least = min(others, default=0)
    return int(marker) < 2 * least and (marker, max(others, default=0)) != ("-1", 1)
