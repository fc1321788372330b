"""Lays a config over its standards, and each evaluation over `defaults`.

Every value keeps its source, so that an error has the right line and a path the right folder.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from metricgate.config.document import MAX_VALUES, Document, KeyPath, Source, as_document
from metricgate.config.entry import Entry, Problems
from metricgate.config.evaluations import USUAL_METRICS
from metricgate.config.guards import as_switch
from metricgate.core.errors import ConfigError
from metricgate.rules.guards import guard_docs

_SQL = {"query", "connection"}


@dataclass(frozen=True)
class _Node:
    value: Any  # text, None, or a list or dict of nodes
    source: Source

    def get(self, key: str) -> _Node | None:
        found = self.value.get(key) if isinstance(self.value, dict) else None
        return None if found is None or found.value is None else found

    def holding(self, value: Any) -> _Node:
        return _Node(value, self.source)

    def without(self, *keys: str) -> _Node:
        return self.holding({key: node for key, node in self.value.items() if key not in keys})

    def children(self) -> Iterator[tuple[Any, _Node]]:
        if isinstance(self.value, dict):
            return iter(self.value.items())
        return enumerate(self.value if isinstance(self.value, list) else ())

    def walk(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, _Node]]:
        yield path, self
        for step, child in self.children():
            yield from child.walk((*path, step))

    @property
    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain for key, node in self.value.items()}
        return [node.plain for node in self.value] if isinstance(self.value, list) else self.value


def merge(files: Sequence[Source], problems: Problems) -> tuple[Document, list[str]]:
    """One document from these, of which the last is the config, and what was replaced in it."""
    merger = _Merger(problems)
    layers = [merger.layer(file, is_standard=file is not files[-1]) for file in files]
    root = merger.with_defaults(reduce(lambda a, b: merger.over(a, b, ()), layers))
    sources = {path: node.source for path, node in root.walk()}
    folders = {
        path: source.folder
        for path, source in sources.items()
        if source.folder != sources[path[:-1]].folder
    }
    document = as_document(root.plain, files[-1].document.name)
    return replace(document, sources=sources, folders=folders), list(merger.replaced)


def _tree(value: Any, source: Source) -> _Node:
    def below(step: str | int) -> _Node:
        return _tree(value[step], replace(source, path=(*source.path, step)))

    if isinstance(value, dict):
        return _Node({key: below(key) for key in value}, source)
    return _Node(list(map(below, range(len(value)))) if isinstance(value, list) else value, source)


@dataclass
class _Merger:
    problems: Problems
    replaced: dict[str, None] = field(default_factory=dict)

    def layer(self, file: Source, is_standard: bool) -> _Node:
        """A standard's name is its own: configs that took it would share one history."""
        root = _tree(file.document.data, file).without("extends", *["name"] * is_standard)
        for key in ("params", "datasets", "defaults", "evaluations"):
            if not self.is_mapping(root.get(key)):
                root = root.without(key)
        for _, evaluation in (root.get("evaluations") or root.holding(None)).children():
            self.is_mapping(evaluation)
        if (defaults := root.get("defaults")) and (guards := defaults.get("guards")):
            # They mean the top level's. Left here, they would outrank those of a later file.
            root = root.holding({**root.value, "defaults": defaults.without("guards")})
            root = self.over(root, root.holding({"guards": guards}), ())
        return root

    def is_mapping(self, node: _Node | None) -> bool:
        if node and not isinstance(node.value, dict | None):
            self.report(node, f"{node.source.path[-1]} must be a mapping of keys to values.")
            return False
        return True

    def with_defaults(self, root: _Node) -> _Node:
        if not (evaluations := root.get("evaluations")):
            return root
        defaults = root.get("defaults") or root.holding({})
        if len(evaluations.value) * sum(1 for _ in defaults.walk()) > MAX_VALUES:
            raise ConfigError(
                f"{root.source.place}: it holds more than {MAX_VALUES:,} values, counting the "
                "defaults of each evaluation."
            )
        complete = {}
        for name, own in evaluations.value.items():
            own = own.holding({}) if own.value is None else own
            complete[name] = merged = self.over(defaults, own, ("evaluations", name))
            if (metrics := merged.get("metrics")) and not own.get("metrics"):
                # One more metric for all must not take away the usual ones, and their guards.
                listed = [metrics.holding(USUAL_METRICS), *_items(metrics)]
                complete[name] = merged.holding(merged.value | {"metrics": metrics.holding(listed)})
            if (shared := root.get("guards")) and (guards := own.get("guards")):
                self.guards(shared, guards, ("evaluations", name, "guards"))  # for what it notes
        rest = root.without("defaults") if root.get("defaults") else root
        return rest.holding({**rest.value, "evaluations": evaluations.holding(complete)})

    def over(self, base: _Node, top: _Node, path: KeyPath) -> _Node:
        """`top` laid over `base`."""
        if None in (base.value, top.value) and path[:-1] != ("params",):
            empty, other = (top, base) if top.value is None else (base, top)
            may_be_empty = path[:-1] in (("datasets",), ("evaluations",))
            if not may_be_empty:
                self.entry(empty).report_empty(str(path[-1]))
            return other
        match ("evaluations", "", *path[1:]) if path[:1] == ("defaults",) else path:
            case ["waivers" | "notify"] | ["evaluations", _, "metrics" | "slices"]:
                return _added(_items(base), top)
            case ["evaluations", _, "rules"]:
                return self.rules(base, top, path)
            case ["guards"] | ["evaluations", _, "guards"]:
                return self.guards(base, top, path)
            case ["guards", _] | ["evaluations", _, "guards", _]:
                switches = as_switch(base.value), as_switch(top.value)
                if switches == (None, True):
                    return base
                if switches == (None, None):
                    base, top = _spelt_out(base, "severity"), _spelt_out(top, "severity")
            case ["evaluations", _, "custom_metrics", _]:
                base, top = _spelt_out(base, "formula"), _spelt_out(top, "formula")
            case ["datasets", _]:
                base, top = _spelt_out(base, "path"), _spelt_out(top, "path")
                ousted = _SQL if top.get("path") else {"path"} if any(map(top.get, _SQL)) else ()
                for key in sorted(filter(base.get, ousted)):
                    self.note(base.value[key], top, (*path, key))
                base = base.without(*ousted)
            case ["datasets", _, "join"]:  # a mapping here is one item of a list
                return self.note(base, top, path)
        return self.mapping(base, top, path)

    def mapping(self, base: _Node, top: _Node, path: KeyPath) -> _Node:
        if not (isinstance(base.value, dict) and isinstance(top.value, dict)):
            return self.note(base, top, path)
        both = {
            key: self.over(base.value[key], node, (*path, key))
            for key, node in top.value.items()
            if key in base.value
        }
        return top.holding(base.value | top.value | both)

    def rules(self, base: _Node, top: _Node, path: KeyPath) -> _Node:
        """A rule is replaced whole, so that no key of the old one lingers unseen."""
        named = {name: rule for rule in _items(top) if (name := _name(rule))}
        kept = []
        for rule in _items(base):
            if not (other := named.get(_name(rule))):
                kept.append(rule)
            elif _identity(other) != _identity(rule):
                self.say(f'the rule "{_name(rule)}"', rule, other, path[:-1])
        return _added(kept, top)

    def guards(self, base: _Node, top: _Node, path: KeyPath) -> _Node:
        for name, setting in base.children() if as_switch(top.value) is False else ():
            severity = setting.get("severity") or setting
            if severity.value == "fail" and severity.source.file != top.source.file:
                self.report(
                    top,
                    f"this would turn off {name}, which {severity.source.place} sets to fail. "
                    f"Name each guard that is to be off, as guards: {{{name}: false}}.",
                )
        if isinstance(base.value, dict) or isinstance(top.value, dict):
            base, top = map(_for_each_guard, (base, top))
        return self.mapping(base, top, path)

    def note(self, base: _Node, top: _Node, path: KeyPath) -> _Node:
        if base.source.file != top.source.file and base.value and base.plain != top.plain:
            self.say(str(path[-1]), base, top, path[:-1])
        return top

    def say(self, what: str, base: _Node, top: _Node, path: KeyPath) -> None:
        where = f"In {'.'.join(map(str, path))}, " if path else "At the top level, "
        self.replaced[f"{where}{top.source.file} replaces {what} of {base.source.file}."] = None

    def entry(self, node: _Node) -> Entry:
        return Entry(node.source.document, node.plain, self.problems, node.source.path)

    def report(self, node: _Node, message: str) -> None:
        self.entry(node).report(message)


def _items(node: _Node) -> list[_Node]:
    return node.value if isinstance(node.value, list) else [node]


def _added(items: list[_Node], top: _Node) -> _Node:
    known = set(map(_identity, items))
    return top.holding([*items, *(each for each in _items(top) if _identity(each) not in known)])


def _identity(item: _Node) -> tuple[str, str]:
    """Rules that read alike differ if each names a file of limits in its own folder."""
    return json.dumps(item.plain, sort_keys=True), item.source.folder if item.get("limits") else ""


def _name(rule: _Node) -> str:
    return name.value if (name := rule.get("name")) and isinstance(name.value, str) else ""


def _spelt_out(node: _Node, key: str) -> _Node:
    return node if isinstance(node.value, dict) else node.holding({key: node})


def _for_each_guard(node: _Node) -> _Node:
    is_switch = as_switch(node.value) is not None
    return node.holding(dict.fromkeys(guard_docs(), node)) if is_switch else node
