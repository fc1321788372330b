"""How often a rule with `confidence` errs when the true value is exactly at its limit."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import polars as pl

from metricgate.config import load_job
from metricgate.core.history import EarlierRun, Found, NoHistory
from metricgate.engine.runner import run_job

CONFIDENCE = 0.95
MOST_ROWS = 3_000_000  # of one case's trials together
_OPPOSITE = {">=": "<", "<=": ">", "or": "and"}


@dataclass(frozen=True)
class Case:
    """A population, and rules that it only just meets.

    A rule that ends in its operator gets as its limit the value on all trials together.
    """

    name: str
    rows: int
    draw: Callable  # from a generator and a shape, trials by rows, to columns of that shape
    keys: dict
    rules: tuple[str, ...]
    earlier: "Case | None" = None  # what `previous.` reads
    beside: dict = field(default_factory=dict)  # more rows, as the slice `trial=-1`
    trials_per_run: int = 4_000
    lacks_spikes: tuple[str, ...] = ()  # metrics of which no promise is made here

    def frame(self, seed, trials):
        shape = (trials, self.rows)
        columns = self.draw(np.random.default_rng(seed), shape)
        columns["trial"] = np.arange(trials)[:, None]
        return pl.DataFrame({k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()})

    def run(self, frame, rules, history=None):
        evaluation = {"dataset": "rows", "guards": False, "metrics": ["rows"]}
        evaluation |= {"truth": "y"} if "y" in frame.columns else {}
        config = {
            "name": "case",
            "evaluations": {"case": evaluation | self.keys | {"rules": rules}},
        }
        job = load_job(config, frames=["rows"])
        return run_job(job, frames={"rows": frame}, store=None, history=history)


class _Earlier(NoHistory):
    def __init__(self, run):
        self.found = Found(EarlierRun(run.run_id, 1, datetime.now(UTC)), run.metrics)

    def look_up(self, *_):
        return self.found


def error_rates(case, trials, seed=0):
    """By rule: the share of trials that pass, that violate, and that have no interval.

    Each trial is a slice. A violation among many slices is corrected for their number and a pass
    is not, so a lone check's violations are counted as passes of the opposite rule.
    """
    trials = min(trials, MOST_ROWS // case.rows)
    frame = case.frame([seed, 0], trials)
    before = case.earlier and case.earlier.frame([seed, 1], trials)
    rules = _with_limits(case, frame, before)
    opposites = [re.sub(r">=|<=|\bor\b", lambda m: _OPPOSITE[m[0]], rule) for rule in rules]
    asked = [
        {"expect": rule, "for_each": "trial", "confidence": CONFIDENCE}
        for rule in (*rules, *opposites)
    ]
    checks = []
    for start in range(0, trials, case.trials_per_run):
        rows = frame.slice(start * case.rows, case.trials_per_run * case.rows)
        if case.beside:
            rows = pl.concat(
                [rows, pl.DataFrame(case.beside | {"trial": -1})], how="diagonal_relaxed"
            )
        checks.append(_judged(case, rows, before, asked).filter(pl.col("slice") != "trial=-1"))
    found = pl.concat(checks)

    def share(rule, condition):
        return found.filter(rule=rule).select(condition.sum() / trials).item()

    met = pl.col("outcome") == "met"
    return pl.DataFrame(
        {
            "case": case.name,
            "rule": re.sub(r"(\.\d{4})\d+", r"\1", rule),
            "passes": share(rule, met),
            "violations": share(opposite, met),
            "no interval": share(rule, pl.col("message").str.contains("no interval")),
            "promised": rule.split()[0] not in case.lacks_spikes,
        }
        for rule, opposite in zip(rules, opposites, strict=True)
    )


def _judged(case, frame, before, rules):
    if case.earlier is None:
        return case.run(frame, rules).checks
    return case.run(frame, rules, _Earlier(case.run(before, rules))).checks


def _with_limits(case, frame, before):
    def as_share(rule):  # the top rows of a trial are the same share of all trials
        return re.sub(r"top=(\d+)\)", lambda m: f"top={int(m[1]) / case.rows})", rule) + " 0"

    open_ended = [rule for rule in case.rules if rule.endswith("=")]
    if not open_ended:
        return case.rules
    checks = _judged(case, frame, before, list(map(as_share, open_ended)))
    limits = {rule: checks.filter(rule=as_share(rule))["value"][0] for rule in open_ended}
    return [f"{rule} {limits[rule]:.12f}" if rule in limits else rule for rule in case.rules]
