"""metricgate from Python: `run CONFIG FILE`, or `fill CONFIG FILE COUNT` for a long history."""

import sys
import time
from datetime import date, timedelta

import polars as pl

import metricgate

action, config, file, *count = sys.argv[1:]
frame = pl.read_parquet(file)
if action == "run":
    start = time.perf_counter()
    metricgate.run(config, {"scored": frame})
    print(f"from Python, the call itself took {time.perf_counter() - start:.2f} s")
for day in range(int(count[0]) if count else 0):
    sample = frame.sample(fraction=0.9, seed=day)
    metricgate.run(config, {"scored": sample}, as_of=date(2019, 1, 1) + timedelta(day))
