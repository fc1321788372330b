"""Drift's intervals, with each slice of both sides as one trial."""

from functools import cache

import numpy as np
import polars as pl

from metricgate import run

LIMITS = {"psi": 0.1, "js_distance": 0.1, "ks": 0.1, "wasserstein": 0.1, "unseen_share": 0.01}
SIZES = ((100, 100), (100, 2_000), (500, 100), (500, 500), (3_000, 3_000))  # current, reference
COLUMNS = 50
_ROWS_PER_RUN = 500_000


def _codes(random, rows, shares):
    return pl.Series(random.choice(len(shares), rows, p=shares / shares.sum())).cast(pl.String)


def columns(random, rows, moved):
    """Synthetic columns of ten kinds, each of which drifts as `moved` rises from 0."""
    normal = random.normal(size=(5, rows))
    return {
        "normal": normal[0] + 0.3 * moved,
        "wider": normal[1] * (1 + 0.3 * moved),
        "lognormal": np.exp(normal[2] + 0.25 * moved),
        "counts": random.poisson(2 + 0.45 * moved, rows),
        "mostly 0": np.exp(normal[3] / 2) * (random.random(rows) < 0.15 + 0.12 * moved),
        "gaps": np.where(random.random(rows) < 0.02 + 0.06 * moved, np.nan, normal[4]),
        "flag": random.random(rows) < 0.05 + 0.09 * moved,
        "3 texts": _codes(random, rows, np.array([5, 3, 2 + 2 * moved])),
        "a new text": _codes(random, rows, np.array([60, 40, 2 * moved])),
        "100 texts": _codes(random, rows, np.arange(1.0, 101) ** (0.2 * moved - 1)),
    }


def _values(sizes, trials, moved, confidence, seed, is_weighted=False):
    random, per_run = np.random.default_rng([seed, *sizes]), _ROWS_PER_RUN // max(sizes)
    found = []
    for start in range(0, trials, per_run):
        count, data = min(per_run, trials - start), {}
        for name, rows, shift in zip(("now", "then"), sizes, (moved, 0), strict=True):
            drawn = columns(random, count * rows, shift)
            weight = random.lognormal(0, 0.7, count * rows)
            data[name] = pl.DataFrame(drawn).with_columns(
                trial=np.arange(start, start + count).repeat(rows), weight=weight
            )
        keys = {"task": "drift", "dataset": "now", "reference": "then", "columns": list(drawn)}
        keys |= {"slices": ["trial"], "confidence": confidence, "metrics": list(LIMITS)}
        keys |= {"weight": "weight"} if is_weighted else {}
        config = {"name": "study", "evaluations": {"study": keys}}
        found.append(run(config, data=data, store=False).metrics.drop_nulls("value"))
    return pl.concat(found).with_columns(
        name=pl.col("metric").str.extract(r"^(\w+)"),
        column=pl.col("metric").str.extract("'(.*)'"),
        trial=pl.col("slice_values").list.first().cast(pl.Int64),
    )


def false_alarms(runs, sizes, seed=0):
    """With no drift: the share of runs of 50 columns in which a rule at 95% is violated.

    Five trials of ten columns make a run. Such a rule widens each interval for 50 comparisons.
    """
    values = _values(sizes, 5 * runs, 0, 1 - 0.05 / COLUMNS, seed).drop_nulls("trial")
    limit = pl.col("name").replace_strict(LIMITS)
    by_run = values.group_by("name", pl.col("trial") // 5, maintain_order=True).agg(
        (pl.col("value") > limit).any().alias("by values"),
        rate=(pl.col("low").fill_null(pl.col("value")) > limit).any(),
    )
    rates = by_run.group_by("name", maintain_order=True).agg(pl.mean("by values", "rate"))
    return rates.select(pl.lit(str(sizes)).alias("rows"), pl.all())


@cache
def _truths(moved, seed):
    rows = _values((_ROWS_PER_RUN, _ROWS_PER_RUN), 1, moved, 0.95, seed).filter(slice="overall")
    # What lies outside a reference's range depends on its size, and has no true value.
    rows = rows.filter((pl.col("name") != "unseen_share") | (pl.col("column") == "a new text"))
    return rows.select("metric", truth="value").filter(pl.col("truth") > 0.005)


def at_the_limit(trials, sizes, moved, seed=0, is_weighted=False):
    """How often a rule whose limit is the true value passes, and how often it is violated."""
    values = _values(sizes, trials, moved, 0.95, seed, is_weighted).drop_nulls("trial")
    rates = (
        values.join(_truths(moved, seed + 1), on="metric", maintain_order="left")
        .group_by("name", "column", maintain_order=True)
        .agg(
            passes=(pl.col("high") <= pl.col("truth")).fill_null(False).mean(),
            violations=(pl.col("low") > pl.col("truth")).fill_null(False).mean(),
        )
    )
    return rates.with_columns(rows=pl.lit(str(sizes)), moved=moved, weighted=is_weighted)
