"""Seeded synthetic daily series and three models' forecasts, as Nixtla's libraries write them."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

PAST, HORIZON, MODELS = 200, 28, {"a": 0.3, "b": 0.2, "c": 0.1}


def write(folder, series):
    random = np.random.default_rng(0)
    size, ids = random.lognormal(3, 1, (series, 1)), pl.Series([f"item_{n}" for n in range(series)])

    def rows(days):
        usual = size * (2 + np.sin(days * 2 * np.pi / 7) / 2)
        columns = {
            "unique_id": ids.gather(np.arange(series).repeat(len(days))),
            "ds": np.tile(np.datetime64("2024-01-01") + days, series),
            "y": (usual + 0.3 * size * random.normal(size=usual.shape)).ravel(),
        }
        return columns, usual

    pl.DataFrame(rows(np.arange(PAST))[0]).write_parquet(folder / "past.parquet")
    columns, usual = rows(PAST + np.arange(HORIZON))
    for name, error in MODELS.items():
        point = usual + error * size * random.normal(size=usual.shape)
        ends = {"": point, "-lo-80": point - 0.45 * size, "-hi-80": point + 0.45 * size}
        columns |= {name + end: values.ravel() for end, values in ends.items()}
    pl.DataFrame(columns).write_parquet(folder / "forecasts.parquet")


if __name__ == "__main__":
    final = Path(sys.argv[1])
    unfinished = final.with_name("unfinished-forecasts")
    unfinished.mkdir(exist_ok=True)
    write(unfinished, int(sys.argv[2]))
    unfinished.rename(final)
