"""Synthetic forecasts of few series that differ in size and in how hard they are."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from benchmarks.coverage.promise import Case
from scipy.signal import lfilter

from metricgate.config import load_job
from metricgate.engine.runner import run_job

PAST, HORIZON = 10, 6
FORECAST = {
    "task": "forecast",
    "dataset": "rows",
    "series": ["trial", "sku"],
    "time": "t",
    "truth": "y",
    "past": "past",
    "season": 1,
    "guards": False,
    "metrics": ["rows"],
}
NEW = {"prediction": "p", "quantiles": {0.1: "lo", 0.9: "hi"}}
OLD = {"prediction": "old", "quantiles": {0.1: "old_lo", 0.9: "old_hi"}}
COVERAGE = "coverage(level=0.8)"
LOSSES = ("mase", "rmsse", "msis(level=0.8)", "interval_score(level=0.8)", "mae", "wis", "wql")

# By what a series' errors are multiplied, beside those of its past.
HARDNESS = {
    "alike": lambda r, shape: np.ones(shape),
    "lognormal(0.7)": lambda r, shape: r.lognormal(0, 0.7, shape),
    "lognormal(1.2)": lambda r, shape: r.lognormal(0, 1.2, shape),
    "1 in 25 breaks": lambda r, shape: np.where(r.random(shape) < 0.04, 8, 1),
}


@dataclass(frozen=True)
class Forecasts(Case):
    past: int = PAST

    def run(self, frame, rules, history=None):
        is_past = pl.col("t") < self.past
        frames = {"rows": frame.filter(~is_past), "past": frame.filter(is_past)}
        evaluation = FORECAST | self.keys | {"rules": rules}
        job = load_job({"name": "case", "evaluations": {"case": evaluation}}, frames=frames)
        return run_job(job, frames=frames, store=None, history=history)


def _columns(sku, t, y, size, new, old):
    columns = {"sku": sku, "t": t, "y": y}
    for prefix, point, said in (("", "p", y + size * new), ("old_", "old", y + size * old)):
        columns |= {point: said, f"{prefix}lo": said - 1.5 * size, f"{prefix}hi": said + 1.5 * size}
    return columns


def many(series, hardness, is_paired=False):
    """Half of a series' error is shared by its horizons. The new model alone has hard series."""
    sku, t = np.divmod(np.arange(series * (PAST + HORIZON)), PAST + HORIZON)

    def draw(random, shape):
        each = (shape[0], series)
        size = random.lognormal(0, 0.7, each)[:, sku]
        old = (random.normal(size=each)[:, sku] + random.normal(size=shape)) / 2**0.5
        new = HARDNESS[hardness](random, each)[:, sku] * (old + 0.3 * random.normal(size=shape))
        return _columns(sku, t, size * (10 + random.normal(size=shape)), size, new, old)

    name = f"{series} series, {hardness}"
    if is_paired:
        rules = [f"{each} - baseline.{each} <=" for each in LOSSES]
        keys = {"models": {"new": NEW, "old": OLD}, "baseline": "old"}
        rules.append(f"{COVERAGE} - baseline.{COVERAGE} >=")
        return Forecasts(f"{name}, paired", len(t), draw, keys, tuple(rules))
    rules = (*(f"{each} <=" for each in (*LOSSES, "relative_mase")), f"{COVERAGE} >=")
    return Forecasts(name, len(t), draw, NEW, rules)


def one_long(windows, likeness):
    """Each day's error is like the last, and weeks are the units."""
    t = np.arange(7 * windows + 70)

    def draw(random, shape):
        errors = lfilter([(1 - likeness**2) ** 0.5], [1, -likeness], random.normal(size=shape))
        y = 10 + np.broadcast_to(t % 2, shape)  # the same scale in every trial
        return _columns(0, t, y, 1, errors, errors) | {"day": np.datetime64("2024-01-01") + t}

    keys = NEW | {"unit": {"column": "day", "every": "1w"}}
    rules = (f"mase <= {(2 / np.pi) ** 0.5}", "rmsse <= 1", f"{COVERAGE} >=")
    return Forecasts(f"{windows} weeks, alike by {likeness}", len(t), draw, keys, rules, past=70)


FAMILIES = {
    "Forecasts of 30 and 100 series": [
        *(many(30, hardness) for hardness in HARDNESS),
        many(100, "lognormal(1.2)"),
        many(100, "1 in 25 breaks"),
    ],
    "Forecasts against a baseline": [
        *(many(30, hardness, is_paired=True) for hardness in HARDNESS),
        many(100, "lognormal(1.2)", is_paired=True),
    ],
    "One long series, by weeks": [one_long(30, 0.5), one_long(30, 0.9)],
}
