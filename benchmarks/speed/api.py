"""metricgate from Python: `run CONFIG FILE`, or `fill CONFIG FILE COUNT` for a long history."""

import sys
from datetime import date, timedelta

import polars as pl

import metricgate

action, config, file, *count = sys.argv[1:]
frame = pl.read_parquet(file)
if action == "run":
    metricgate.run(config, {"scored": frame})
for day in range(int(count[0]) if count else 0):
    sample = frame.sample(fraction=0.9, seed=day)
    metricgate.run(config, {"scored": sample}, as_of=date(2019, 1, 1) + timedelta(day))
