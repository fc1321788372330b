"""Fills `${...}` into a parsed config, so that a value can never change what surrounds it."""

import glob
import os
import re
from calendar import monthrange
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from metricgate.config.document import MAX_BYTES, KeyPath
from metricgate.config.entry import Entry
from metricgate.config.named_files import beside
from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.language.parser import QUOTED

MAX_PLACEHOLDERS = 200

NAME = re.compile(r"[^\W\d]\w*")
# In a connection URL: after the user's name (but no port), or as an option.
PASSWORD = re.compile(
    r"(?P<before>^[\w+]+://[^:/]*):(?!\d+/[^@]*\?)(?P<password>[^?]*(?=@)|.*(?=@))"
    r"|(?<=[?&\s])\w*password=(?P<option>[^&\s]*)",
    re.DOTALL | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
_AS_OF = re.compile(r"as_of(?:\s*([+-])\s*(\d{1,6})(mo|[hdwy]))?(?::(.+))?")
_NUMBER = re.compile(r"-?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_HOURS = {"h": 1, "d": 24, "w": 168}

# Where a placeholder stands is decided on the text with each placeholder blanked out.
_SQL_PARTS = re.compile(
    r"(?P<unusual>\b[A-Za-z]{1,2}'|&'|\$\w*\$|\[[^]['\"`]*['\"`])"
    r"|(?P<single>'[^']*'?)|(?P<double>\"[^\"]*\"?)|(?P<backtick>`[^`]*`?)"
    r"|(?P<comment>--[^\r\n]*|/\*(?:(?!/\*|\*/).)*+\*/)|(?P<nested>/\*)",
    re.DOTALL,
)
_QUOTES = {"single": "'", "double": '"', "backtick": "`"}

# Given the blanked text, a placeholder's position and its value: the text to put there.
Embedding = Callable[[str, int, str], str]


@dataclass
class Parameters:
    given: Mapping[str, str | None]
    as_of: datetime
    # The placeholder of each secret value, and each path up to the folder of its last secret.
    in_paths: dict[str, str] = field(default_factory=dict)
    in_sql: dict[str, str] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)
    characters: int = 0

    def fill(self, entry: Entry) -> Any:
        """The entry's value with its placeholders filled, each as its place requires."""
        if isinstance(entry.value, dict):
            return {key: self.fill(entry[key]) for key in entry.value}
        if isinstance(entry.value, list):
            return [self.fill(item) for item in entry.each(entry.value)]
        if entry.value is None or "${" not in entry.value:
            return entry.value
        try:
            return self._fill_text(entry.value, entry.path, entry.folder)
        except ConfigError as error:
            entry.report_unfilled(str(error))
            return entry.value

    def _fill_text(self, text: str, path: KeyPath, start: str) -> str:
        embed, takes_secrets = _kind_of_place(path)
        blanked, count = _PLACEHOLDER.subn(lambda found: "0" * len(found[0]), text)
        if count > MAX_PLACEHOLDERS:
            raise ConfigError(f"a value may hold at most {MAX_PLACEHOLDERS} of ${{...}}.")

        def replacement(found: re.Match[str]) -> str:
            if found[0] == "$${":
                return "${"
            if not found[2]:
                raise ConfigError('a "${" is not closed. For these two characters write "$${".')
            name = found[1].strip()
            is_secret = name.startswith("env.")
            if is_secret and not takes_secrets:
                raise ConfigError(
                    f"${{{name}}} would be stored with the results here. The environment is for "
                    "store, path, connection, query, where, columns and to; elsewhere use params."
                )
            value = self._secret(name[4:]) if is_secret else self._value(name)
            if (
                embed is _in_url
                and not is_secret
                and _gives_password(blanked, found.start(), value)
            ):
                raise ConfigError(
                    "params are stored with the run: take a password from ${env.NAME}."
                )
            try:
                is_all = found[0] == text and embed in (_in_path, _in_url)
                embedded = value if is_all else embed(blanked, found.start(), value)
            except ConfigError as error:
                raise ConfigError(f"${{{name}}} {error}") from None
            if is_secret:
                is_path = embed in (_in_path, _as_it_is)
                # As a library or a traceback may spell it.
                forms = [value, embedded, quote(value), repr(value)[1:-1], str(PurePath(value))]
                secrets = self.in_paths if is_path else self.in_sql
                secrets.update(dict.fromkeys(forms, f"${{{name}}}"))
            self.characters += len(embedded)
            if self.characters > MAX_BYTES:
                raise ConfigError(f"parameters add more than {MAX_BYTES:,} characters.")
            return embedded

        filled = _PLACEHOLDER.sub(replacement, text)
        if embed in (_in_path, _as_it_is):
            self._note_folder(text, blanked, start)
        return filled

    def _note_folder(self, path: str, blanked: str, start: str) -> None:
        def plain(found: re.Match[str]) -> str:
            if not (name := (found[1] or "").strip()):
                return "${"
            return self._secret(name[4:]) if is_secret(found) else self._value(name)

        def is_secret(found: re.Match[str]) -> bool:
            return (found[1] or "").strip().startswith("env.")

        if ends := [found.end() for found in _PLACEHOLDER.finditer(path) if is_secret(found)]:
            folder = path[: ends[-1] + len(re.split(r"[/\\]", blanked[ends[-1] :])[0])]
            self.folders[beside(start, _PLACEHOLDER.sub(plain, folder))] = folder

    def _secret(self, name: str) -> str:
        if not (value := os.environ.get(name)):
            raise ConfigError(f"the environment variable {name} is not set, or is empty.")
        return value

    def _value(self, name: str) -> str:
        if found := _AS_OF.fullmatch(name):
            sign, count, unit, pattern = found.groups()
            try:
                moment = _shifted(self.as_of, int(sign + count), unit) if unit else self.as_of
                return moment.strftime(pattern or "%Y-%m-%d")
            except (OverflowError, ValueError):
                raise ConfigError(f"${{{name}}} lies outside the calendar.") from None
        if name not in self.given:
            if re.match(r"as_of\b", name):
                raise ConfigError(
                    f"cannot read ${{{name}}}. Write it like ${{as_of-30d}} or "
                    "${as_of-1mo:%Y/%m}; the units are h, d, w, mo and y."
                )
            hint = did_you_mean(name[:80], [*self.given, "as_of"])
            raise ConfigError(f'unknown parameter "{name}".{hint or " Add it under params."}')
        if (value := self.given[name]) is None:
            raise ConfigError(f'the parameter "{name}" has no value. Give --param {name}=VALUE.')
        return value


def named_parameters(config: object) -> set[str]:
    """The parameters that a config uses, declared or not."""
    names = {str(found[1] or "").strip() for found in _PLACEHOLDER.finditer(str(config))}
    return set(filter(NAME.fullmatch, names)) - {"as_of"}


def read_as_of(given: str | date, key: str = "as_of") -> datetime:
    """A moment in UTC. A date is its first moment, and a time without an offset is UTC."""
    try:
        moment = datetime.fromisoformat(str(given).strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ConfigError(
            f'{key} must be a date or time such as 2025-03-01 or 2025-03-01T06:00Z, not "{given}".'
        ) from None


def _shifted(moment: datetime, count: int, unit: str) -> datetime:
    if unit in _HOURS:
        return moment + timedelta(hours=count * _HOURS[unit])
    months = moment.year * 12 + moment.month - 1 + count * (12 if unit == "y" else 1)
    year, month = months // 12, months % 12 + 1
    return moment.replace(year, month, min(moment.day, monthrange(year, month)[1]))


def _kind_of_place(path: KeyPath) -> tuple[Embedding, bool]:
    """How a value is embedded at this path, and whether it may be a secret."""
    match [step for step in path if isinstance(step, str)]:
        case ["store"]:
            return _as_it_is, True
        case ["datasets", _] | ["datasets", _, "path"]:
            return _in_path, True
        case ["datasets", _, "connection"]:
            return _in_url, True
        case ["datasets", _, "where" | "query"] | ["datasets", _, "columns", _]:
            return _in_sql, True
        case (
            ["evaluations", _, "metrics" | "rules"]
            | ["evaluations", _, "rules", "expect"]
            | ["evaluations", _, "custom_metrics", _]
            | ["evaluations", _, "custom_metrics", _, "formula"]
            | ["evaluations", _, "weak_segments", "metric"]
        ):
            return _in_expression, False
    return _as_it_is, False


def _as_it_is(text: str, position: int, value: str) -> str:
    return value


def _in_path(text: str, position: int, value: str) -> str:
    return glob.escape(value)


def _in_url(text: str, position: int, value: str) -> str:
    is_credential = "://" in text[:position] and "@" in text[position:].partition("?")[0]
    return quote(value, safe="") if is_credential or "?" in text[:position] else value


def _gives_password(text: str, position: int, value: str) -> bool:
    spans = (found.span(str(found.lastgroup)) for found in PASSWORD.finditer(text))
    return any(position in range(*span) for span in spans) or bool(PASSWORD.search(value))


def _in_sql(text: str, position: int, value: str) -> str:
    for part in _SQL_PARTS.finditer(text):
        if part.start() > position:
            break
        if part.lastgroup in ("unusual", "nested"):
            # Databases disagree on where these end, so what follows may or may not be quoted.
            if _NUMBER.fullmatch(value) and value[0] != "-":
                return value
            raise ConfigError(f"follows {part[0][:20]} in SQL, where it cannot be kept as text.")
        if position < part.end():
            mark = _QUOTES.get(str(part.lastgroup))
            return value.replace(mark, mark * 2) if mark else ""
    number = _only_number(value)
    return f"({number})" if number.startswith("-") else number  # or `1-${x}` starts a comment


def _in_expression(text: str, position: int, value: str) -> str:
    if any(position in range(*part.span()) for part in QUOTED.finditer(text)):
        return re.sub(r"""[\\'"]""", r"\\\g<0>", value).replace("\n", r"\n").replace("\r", r"\r")
    return value if _NUMBER.fullmatch(value.removesuffix("%")) else _only_number(value)


def _only_number(value: str) -> str:
    if not _NUMBER.fullmatch(value):
        raise ConfigError("stands outside quotes, so it must be a number. Put text in '...'.")
    return value
