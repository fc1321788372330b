"""Guesses an evaluation's keys from a table. The positive label is asked for, never guessed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.task import known_tasks
from metricgate.core.wording import in_prose
from metricgate.starter.columns import Candidate, as_label

# Given the option that would answer, a question and the choices: the answer.
Ask = Callable[[str, str, Sequence[str]], str]


@dataclass(frozen=True)
class Given:
    """What the user has said."""

    task: str | None = None
    truth: str | None = None
    positive: str | None = None
    prediction: str | None = None
    score: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Choice:
    value: str | list[str] | dict[str, Any]
    guess: str | None = None  # why, unless the user said so
    columns: Sequence[str] = ()  # those that it reads, if the value is not just their names
    beside: Sequence[str] = ()  # other outputs, which are not read and make no slices either
    may_be_empty: bool = False  # an empty cell there is a value, and no gap


Keys = dict[str, Choice]


@dataclass(frozen=True)
class Sample:
    """What a task has to guess from."""

    columns: list[Candidate]
    given: Given
    ask: Ask
    keys: Keys  # so far: those that the user gave, and the truth

    @property
    def truth(self) -> Candidate:
        return self.column(str(self.keys["truth"].value))

    @property
    def unused(self) -> list[Candidate]:
        return _unused(self.columns, self.keys)

    @property
    def candidates(self) -> list[Candidate]:
        """The columns that may hold a model's output."""
        told = [self.column(self.given.prediction)] if self.given.prediction else []
        return told or [column for column in self.unused if column.distinct]

    def column(self, name: str) -> Candidate:
        return _find(self.columns, name)

    def adding(self, keys: Keys) -> "Sample":
        return replace(self, keys=keys | self.keys)

    def with_prediction(
        self, fits: Callable[[Candidate], bool], *roles: str, is_needed: bool = True
    ) -> "Sample":
        """With the column that fits and is named for one of these roles, or else the only one."""
        if "prediction" in self.keys:
            return self
        fitting = list(filter(fits, self.unused))
        if named := first(column for column in fitting if column.is_named(*roles, "prediction")):
            choice = Choice(named.name, "by its name")
        elif not is_needed:
            return self
        elif len(fitting) == 1:
            choice = Choice(fitting[0].name, "no other column could be")
        elif names := [column.name for column in fitting or self.unused]:
            choice = Choice(self.ask("--prediction", "Which column holds the predictions?", names))
        else:
            raise ConfigError("the file has no column of predictions beside the truth.")
        return self.adding({"prediction": choice})


class Claim(NamedTuple):
    strength: int  # of the tasks that claim a file, the strongest gets it
    why: str


@dataclass(frozen=True, kw_only=True)
class Guesses:
    # All keys of a file that the task knows by its form: its truth is no column of single values.
    recognise: Callable[[Sample], Keys | None] = lambda _: None
    claim: Callable[[Sample], Claim | None] | None = None
    keys: Callable[[Sample], Sample] = lambda sample: sample  # adds the task's other keys
    gate: Callable[[Keys], tuple[str, float]]  # a metric, and what chance scores on it


def guess_keys(columns: list[Candidate], given: Given, ask: Ask) -> tuple[Guesses, Keys]:
    """`task`, `truth`, and the model's keys, in the order in which a config shows them."""
    for name, guesses in _fitting_tasks(given).items():
        if given.task in (None, name) and (
            own := guesses.recognise(Sample(columns, given, ask, {}))
        ):
            why = None if given.task else "by the form of the truth"
            return guesses, {"task": Choice(name, why)} | own
    columns = [column for column in columns if not column.values.dtype.is_nested()]
    keys = {
        key: Choice(_find(columns, name).name)
        for key in ("truth", "prediction", "score")
        if (name := getattr(given, key))
    }
    if "truth" not in keys:
        keys["truth"] = _truth(_unused(columns, keys), given.positive, ask)
    sample = Sample(columns, given, ask, keys)
    if not sample.truth.distinct:
        raise ConfigError(f'the column "{sample.truth.name}" is empty, so it cannot be the truth.')
    task, guesses = _task(sample)
    keys = guesses.keys(sample).keys
    order = ("truth", "positive", "prediction", "score", "scores", "score_type", "higher_is")
    return guesses, {"task": task} | {key: keys[key] for key in (*order, *keys) if key in keys}


def _fitting_tasks(given: Given) -> dict[str, Guesses]:
    """Those that have a key for each option given."""
    tasks = {name: each.guesses for name, each in known_tasks().items() if each.guesses}
    told = [key for key in ("positive", "score") if getattr(given, key)]
    fit = [n for n in tasks if known_tasks()[n].keys.evaluation.model_fields.keys() >= set(told)]
    name = given.task
    if name and name not in tasks:
        raise ConfigError(f'--task takes {in_prose(tasks, "or")}, not "{name}".')
    if name and name not in fit:
        raise ConfigError(
            f"--positive and --score are for a {in_prose(fit, 'or')} task, not {name}."
        )
    return {each: tasks[each] for each in fit}


def _task(sample: Sample) -> tuple[Choice, Guesses]:
    tasks = _fitting_tasks(sample.given)
    fit = [name for name, each in tasks.items() if each.claim]
    name, why = sample.given.task, None
    if not name and len(fit) == 1:
        (name,) = fit
    elif not name and sample.truth.distinct == 1:  # as where a file is sorted by its truth
        question = f'The rows seen have one value of "{sample.truth.name}". Which task is this?'
        name = sample.ask("--task", question, fit)
    elif not name:
        claims = (
            (claim, each)
            for each, task in tasks.items()
            if task.claim and (claim := task.claim(sample))
        )
        (_, why), name = max(claims)
    return Choice(name, why), tasks[name]


def used_columns(keys: Keys) -> set[str]:
    named = [keys[key].value for key in ("truth", "prediction", "score", "scores") if key in keys]
    used = {n for value in named for n in (value.values() if isinstance(value, dict) else [value])}
    return set(map(str, used)).union(*(choice.columns for choice in keys.values()))


def _unused(columns: list[Candidate], keys: Keys) -> list[Candidate]:
    used = used_columns(keys)
    return [column for column in columns if column.name not in used]


def _find(columns: list[Candidate], name: str) -> Candidate:
    alike = (column for column in columns if column.name.casefold() == name.casefold())
    if found := first((column for column in columns if column.name == name), alike):
        return found
    names = [column.name for column in columns]
    hint = did_you_mean(name, names) or f" It has: {', '.join(names[:40])}."
    raise ConfigError(f'the file has no column "{name}".{hint}')


def first(*preferences: Iterable[Candidate]) -> Candidate | None:
    return next((column for preferred in preferences for column in preferred), None)


def is_named_truth(column: Candidate) -> bool:
    return column.is_named("truth") and not column.is_named("prediction", "score", "cluster")


def _truth(columns: list[Candidate], positive: str | None, ask: Ask) -> Choice:
    named = list(filter(is_named_truth, columns))
    if len(named) == 1:
        return Choice(named[0].name, "by its name")
    holding = [
        c for c in columns if positive and c.distinct == 2 and as_label(positive) in c.labels
    ]
    if len(holding) == 1 and not holding[0].is_named("prediction"):
        return Choice(holding[0].name, "it alone has the positive label")
    names = [column.name for column in columns]
    return Choice(ask("--truth", "Which column holds the true labels or values?", names))
