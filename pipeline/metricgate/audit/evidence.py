"""Finds the data that a run read: where it was, where the project is now, or in the store."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from metricgate.audit.moved import NOWHERE, OtherContent, Places, find_moved
from metricgate.config import restore_job
from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Job
from metricgate.core.tables import Run
from metricgate.core.wording import in_prose
from metricgate.store import Store
from metricgate.store.identity import Inputs

EXAMPLES = 5


@dataclass(frozen=True)
class Evidence:
    """A job that reads the same data as the stored run."""

    job: Job
    kept: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lost:
    outcome: Literal["input_changed", "input_missing"]
    problems: tuple[str, ...]


def find_evidence(
    store: Store, run: Run, config_dir: Path | None, scratch: Path, places: Places = NOWHERE
) -> Evidence | Lost:
    """A dataset with `places` is looked for only there: it is those files that are in question."""
    losses, paths, notes = [], {}, []
    for name, where in places.items():
        if inputs := [entry for entry in run.record["inputs"] if entry["dataset"] == name]:
            try:
                paths[name] = find_moved(inputs, where, scratch)
            except DataError as error:
                is_other = isinstance(error, OtherContent)
                return Lost("input_changed" if is_other else "input_missing", error.problems)
            notes.append(f"The input {name} was found by its hash in {in_prose(where)}.")
    recorded = Path(json.loads(run.record["config"])["folder"])
    for folder in dict.fromkeys([recorded, (config_dir or recorded).resolve()]):
        found = _originals(run, folder, paths)
        if isinstance(found, Job):
            moved = () if folder == recorded else (f"The inputs were found from {folder}.",)
            return Evidence(found, notes=(*notes, *moved))
        losses.append(found)
    # A file that is there with other content says more than a folder that is gone.
    lost = min(reversed(losses), key=lambda loss: loss.outcome == "input_missing")
    has_copies = run.record["kept_inputs"] and not paths
    return _kept_copies(store, run, lost, scratch) if has_copies else lost


def compare_inputs(stored: Inputs, current: Inputs) -> Lost | None:
    """Content decides: a file may have been moved or renamed."""
    gone, new = _beyond(stored, current), _beyond(current, stored)
    if not gone and not new:
        return None
    problems = []
    for entry in gone[:EXAMPLES]:
        twin = next((other for other in new if _place(other) == _place(entry)), None)
        then = f"SHA-256 {entry['sha256'][:12]}"
        problems.append(
            f"{twin['path']} has changed: the run read {then}, and it is {twin['sha256'][:12]} now."
            if twin
            else f"{entry['path']} ({then}) is not among the inputs now."
        )
    places = set(map(_place, gone))
    added = [entry for entry in new if _place(entry) not in places]
    problems += [f"{entry['path']} was not read by the run." for entry in added[:EXAMPLES]]
    if more := len(gone) + len(added) - len(problems):
        problems.append(f"{more:,} more files differ.")
    return Lost("input_changed" if new else "input_missing", tuple(problems))


def repartitioned(stored: Inputs, current: Inputs) -> tuple[str, ...]:
    """A `key=value` folder is part of its files' rows, though not of their hashes."""
    from metricgate.sources import partition_values

    then = {(entry["sha256"], *partition_values(entry["path"]).items()) for entry in stored}
    return tuple(
        f"{entry['path']} lay in other key=value folders when the run read it."
        for entry in current
        if (entry["sha256"], *partition_values(entry["path"]).items()) not in then
    )[:EXAMPLES]


def _originals(run: Run, folder: Path, paths: Mapping[str, str]) -> Job | Lost:
    from metricgate.sources.formats.delta import at_versions

    if frames := json.loads(run.record["config"])["frames"]:
        return Lost("input_missing", (f"{', '.join(frames)} came from a frame in memory.",))
    try:
        job = restore_job(run.record["config"], folder=folder, paths=paths)
    except ConfigError as error:
        restore_job(run.record["config"], inputs_kept=True)  # raises, unless only a secret lacks
        return Lost("input_missing", error.problems)
    if run.status == "error" and not run.record["inputs"]:
        return job  # it could not read them either
    then = at_versions(job, run.record["inputs"])
    lost = _compare(run, then)
    if not lost:
        return then
    # Content decides here too: a table that was copied has the same rows under another version.
    return job if then != job and not _compare(run, job) else lost


def _compare(run: Run, job: Job) -> Lost | None:
    from metricgate.sources import hash_inputs

    try:
        return compare_inputs(run.record["inputs"], hash_inputs(job, {}))
    except DataError as error:
        return Lost("input_missing", error.problems)


def _kept_copies(store: Store, run: Run, lost: Lost, scratch: Path) -> Evidence | Lost:
    kept = {}
    for entry in run.record["kept_inputs"]:
        copy = store.fetch_kept_input(entry, scratch)
        if copy is None:
            problem = f"The kept copy {entry['path']} in the store is gone or was altered."
            return Lost(lost.outcome, (*lost.problems, problem))
        kept[entry["dataset"]] = str(copy)
    notes = (*lost.problems, "The copies that --keep-inputs stored were used instead.")
    return Evidence(restore_job(run.record["config"], inputs_kept=True), kept, notes)


def _beyond(inputs: Inputs, others: Inputs) -> Inputs:
    """The inputs whose content `others` lack, or hold fewer times."""
    spare = Counter((entry["dataset"], entry["sha256"]) for entry in others)
    beyond = []
    for entry in inputs:
        content = entry["dataset"], entry["sha256"]
        spare[content] -= 1
        if spare[content] < 0:
            beyond.append(entry)
    return beyond


def _place(entry: Mapping[str, str]) -> tuple[str, str]:
    return entry["dataset"], Path(entry["path"]).name
