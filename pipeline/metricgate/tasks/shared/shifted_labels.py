"""Predictions that count their classes from another number than the truth does."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from metricgate.core.job import Evaluation
from metricgate.core.labels import distinct, spell, substitute
from metricgate.core.wording import show
from metricgate.tasks.shared.labels import label_columns
from metricgate.validation.findings import Findings, Review


def observe(evaluation: Evaluation, rows: pl.DataFrame) -> Iterator[Findings]:
    """Each column's whole numbers, and the rows that are right, or one above or below."""
    written = [name for name in label_columns(evaluation) if name in rows.columns]
    if len(written) < 2 or written[0] != evaluation.truth:
        return
    numbers = {name: found for name in written if (found := _numbers(rows[name])) is not None}
    tallies: Counter[tuple[str, str]] = Counter()
    for name in numbers.keys() - {written[0]} if written[0] in numbers else ():
        gap = numbers[name][0] - numbers[written[0]][0]
        tallies.update(
            {(_key(evaluation, name), str(n)): int((gap == n).sum()) for n in (-1, 0, 1)}
        )
    seen = {_key(evaluation, name): each.cast(pl.String) for name, (_, each) in numbers.items()}
    yield Findings(tallies=tallies, spellings=seen)


def _numbers(labels: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Each row's label as a whole number, and the distinct ones. None if there is none."""

    def whole(values: pl.Series) -> pl.Series:
        return (values if values.dtype.is_integer() else spell(values)).cast(pl.Int64, strict=False)

    found = whole(spellings := distinct(labels))
    if not found.count():
        return None
    each = whole(labels) if labels.dtype.is_integer() else substitute(labels, spellings, found)
    return each, found.drop_nulls()


def _key(evaluation: Evaluation, column: str) -> str:
    return f"whole:{evaluation.name!r}:{column}"


def review(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    """A model may name a class that the truth lacks, so the rows must show the shift as well."""
    truth, *predictions = label_columns(evaluation)
    true, *said = (
        set(findings.spellings_of(_key(evaluation, name)).cast(pl.Int64))
        for name in label_columns(evaluation)
    )
    for column, own in zip(predictions, said, strict=True):
        hits = {n: findings.tallies[_key(evaluation, column), str(n)] for n in (-1, 0, 1)}
        for shift, end, other_end in ((-1, min, max), (1, max, min)):
            moved = {label - shift for label in own}
            if len(own) < 2 or len(true) < 2 or end(own) in true or other_end(true) in own:
                continue
            if str(end(own)) in evaluation.classes or end(moved) != end(true):
                continue
            said_so = (
                f"{end(own)} is only in {column}, and {other_end(true)} is in {truth} but is never"
                f" predicted. {column} is {truth} {'+' if shift > 0 else '-'} 1 in {hits[shift]:,}"
                f" of {findings.rows_read:,} rows, and equal in {hits[0]:,}. {_mend(column, shift)}"
                f' If they are meant so, list all under "classes" in evaluation {evaluation.name}.'
            )
            if hits[shift] > hits[0] and (moved == true or 2 * hits[shift] > findings.rows_read):
                yield Review(problems=[said_so])
            elif moved == true and not evaluation.classes:
                yield Review(warnings=[said_so])


def _mend(column: str, shift: int) -> str:
    name = column if column.isidentifier() else show(column)
    sql = f"{name} {'-' if shift > 0 else '+'} 1"
    entry = f"{name}: {sql}" if column.isidentifier() else f"{name}: '{sql}'"
    return f"If they count from different numbers, add columns: {{{entry}}} to the dataset."
