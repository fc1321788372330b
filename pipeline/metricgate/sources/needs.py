"""Which columns a job wants of a dataset, as what, and how their names are found."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from metricgate.job import Evaluation, Job, Model

Use = Literal[
    "number",
    "time",
    "integer",
    "boolean",
    "text",
    "label",  # a typed file's own type, and text as Categorical
    "key",  # a typed file's own type, and text as String
    "any",  # whatever the cells turn out to be
    "numeric",  # as `any`, but SQL compares it with a number
    "quoted",  # as `any`, but SQL compares it with quoted text
]

# Where evaluations use one column in several ways, the earliest of these serves them all.
_PRECEDENCE: tuple[Use, ...] = ("time", "number", "key", "label", "any")


class Need(NamedTuple):
    name: str
    use: Use

    @property
    def column(self) -> str:
        """Its name inside a batch, where one column may be there both as text and as a number."""
        return f"{self.use}:{self.name}"


def evaluation_uses(job: Job, dataset: str) -> dict[str, Use]:
    uses: dict[str, Use] = {}
    for evaluation in job.evaluations:
        if evaluation.dataset == dataset:
            for name, use in _uses(evaluation):
                if name is not None:
                    uses[name] = min(use, uses.get(name, use), key=_PRECEDENCE.index)
    return uses


def _uses(evaluation: Evaluation) -> Iterator[tuple[str | None, Use]]:
    outcome: Use = "number" if evaluation.task == "regression" else "label"
    yield evaluation.truth, outcome
    for model in evaluation.models:
        yield model.prediction, outcome
        yield model.score, "number"
        if model.scores and not isinstance(model.scores, str):
            yield from ((column, "number") for column in model.scores.values())
    yield evaluation.weight, "number"
    yield evaluation.unit, "time" if evaluation.unit_window else "key"
    for slicing in evaluation.slicings:
        for key in slicing:
            yield key.column, "number" if key.bins else "time" if key.every else "label"
    if evaluation.weak_segments:
        yield from ((column, "any") for column in evaluation.weak_segments.columns)


def model_columns(evaluation: Evaluation, model: Model, names: Sequence[str]) -> list[str]:
    """The columns that a model made, among a dataset's `names`."""
    scores = model.scores or {}
    columns = _fitting(scores, evaluation, names) if isinstance(scores, str) else scores.values()
    return [column for column in (model.prediction, model.score, *columns) if column is not None]


def score_columns(job: Job, dataset: str, names: Sequence[str]) -> Iterator[str]:
    """The names that the evaluations of a dataset mean by patterns such as `p_{class}`."""
    for evaluation in job.evaluations:
        for model in evaluation.models:
            if evaluation.dataset == dataset and isinstance(model.scores, str):
                yield from _fitting(model.scores, evaluation, names)


def _fitting(pattern: str, evaluation: Evaluation, names: Sequence[str]) -> list[str]:
    """With the pattern's fixed parts as it spells them."""
    before, _, after = pattern.partition("{class}")
    shape = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE)
    labels = [fit[1] for fit in map(shape.fullmatch, names) if fit]
    if classes := {fold(label) for label in evaluation.classes}:
        labels = [label for label in labels if fold(label) in classes]
    return [before + label + after for label in labels]


@lru_cache(maxsize=1 << 16)
def fold(name: str) -> str:
    """A column's name without what people change when they retype it."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find(name: str, names: Sequence[str]) -> list[int]:
    """Where a name stands among others: as it is spelt, or else in any case and spacing."""
    if name in names:
        return [index for index, other in enumerate(names) if other == name]
    folded = fold(name)
    return [index for index, other in enumerate(names) if fold(other) == folded]


def is_pattern(name: str) -> bool:
    """Whether Polars would take a column's name for a pattern, so that no job can use it."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))
