import polars as pl
import polars_ds as pds
from protocol import FILE, report

frame = pl.read_csv(FILE) if FILE.endswith(".csv") else pl.read_parquet(FILE)
truth = pl.col("y") == "fraud" if frame["y"].dtype == pl.String else pl.col("y")
frame = frame.with_columns(truth.cast(pl.UInt32), pl.col("p").cast(pl.Float64))

y, flagged = pl.col("y") == 1, pl.col("p") >= 0.5
metrics = {
    "ranks": pds.query_binary_metrics("y", "p"),
    "log_loss": pds.query_log_loss("y", "p"),
    "brier": pds.query_l2("y", "p"),
    "tp": (y & flagged).sum(),
    "fp": (~y & flagged).sum(),
    "fn": (y & ~flagged).sum(),
    "tn": (~y & ~flagged).sum(),
}


def measure(keys):
    found = frame.group_by(keys).agg(**metrics) if keys else frame.select(**metrics)
    ranks = pl.col("ranks").struct
    found = found.with_columns(ranks["roc_auc"], average_precision=ranks["avg_precision"])
    return found.drop("ranks").to_dicts()


report(measure)
