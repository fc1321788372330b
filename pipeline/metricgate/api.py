"""`metricgate run` as a function."""

import logging
import re
from collections.abc import Mapping
from datetime import date
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from metricgate.alerts import notifying
from metricgate.config import load_job
from metricgate.config.origin import Config, dataset_names
from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.wording import in_prose
from metricgate.engine.runner import run_job
from metricgate.result import Run
from metricgate.sources.formats.arrays import from_arrays, is_array
from metricgate.store import open_store


def run(
    config: str | PathLike[str] | Mapping[str, Any],
    data: Mapping[str, object] | None = None,
    *,
    params: Mapping[str, object] | None = None,
    as_of: str | date | None = None,
    store: str | PathLike[str] | bool | None = True,
    keep_inputs: bool = False,
    memory: int | str | None = None,
    cluster: str | None = None,
    notify: bool = True,
) -> Run:
    """Evaluate a config, and return its `status` and its tables as Polars frames.

    A rule that fails is a result, not an exception.

    Args:
        config: The path of a YAML file, or a mapping with the same keys.
        data: Polars, pandas or Arrow frames by dataset name. Each replaces that dataset's files.
            A mapping of arrays serves as a frame, and needs no name if there is one dataset.
        params: Values that override the config's `params`.
        as_of: The time that the run stands for. The default is now.
        store: True for the config's store, a folder or `s3://` address for another, and
            False or None to store nothing.
        keep_inputs: Keep the columns that were used in the store, for `metricgate verify`.
        memory: Bytes, or a size such as "1GB", past which a run's data waits on disk.
        cluster: The address of a Dask scheduler, or "local".
        notify: Whether to tell those whom the config's `notify` names. A run that is not
            stored tells nobody. A failed delivery is logged as a warning.

    Raises:
        ConfigError: The config or an argument is wrong.
        DataError: The data was refused or could not be read.
        StoreError: The store or the disk could not be read or written.
    """
    if not isinstance(data, Mapping | None):
        raise ConfigError('data must name its frames, as in data={"scored": frame}.')
    if keep_inputs and not store:
        raise ConfigError("keep_inputs needs a store to keep them in.")
    config = config if isinstance(config, Mapping) else Path(config)
    frames = _frames(data or {}, config, params or {})
    job = load_job(
        config,
        params=params or {},
        as_of=as_of,
        store=None if isinstance(store, bool | None) else fspath(store),
        frames=frames.keys(),
    )
    # Or a misspelt name would leave the verdict to the file that the frame was meant to replace.
    used = {job.datasets[side.dataset].written_name for side in job.sides}
    used |= {join.dataset for dataset in job.datasets.values() for join in dataset.joins}
    if name := min(frames.keys() - used, default=None):
        raise ConfigError(
            f'data has "{name}", which no evaluation reads.{did_you_mean(name, used)}'
        )
    opened, budget = open_store(job.store) if store else None, memory_bytes(memory)
    say = logging.getLogger("metricgate").warning
    with notifying(job, opened, say, wanted=notify) as tell:
        made = run_job(
            job,
            frames=frames,
            store=opened,
            keep_inputs=keep_inputs,
            memory=budget,
            cluster=cluster,
        )
        tell(made)
    return Run(**vars(made))


def _frames(
    data: Mapping[str, object], config: Config, params: Mapping[str, object]
) -> Mapping[str, object]:
    if any(map(is_array, data.values())):
        name, *others = dataset_names(config, params) or ["data"]
        if others:
            raise ConfigError(
                f"data holds arrays, but the config has the datasets {in_prose([name, *others])}. "
                f'Say whose they are, as in data={{"{name}": arrays}}.'
            )
        data = {name: data}
    return {
        name: from_arrays(given, name) if isinstance(given, Mapping) else given
        for name, given in data.items()
    }


def memory_bytes(size: int | str | None) -> int | None:
    """A unit is required in text, since a bare `--memory 2` would hardly mean two bytes."""
    if size is None or (isinstance(size, int) and size > 0):
        return size
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([KMGT])(I?)B?", str(size).strip().upper())
    if not found or not float(found[1]):
        raise ConfigError(f'memory must be a size such as 500MB or 2GiB, not "{size}".')
    unit: int = (1024 if found[3] else 1000) ** (" KMGT".index(found[2]))
    return round(float(found[1]) * unit)
