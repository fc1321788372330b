"""Synthetic samples of two models, and synthetic sample logs."""

import json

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


def write_log(folder, subtask, scores, day=1, name=None):
    """As lm-evaluation-harness lays one out. `scores` has a list for each filter."""
    lines = [
        {
            "doc_id": at,
            "doc": {"question": f"{subtask} {at}"},
            "target": "4",
            "arguments": {"gen_args_0": {"arg_0": "Q:", "arg_1": {"until": ["\n"]}}},
            "resps": [["4"]],
            "filtered_resps": ["4"],
            **({"filter": each} if each else {}),
            "doc_hash": f"{subtask}{at}",
            "exact_match": float(score),
            "word_perplexity": [-12.5, 7],
        }
        for each, of_filter in scores.items()
        for at, score in enumerate(of_filter)
    ]
    folder.mkdir(exist_ok=True)
    name = name or f"samples_{subtask}_2026-03-0{day}T10-00-00.123456.jsonl"
    with (folder / name).open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
