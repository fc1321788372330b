"""Opens a config with its standards merged in, before anything is filled in or checked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from os.path import realpath
from pathlib import Path
from typing import Any

from metricgate.config.datasets import without_passwords
from metricgate.config.document import Source, as_document, as_text
from metricgate.config.entry import Entry, Problems, mapping_at
from metricgate.config.merging import merge
from metricgate.config.named_files import Files, open_document
from metricgate.config.parameters import Parameters, named_parameters
from metricgate.config.recipients import read_recipients, without_addresses
from metricgate.config.standards import Lineage, check_keys
from metricgate.core.errors import ConfigError

Config = str | Path | Mapping[str, Any]

# Among a record's `files`, where the config has `extends` or `defaults`.
AS_WRITTEN, EXTENDS, REPLACED = "as written", "extends ", "replaced"


@dataclass(frozen=True)
class Origin:
    root: Entry
    files: Files
    default_name: str
    standards: Collection[Path | None] = ()
    unread: Sequence[str] = ()  # why some standards are missing from it


def open_config(
    config: Config,
    params: Mapping[str, object],
    as_of: datetime | None = None,
    *,
    is_lenient: bool = False,
) -> Origin:
    problems = Problems()
    if isinstance(config, Mapping):
        document = as_document(config, "config")
        origin = Origin(Entry(document, document.data, problems), Files(Path.cwd()), "metricgate")
    else:
        file = Path(config)
        root = open_document(file, str(config), problems)
        origin = Origin(root, Files(file.parent.resolve(), shown_as=file.parent), file.stem)
    if not isinstance(origin.root.value, dict):
        raise ConfigError(
            f"{origin.root.document.place(())}: this is no config, which has the keys datasets and "
            "evaluations. To get one for a data file, run: metricgate init FILE"
        )
    if not origin.root.value.keys() & {"extends", "defaults"}:
        return origin
    own = None if isinstance(config, Mapping) else Path(config)
    return _merged(origin, own, params, as_of or datetime.now(UTC), is_lenient)


def _merged(
    origin: Origin,
    file: Path | None,
    params: Mapping[str, object],
    as_of: datetime,
    is_lenient: bool,
) -> Origin:
    root, problems, used = origin.root, origin.root.problems, {}

    def fill(entry: Entry, declared: Mapping[str, Any]) -> str:
        used.update({name: declared.get(name) for name in named_parameters(entry.value)})
        return str(Parameters(given_params(declared, params), as_of).fill(entry))

    lineage, name = Lineage(origin.files, fill), root.document.name
    own = Source(root.document, file=file.name if file else name)
    lineage.follow(root, own, {file and Path(realpath(file)): name})
    if (unread := problems.in_order()) and not is_lenient:
        problems.raise_any()  # with a standard missing, all else would be guesswork
    *standards, _ = layers = list(lineage.found.values())
    document, replaced = merge(layers, problems)
    if used:  # they are parameters of the merged config too, which has no `extends`
        document.data["params"] = (document.data.get("params") or {}) | used
    written = {AS_WRITTEN: own, **{EXTENDS + each.file: each for each in standards}}
    for title, source in written.items():
        origin.files.inlined[title] = _for_the_record(without_addresses(source.document.data))
    if replaced:
        origin.files.inlined[REPLACED] = replaced
    root = Entry(document, document.data, problems)
    return replace(origin, root=root, standards=list(lineage.found)[:-1], unread=unread)


def _for_the_record(config: dict[str, Any]) -> Any:
    is_sound = isinstance(config.get("datasets"), dict)
    return without_passwords(config, ())[0] if is_sound else config


def given_params(
    declared: Mapping[str, Any], overrides: Mapping[str, object]
) -> dict[str, str | None]:
    given = {name: value if isinstance(value, str) else None for name, value in declared.items()}
    texts = as_document({str(name): as_text(value) for name, value in overrides.items()}, "params")
    return {**given, **texts.data}


def outline(config: Path, params: Mapping[str, object]) -> tuple[dict[str, Any], set[Path | None]]:
    """A file's merged keys, with `defaults` only if it has its own, and the files it extends."""
    origin = open_config(config, params)
    keys = dict(origin.root.value)
    if "defaults" not in origin.files.inlined.get(AS_WRITTEN, ()):
        keys.pop("defaults", None)
    return keys, set(origin.standards)


def dataset_names(config: Config, params: Mapping[str, object]) -> list[str]:
    """Those that a config declares, or that its evaluations name. Little is checked."""
    root = open_config(config, params).root
    evaluations = mapping_at(root.value, "evaluations").values()
    named = (each.get("dataset") for each in evaluations if isinstance(each, dict))
    names: list[Any] = [*root.datasets] or [*named]
    return list(dict.fromkeys(map(str, filter(None, names))))


def check_standard(standard: Path, params: Mapping[str, object]) -> None:
    root = open_config(standard, params).root
    _excuse_placeholders(root)
    check_keys(root)
    read_recipients(root)
    root.problems.raise_any()


def _excuse_placeholders(entry: Entry) -> None:
    """Their values come from the configs that extend a standard."""
    if isinstance(entry.value, dict | list):
        for step in entry.value if isinstance(entry.value, dict) else range(len(entry.value)):
            _excuse_placeholders(entry[step])
    elif "${" in (entry.value or ""):
        entry.problems.unfilled.add((entry.document.name, entry.path))
