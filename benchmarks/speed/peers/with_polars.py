"""Bare Polars: the regression metrics as aggregations, or only reading a CSV file."""

import polars as pl
from protocol import FILE, TASK, report

if TASK == "read":
    pl.read_csv(FILE)
else:
    frame, error = pl.read_parquet(FILE), pl.col("p") - pl.col("y")
    metrics = {
        "mae": error.abs().mean(),
        "rmse": (error**2).mean().sqrt(),
        "r2": 1 - (error**2).mean() / pl.col("y").var(ddof=0),
        "bias": error.mean(),
    }
    lazy = frame.lazy()
    report(
        lambda keys: (
            (lazy.group_by(keys).agg(**metrics) if keys else lazy.select(**metrics))
            .collect()
            .to_dicts()
        )
    )
