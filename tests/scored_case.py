"""Synthetic samples of two models, for the properties of tasks with groups."""

import numpy as np
import polars as pl

KEYS = {
    "task": "scored",
    "item": "question",
    "if_missing": 0,
    "models": {name: {"score": name, "human": f"{name}_checked"} for name in ("old", "new")},
    "baseline": "old",
}
VALUES = {"k": [1, 3, 5], "q": [0, 0.5, 0.8]}


def frames(items=240, seed=0):
    rng = np.random.default_rng(seed)
    question = np.arange(items).repeat(rng.integers(3, 8, items))
    ease, size = rng.beta(1, 1, items)[question], len(question)
    columns = {"question": question, "region": np.where(question % 3, "north", "south")}
    for name, skill in (("old", 0.8), ("new", 1)):
        score = (rng.random(size) < skill * ease) * 1.0
        human = np.where(rng.random(size) < 0.1, 1 - score, score)
        columns[name] = np.where(rng.random(size) < 0.02, np.nan, score)
        columns[f"{name}_checked"] = np.where(question % 4, np.nan, human)
    return {"data": pl.DataFrame(columns, nan_to_null=True)}
