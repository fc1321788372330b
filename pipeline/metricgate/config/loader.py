"""Reads a config from a file, a mapping or a stored run, and assembles the Job."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from os.path import realpath
from pathlib import Path
from typing import Any

from metricgate.config.datasets import read_datasets, without_passwords
from metricgate.config.document import Document, as_document
from metricgate.config.entry import Entry, Problems, mapping_at, unknown
from metricgate.config.guards import input_guards, read_guards
from metricgate.config.named_files import Files, beside, locate
from metricgate.config.origin import Config, Origin, given_params, open_config
from metricgate.config.pairing import read_evaluations
from metricgate.config.parameters import NAME, Parameters, named_parameters, read_as_of
from metricgate.config.recipients import read_recipients, without_addresses
from metricgate.config.sections import ConfigSection
from metricgate.config.waivers import read_waivers
from metricgate.core.errors import ConfigError
from metricgate.core.job import Dataset, Job, Resolved
from metricgate.core.placeholders import Secrets

_SOURCE_KEYS = ("path", "query", "connection")


def load_job(
    config: Config,
    *,
    params: Mapping[str, object] = {},
    as_of: str | date | None = None,
    store: str | Path | None = None,
    frames: Collection[str] = (),
) -> Job:
    """The checked job, or a ConfigError with all that is wrong.

    `frames` names datasets that are given in memory, which need no path or even an entry.
    """
    moment = None if as_of is None else read_as_of(as_of)
    origin = open_config(config, params, moment)
    _check_params_are_known(origin.root, params)
    return _assemble(origin, params, moment, store, frames)


def restore_job(
    record: str,
    folder: Path | None = None,
    *,
    inputs_kept: bool = False,
    paths: Mapping[str, str] = {},
) -> Job:
    """The job of a stored run, from `Job.record` alone.

    Relative paths start at `folder`, else where they did. With `inputs_kept` the datasets have no
    source, so the secrets that opened it are not needed. `paths` replace those of datasets.
    """
    try:
        stored = json.loads(record)
        for name, path in paths.items():
            datasets = stored["config"]["datasets"]
            keys = datasets[name] if isinstance(datasets[name], dict) else {}
            datasets[name] = {**keys, "path": path.replace("${", "$${")}
        document = stored_document(stored)
        files = Files((folder or Path(stored["folder"])).resolve(), dict(stored["files"]))
        origin = Origin(Entry(document, document.data, Problems()), files, stored["name"])
        frames = [*stored["frames"], *(document.data.get("datasets") or () if inputs_kept else ())]
        settings = (stored["params"], read_as_of(stored["as_of"]), stored["store"], frames)
        as_of_given = bool(stored["as_of_given"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ConfigError("the stored config is damaged, and cannot be read.") from None
    return replace(_assemble(origin, *settings), as_of_given=as_of_given, record=record)


def stored_document(stored: Mapping[str, Any]) -> Document:
    folders = {tuple(path): folder for path, folder in stored.get("starts", ())}
    return replace(as_document(stored["config"], "the stored config"), folders=folders)


def locate_store(
    config: Config, *, params: Mapping[str, object] = {}, store: str | Path | None = None
) -> tuple[str, str, dict[str, str], Secrets]:
    """The name, store, params and store's secrets of a config whose other parts may be broken."""
    origin = open_config(config, params, is_lenient=True)
    root = origin.root
    root.problems.messages.clear()
    parameters = _parameters(root, params, datetime.now(UTC))
    head = {key: root.value[key] for key in ("name", "store") if key in root.value}
    if store is not None:
        head.pop("store", None)
    head = parameters.fill(root.holding(head))
    section = root.holding({**head, "evaluations": {"": None}}).read(ConfigSection)
    root.problems.raise_any()
    assert section
    location = _store(origin, section, store)
    root.problems.raise_any()
    if origin.unread and store is None and "store" not in head and not Path(location).is_dir():
        raise ConfigError(*origin.unread, "If the standard named the store, give it with --store.")
    secrets = _secrets(parameters, origin.files.folder, None)
    return section.name or origin.default_name, location, _series_params(parameters), secrets


