"""Formulas over two values, as rules have them: our interval against the plain jackknife's."""

from operator import sub, truediv

import numpy as np
import polars as pl
from benchmarks.coverage.populations import binary
from benchmarks.coverage.trials import CONFIDENCE, Study
from scipy import stats

from metricgate.intervals import spread

METRICS = ["recall", "f1", "roc_auc", "log_loss"]
_LARGE_SAMPLE = 2_000_000

# The share of a trial's rows in its part, the two operands, and how they are combined.
FORMULAS = {
    "a fifth of the rows - overall": (0.2, "part", "whole", sub),
    "nine tenths of the rows - overall": (0.9, "part", "whole", sub),
    "a fifth of the rows / the others": (0.2, "part", "rest", truediv),
    "abs(one half - the other)": (0.5, "part", "rest", lambda a, b: abs(a - b)),
    "model - nearly identical baseline": (0.5, "whole", "baseline", sub),
}


def formula_coverage(trials, rows, seed=0):
    """By formula and metric: the coverage of both methods, and the ratio of their median widths."""
    study = Study(binary(likeness=0.999), paired=True)
    large = study.run(study.draw([seed, 1], 1, _LARGE_SAMPLE), metrics=METRICS).metrics
    frame, found = study.draw([seed, rows], trials, rows), []
    for name, (share, left, right, combine) in FORMULAS.items():
        parted = frame.with_columns(part=pl.int_range(pl.len()) % rows < share * rows)
        values = study.values(parted, metrics=METRICS, slices=["trial", ["trial", "part"]])
        for metric in METRICS:
            new, old = large.filter(metric=metric)["value"]
            truth = combine(new, old if right == "baseline" else new)
            operands = [_operand(values.filter(metric=metric), each) for each in (left, right)]
            ours = spread(lambda pair, combine=combine: combine(*pair), operands, CONFIDENCE)
            low, high = _plain_jackknife(combine, operands)
            usual = np.nanmedian(high - low)
            found.append(
                {
                    "formula": name,
                    "metric": metric,
                    "size": rows,
                    "given": ours["low"].is_not_null().mean(),
                    "covered": ((ours["low"] <= truth) & (ours["high"] >= truth)).mean(),
                    "jackknife": np.mean((low <= truth) & (truth <= high)),
                    "width": (ours["high"] - ours["low"]).median() / usual if usual else None,
                }
            )
    return pl.DataFrame(found)


def _operand(values, which):
    pattern = {"part": "part=true$", "rest": "part=false$"}.get(which, r"^trial=\d+$")
    model = "old" if which == "baseline" else "new"
    return values.filter(pl.col("slice").str.contains(pattern), model=model)


def _plain_jackknife(combine, operands):
    """Evaluate the formula without each bucket, and take Student's t interval."""
    with np.errstate(all="ignore"):
        replicates = combine(*(each["replicates"].to_numpy() for each in operands))
        value = combine(*(each["value"].to_numpy() for each in operands))
    freedom = replicates.shape[1] - 1
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(freedom * replicates.var(axis=1))
    return value - reach, value + reach
