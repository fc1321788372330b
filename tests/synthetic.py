"""Seeded synthetic predictions for each task, with ties, weights and slices."""

import numpy as np
import polars as pl

CLASSES = ["ant", "bee", "cat", "dog"]

# Each task's evaluation keys for these frames.
KEYS = {
    "binary": {"task": "binary", "truth": "y", "score": "p"},
    "multiclass": {"task": "multiclass", "truth": "y", "scores": "p_{class}", "classes": CLASSES},
    "regression": {"task": "regression", "truth": "y", "prediction": "p"},
    "clustering": {"task": "clustering", "truth": "y", "prediction": "p"},
}


def predictions(task, rows=400, seed=0, ties=True):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            **_MAKERS[task](random, rows, ties),
            "region": random.choice(["north", "south", "east"], rows, p=[0.6, 0.3, 0.1]),
            "device": random.integers(0, 2, rows),
            "weight": random.lognormal(size=rows),
            "repeats": random.integers(0, 4, rows),
            "customer": random.integers(0, rows // 2 + 1, rows),
        }
    )


def _binary(random, rows, ties):
    p, other = random.beta(2, 3, (2, rows))
    other = (p + other) / 2
    y = (random.random(rows) < p).astype(int)
    return {"y": y, "p": p.round(2) if ties else p, "other": other.round(1) if ties else other}


def _multiclass(random, rows, ties):
    p = random.dirichlet([2, 1, 1, 0.7], rows)
    if ties:
        p = (random.multinomial(28, p) + 1) / 32
    y = random.multinomial(1, p).argmax(axis=1)
    return {"y": np.take(CLASSES, y), **{f"p_{c}": p[:, at] for at, c in enumerate(CLASSES)}}


def _regression(random, rows, ties):
    p = random.gamma(4, 2, rows) + 0.5
    y = p * random.lognormal(0, 0.3, rows)
    return {"y": y.round(1), "p": p.round(1)} if ties else {"y": y, "p": p}


def _clustering(random, rows, ties):
    y = random.integers(0, 5, rows)
    return {"y": y, "p": np.where(random.random(rows) < 0.6, y * 3, random.integers(0, 9, rows))}


_MAKERS = {
    "binary": _binary,
    "multiclass": _multiclass,
    "regression": _regression,
    "clustering": _clustering,
}
