"""What can go wrong, by whose move it is: the config's author, the data's owner, the operator."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_SPELLINGS = 1000  # of the data's values to offer, as each is compared in Python


class MetricgateError(Exception):
    """One or more problems, each a sentence that says where, what and how to mend it."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class ConfigError(MetricgateError):
    """The config or the command is wrong."""


class DataError(MetricgateError):
    """The data was refused or could not be read."""

    # Of the run with status `error`, where the refusal was stored.
    run_id: str | None = None
    version: int | None = None


class StoreError(MetricgateError):
    """The store, or the disk that a run works on, could not be read or written."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    spellings = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), spellings, n=1)
    return spellings[near[0]] if near else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the nearest right spelling, or nothing if none is near."""
    meant = nearest(word, known)
    return "" if meant is None else f' Did you mean "{meant}"?'
