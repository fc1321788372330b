"""Two synthetic samples that differ, and each metric of drift by SciPy and NumPy."""

from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy import stats
from scipy.spatial.distance import jensenshannon

from harness import evaluate

NUMBERS, TEXTS = ["amount", "age", "gappy"], ["product"]
SLICES = ["region", {"column": "day", "every": "1w"}, ["region", "day"]]


def sample(rows, seed, shift=0.0):
    random = np.random.default_rng(seed)
    gappy = random.normal(shift, 1e3, rows).round(-2)
    return pl.DataFrame(
        {
            "amount": random.normal(shift, 3, rows),
            "age": random.poisson(6 + shift, rows),
            "gappy": np.where(random.random(rows) < 0.1 + shift / 9, np.nan, gappy),
            "product": pl.Series(["a", "b", "c", None, f"new {shift}"]).gather(
                random.choice(5, rows, p=[0.5, 0.3, 0.1, 0.07, 0.03])
            ),
            "region": random.choice(["north", "south", "west"], rows),
            "day": [date(2025, 3, 3) + timedelta(int(n)) for n in random.integers(21, size=rows)],
            "weight": random.integers(0, 4, rows),
        }
    )


def drift(current, reference, **keys):
    keys.setdefault("columns", [n for n in pl.DataFrame(reference).columns if n != "weight"])
    return evaluate(current, others={"then": reference}, task="drift", reference="then", **keys)


def psi(ours, theirs):
    ours, theirs = (np.where(each > 0, each / each.sum(), 1e-4) for each in (ours, theirs))
    return ((ours - theirs) * np.log(ours / theirs)).sum()


def expected(current, reference, bins=10):
    """Of two Series."""
    found = {"ks": None, "wasserstein": None}
    if current.dtype.is_numeric():
        now, then = (each.cast(pl.Float64).drop_nans().to_numpy() for each in (current, reference))
        edges = np.quantile(then, np.arange(1, bins) / bins).round(11)
        counts = [
            np.bincount(edges.searchsorted(each.round(11), "right"), minlength=bins)
            for each in (now, then)
        ]
        unseen = ((now < then.min()) | (now > then.max())).sum()
        found["ks"] = stats.ks_2samp(now, then, method="asymp").statistic
        found["wasserstein"] = stats.wasserstein_distance(now, then) / then.std()
    else:
        now, then = current.drop_nulls(), reference.drop_nulls()
        counts = [[(each == text).sum() for text in sorted({*now, *then})] for each in (now, then)]
        unseen = (~now.is_in(then.implode())).sum()
    missing = len(current) - len(now), len(reference) - len(then)
    counts = [np.append(*each) for each in zip(counts, missing, strict=True)]
    return found | {
        "psi": psi(*counts),
        "js_distance": jensenshannon(*counts, base=2),
        "missing_share": missing[0] / len(current),
        "unseen_share": unseen / len(current),
    }
