"""A place in a document. It reads its value as a section, and collects what is wrong there."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from metricgate.config.document import Document, KeyPath
from metricgate.core.errors import ConfigError, did_you_mean, nearest

MAX_PROBLEMS = 100
STAND_IN = "?"  # for a required value that is missing

Section = TypeVar("Section", bound=BaseModel)

_EXPECTED = {
    "string_type": "a single value",
    "float_parsing": "a number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "below {lt:g}",
    "less_than_equal": "at most {le:g}",
    "literal_error": "{expected}",
}


@dataclass
class Problems:
    """All that is wrong with a config and the files that it names."""

    messages: list[str] = field(default_factory=list)
    places: set[tuple[str, KeyPath]] = field(default_factory=set)
    unfilled: set[tuple[str, KeyPath]] = field(default_factory=set)
    slips: dict[tuple[KeyPath, str | int], str] = field(default_factory=dict)  # meant to typed
    takers: dict[tuple[str, KeyPath], KeyPath] = field(default_factory=dict)  # of faulty defaults

    def add(self, *messages: str) -> None:
        for message in messages:
            if message not in self.messages:
                self.messages.append(message)
            if len(self.messages) >= MAX_PROBLEMS:
                raise TooManyProblems(*self.in_order(), f"Stopped after {MAX_PROBLEMS} errors.")

    def in_order(self) -> list[str]:
        def place(message: str) -> tuple[str, int]:
            found = re.match(r"(.*?):(\d{1,9}): ", message)
            return (found[1], int(found[2])) if found else ("", 0)

        return sorted(self.messages, key=place)

    def raise_any(self) -> None:
        if self.messages:
            raise ConfigError(*self.in_order())


class TooManyProblems(ConfigError):
    """Ends the search, so that a file that is no config at all is refused quickly."""


@dataclass(frozen=True)
class Entry:
    document: Document
    value: Any
    problems: Problems
    path: KeyPath = ()

    def __getitem__(self, step: str | int) -> Entry:
        """The entry below, or this one where there is none, so that a problem has a place."""
        if isinstance(self.value, dict):
            step = self.problems.slips.get((self.path, step), step)
            if step not in self.value:
                return self
        elif not (isinstance(self.value, list) and step in range(len(self.value))):
            return self
        below: Any = self.value
        return replace(self, value=below[step], path=(*self.path, step))

    def holding(self, value: Any) -> Entry:
        return replace(self, value=value)

    def each(self, values: list[Any]) -> list[Entry]:
        """The items of a list that was read from here, where one item may stand for a list."""
        return [self[index].holding(value) for index, value in enumerate(values)]

    def one_or_more(self) -> list[Entry]:
        """The items of the list here, or this entry if it is no list."""
        return self.each(self.value) if isinstance(self.value, list) else [self]

    @property
    def datasets(self) -> dict[str, Any]:
        """Those of the whole config, as they are written."""
        return mapping_at(self.document.data, "datasets")

    def is_same_dataset(self, *names: object) -> bool:
        """Whether two names are equal, or their datasets are written alike in one folder."""
        written = (self.datasets.get(str(name)) for name in names)
        one, other = (each if isinstance(each, dict) else {"path": each} for each in written)
        folders = {replace(self, path=("datasets", str(name), "path")).folder for name in names}
        are_alike = one == other and len(folders) == 1 and bool(one.get("path") or one.get("query"))
        return names[0] == names[1] or are_alike

    def report(self, message: str) -> None:
        place = (self.document.name, self.path)
        if place not in self.problems.unfilled:  # all else about such a value is a consequence
            self.problems.places.update(
                (place[0], self.path[:n]) for n in range(len(self.path) + 1)
            )
            source = self.document.source(self.path)
            if source.path[:1] == ("defaults",) and self.path[0] == "evaluations":
                written, taker = (source.document.name, source.path), self.path[:2]
                if self.problems.takers.setdefault(written, taker) != taker:
                    return  # once is enough
                if len(self.document.data["evaluations"]) > 1:
                    message += f' (Found in the evaluation "{taker[1]}".)'
            self.problems.add(f"{source.place}: {message}")

    def report_empty(self, key: str) -> None:
        """A Python dict says None for a key that it does not give, but a file leaves it out."""
        is_typed = self.document.source(self.path).document.lines
        if is_typed and key not in ("params", "rules", "slices"):
            self.report(f'"{key}" has no value. Give it one, or remove the key.')

    def report_unfilled(self, message: str) -> None:
        self.report(message)
        self.problems.unfilled.add((self.document.name, self.path))

    @property
    def folder(self) -> str:
        """Where a path that is written here starts, as seen from the config's folder."""
        folders, steps = self.document.folders, range(len(self.path), 0, -1)
        return next((folders[self.path[:n]] for n in steps if self.path[:n] in folders), "")

    @property
    def is_faulty(self) -> bool:
        """Whether a problem was reported here or below."""
        return (self.document.name, self.path) in self.problems.places

    def is_spoilt(self, *keys: str) -> bool:
        """Whether one of these keys is given and faulty, so that its absence is no news."""
        return any(self[key] is not self and self[key].is_faulty for key in keys)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Gives this place to a ConfigError of the block, and carries on after the block."""
        try:
            yield
        except TooManyProblems:
            raise
        except ConfigError as error:
            for problem in error.problems:
                self.report(problem)

    def read(self, section: type[Section], short_for: str | None = None) -> Section | None:
        """The value as a section, mended where it is wrong so that the rest can be checked too."""
        given = self.value
        if short_for and not isinstance(given, dict | None):
            given = {short_for: given}
        if isinstance(given, dict):
            given = self.with_known_keys(given, section.model_fields)
        if (read := self.validate(section, given)) or not isinstance(given, dict):
            return read
        return _mended(section, given)

    def validate(self, section: type[Section], given: Any) -> Section | None:
        try:
            return section.model_validate(given)
        except ValidationError as error:
            for detail in error.errors(include_url=False):
                entry = self
                for step in detail["loc"]:
                    entry = entry[step]
                if detail["type"] == "missing" and entry.value is None and entry.is_faulty:
                    continue  # it is there, and was reported as empty
                key = next((s for s in reversed(entry.path) if isinstance(s, str)), "the file")
                entry.report(_in_plain_words(detail, key, section))
        return None

    def with_known_keys(self, given: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
        known = [key.rstrip("_") for key in known]
        kept = {}
        for key, value in given.items():
            if key in known:
                if value is not None:
                    kept[key] = value
                else:
                    self[key].report_empty(key)
                continue
            self[key].report(unknown("key", key, known))
            if (meant := nearest(key[:80], known)) and meant not in given and value is not None:
                kept[meant] = value
                self.problems.slips[self.path, meant] = key
        return kept


def mapping_at(value: object, key: object) -> dict[str, Any]:
    """Empty where an unchecked config has no mapping under this key."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def unknown(kind: str, word: str, known: Collection[str]) -> str:
    """`unknown key "trth". Did you mean "truth"?`, else the choice that there is."""
    choice = f" Choose from: {', '.join(known)}." if 0 < len(known) <= 30 else ""
    return f'unknown {kind} "{word[:80]}".{did_you_mean(word[:80], known) or choice}'


