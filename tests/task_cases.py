"""A small synthetic job for each of the nine tasks, sliced by region, with a rule that fails."""

from typing import NamedTuple

import numpy as np
import polars as pl

import drift_case
import forecast_case
import ranking_case
import scored_case
from synthetic import KEYS, predictions


class Case(NamedTuple):
    frames: dict
    keys: dict
    metric: str  # the rule wants it beyond reach, in each region
    other: str  # reported, and judged by no rule
    rule: str


def _tags(seed):
    random = np.random.default_rng(seed)
    scores = random.beta(2, 3, (3, 300))
    truths = (random.random(scores.shape) < scores).astype(int)
    columns = {f"y_{name}": each for name, each in zip("abc", truths, strict=True)}
    columns |= {f"p_{name}": each for name, each in zip("abc", scores, strict=True)}
    return pl.DataFrame(columns | {"region": random.choice(["north", "south"], 300)})


def _plain(task):
    return lambda seed: {"data": predictions(task, seed=seed)}


_TAGS = {"task": "multilabel", "truth": "y_{class}", "scores": "p_{class}", "threshold": 0.5}
_DRIFT = {"task": "drift", "reference": "then", "columns": ["amount", "product"]}
_CASES = {
    "binary": (_plain("binary"), KEYS["binary"], "roc_auc >= 0.99", "recall"),
    "multiclass": (_plain("multiclass"), KEYS["multiclass"], "accuracy >= 0.99", "roc_auc"),
    "multilabel": (lambda seed: {"data": _tags(seed)}, _TAGS, "f1 >= 0.99", "roc_auc"),
    "regression": (_plain("regression"), KEYS["regression"], "r2 >= 0.99", "mae"),
    "clustering": (_plain("clustering"), KEYS["clustering"], "adjusted_rand >= 0.99", "purity"),
    "ranking": (
        lambda seed: ranking_case.frames(30, 12, seed),
        ranking_case.KEYS,
        "ndcg(k=10) >= 0.99",
        "mrr",
    ),
    "forecast": (
        lambda seed: forecast_case.frames(12, seed=seed),
        forecast_case.KEYS,
        "mase <= 0.01",
        "mae",
    ),
    "scored": (
        lambda seed: scored_case.frames(60, seed),
        scored_case.KEYS,
        "mean_score >= 0.99",
        "pass_at(k=2)",
    ),
    "drift": (
        lambda seed: {"data": drift_case.sample(400, seed, 2), "then": drift_case.sample(400, 0)},
        _DRIFT,
        "psi(column='amount') <= 0.01",
        "ks(column='amount')",
    ),
}
TASKS = list(_CASES)


def case(task, seed):
    frames, keys, rule, other = _CASES[task]
    metric = rule.split()[0]
    keys = keys | {"dataset": "data", "slices": ["region"], "metrics": [metric, other]}
    keys |= {"confidence": 0.95, "rules": [{"expect": rule, "for_each": "region"}]}
    return Case(frames(seed), keys, metric, other, rule)
