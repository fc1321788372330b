"""Whether stored runs are this config's own, where only its file's name says so."""

import glob
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metricgate.core.errors import ConfigError
from metricgate.core.job import Job

_Record = dict[str, Any]  # as in `Job.record`


def refuse_namesake(job: Job, stored_configs: Sequence[str]) -> None:
    """fraud/gate.yaml must not be judged by the runs of churn/gate.yaml.

    `stored_configs` are the last from each folder that has used the name, the latest first.
    """
    mine = json.loads(job.record)
    for place, theirs in enumerate(map(json.loads, stored_configs)):
        if _is_same_place(mine, theirs):
            continue
        if _is_still_there(theirs) or (place == 0 and not _may_have_moved(mine, theirs)):
            raise ConfigError(
                f'the store holds runs named "{job.name}" of another config, in {theirs["folder"]}.'
                f" Give this config a name of its own, as name: {Path(mine['folder']).name}-"
                f"{job.name}. If those runs are its own, write name: {job.name}."
            )


def _is_same_place(mine: _Record, theirs: _Record) -> bool:
    """The same folder, or one that was moved or copied together with its store."""

    def from_store(record: _Record) -> str | None:
        try:
            is_local = Path(record["store"]).is_absolute()
            return os.path.relpath(record["folder"], record["store"]) if is_local else None
        except ValueError:  # on another drive
            return None

    place = from_store(mine)
    return bool(mine["folder"] == theirs["folder"] or (place and place == from_store(theirs)))


def _is_still_there(record: _Record) -> bool:
    return any(Path(record["folder"]).glob(f"{glob.escape(record['name'])}.[yY]*[lL]"))


def _may_have_moved(mine: _Record, theirs: _Record) -> bool:
    """Configs made from one template read alike, so the folder must be recognised too."""

    def subject(record: _Record) -> object:
        evaluations = record["config"]["evaluations"]
        truths = {name: keys.get("truth") for name, keys in evaluations.items()}
        return record["config"].get("datasets"), truths

    was_renamed = mine["folder_id"] == theirs.get("folder_id")
    has_its_name = Path(mine["folder"]).name == Path(theirs["folder"]).name
    return subject(mine) == subject(theirs) and (was_renamed or has_its_name)
