"""Which columns a job wants of a dataset, as what, and how their names are found."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from metricgate.core.job import Evaluation, Job, Model

CLASS = "{class}"

Use = Literal[
    "number",
    "score",  # a number, or true or false as 1 or 0
    "numbers",  # a list of them, or of labels with a number each
    "time",
    "moment",  # a time, or a whole number that counts steps of time
    "integer",
    "boolean",
    "text",
    "label",  # a typed file's own type, and text or a one-hot list as Categorical
    "key",  # a typed file's own type, and text as String
    "set",  # a typed file's list, and anything else as String
    "any",  # whatever the cells turn out to be
    "numeric",  # as `any`, but SQL compares it with a number
    "quoted",  # as `any`, but SQL compares it with quoted text
]

# Where evaluations use one column in several ways, the earliest of these serves them all.
_PRECEDENCE: tuple[Use, ...] = (
    "time",
    "moment",
    "numbers",
    "score",
    "number",
    "set",
    "key",
    "label",
    "any",
)


class ColumnUse(NamedTuple):
    name: str
    use: Use

    @property
    def column(self) -> str:
        """Its name inside a batch, where one column may be there both as text and as a number."""
        return f"{self.use}:{self.name}"


@dataclass(frozen=True)
class Columns:
    """What a task reads, and as what. A name with `{class}` stands for all columns that fit it."""

    of_evaluation: Callable[[Evaluation], Mapping[str, Use]]  # the truth, if any, comes first
    of_model: Callable[[Model], Mapping[str, Use]]
    # Those that a side reads only if its dataset has them.
    optional: Callable[[Evaluation], Collection[str]] = lambda _: ()
    # Those whose own type matters. If one is read as labels, it also comes as `any:NAME`.
    typed: Callable[[Evaluation], Collection[str]] = lambda _: ()


def evaluation_uses(job: Job, dataset: str, names: Sequence[str] = ()) -> dict[str, Use]:
    """The columns of a dataset's evaluations. Patterns stand for those that fit among `names`."""
    uses: dict[str, Use] = {}
    for evaluation in job.sides:
        if evaluation.dataset == dataset:
            for written, use in _uses(evaluation):
                for name in meant_by([written], evaluation, names):
                    uses[name] = min(use, uses.get(name, use), key=_PRECEDENCE.index)
    return uses


def columns_of(evaluation: Evaluation, names: Sequence[str]) -> Iterator[str]:
    return meant_by((written for written, _ in _uses(evaluation)), evaluation, names)


def _uses(evaluation: Evaluation) -> Iterator[tuple[str | None, Use]]:
    columns = evaluation.task.columns
    yield from columns.of_evaluation(evaluation).items()
    for model in evaluation.models:
        yield from columns.of_model(model).items()
    yield evaluation.weight, "number"
    yield evaluation.unit, "time" if evaluation.unit_window else "key"
    for slicing in evaluation.slicings:
        for key in slicing:
            is_number = key.bins or key.quantiles
            yield key.column, "number" if is_number else "time" if key.every else "label"
    if search := evaluation.weak_segments:
        yield from ((column, "key" if search.as_written else "any") for column in search.columns)


def meant_by(
    written: Iterable[str | None], evaluation: Evaluation, names: Sequence[str]
) -> Iterator[str]:
    """The columns that a config means, with a pattern's fixed parts as it spells them."""
    classes = {fold(label) for label in evaluation.classes}
    optional = evaluation.task.columns.optional(evaluation)
    for name in filter(None, written):
        if name in optional and not find(name, names):
            continue
        if CLASS not in name:
            yield name
            continue
        for label in classes_in(name, names).values():
            if not classes or fold(label) in classes:
                yield name.replace(CLASS, label)


def classes_in(pattern: str, names: Sequence[str]) -> dict[str, str]:
    """The class in each name that fits a pattern such as `p_{class}`."""
    before, _, after = map(re.escape, pattern.partition(CLASS))
    shape = re.compile(rf"{before}(.*\S.*){after}", re.IGNORECASE)
    return {name: fit[1] for name in names if (fit := shape.fullmatch(name))}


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
