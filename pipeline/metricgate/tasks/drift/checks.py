"""Each column holds numbers or text, and the same on both sides. Any value may be missing."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Dataset, Evaluation
from metricgate.core.labels import is_text, recode, spell
from metricgate.core.wording import counted
from metricgate.sources import Source
from metricgate.sources.cells.conversion import infer_use, says_no_value
from metricgate.sources.column_uses import find
from metricgate.summaries.contrast.declaration import Contrast, Seen
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Checks, Requirement

_AS_LABELS, _REFERENCE = "numbers read as labels", "what the reference held"
_FIRST_ROWS = 10_000
_FLAGS = {"true": "1", "false": "0"}


def _settle(side: Evaluation, dataset: Dataset, source: Source) -> Evaluation:
    """A column of a CSV file that is also a slice or a truth arrives as text, whatever it holds."""
    problems, labels = [], []
    for name in side.settings["columns"]:
        conversion = source.plan.conversion_of(source.outputs[name])[0]
        dtype, is_code = conversion.dtype, name in side.settings["categories"]
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            problems.append(f"{name} holds {dtype}, and not one number or text for each row.")
        elif dtype.is_temporal() and dtype != pl.Duration and not is_code:
            problems.append(
                f"{name} holds times, which always move on. To follow drift over time, write "
                f"slices: [{{column: {name}, every: 1w}}], and leave it out of columns."
            )
        elif conversion.need.use != "any" and dtype in (pl.String, pl.Categorical):
            labels += [] if is_code or find(name, [*dataset.types]) else [name]
    if problems:
        raise DataError(*(f"{source.label}: {problem}" for problem in problems))
    first = next(source.parts()[0].batches(_FIRST_ROWS), None) if labels else None
    numbers = [
        name
        for name in labels
        if first is not None
        and infer_use([first[name].cast(pl.String)], "any") in ("number", "integer", "boolean")
    ]
    return replace(side, settings={**side.settings, _AS_LABELS: numbers})


def _as_numbers(labels: pl.Series) -> pl.Series:
    text = labels.cast(pl.String).str.to_lowercase().replace(_FLAGS)
    return text.cast(pl.Float64, strict=False)


def _derive(side: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    for name in side.settings.get(_AS_LABELS, ()):
        fits = recode(
            batch[name], lambda t: _as_numbers(t).is_not_null() | says_no_value(t.cast(pl.String))
        )
        yield fits.fill_null(True).alias(f"__is_number:{name}")


def _requirements(side: Evaluation) -> Iterator[Requirement]:
    for name in side.settings.get(_AS_LABELS, ()):
        hint = "If its values are codes, list it under categories."
        yield Requirement(Fault(name, "a number"), pl.col(f"__is_number:{name}"), name, hint)


def _values(side: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    for name in side.settings["columns"]:
        values = batch[name]
        if values.dtype == pl.Duration:
            values = values.dt.total_seconds(fractional=True)
        if name in side.settings[_AS_LABELS]:
            values = recode(values, _as_numbers).alias(name)
        elif name in side.settings["categories"]:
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


CHECKS = Checks(requirements=_requirements, settle=_settle, derive=_derive)
CONTRAST = Contrast(values=_values, settle=_compare)
