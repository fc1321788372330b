"""How often `explain` finds a planted cause, finds one where there is none, and names the mix."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import metricgate
from metricgate.explain import ask, explain
from metricgate.store import open_store

COUNTRIES = ["AT", "BE", "CH", "DE", "DK", "ES", "FR", "IT", "NL", "NO", "PL", "SE"]
COUNTRIES += ["CZ", "FI", "GB", "GR", "IE", "PT", "RO", "SK"]
# The app has a fifth of the rows, and three countries 15%: together 3%.
CAUSE = (pl.col("channel") == "app") & pl.col("country").is_in(["DE", "ES", "FR"])
CAUSE_NAME = {"channel=app", "country={DE, ES, FR}"}
KEYS = {"task": "binary", "truth": "y", "score": "p", "metrics": ["recall"]}


def orders(seed, rows, *, broken=None, skill_left=None, new_share=0.1):
    """Ten columns to search. New customers are harder on any night, and so are the young.

    Where `broken` holds, the model finds hardly any positive, or keeps so much of its skill.
    """
    rng = np.random.default_rng(seed)

    def one_of(values):
        return pl.Series(values).gather(rng.choice(len(values), rows))

    frame = pl.DataFrame(
        {
            "order_id": np.arange(rows),
            "channel": one_of(["app", "web", "shop", "phone", "mail"]),
            "country": one_of(COUNTRIES),
            "customer": pl.Series(["known", "new"]).gather(1 * (rng.random(rows) < new_share)),
            "device": one_of(["ios", "android", "desktop"]),
            "product": one_of([f"p{at}" for at in range(40)]),
            "age": rng.integers(18, 90, rows),
            "amount": rng.lognormal(3, 1, rows).round(2),
            "hour": rng.integers(0, 24, rows),
            "weekday": rng.integers(1, 8, rows),
            "coupon": rng.random(rows) < 0.3,
            "y": (rng.random(rows) < 0.2).astype(np.int8),
            "noise": rng.normal(size=rows),
        }
    )
    skill = 1.5 - 1.2 * (pl.col("customer") == "new") - 0.3 * (pl.col("age") < 30)
    if skill_left is not None:
        skill, broken = pl.when(broken).then(skill_left * skill).otherwise(skill), None
    logit = (2 * pl.col("y") - 1) * skill + pl.col("noise")
    if broken is not None:
        logit = pl.when(broken).then(pl.col("noise") - 2).otherwise(logit)
    return frame.with_columns(p=1 / (1 + (-logit).exp())).drop("noise")


def explained(first, *others):
    """What `explain` says of each later night, beside the first."""
    with TemporaryDirectory() as scratch:
        config = Path(scratch, "gate.yaml")
        keys = {"datasets": {"scored": "${as_of}.parquet"}, "evaluations": {"gate": KEYS}}
        config.write_text(json.dumps(keys))
        runs = []
        for day, rows in enumerate((first, *others), 1):
            rows.write_parquet(Path(scratch, f"2025-03-0{day}.parquet"), compression="uncompressed")
            runs.append(metricgate.run(config, as_of=f"2025-03-0{day}"))
        store = open_store(str(Path(scratch, "results")))
        return [explain(store, ask(store, run, against="1")) for run in runs[1:]]


def is_the_cause(name):
    return name.count("=") == len(CAUSE_NAME) and all(part in name for part in CAUSE_NAME)


def rates(trials, rows=100_000, seed=0):
    """Each trial compares one night with a broken one, a like one, another mix and a weak one."""
    nights = [{}, {"broken": CAUSE}, {}, {"new_share": 0.3}, {"broken": CAUSE, "skill_left": 0.2}]
    found = []
    for trial in range(trials):
        frames = (orders([seed, trial, at], rows, **each) for at, each in enumerate(nights))
        broken, same, shifted, weaker = explained(*frames)
        found.append(
            {
                "the cause comes first": any(map(is_the_cause, broken.segments["slice"][:1])),
                "a weaker cause comes first": any(map(is_the_cause, weaker.segments["slice"][:1])),
                "a shift of mix is called mix": shifted.cause == "mix",
                "a segment in a shift of mix": shifted.segments.height > 0,
                "a segment without a change": same.segments.height > 0,
                "anything without a change": same.segments.height > 0
                or same.cause not in ("none", "chance"),
            }
        )
    return pl.DataFrame(found).mean().unpivot(variable_name="case", value_name="rate")
