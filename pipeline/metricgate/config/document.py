"""Strict YAML: mappings, lists and text as it was typed, with the line that each stands on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from metricgate.core.errors import ConfigError
from metricgate.language.parser import QUOTED

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 20

KeyPath = tuple[str | int, ...]

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
NULLS = ("", "~", "null")
_CUT = 'a "(" is not closed. If YAML cut the value at a comma, put all of it in double quotes.'
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep."
_TOO_MANY = f"it holds more than {MAX_VALUES:,} values, counting each use of an alias."
_TOO_LONG = f"it is larger than {MAX_BYTES:,} bytes, counting each use of an alias."


@dataclass(frozen=True)
class Document:
    name: str
    data: Any  # dicts, lists, str and None
    lines: Mapping[KeyPath, int] = field(default_factory=dict)
    # Of one that was merged: where each value was written, and where its paths start anew.
    sources: Mapping[KeyPath, "Source"] = field(default_factory=dict)
    folders: Mapping[KeyPath, str] = field(default_factory=dict)

    def source(self, path: KeyPath) -> "Source":
        steps = (path[:n] for n in range(len(path), -1, -1))
        return next(filter(None, map(self.sources.get, steps)), Source(self, path))

    def place(self, path: KeyPath) -> str:
        """`churn.yaml:14`, or `config: evaluations.churn.rules[0]` where there are no lines."""
        if path in self.lines:
            return f"{self.name}:{self.lines[path]}"
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        return f"{self.name}: {steps[1:]}" if steps else self.name


@dataclass(frozen=True)
class Source:
    """Where a value was written."""

    document: Document
    path: KeyPath = ()
    folder: str = ""  # the file's, as seen from the config's
    file: str = ""  # as the run's record calls it

    @property
    def place(self) -> str:
        return self.document.place(self.path)


class _Placed(NamedTuple):
    value: Any
    line: int


def read_document(file: Path, name: str) -> tuple[Document, list[str]]:
    """A file's content and the keys that it repeats. `name` is how messages call the file."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not a valid path"
        raise ConfigError(f"{name}: cannot be read: {cause}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{name}: it is larger than {MAX_BYTES:,} bytes, the limit for YAML.")
    builder = _Builder(name, content)
    try:
        tree = builder.document()
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ConfigError(
            f"{name}:{line}: this is not UTF-8 text ({error.reason}). Give YAML, saved as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain(error, name, content)) from None
    except ValueError:
        raise ConfigError(f"{name}: an escape in double quotes spells no character.") from None
    return as_document(tree, name), builder.repeats


def as_document(tree: Any, name: str) -> Document:
    """Python values as a document: numbers, flags, dates and paths become their text."""
    lines: dict[KeyPath, int] = {}
    values = characters = 0

    def refuse(path: KeyPath, cause: str) -> NoReturn:
        raise ConfigError(f"{Document(name, None, lines).place(path)}: {cause}")

    def text(scalar: object, path: KeyPath) -> str:
        nonlocal characters
        if not isinstance(scalar, str | Number | date | PathLike):
            refuse(path, f"a value of type {type(scalar).__name__} has no place in a config.")
        spelt = as_text(scalar)
        if (characters := characters + len(spelt)) > MAX_BYTES:
            refuse(path, _TOO_LONG)
        if "\0" in spelt or spelt != spelt.encode(errors="replace").decode():
            refuse(path, "it holds a character that is not text.")
        return spelt

    def plain(node: Any, path: KeyPath) -> Any:
        nonlocal values
        if isinstance(node, _Placed):
            node, lines[path] = node
        if (values := values + 1) > MAX_VALUES:
            refuse(path, _TOO_MANY)
        if len(path) > MAX_DEPTH:
            refuse(path, _TOO_DEEP)
        if isinstance(node, Mapping):
            keys = {text(key, path): key for key in node}
            if len(keys) < len(node):
                refuse(path, "two of its keys are the same once they are text.")
            return {spelt: plain(node[key], (*path, spelt)) for spelt, key in keys.items()}
        if isinstance(node, list | tuple):
            return [plain(item, (*path, index)) for index, item in enumerate(node)]
        return None if node is None else text(node, path)

    return Document(name, plain(tree, ()), lines)


def as_text(scalar: object) -> str:
    """A Python value as YAML would spell it."""
    return str(scalar).lower() if isinstance(scalar, bool) else str(scalar)


class _Builder:
    """Builds from the parser's events, so that no tag constructs anything and limits bite early."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.events: Iterator[Any] = yaml.parse(content, _LOADER)
        self.lines = _lines(content)
        self.anchors: dict[str, Any] = {}
        self.repeats: list[str] = []
        self.values = 0

    def refuse(self, event: Any, cause: str) -> NoReturn:
        raise ConfigError(f"{self.name}:{_line(event)}: {cause}")

    def count(self, event: Any, values: int = 1) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            self.refuse(event, _TOO_MANY)

    def document(self) -> _Placed | None:
        tree = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if (node := self.node(event, depth=0)).value is None:
                    continue
                if tree:
                    self.refuse(event, "a second document begins here; a file holds one.")
                tree = node
        return tree

    def node(self, event: Any, depth: int, within: Any = None) -> _Placed:
        self.count(event)
        if depth > MAX_DEPTH:
            self.refuse(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.refuse(event, f"no anchor &{event.anchor} is complete before this alias.")
            return _Placed(self.anchors[event.anchor], _line(event))
        if event.tag:
            self.refuse(event, "YAML tags are not allowed. Quote a value that begins with !.")
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self.mapping(event, depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.node(item, depth + 1, event) for item in self.items()]
        elif event.style:
            value = event.value
        elif event.value in NULLS:
            value = None
        elif within and within.flow_style:
            value = self.whole_call(event, within)
        else:
            value = event.value
            if isinstance(within, yaml.SequenceStartEvent):
                self.check_is_one_item(event)
        if event.anchor:
            self.anchors[event.anchor] = value
        return _Placed(value, _line(event))

    def check_is_one_item(self, event: Any) -> None:
        """YAML joins an item that is indented too far to the one above: two rules, subtracted."""
        for number in range(_line(event), event.end_mark.line + 1):
            if b"".join(self.lines[number : number + 1]).lstrip().startswith(b"- "):
                raise ConfigError(
                    f"{self.name}:{number + 1}: this line would continue the item above. Line up "
                    "their dashes or, if it is a minus sign, quote the whole item."
                )

    def items(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, start: Any, depth: int) -> dict[str, _Placed]:
        own: dict[str, _Placed] = {}
        merged: dict[str, _Placed] = {}
        for key in self.items():
            if not isinstance(key, yaml.ScalarEvent) or key.tag:
                self.refuse(key, "a key must be plain text.")
            value = self.node(next(self.events), depth, start).value
            if key.value == "<<" and not key.style:
                for base in [b.value for b in value] if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        self.refuse(key, "<< takes a mapping, or a list of them.")
                    self.count(key, len(base))
                    merged = base | merged
            elif key.value in own:
                first = own[key.value].line
                named = "this key" if "://" in key.value else f'"{key.value}"'  # it may be a secret
                self.repeats.append(
                    f"{self.name}:{_line(key)}: {named} is repeated; line {first} has it too."
                )
            else:
                own[key.value] = _Placed(value, _line(key))
        return merged | own

    def whole_call(self, first: Any, within: Any) -> str:
        """Inside [] or {}, YAML ends a value at the comma of `f(a=1, b=2)`. This reads on."""
        pieces = [first.value]
        unclosed = _unclosed(first.value)
        while unclosed > 0:
            event = next(self.events)
            self.count(event)
            if not isinstance(event, yaml.ScalarEvent) or event.style or _cuts_quotes(pieces[-1]):
                self.refuse(first, _CUT)
            # In {}, each further piece arrives as a key with an empty value.
            in_mapping = isinstance(within, yaml.MappingStartEvent)
            if in_mapping and getattr(next(self.events), "value", None) != "":
                self.refuse(first, _CUT)
            pieces.append(event.value)
            unclosed += _unclosed(event.value)
        return ", ".join(pieces)


def _unclosed(text: str) -> int:
    bare = QUOTED.sub("", text)
    return bare.count("(") - bare.count(")")


def _cuts_quotes(text: str) -> bool:
    return any(quoted["unclosed"] for quoted in QUOTED.finditer(text))


def _lines(content: bytes) -> list[bytes]:
    return content.replace(b"\0", b"").splitlines()  # UTF-16 pads ASCII with zeros


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _explain(error: yaml.MarkedYAMLError, name: str, content: bytes) -> str:
    """YAML's complaint with a likely cure, but not the line's text, which may hold a password."""
    line = error.problem_mark.line if error.problem_mark else 0
    text = b"".join(_lines(content)[line : line + 1])
    context = error.context or ""
    if "nesting depth" in str(error.problem):  # the parser reads ahead, and may get there first
        return f"{name}:{line + 1}: {_TOO_DEEP}"
    if b"\t" in text:
        hint = "Indent with spaces, not tabs."
    elif "\N{NO-BREAK SPACE}".encode() in content:
        hint = "The file holds no-break spaces, as pasted text may: replace them with plain ones."
    elif "quoted" in context and b"\\" in text:
        hint = "Between double quotes a backslash begins an escape: use single quotes."
    elif "flow" in context:
        hint = "Close each bracket, and inside [] or {} quote a value that holds ${...} or a comma."
    else:
        hint = 'Check the indentation, and quote a value that holds ": " or begins with a symbol.'
    if error.context_mark and error.context_mark.line != line:
        context += f" from line {error.context_mark.line + 1}"
    cause = f"{error.problem} {context}".strip()
    return f"{name}:{line + 1}: this is not valid YAML: {cause}. {hint}"
