"""How often rules and the segment search speak up: with nothing to find, and with something."""

from collections import Counter

import numpy as np
import polars as pl
from benchmarks.coverage.populations import Population
from benchmarks.coverage.trials import CONFIDENCE, Study

ERROR_RATE = 0.1
REGIONS = 20
SEARCH = {"columns": ["region", "device", "age", "income"], "metric": "error_rate"}

# Every region has the same true recall, so each of these is exactly at its limit.
RULES = (
    {"expect": "recall >= {recall}", "for_each": "region"},
    {"expect": "recall >= overall.recall", "for_each": "region"},
    {"expect": "f1 >= overall.f1", "for_each": "region"},
    {"expect": "min(recall) / max(recall) >= 1", "across": "region"},
)

# Each holds 2% of the rows. The last two have edges that no bin shares.
PLANTED = {
    "two values": (pl.col("region") == 2) & (pl.col("device") == "0"),
    "one value and a range": (pl.col("device") == "1") & (pl.col("age") >= 73),
    "a range": pl.col("income").is_between(np.exp(10.3), np.exp(10.353)),
    "two ranges": pl.col("age").is_between(33, 41) & (pl.col("income") > np.exp(11.08)),
}

_STUDY = Study(Population("binary", None, {"new": {"prediction": "prediction"}}))


def customers(seed, rows, weak=None, error_rate=ERROR_RATE):
    """Synthetic rows with one error rate throughout, but three times that where `weak` holds."""
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "region": random.integers(10, size=rows),
            "device": pl.Series(random.integers(5, size=rows)).cast(pl.String),
            "age": random.integers(10, 80, rows),
            "income": random.lognormal(10, 1, rows),
            "truth": random.random(rows) < 0.3,
            "luck": random.random(rows),
        }
    )
    rate = error_rate if weak is None else error_rate * (1 + 2 * weak.cast(pl.Int8))
    return frame.with_columns(prediction=pl.col("truth") ^ (pl.col("luck") < rate))


def false_violations(runs, rows_per_region, error_rate, seed=0):
    """By rule: the share of runs with a violation, judged by values and judged by intervals."""
    plain = [rule | {"expect": rule["expect"].format(recall=1 - error_rate)} for rule in RULES]
    rules = [rule | {"name": f"values: {rule['expect']}"} for rule in plain]
    rules += [rule | {"confidence": CONFIDENCE} for rule in plain]
    fired = Counter()
    for run in range(runs):
        frame = customers([seed, run], REGIONS * rows_per_region, error_rate=error_rate)
        frame = frame.with_columns(region=pl.int_range(pl.len()) % REGIONS)
        checks = _STUDY.run(frame, metrics=["recall"], rules=rules).checks
        fired.update(set(checks.filter(outcome="violated")["rule"]))
    return pl.DataFrame(
        {"rule": text, "by values": fired[f"values: {text}"] / runs, "rate": fired[text] / runs}
        for text in (rule["expect"] for rule in plain)
    ).with_columns(rows=rows_per_region, error_rate=error_rate)


def false_segments(runs, rows, seed=0):
    """The share of uniform data sets in which the search reports anything."""
    return np.mean([bool(_segments(customers([seed, run], rows))) for run in range(runs)])


def planted_segments(runs, weak, error_rate=ERROR_RATE, rows=100_000, seed=0):
    """How often the search reports the planted segment, and how often more than one segment.

    It counts as found where a reported segment holds most of its rows and is at least a third made
    of them.
    """
    found, several = [], []
    for run in range(runs):
        frame = customers([seed, run], rows, weak, error_rate)
        planted = frame.select(weak).to_series()
        reported = [frame.select(each).to_series() for each in _segments(frame)]
        found.append(
            any(
                (each & planted).sum() > max(planted.sum() / 2, each.sum() / 3) for each in reported
            )
        )
        several.append(len(reported) > 1)
    return {"share of rows": planted.mean(), "rate": np.mean(found), "several": np.mean(several)}


def _segments(frame):
    """Each reported segment as a condition on rows, read back from what is stored."""
    metrics = _STUDY.run(frame, metrics=["error_rate"], weak_segments=SEARCH).metrics
    stored = metrics.filter(pl.col("slice") != "overall").select("slice_keys", "slice_values")
    return [pl.all_horizontal(map(_condition, keys, values)) for keys, values in stored.rows()]


def _condition(column, value):
    if value.startswith("{"):
        return pl.col(column).cast(pl.String).is_in(value[1:-1].split(", "))
    if not value.startswith("["):
        return pl.col(column).cast(pl.String) == value
    return pl.col(column).is_between(*map(float, value[1:-1].split(",")), closed="left")