def _assemble(
    origin: Origin,
    params: Mapping[str, object],
    as_of: datetime | None,
    store: str | Path | None,
    frames: Collection[str],
) -> Job:
    started_at = datetime.now(UTC)
    written = origin.root
    parameters = _parameters(written, params, as_of or started_at)
    needed = _without_overridden(written.value, store, frames)
    root = written.holding(parameters.fill(written.holding(needed)))
    section = root.read(ConfigSection)
    if not section:  # its evaluations cannot be read, but its datasets can still be checked
        section = ConfigSection.model_construct(
            evaluations={}, datasets=mapping_at(root.value, "datasets")
        )
    datasets = read_datasets(root["datasets"], section.datasets, frames, origin.files)
    datasets = {name: _with_written_path(each, written) for name, each in datasets.items()}
    guards = read_guards(root["guards"], section.guards, task=None)
    entries = {name: root["evaluations"][name] for name in section.evaluations}
    complete, paired = read_evaluations(entries, datasets, guards, origin.files)
    sound = None if root["evaluations"].is_faulty else [each for each, _ in complete]
    granted = root["waivers"].each(section.waivers)
    waivers = read_waivers(granted, written["waivers"], sound, parameters.given)
    location = _store(origin, section, store)
    notify = read_recipients(written)
    compare_since = None
    if section.compare_since:
        with root["compare_since"].reporting():
            compare_since = read_as_of(section.compare_since, "compare_since")
    root.problems.raise_any()

    name = section.name or origin.default_name
    config, passwords = without_passwords(without_addresses(written.value), datasets.values())
    secrets = _secrets(parameters, origin.files.folder, config, passwords)
    record = {
        "config": config,
        "files": origin.files.inlined,
        "name": name,
        "params": _series_params(parameters),
        "as_of": parameters.as_of.isoformat(),
        "as_of_given": as_of is not None,
        "folder": str(origin.files.folder),
        "folder_id": _folder_id(origin.files.folder),
        "store": location if secrets.as_written(location) == location else "results",
        "frames": sorted(frames),
        **({"starts": list(folders.items())} if (folders := written.document.folders) else {}),
    }

    def with_models(found: Mapping[str, Sequence[str]]) -> Resolved:
        again, paired = read_evaluations(entries, datasets, guards, origin.files, found)
        root.problems.raise_any()
        return tuple(evaluation for evaluation, _ in again), paired

    return Job(
        name=name,
        store=location,
        params=_series_params(parameters),
        as_of=parameters.as_of,
        as_of_given=as_of is not None,
        started_at=started_at,
        datasets=paired,
        evaluations=tuple(evaluation for evaluation, _ in complete),
        name_given=section.name is not None,
        owner=section.owner,
        runbook=section.runbook,
        notify=notify,
        compare_since=compare_since,
        waivers=waivers,
        input_guards=input_guards(guards, [own for _, own in complete]),
        record=json.dumps(record, ensure_ascii=False),
        secrets=secrets,
        with_models=with_models if any(each.model_rows for each, _ in complete) else None,
    )


def _with_written_path(dataset: Dataset, written: Entry) -> Dataset:
    keys = written["datasets"][dataset.name].value
    path = keys.get("path") if isinstance(keys, dict) else keys
    is_secret = dataset.path and re.search(r"(?<!\$)\$\{\s*env\.", str(path))
    return replace(dataset, written_path=path) if is_secret else dataset


def _folder_id(folder: Path) -> str | None:
    """What stays the same when a folder is renamed."""
    with suppress(OSError):
        return f"{(seen := folder.stat()).st_dev}:{seen.st_ino}"
    return None


def _secrets(
    parameters: Parameters, folder: Path, config: object, passwords: Iterable[str] = ()
) -> Secrets:
    """A value that the config also spells out is on the record anyway, and is left alone."""
    spelt = re.sub(r"\$\{[^{}]*\}", "", json.dumps(config, ensure_ascii=False))

    def unspelt(values: Mapping[str, str]) -> dict[str, str]:
        return {
            value: shown
            for value, shown in values.items()
            if not re.search(rf"(?<!\w){re.escape(value)}(?!\w)", spelt)
        }

    folders: dict[str, str] = {}
    for path, written in parameters.folders.items():
        real = locate(path, str(folder)).rstrip("/")
        folders |= dict.fromkeys([real] if "://" in real else [real, realpath(real)], written)
    return Secrets(
        {real: written for real, written in folders.items() if real.strip("/")},
        unspelt(parameters.in_paths),
        unspelt({**dict.fromkeys(passwords, "***"), **parameters.in_sql}),
    )


def _without_overridden(
    written: dict[str, Any], store: str | Path | None, frames: Collection[str]
) -> dict[str, Any]:
    """The config without what the caller replaces, so that its secrets need not be set."""
    config = dict(written)
    config.pop("notify", None)  # an address is needed only to send
    if store is not None:
        config.pop("store", None)
    if isinstance(config.get("datasets"), dict):
        config["datasets"] = datasets = dict(config["datasets"])
        for name in datasets.keys() & frames:
            keys = mapping_at(datasets, name)
            datasets[name] = {key: keys[key] for key in keys if key not in _SOURCE_KEYS}
    return config


def _parameters(root: Entry, overrides: Mapping[str, object], as_of: datetime) -> Parameters:
    declared = mapping_at(root.value, "params")
    for name, value in declared.items():
        entry = root["params"][name]
        if not NAME.fullmatch(name) or name == "as_of":
            entry.report(f'"{name}" cannot name a parameter: use letters, digits and _, not as_of.')
        elif isinstance(value, str) and "${" in value:
            entry.report_unfilled("a parameter is plain text: write ${...} where it is needed.")
    return Parameters(given_params(declared, overrides), as_of)


def _check_params_are_known(root: Entry, overrides: Mapping[str, object]) -> None:
    """A misspelt --param would judge the default's data under another series' name."""
    known = {*mapping_at(root.value, "params"), *named_parameters(root.value)}
    for name in map(str, overrides):
        if name == "as_of":
            root.problems.add("as_of is no parameter: give it with --as-of.")
        elif name not in known:
            problem = unknown("parameter", name, sorted(known))
            root.problems.add(f"{root.document.name}: was given the {problem}")


def _series_params(parameters: Parameters) -> dict[str, str]:
    return {name: value for name, value in sorted(parameters.given.items()) if value is not None}


def _store(origin: Origin, section: ConfigSection, override: str | Path | None) -> str:
    if override is not None:
        return locate(str(override), str(Path.cwd()))
    with origin.root["store"].reporting():
        return locate(beside(origin.root["store"].folder, section.store), str(origin.files.folder))
    return ""
