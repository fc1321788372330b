"""Synthetic backtests of daily series with gaps, for the tests of the forecast task."""

from datetime import date

import numpy as np
import polars as pl

KEYS = {
    "task": "forecast",
    "series": "sku",
    "time": "day",
    "cutoff": "origin",
    "truth": "sold",
    "past": "past",
    "season": 7,
    "models": {
        name: {"prediction": name, "quantiles": {0.1: f"{name}_lo", 0.9: f"{name}_hi"}}
        for name in ("a", "b")
    },
    "baseline": "a",
}
VALUES = {"level": [0.8], "quantile": [0.9], "power": [0, 1.5], "features": [2]}
START = date(2024, 1, 1)


def frames(series=40, gaps=0.1, seed=0):
    """The past holds the forecast period too."""
    rng = np.random.default_rng(seed)
    sku, step = np.divmod(np.arange(series * 60), 60)
    size = rng.lognormal(3, 1, series)[sku]
    usual = size * (2 + np.sin(step * 2 * np.pi / 7) / 2)
    everything = pl.DataFrame(
        {"sku": sku, "step": step, "sold": usual + size * rng.normal(0, 0.15, len(sku))}
    ).with_columns(
        sku="s" + pl.col("sku").cast(pl.String),
        day=START + pl.duration(days="step"),
        region=np.where(sku % 3, "north", "south"),
        w=rng.uniform(0.5, 2, len(sku)),
        a=usual + size * rng.normal(0, 0.1, len(sku)),
        b=usual + size * rng.normal(0, 0.05, len(sku)),
        width=size / 5,
    )
    data = pl.concat(
        everything.filter(pl.col("step").is_between(origin + 1, origin + 10)).with_columns(
            origin=START + pl.duration(days=origin)
        )
        for origin in (42, 49)
    ).with_columns(
        (pl.col(name) + way * pl.col("width")).alias(f"{name}_{end}")
        for name in ("a", "b")
        for end, way in (("lo", -1), ("hi", 1))
    )
    return {
        name: rows.filter(rng.random(rows.height) >= gaps).drop("step", "width")
        for name, rows in {"data": data, "past": everything.drop("a", "b", "w")}.items()
    }
