"""Finds the files that a config `extends`, and checks a standard that stands alone."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metricgate.config.document import Source
from metricgate.config.entry import Entry, mapping_at
from metricgate.config.guards import read_guards
from metricgate.config.named_files import Files, beside, locate, open_document
from metricgate.config.sections import ConfigSection, DatasetSection, RuleSection
from metricgate.config.slices import read_slices
from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.task import known_tasks
from metricgate.language import parse

MAX_LEVELS = 10
MAX_FILES = 50

# An entry's text with its placeholders filled, given the params that are declared so far.
Fill = Callable[[Entry, Mapping[str, Any]], str]


@dataclass
class Lineage:
    """A config and its standards: each file once, and after all those that it extends."""

    files: Files
    fill: Fill
    found: dict[Path | None, Source] = field(default_factory=dict)

    def follow(
        self,
        root: Entry,
        source: Source,
        chain: Mapping[Path | None, str],
        params: Mapping[str, Any] = {},
    ) -> None:
        """`chain` leads from the config to this file, which is its last."""
        params = {**mapping_at(root.value, "params"), **params}
        for entry in _named(root):
            path = self.fill(entry, params)
            if not entry.is_faulty:
                with entry.reporting():
                    self._enter(entry, beside(source.folder, path), chain, params)
        self.found[list(chain)[-1]] = source

    def _enter(
        self, entry: Entry, path: str, chain: Mapping[Path | None, str], params: Mapping[str, Any]
    ) -> None:
        if "://" in path:
            raise ConfigError("a standard must be a local file.")
        file = Path(locate(path, str(self.files.folder)))
        name, real = locate(path, str(self.files.shown_as)), Path(os.path.realpath(file))
        if real in chain:
            circle = [*list(chain.values())[list(chain).index(real) :], name]
            raise ConfigError(f"extends goes in a circle: {' -> '.join(circle)}.")
        if real in self.found:
            return
        if len(chain) > MAX_LEVELS or len(self.found) + len(chain) > MAX_FILES:
            raise ConfigError(
                f"a config may extend {MAX_FILES} files, and at most {MAX_LEVELS} deep."
            )
        if not os.path.isfile(file):  # noqa: PTH113 (pathlib raises where a name is too long)
            near = (each.name for each in Path(real.parent).glob("*.y*ml"))
            raise ConfigError(f"there is no file {name}.{did_you_mean(file.name[:80], near)}")
        try:
            root = open_document(file, name, entry.problems)
        except ConfigError as error:  # it has its own file and line
            entry.problems.add(*error.problems)
            return
        if not isinstance(root.value, dict) or not root.value:
            raise ConfigError(f"{name} is no standard: it has no keys, such as defaults.")
        folder = str(file.parent.resolve())
        if not Path(path).expanduser().is_absolute():  # so that the project may move
            folder = os.path.relpath(folder, self.files.folder)
        source = Source(root.document, (), "" if folder == "." else folder, os.path.normpath(path))
        self.follow(root, source, {**chain, real: name}, params)


def _named(root: Entry) -> list[Entry]:
    if "extends" not in root.value:
        return []
    entry = root["extends"]
    named = entry.one_or_more()
    if named and all(each.value and isinstance(each.value, str) for each in named):
        return named
    if entry.value is not None or entry.document.lines:  # a Python dict says None for no key
        entry.report("extends must be the path of a file, or a list of them.")
    return []


def check_keys(root: Entry) -> None:
    """Reports what is wrong with a merged standard, whichever config may come to extend it."""
    section = root.holding({**root.value, "evaluations": {"": None}}).read(ConfigSection)
    parts = [root["defaults"]] if root.value.get("defaults") else []
    parts += [root["evaluations"][name] for name in root.value.get("evaluations") or ()]
    for name in section.datasets if section else ():
        root["datasets"][name].holding(root["datasets"][name].value or {}).read(
            DatasetSection, "path"
        )
    read_guards(root["guards"], root.value.get("guards"), task=None)
    keys = {key for task in known_tasks().values() for key in task.keys.evaluation.model_fields}
    for part in (part for part in parts if isinstance(part.value, dict)):
        given = part.with_known_keys(part.value, sorted(keys))
        slices, rules = (part[k].one_or_more() if given.get(k) else [] for k in ("slices", "rules"))
        read_slices(slices)
        for entry in rules:
            if (rule := entry.read(RuleSection, "expect")) and not entry.is_faulty:
                with entry["expect"].reporting():
                    parse(rule.expect)
