import polars as pl
import rapidstats
from protocol import FILE, TASK, report
from rapidstats import metrics as rs


def binary(y, p):
    counts = rs.confusion_matrix(y, p >= 0.5)
    return {
        **{name: getattr(counts, name) for name in ("tp", "fp", "fn", "tn")},
        "roc_auc": rs.roc_auc(y, p),
        "average_precision": rs.average_precision(y, p),
        "brier": rs.brier_loss(y, p),
    }


def bootstrap(y, p):
    """The widths of percentile intervals."""
    resampling = rapidstats.Bootstrap(iterations=1000, seed=0)
    # With 1,000, its average precision takes 20 GB and had not finished after ten minutes.
    fewer = rapidstats.Bootstrap(iterations=100, seed=0)
    counts = resampling.confusion_matrix(y, p >= 0.5)
    intervals = {
        "roc_auc": resampling.roc_auc(y, p),
        "average_precision": fewer.average_precision(y, p),
        "precision": counts.precision,
        "recall": counts.tpr,
    }
    return {name: high - low for name, (low, _, high) in intervals.items()}


def measure(keys):
    for values, rows in frame.group_by(keys) if keys else [((), frame)]:
        yield dict(zip(keys, values, strict=True)) | globals()[TASK](rows["y"] == 1, rows["p"])


frame = pl.read_parquet(FILE)
report(measure)
