"""Each column holds numbers or text, and the same on both sides. Any value may be missing."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from hashlib import sha256

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Dataset, Evaluation
from metricgate.core.labels import is_text, recode, spell
from metricgate.core.wording import counted
from metricgate.sources import Source
from metricgate.sources.column_uses import ColumnUse
from metricgate.summaries.contrast.declaration import Contrast, Seen
from metricgate.validation.requirements import Checks

_REFERENCE = "what the reference held"


def _in_own_type(name: str, columns: Collection[str]) -> str:
    """A column that is also a slice or a truth comes twice, since labels may be text."""
    return typed if (typed := ColumnUse(name, "any").column) in columns else name


def _settle(side: Evaluation, _: Dataset, source: Source) -> Evaluation:
    problems = []
    for name in side.settings["columns"]:
        output = source.outputs[_in_own_type(name, source.columns)]
        conversion = source.plan.conversion_of(output)[0]
        dtype, is_code = conversion.dtype, name in side.settings["categories"]
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            problems.append(f"{name} holds {dtype}, and not one number or text for each row.")
        elif dtype.is_temporal() and dtype != pl.Duration and not is_code:
            problems.append(
                f"{name} holds times, which always move on. To follow drift over time, write "
                f"slices: [{{column: {name}, every: 1w}}], and leave it out of columns."
            )
    if problems:
        raise DataError(*(f"{source.label}: {problem}" for problem in problems))
    return side


def _values(side: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    for name in side.settings["columns"]:
        is_code = name in side.settings["categories"]
        values = batch[name if is_code else _in_own_type(name, batch.columns)].alias(name)
        if values.dtype == pl.Duration:
            values = values.dt.total_seconds(fractional=True)
        if is_code:
            values = values if is_text(values) else recode(values, spell).alias(name)
        elif not (is_text(values) or values.dtype == pl.Float32):
            values = values.cast(pl.Float64)
        yield values


def _compare(evaluation: Evaluation, current: Seen, reference: Seen) -> Evaluation:
    problems = [
        f"{evaluation.name}: {name} holds text in {text.label}, but numbers in {other.label}. If "
        f"they are codes, write categories: [{name}]. If not, types: {{{name}: number}} on the "
        "dataset shows the cells that are no numbers."
        for name in evaluation.settings["columns"]
        for text, other in ((current, reference), (reference, current))
        if text.kinds.get(name) == "text" and other.kinds.get(name, "text") != "text"
    ]
    if problems:
        raise DataError(*problems)
    checksum = sha256(str(reference.checksum).encode()).hexdigest()[:8]
    held = f"a reference of {counted(reference.rows, 'row')} (checksum {checksum})"
    return replace(evaluation, settings={**evaluation.settings, _REFERENCE: held})


def definition(evaluation: Evaluation) -> str | None:
    """By the reference's content: its file may be one that grows by each night's current rows."""
    held: str | None = evaluation.settings.get(_REFERENCE)
    return held


CHECKS = Checks(requirements=lambda _: (), settle=_settle)
CONTRAST = Contrast(values=_values, settle=_compare)
