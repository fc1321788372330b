"""Labels that say a row has no label: NA as R writes it, PyTorch's -100, a mask's 255."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl

from metricgate.core.job import Dataset, Evaluation
from metricgate.core.labels import distinct, is_text, spell
from metricgate.core.wording import shown
from metricgate.sources import Source
from metricgate.sources.cells.conversion import says_no_value
from metricgate.sources.column_uses import find
from metricgate.tasks.shared.labels import label_column, label_columns
from metricgate.validation.findings import Findings, Review

PEEK_ROWS = 20_000

# Case counts: "none" is often a class, and "Na" is sodium.
_WORDS = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "(null)", "None", "\\N"),
    *("?", "-", ".", "unlabeled", "unlabelled"),
)
_NUMBERS = ("-1", "-9", "-99", "-100", "-999", "-9999", "99", "255", "999", "9999", "65535")


def is_marker(labels: pl.Series) -> pl.Series:
    return labels.is_in(_WORDS + _NUMBERS)


def undeclared(evaluation: Evaluation, dataset: Dataset) -> list[str]:
    """The columns of labels that `types` does not call text, which would settle what NA means."""
    texts = [name for name, kind in dataset.types.items() if kind == "text"]
    return [column for column in label_columns(evaluation) if not find(column, texts)]


def settle(
    evaluation: Evaluation, unsettled: Sequence[str], numbered: Collection[str]
) -> Evaluation:
    """Note the columns in which a marker is in doubt, and those in which NA is missing."""
    found = {"unsettled": tuple(unsettled), "numbered": frozenset(numbered)}
    return replace(evaluation, settings={**evaluation.settings, **found})


def numbered_columns(columns: Collection[str], source: Source) -> set[str]:
    """Those columns of text whose first labels are all numbers, apart from NA."""
    numbered, open_ones = set(), set(columns)
    parts = source.parts(64) if open_ones else []
    for batch in (batch for part in parts for batch in part.batches(PEEK_ROWS)):
        for column in list(open_ones):
            labels = distinct(batch[column])
            if is_text(labels):
                if says_no_value(labels := spell(labels).drop_nulls()).all():
                    continue
                if are_numbers(labels.filter(~says_no_value(labels))):
                    numbered.add(column)
            open_ones.remove(column)
        if not open_ones:
            break
    return numbered


def are_numbers(labels: pl.Series) -> bool:
    return not labels.cast(pl.Float64, strict=False).has_nulls()


def labels_of(
    evaluation: Evaluation, batch: pl.DataFrame, kept: str | None = None
) -> Iterator[pl.Series]:
    """Each of `label_columns`. Among numbers, NA and its like are null, unless that is `kept`."""
    for values in (batch[column] for column in label_columns(evaluation)):
        if values.name in evaluation.settings["numbered"] and is_text(values):
            labels = distinct(values).cast(pl.String)
            if len(missing := labels.filter(says_no_value(labels) & labels.ne_missing(kept))):
                values = values.set(values.is_in(missing.to_list()), None)
        yield values


def is_in_doubt(evaluation: Evaluation) -> bool:
    return evaluation.truth in evaluation.settings["unsettled"]


def observe(evaluation: Evaluation, good: pl.DataFrame) -> Findings:
    """Each column's markers, and its least and greatest other number."""
    spellings = {}
    for column in label_columns(evaluation) if is_in_doubt(evaluation) else ():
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


def review(
    evaluation: Evaluation, findings: Findings, mend: str = "", kept: str | None = None
) -> Review:
    """A marker that no model predicts may be a missed class or no class. Only the user knows."""
    truth, *predictions = (label_column(evaluation.name, c) for c in label_columns(evaluation))
    said = {label for twin in predictions for label in findings.spellings_of(_key(twin))}
    labels = findings.spellings_of(_key(truth))
    # Predictions are padded with PyTorch's -100 as well. Beside 100, it is the end of a scale.
    vouched = said if "100" in labels else said - {"-100"}
    doubtful = [
        label
        for label in labels.filter(is_marker(labels))
        if label not in {*vouched, kept} and _stands_apart(label, {*labels, *said})
    ]
    has_numbers = not is_marker(labels).all() and not labels.is_in(_WORDS).any()
    return refusal(evaluation, doubtful, has_numbers, mend, is_predicted=bool(said & {*doubtful}))


def refusal(
    evaluation: Evaluation,
    doubtful: Sequence[str],
    has_numbers: bool = False,
    mend: str = "",
    *,
    is_predicted: bool = False,
) -> Review:
    if not doubtful:
        return Review()
    truth, is_missed = evaluation.truth, len(label_columns(evaluation)) > 1 and not is_predicted
    mend = mend or f"say so with types: {{{truth}: text}} in its dataset"
    values = ", ".join(label if has_numbers else f"'{label}'" for label in doubtful)
    column = truth if truth.isidentifier() else f'("{truth}")'
    return Review(
        problems=[
            f"{truth} has {shown(doubtful)}, which often marks a row without a label"
            f"{' and is never predicted' * is_missed}. Leave such rows out with where:"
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
