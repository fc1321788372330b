"""A job's merged config as one YAML file."""

import glob
import json
from collections.abc import Iterator
from typing import Any

import yaml

from metricgate.config.document import NULLS, KeyPath
from metricgate.config.entry import Entry, Problems
from metricgate.config.loader import stored_document
from metricgate.config.named_files import SQLITE, beside
from metricgate.config.origin import REPLACED
from metricgate.config.parameters import Parameters
from metricgate.core.job import Job


class _AsText(yaml.SafeDumper):
    """A config's values are text until their keys convert them, so few need quotes."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0] and value in (*NULLS, "<<"):
            return "tag:yaml.org,2002:null"
        return yaml.resolver.BaseResolver().resolve(kind, value, implicit)


def resolved_config(job: Job) -> dict[str, Any]:
    """It loads to the same job from the config's folder. Placeholders stay, and so do secrets'."""
    document = stored_document(json.loads(job.record))
    root = Entry(document, document.data, Problems())
    parameters = Parameters(job.params, job.as_of)
    config = {"name": job.name, **_with_paths_moved(root, parameters)}
    return config | ({"params": dict(job.params)} if job.params else {})


def resolved_yaml(job: Job) -> str:
    layout: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 10**9}
    comments = "".join(f"# {line}\n" for line in _comments(job))
    return comments + str(yaml.dump(resolved_config(job), None, _AsText, **layout))


def _comments(job: Job) -> Iterator[str]:
    yield "The merged config. Its paths start at the folder of the file that it was made from."
    for sentence in json.loads(job.record)["files"].get(REPLACED, ()):
        yield "".join(each if each.isprintable() else " " for each in sentence)


def _with_paths_moved(entry: Entry, parameters: Parameters) -> Any:
    if isinstance(entry.value, dict):
        return {key: _with_paths_moved(entry[key], parameters) for key in entry.value}
    if isinstance(entry.value, list):
        return [_with_paths_moved(item, parameters) for item in entry.each(entry.value)]
    if not (entry.value and entry.folder and (kind := _kind_of_path(entry.path))):
        return entry.value
    filled, written = parameters.fill(entry), entry.value
    prefix = SQLITE if kind == "connection" else ""
    is_relative = beside("folder", path := filled.removeprefix(prefix)) != path
    if not (is_relative and filled.startswith(prefix)):
        return written
    if not written.startswith(prefix) or (glob.has_magic(filled) and "${env." not in written):
        if "${env." in written:  # nothing can be put into a secret
            return written
        written = filled.replace("${", "$${")
    folder = glob.escape(entry.folder) if kind == "glob" else entry.folder
    return prefix + beside(folder.replace("${", "$${"), written.removeprefix(prefix))


def _kind_of_path(path: KeyPath) -> str | None:
    match path:
        case ["datasets", _] | ["datasets", _, "path"]:
            return "glob"
        case ["datasets", _, "connection"]:
            return "connection"
    match [step for step in path if isinstance(step, str)]:
        case ["store"] | ["datasets", _, "schema"]:
            return "file"
        case ["evaluations", _, "classes"] if path[-1] == "classes":
            return "file"
        case ["evaluations", _, "rules", "limits"] | ["evaluations", _, "rules", "limits", "path"]:
            return "file"
    return None
