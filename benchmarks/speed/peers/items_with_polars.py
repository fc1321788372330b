"""Bare Polars: two models' means over items, with their standard errors and the paired one."""

import json

import polars as pl
from protocol import FILE

items = pl.scan_parquet(FILE).group_by("item").agg(pl.mean("old", "new"))
both = items.select("old", "new", difference=pl.col("new") - pl.col("old"))
found = both.select(pl.all().mean(), (pl.all().std() / pl.len().sqrt()).name.suffix(" error"))
print(json.dumps({"overall: mean_score": found.collect()["new"].item()}))