def _mended(section: type[Section], given: dict[str, Any]) -> Section | None:
    """The section without its wrong values, and with a stand-in for a required name."""
    for _ in range(3):
        try:
            return section.model_validate(given)
        except ValidationError as error:
            for detail in error.errors(include_url=False):
                key = str(detail["loc"][0])
                if detail["type"] == "missing":
                    given[key] = STAND_IN
                elif meant := nearest(str(detail["input"])[:80], _choices(detail)):
                    given[key] = meant
                else:
                    given.pop(key, None)
    return None


def _choices(detail: ErrorDetails) -> list[str]:
    return re.findall(r"'(.*?)'", detail.get("ctx", {}).get("expected", ""))


def _in_plain_words(detail: ErrorDetails, key: str, section: type[BaseModel]) -> str:
    kind, given = detail["type"], detail["input"]
    if kind == "missing":
        return f'"{detail["loc"][-1]}" is missing.'
    if kind == "extra_forbidden":
        return unknown("key", str(detail["loc"][-1]), _keys_at(section, detail["loc"][:-1]))
    if kind in ("too_short", "string_too_short"):
        return f"{key} is empty."
    if kind not in _EXPECTED:
        return f"{key}: {detail['msg'].removeprefix('Value error, ').rstrip('.')}" + (
            "" if detail["msg"].endswith("?") else "."
        )
    expected = _EXPECTED[kind].format_map(detail.get("ctx", {}))
    if given is None:
        return f"{key} has an empty value, where {expected} is needed."
    if not isinstance(given, str) or kind.endswith("_type"):  # misplaced text may be a password
        return f"{key} must be {expected}."
    hint = did_you_mean(given[:80], _choices(detail))
    if given.endswith("%"):
        hint = " Shares are fractions: write 0.95, not 95%."
    return f'{key} must be {expected}, not "{given[:80]}".{hint}'


def _keys_at(section: type[BaseModel], path: KeyPath) -> list[str]:
    """The keys of the section that a path leads to. Steps that name no field are a user's names."""
    pending: list[Any] = [section]
    steps = list(path)
    while pending:
        kind = pending.pop()
        if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
            pending.extend(get_args(kind))
            continue
        section = kind
        while steps and steps[0] not in section.model_fields:
            steps.pop(0)
        pending = [section.model_fields[str(steps.pop(0))].annotation] if steps else []
    return list(section.model_fields)
