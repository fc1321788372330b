"""Synthetic rankings with ties, unjudged items and queries that only one side has."""

import numpy as np
import polars as pl

COLUMNS = {"task": "ranking", "query": "query", "item": "item"}
JUDGED = COLUMNS | {"judgments": "qrels", "truth": "grade"}
KEYS = JUDGED | {"models": {"a": {"score": "a"}, "b": {"score": "b"}}, "baseline": "a"}
VALUES = {"k": [3], "relevant_from": [2]}


def frames(queries=80, items=30, seed=0):
    rng = np.random.default_rng(seed)
    query, item = np.divmod(np.arange(queries * items), items)
    grade = rng.choice([-1, 0, 1, 2, 3], len(query), p=[0.05, 0.7, 0.13, 0.07, 0.05])
    grade[query == 5] = 0
    pairs = pl.DataFrame(
        {
            "query": query,
            "item": item,
            "grade": grade,
            "a": (grade / 2 + rng.normal(size=len(query))).round(1),
            "b": grade + rng.normal(size=len(query)),
            "region": np.where(query % 3, "north", "south"),
        }
    )
    run = pairs.filter(rng.random(len(query)) < rng.uniform(0.1, 1, queries)[query], query % 11 > 0)
    qrels = pairs.filter(rng.random(len(query)) < 0.6, query % 13 != 1)
    return {"data": run.drop("grade"), "qrels": qrels.drop("a", "b")}
