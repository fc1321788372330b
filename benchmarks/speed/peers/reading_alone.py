"""Imports what a run cannot do without, and reads the used columns of a file or a folder."""

import sys
from pathlib import Path

import deltalake  # noqa: F401
import polars as pl

path, shape = Path(sys.argv[1]), sys.argv[2]
scan = {".parquet": pl.scan_parquet, ".jsonl": pl.scan_ndjson}.get(path.suffix, pl.scan_csv)
options = {"separator": ";", "decimal_comma": True} if shape == "european" else {}
scan(path / "*" if path.is_dir() else path, **options).select("y", "p", "region").collect()
