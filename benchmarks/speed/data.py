"""Seeded synthetic predictions. Run as a script, so that the timing process stays small."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

CHUNK_ROWS = 10_000_000


def named(prefix, codes):
    return pl.Series([f"{prefix}{code}" for code in range(codes.max() + 1)]).gather(codes)


def binary(random, rows, positives=0.2, scores="distinct", text=False, extras=False, shops=100_000):
    y = random.random(rows) < positives
    logit = random.normal(size=rows) * 1.2 + 1.44 * (y - 0.5) + np.log(positives / (1 - positives))
    p = 1 / (1 + np.exp(-logit))
    columns = {
        "y": pl.Series(["ok", "fraud"]).gather(y.astype(int)) if text else y.astype(int),
        "p": {
            "distinct": lambda: p,
            "float32": lambda: p.astype(np.float32),
            "tied": lambda: p.round(2).clip(0.01, 0.99),
            "equal": lambda: np.full(rows, 0.25),
        }[scores](),
    }
    if extras:
        columns["other"] = 1 / (1 + np.exp(-logit - random.normal(size=rows) * 0.3))
        columns["w"] = random.lognormal(size=rows)
        columns["shop"] = random.integers(0, shops, rows)
        columns["id"] = random.permutation(rows)
    return columns


def regression(random, rows):
    p = random.gamma(4, 25, rows)
    return {"y": p + random.normal(size=rows) * 20, "p": p}


def labels(random, rows, truths, predictions):
    y = random.integers(0, truths, rows)
    return {
        "y": y,
        "p": np.where(random.random(rows) < 0.7, y, random.integers(0, predictions, rows)),
    }


def multiclass(random, rows, classes=10):
    y = random.integers(0, classes, rows)
    scores = np.exp(random.normal(size=(classes, rows)) + 2 * (y == np.arange(classes)[:, None]))
    scores /= scores.sum(axis=0)
    return {"y": y, **{f"p_{label}": column for label, column in enumerate(scores)}}


def multilabel(random, rows, classes=50, scored=True):
    shares = 0.3 / np.arange(1, classes + 1) ** 0.7
    y = random.random((classes, rows)) < shares[:, None]
    logit = 2 * random.normal(size=y.shape) + 4 * (y - 0.5) + np.log(shares / (1 - shares))[:, None]
    p = 1 / (1 + np.exp(-logit)) if scored else (logit > 0).astype(np.int8)
    columns = {"y": y.astype(np.int8), "p": p}
    return {f"{side}_{at}": each for side, all_ in columns.items() for at, each in enumerate(all_)}


def score_lists(path, rows, models, classes=200, truth=True, shuffled=False):
    """`models` gives each list column its model's seed. All files have the same ids and truth."""
    ids = np.random.default_rng(0).permutation(rows) + 10**9
    y = np.random.default_rng(0).integers(0, classes, rows)
    frame = pl.DataFrame({"id": ids, **({"y": y} if truth else {})})
    for name, seed in models.items():
        scores = np.random.default_rng(seed).standard_normal((rows, classes), np.float32)
        scores[np.arange(rows), y] += 3
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=1, keepdims=True)
        frame = frame.with_columns(pl.Series(name, scores).arr.to_list())
    if shuffled:
        frame = frame.sample(fraction=1, shuffle=True, seed=sum(models.values()))
    frame.write_parquet(path)


def scored(random, rows, samples=10, shuffled=False):
    item = (random.permutation(rows) if shuffled else np.arange(rows)) // samples
    ease = random.beta(2, 1, item.max() + 1)[item]
    models = {"old": 0.9 * ease, "new": ease}
    item = named("question", item) if shuffled else item
    return {"item": item, **{n: 1.0 * (random.random(rows) < p) for n, p in models.items()}}


def features(random, rows, shift):
    """Normal and skewed columns in turn, which have moved more and more."""
    draws = random.spawn(2)[bool(shift)].normal(size=(20, rows)) + shift * np.arange(20)[:, None]
    return {f"x{at}": np.exp(each) if at % 2 else each for at, each in enumerate(draws)}


def wide(random, rows, count):
    """Binary predictions with so many further columns: texts and numbers in turn."""
    texts = {f"x{at}": named("v", random.integers(0, 20, rows)) for at in range(0, count, 2)}
    numbers = {f"x{at}": random.lognormal(size=rows).round(2) for at in range(1, count, 2)}
    columns = binary(random, rows) | texts | numbers
    is_broken = (texts["x0"] == "v0").to_numpy() & (numbers["x1"] > 0.8)
    return columns | {"worse": np.where(is_broken, columns["p"] / 10, columns["p"])}


def write(path, kind, rows, skewed=False, columns=None, text_ids=False, **options):
    """One file or, above CHUNK_ROWS, a folder of them."""
    if kind == "score_lists":
        score_lists(path, rows, **options)
        return
    kinds = (binary, regression, labels, multiclass, multilabel, scored, features, wide)
    make = {each.__name__: each for each in kinds}
    for chunk, start in enumerate(range(0, rows, CHUNK_ROWS)):
        random, size = np.random.default_rng(chunk), min(CHUNK_ROWS, rows - start)
        shares = 1 / np.arange(1, 21) ** (1.5 * skewed)
        frame = pl.DataFrame(make[kind](random, size, **options)).with_columns(
            region=named("region", random.choice(20, size, p=shares / shares.sum())),
            device=named("device", random.integers(0, 5, size)),
        )
        if text_ids:
            frame = frame.with_columns(id=pl.format("customer-{}", "id"))
        if columns:  # one side of a join, in an order of its own
            frame = frame.select(columns).sample(fraction=1, shuffle=True, seed=len(columns))
        if rows > CHUNK_ROWS:
            path.mkdir(exist_ok=True)
        target = path / f"{chunk:03}.parquet" if rows > CHUNK_ROWS else path
        (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(target)


if __name__ == "__main__":
    final = Path(sys.argv[1])
    unfinished = final.with_stem("unfinished")
    write(unfinished, **json.loads(sys.argv[2]))
    unfinished.rename(final)
