"""Many samples from one population, measured as the slices of a few runs."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import polars as pl
from benchmarks.coverage.populations import Draws, Population
from benchmarks.coverage.promise import CONFIDENCE

from metricgate.config import load_job
from metricgate.core.errors import ConfigError
from metricgate.engine.datasets import measure_datasets
from metricgate.engine.runner import DEFAULT_MEMORY, run_job
from metricgate.engine.scan import BATCH_ROWS, Engine
from metricgate.intervals import add_intervals
from metricgate.language.nodes import Call
from metricgate.metrics import registry
from metricgate.summaries import Space
from metricgate.system.threads import threads

ROWS_PER_RUN = 2_000_000
TRIALS_PER_RUN = 1_000
ARGUMENTS = {"beta": 2, "k": 2, "features": 3, "quantile": 0.8, "power": 1.5}
_DIFFERENCE = ("difference", "difference_low", "difference_high")


@dataclass(frozen=True)
class Study:
    population: Population
    design: str = "plain"  # or "weight" or "unit": the key that the evaluation sets
    paired: bool = False

    def draw(self, seed, trials, rows):
        draws = Draws(seed, trials * rows, repeated=self.design == "unit")
        columns = self.population.draw(draws) | {"trial": np.arange(trials).repeat(rows)}
        if self.design == "unit":
            columns["unit"] = draws.units
        if self.design == "weight":
            columns["weight"] = draws.random.uniform(0.2, 1.8, trials * rows)
        return pl.DataFrame(columns)

    def job(self, **keys):
        population = self.population
        evaluation = {"task": population.task, "truth": "truth", "guards": False}
        if self.paired:
            evaluation |= {"models": population.models, "baseline": "old"}
        else:
            evaluation["models"] = {"new": population.models["new"]}
        if self.design != "plain":
            evaluation[self.design] = self.design
        evaluation |= {"dataset": "rows", **population.keys, **keys}
        return load_job({"name": "study", "evaluations": {"study": evaluation}}, frames=["rows"])

    def run(self, frame, **keys):
        return run_job(self.job(**keys), frames={"rows": frame}, store=None)

    def every_metric(self):
        """All that the registry offers here with an interval, so a new metric is tried unlisted."""
        calls = []
        for name, metric in registry().items():
            if self.population.task in metric.tasks and not metric.no_interval:
                needed = [key for key, each in metric.parameters.items() if each.required]
                calls.append(str(Call(name, tuple((key, ARGUMENTS[key]) for key in needed))))
        calls += [*self.population.keys.get("custom_metrics", ()), *self.population.variants]
        return [call for call in calls if call not in self.population.without and self._takes(call)]

    def _takes(self, call):
        try:
            self.job(metrics=[call])
        except ConfigError:
            return False
        return True

    def values(self, frame, **keys):
        """The values with their replicates, as rules get them."""
        job = self.job(confidence=CONFIDENCE, **keys)
        with threads() as workers, closing(Space(DEFAULT_MEMORY, BATCH_ROWS)) as space:
            (reading,) = measure_datasets(job, Engine(workers, space), {"rows": frame}, {})
        return add_intervals(reading.measured[0]).values

    def samples(self, trials, rows, seed, **keys):
        """Runs that have these trials between them, each with a slice per trial."""
        per_run = min(ROWS_PER_RUN // rows, TRIALS_PER_RUN)
        for start in range(0, trials, per_run):
            frame = self.draw([seed, rows, start], min(per_run, trials - start), rows)
            yield self.run(frame, slices=["trial"], **keys)


def coverage(study, metrics, trials_by_size, seed=0):
    """By size and metric: how often there is an interval, and how often one holds the truth.

    The truth is the metric on all rows of the largest size's trials, taken together. A paired
    study is about the differences from the baseline.
    """
    keys = {"metrics": metrics, "confidence": CONFIDENCE}
    value, low, high = _DIFFERENCE if study.paired else ("value", "low", "high")
    found = pl.concat(
        run.metrics.filter(model="new").select("metric", "slice", "rows", value, low, high, size=n)
        for n, trials in trials_by_size.items()
        for run in study.samples(trials, n, seed, **keys)
    )
    is_pooled, estimate = pl.col("slice") == "overall", pl.col(value)
    truths = (
        found.filter(size=max(trials_by_size))
        .group_by("metric")
        .agg(
            pooled=estimate.filter(is_pooled).mean(),
            per_row=(estimate / pl.col("rows")).filter(is_pooled).mean(),
            typical=estimate.filter(~is_pooled).abs().mean(),
        )
    )
    is_total = pl.col("pooled").abs() > 5 * pl.col("typical")  # such as `tp`
    truth = pl.when(is_total).then(pl.col("per_row") * pl.col("rows")).otherwise("pooled")
    return (
        found.filter(~is_pooled)
        .join(truths, on="metric", maintain_order="left")
        .group_by("size", "metric", maintain_order=True)
        .agg(given=pl.col(low).is_not_null().mean(), covered=truth.is_between(low, high).mean())
        .with_columns(task=pl.lit(study.population.task), design=pl.lit(study.design))
    )
