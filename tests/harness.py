"""Runs one evaluation on a frame in memory, as the Python API does, and looks values up."""

from dataclasses import dataclass

import polars as pl

from metricgate.config import load_job
from metricgate.core.tables import Run
from metricgate.engine.runner import run_job


@dataclass(frozen=True)
class Evaluated(Run):
    def row(self, metric, slice="overall", model="model"):
        found = self.metrics.filter(metric=metric, slice=slice, model=model)
        assert found.height == 1, (
            f"{metric} on {slice}: {self.metrics['metric'].unique().to_list()}"
        )
        return found.row(0, named=True)

    def value(self, metric, slice="overall", model="model"):
        return self.row(metric, slice, model)["value"]


def job_of(frames, **keys):
    config = {"name": "test", "evaluations": {"test": {"dataset": "data", **keys}}}
    return load_job(config, frames=frames)


def evaluate(data, *, engine=None, others=None, **keys):
    """`keys` are an evaluation's; `engine` holds run_job's batch_rows, memory or cluster.

    `others` has further datasets by name.
    """
    frames = {name: pl.DataFrame(rows) for name, rows in {"data": data, **(others or {})}.items()}
    run = run_job(job_of(frames, **keys), frames=frames, store=None, **(engine or {}))
    return Evaluated(**vars(run))
