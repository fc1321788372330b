"""What a task gives `init`, and what it gets: a `Sample` goes in, and a `Draft` comes out.

A task that cannot tell two readings apart raises a `Question`. Its answer becomes an option, and
guessing starts again. So a terminal and a script take the same path.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.job import ReadOptions
from metricgate.core.wording import listed, quote
from metricgate.sources.column_uses import find
from metricgate.starter.columns import Candidate

NONE = "none"  # the answer that no column plays a role


class Option(NamedTuple):
    """Of the command line. Tasks that have one of the same name share it."""

    name: str  # without the dashes
    metavar: str
    help: str
    is_repeatable: bool = False


class Question(ConfigError):
    def __init__(self, option: str, text: str, choices: Iterable[str] = (), form: str = "") -> None:
        """`form` shows how an answer is written, where the choices are too many to list."""
        self.option, self.text, self.choices, self.form = option, text, list(choices), form
        how = f"as {form}" if form else f"with one of: {listed(self.choices, 40)}"
        super().__init__(f"{text} Give --{option} {how}.")


@dataclass(frozen=True, eq=False)
class File:
    name: str  # of its dataset
    path: str  # as the config has it
    read: ReadOptions
    columns: Sequence[Candidate]  # by name, since their order is no evidence
    count_rows: Callable[[], int]

    @cached_property
    def rows(self) -> int:
        """Of the whole file. The columns may hold fewer."""
        return self.count_rows()

    @property
    def is_whole(self) -> bool:
        return len(self.columns[0].values) == self.rows

    def get(self, name: str) -> Candidate | None:
        """By its name or, in a file without a header, its number."""
        found = find(name, [column.name for column in self.columns])
        if not found and name.isdecimal() and 0 < int(name) <= len(self.read.columns):
            found = find(self.read.columns[int(name) - 1], [column.name for column in self.columns])
        return self.columns[found[0]] if found else None

    def column(self, name: str) -> Candidate:
        if column := self.get(name):
            return column
        names = [column.name for column in self.columns]
        hint = did_you_mean(name, names) or f" It has: {listed(names, 40)}."
        raise ConfigError(f"{self.path} has no column {quote(name)}.{hint}")


@dataclass(frozen=True, eq=False)
class Sample:
    files: Sequence[File]  # in the order of the command line
    given: Mapping[str, Sequence[str]]  # by option, with the answers so far

    def told(self, option: str) -> str | None:
        return next(reversed(self.given.get(option, ())), None)


@dataclass(frozen=True)
class Choice:
    """A key's value: text, a number, a list or a mapping. Choices inside get lines of their own."""

    value: Any
    guess: str | None = None  # the evidence, unless the user said so


Keys = dict[str, Choice]


def one_or_all(names: Sequence[str]) -> str | Sequence[str]:
    """For a key that takes a column or a list of them."""
    return names[0] if len(names) == 1 else names


@dataclass(frozen=True, kw_only=True)
class Draft:
    keys: Keys  # of the evaluation, in order, without `task`, `dataset`, `slices` and `rules`
    rules: Sequence[Choice]
    file: File  # the evaluation's dataset; slices are found among its columns
    # Columns that the keys read. Neither they nor what is made from them become slices.
    judged: Sequence[Candidate] = ()
    beside: Sequence[Candidate] = ()  # other columns that are no slices, such as a key
    metric: str | None = None  # if higher is better: for rules on slices and earlier runs
    datasets: Mapping[str, Keys] = field(default_factory=dict)  # more keys, by `File.name`
    notes: Sequence[str] = ()  # what the user has to know; printed, and written as comments


@dataclass(frozen=True, kw_only=True)
class Guesses:
    # Why the files are this task's, or None. It is not called if --task is given.
    claim: Callable[[Sample], str | None]
    # Tasks claim in this order. From 50 on they look for a column of truth, and may ask for it,
    # so a task that knows its files by their form, or has no truth, comes earlier.
    turn: int
    draft: Callable[[Sample], Draft]
    options: Sequence[Option]  # a task is passed over if another option is given
