"""Whether stored runs are this config's own, where only its file's name says so."""

import glob
import json
import os
from pathlib import Path
from typing import Any

from metricgate.errors import ConfigError
from metricgate.job import Job

_Record = dict[str, Any]  # as in `Job.record`


def refuse_namesake(job: Job, stored_config: str) -> None:
    """fraud/gate.yaml must not be judged by the runs of churn/gate.yaml."""
    mine, theirs = json.loads(job.record), json.loads(stored_config)
    if _is_same_place(mine, theirs) or _has_moved(mine, theirs):
        return
    raise ConfigError(
        f'the store holds runs named "{job.name}" of another config, in {theirs["folder"]}. Give '
        f"this config a name of its own, as name: {Path(mine['folder']).name}-{job.name}. If those "
        f"runs are its own, write name: {job.name}."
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


def _has_moved(mine: _Record, theirs: _Record) -> bool:
    """The other config is gone, and this one reads what it read."""

    def subject(record: _Record) -> object:
        evaluations = record["config"]["evaluations"]
        truths = {name: keys.get("truth") for name, keys in evaluations.items()}
        return record["config"].get("datasets"), truths

    namesakes = Path(theirs["folder"]).glob(f"{glob.escape(theirs['name'])}.[yY]*[lL]")
    return subject(mine) == subject(theirs) and not any(namesakes)
