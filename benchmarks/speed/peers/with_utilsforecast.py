"""utilsforecast on Polars: each series' losses, and their means."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
from utilsforecast import losses

folder, models = Path(sys.argv[1]), ["a", "b", "c"]
forecasts, past = (pl.read_parquet(folder / f"{name}.parquet") for name in ("forecasts", "past"))
quantiles = {name: [f"{name}-lo-80", f"{name}-hi-80"] for name in models}
tables = {
    "mase": losses.mase(forecasts, models, 7, past),
    "rmsse": losses.rmsse(forecasts, models, 7, past),
    "wis": losses.mqloss(forecasts, quantiles, np.array([0.1, 0.9])),
    "coverage(level=0.8)": losses.coverage(forecasts, models, 80),
}
values = {
    f"{model}: {name}": table[model].mean() * (2 if name == "wis" else 1)
    for name, table in tables.items()
    for model in models
}
print(json.dumps(values))
