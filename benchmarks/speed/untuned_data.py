"""Synthetic jobs of shapes that no other case has: `untuned_data.py FOLDER SHAPE ROWS`."""

import json
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from data import named


def tags(random, rows):
    """Multilabel: a few of 300 tags in each row, as text."""

    def joined(first, second):
        sets = pl.DataFrame({"a": named("tag", first), "b": named("topic", second)})
        return sets.select(pl.concat_str("a", "b", separator=";")).to_series()

    truth = random.integers(0, 150, (2, rows))
    said = np.where(random.random(truth.shape) < 0.7, truth, random.permuted(truth, axis=1))
    keys = {"task": "multilabel", "truth": "y", "prediction": "p", "separator": ";"}
    return keys, {"data": {"y": joined(*truth), "p": joined(*said)}}


def recommendations(random, rows):
    """Ranking: five items for each of very many users, and their purchases."""
    user, place = np.divmod(np.arange(rows), 5)
    item = random.integers(0, 2_000, rows) * 5 + place
    bought = random.random(rows) < 0.1
    keys = {"task": "ranking", "query": "user", "item": "item", "rank": "rank"}
    shown = {"user": user, "item": item, "rank": place + 1}
    sold = {"user": user[bought], "item": item[bought]}
    return keys | {"judgments": "sold"}, {"data": shown, "sold": sold}


def deep_rankings(random, rows):
    """Ranking: 50 queries that each rank the whole collection, with tied scores."""
    item, query = np.divmod(np.arange(rows), 50)
    grade = random.choice(3, rows, p=[0.97, 0.02, 0.01])
    score = (grade + random.normal(size=rows)).round(2)
    keys = {"task": "ranking", "query": "query", "item": "item", "score": "score", "truth": "grade"}
    return keys, {"data": {"query": query, "item": item, "score": score, "grade": grade}}


def meters(random, rows):
    """Forecast: 20 long hourly series, sorted by time."""
    hour, meter = np.divmod(np.arange(rows), 20)
    load = 50 + 10 * np.sin(hour * np.pi / 12) + random.normal(size=rows)
    frame = pl.DataFrame({"meter": named("m", meter), "hour": hour, "load": load}).select(
        "meter", "load", at=datetime(1990, 1, 1) + pl.duration(hours="hour")
    )
    past, ahead = frame[:-960], frame[-960:].with_columns(p=pl.col("load") + 0.5)
    keys = {"task": "forecast", "series": "meter", "time": "at", "truth": "load", "season": 24}
    return keys | {"prediction": "p", "past": "past"}, {"data": ahead, "past": past}


def answers(random, rows):
    """Scored: right or wrong, 200 samples of each question, in 57 subjects."""
    question = random.integers(0, max(rows // 200, 1), rows)
    right = random.random(rows) < 0.3 + question % 7 / 10
    columns = {"question": named("q", question), "subject": named("s", question % 57)}
    keys = {"task": "scored", "item": "question", "score": "right", "slices": ["subject"]}
    keys["metrics"] = ["mean_score", "pass_at(k=10)"]
    return keys, {"data": columns | {"right": right}}


def categories(random, rows):
    """Drift: 100 columns of text, with a tenth as many rows as the others."""

    def side():
        return {f"x{n}": named("v", random.integers(0, 2 + n, rows // 10)) for n in range(100)}

    keys = {"task": "drift", "reference": "then", "columns": [f"x{n}" for n in range(100)]}
    return keys, {"data": side(), "then": side()}


if __name__ == "__main__":
    folder, shape, rows = Path(sys.argv[1]), globals()[sys.argv[2]], int(sys.argv[3])
    keys, frames = shape(np.random.default_rng(0), rows)
    folder.mkdir(exist_ok=True)
    for name, columns in frames.items():
        pl.DataFrame(columns).write_parquet(folder / f"{name}.parquet")
    datasets = {name: f"{name}.parquet" for name in frames}
    job = {
        "store": "store",
        "datasets": datasets,
        "evaluations": {"job": {"dataset": "data", **keys}},
    }
    (folder / "job.yaml").write_text(json.dumps(job))
