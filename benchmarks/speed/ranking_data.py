"""Seeded synthetic runs and judgments: `ranking_data.py FOLDER QUERIES ORDER`."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

ITEMS, JUDGED, CHUNK_ROWS = 100, 10, 10_000_000


def pairs(query, slot):
    """A query's slots hold different items, out of five million."""
    item = (query * 7_919 + slot * 40_009) % 5_000_000
    numbers = pl.DataFrame({"query": query, "item": item})
    return numbers.select(query=pl.format("q{}", "query"), item=pl.format("doc{}", "item"))


def write(folder, queries, is_shuffled):
    random, files = np.random.default_rng(0), -(-queries * ITEMS // CHUNK_ROWS)
    (folder / "run").mkdir(parents=True, exist_ok=True)
    # The first slots are judged, and as many that the run lacks.
    query, slot = np.divmod(np.arange(queries * JUDGED), JUDGED)
    grades = random.integers(0, 4, len(query))
    judged = pairs(query, np.where(slot % 2, slot + ITEMS, slot)).with_columns(grade=grades)
    judged.write_parquet(folder / "judgments.parquet")
    for file in range(files):  # each has some of every query's rows
        rows = np.arange(file, queries * ITEMS, files)
        query, slot = np.divmod(random.permutation(rows) if is_shuffled else rows, ITEMS)
        is_judged = (slot < JUDGED) & (slot % 2 == 0)
        score = random.normal(size=len(rows)) + is_judged * grades[query * JUDGED + slot % JUDGED]
        run = pairs(query, slot).with_columns(score=score.astype(np.float32).astype(np.float64))
        run.write_parquet(folder / "run" / f"{file:03}.parquet")


if __name__ == "__main__":
    final = Path(sys.argv[1])
    unfinished = final.with_suffix(".unfinished")
    write(unfinished, int(sys.argv[2]), sys.argv[3] == "shuffled")
    unfinished.rename(final)
