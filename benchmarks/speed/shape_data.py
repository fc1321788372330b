"""Synthetic binary predictions, saved in the ways that are hard on a reader."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from data import binary, named


def predictions(rows, further_columns=0):
    random = np.random.default_rng(0)
    columns = binary(random, rows) | {"region": named("region", random.integers(0, 20, rows))}
    columns |= {f"x{at}": random.normal(size=rows).round(4) for at in range(further_columns)}
    return pl.DataFrame({"id": np.arange(rows), **columns})


def save(frame, path):
    match path.suffix:
        case ".csv":
            frame.write_csv(path)
        case ".jsonl":
            frame.write_ndjson(path)
        case ".parquet":
            frame.write_parquet(path)


def write(path, shape, rows):
    frame = predictions(rows, further_columns=1996 * (shape == "wide"))
    match shape:
        case "files":
            path.mkdir(exist_ok=True)
            for number, part in enumerate(frame.iter_slices(rows // 4000)):
                save(part, path / f"{number:04}{path.suffix}")
        case "european":
            frame.write_csv(path, separator=";", decimal_comma=True)
        case "notes":
            note = pl.format('Called on day {}, and said:\n"{} is fine"', "id", "region")
            save(frame.with_columns(note=note), path)
        case _:
            save(frame, path)


if __name__ == "__main__":
    final = Path(sys.argv[1])
    unfinished = final.with_stem("unfinished")
    write(unfinished, sys.argv[2], int(sys.argv[3]))
    unfinished.rename(final)
