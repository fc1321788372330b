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


def evaluate(data, *, engine=None, **keys):
    """`keys` are an evaluation's; `engine` holds run_job's batch_rows, memory or cluster."""
    config = {"name": "test", "evaluations": {"test": {"dataset": "data", **keys}}}
    frames = {"data": pl.DataFrame(data)}
    run = run_job(load_job(config, frames=frames), frames=frames, store=None, **(engine or {}))
    return Evaluated(**vars(run))
