"""Synthetic scores whose samples tend to flatter them: rare failures, long tails, lucky judges."""

from dataclasses import replace

import numpy as np
from benchmarks.coverage.promise import Case

SCORED = {"task": "scored", "score": "s"}
BY_ITEM = SCORED | {"item": ["trial", "item"]}
PAIRED = {"models": {"old": {"score": "old"}, "new": {"score": "s"}}, "baseline": "old"}
MEAN, GAIN = "mean_score >=", "mean_score - baseline.mean_score >="


def passes(rate, items):
    def draw(random, shape):
        return {"s": random.random(shape) < rate}

    return Case(f"{items} items, {rate} pass", items, draw, SCORED, (f"{MEAN} {rate}",))


def sampled(a, b, items, samples=5):
    """Each item has a chance of its own, from a beta distribution."""

    def draw(random, shape):
        chance = random.beta(a, b, (shape[0], items)).repeat(samples, axis=1)
        columns = {"s": random.random(shape) < chance, "old": random.random(shape) < chance**0.8}
        return columns | {"item": np.arange(items).repeat(samples)}

    rules = (MEAN, GAIN, "pass_at(k=3) >=", "pass_all(k=3) >=")
    rules += ("pass_at(k=3) - baseline.pass_at(k=3) >=",)
    return Case(f"{items} items of beta({a}, {b})", items * samples, draw, BY_ITEM | PAIRED, rules)


def flips(rate, lost, gained, items):
    def draw(random, shape):
        old, luck = random.random(shape) < rate, random.random(shape)
        return {"old": old, "s": np.where(old, luck >= lost, luck < gained)}

    rule = f"{GAIN} {(1 - rate) * gained - rate * lost}"
    return Case(f"{items} items, {lost} of {rate} lost", items, draw, SCORED | PAIRED, (rule,))


def latency(sigma, items, keys={}):  # noqa: B006
    def draw(random, shape):
        old, shift = random.lognormal(6, sigma, shape), random.lognormal(0, sigma / 3, shape)
        weights = {"w": random.lognormal(0, 0.5, shape)} if "weight" in keys else {}
        return {"old": old, "s": old * shift, **weights}

    rules = ("mean_score <=", "mean_score - baseline.mean_score <=")
    for call in ("score_quantile(q=0.5)", "score_quantile(q=0.95)"):
        rules += (f"{call} <=", f"{call} - baseline.{call} <=")
    name = f"{items} latencies, lognormal({sigma})" + ", weighted" * bool(keys)
    return Case(name, items, draw, SCORED | PAIRED | {"better": "lower"} | keys, rules)


def ratings(shares, items, keys):
    def draw(random, shape):
        return {"s": random.choice(np.arange(1.0, 6), shape, p=shares)}

    return Case(f"{items} ratings, {shares}", items, draw, SCORED | keys, (MEAN,))


def partial_credit(items):
    """Nearly full marks, but for a few outright failures."""

    def draw(random, shape):
        old = random.beta(30, 2, shape)
        return {"old": old, "s": old * (random.random(shape) > 0.04)}

    return Case(f"{items} F1 scores", items, draw, SCORED | PAIRED, (MEAN, GAIN))


def toxicity(items):
    """Near 0, but for a few answers near 1."""

    def draw(random, shape):
        old = random.beta(1, 100, shape)
        return {"old": old, "s": np.where(random.random(shape) < 0.03, 1 - old, old)}

    rules = ("mean_score <=", "mean_score - baseline.mean_score <=")
    return Case(f"{items} toxicities", items, draw, SCORED | PAIRED | {"better": "lower"}, rules)


def passages(items, each=5):
    """Questions on one passage share most of their luck."""

    def draw(random, shape):
        luck = random.normal(size=(shape[0], items)).repeat(each, axis=1)
        unit = np.arange(shape[0] * items).repeat(each).reshape(shape)
        return {"s": np.exp(luck + 0.3 * random.normal(size=shape)), "unit": unit}

    rules = ("mean_score <=", "score_quantile(q=0.5) <=", "score_quantile(q=0.8) <=")
    return Case(f"{items} passages", items * each, draw, SCORED | {"unit": "unit"}, rules)


def judged(rate, lenient, harsh, checked, items=400):
    """The judge passes `lenient` of what people fail, and fails `harsh` of what they pass."""

    def draw(random, shape):
        columns, is_checked = {}, np.arange(items) < checked
        old = random.random(shape) < rate
        for name, right in (("old", old), ("s", old & (random.random(shape) > 0.03))):
            luck = random.random(shape)
            columns[name] = np.where(right, luck >= harsh, luck < lenient)
            columns[f"{name}_human"] = np.where(is_checked, right, np.nan)
        return columns

    models = {n: {"score": c, "human": f"{c}_human"} for n, c in (("old", "old"), ("new", "s"))}
    rules = (
        f"corrected_mean >= {0.97 * rate}",
        f"corrected_mean - baseline.corrected_mean >= {-0.03 * rate}",
    )
    name = f"{checked} checked, {rate} right, judge wrong on {lenient} and {harsh}"
    return Case(name, items, draw, SCORED | PAIRED | {"models": models}, rules)


def judged_ratings(sigma, checked, items=400):
    def draw(random, shape):
        human = random.lognormal(0, sigma, shape)
        seen = np.where(np.arange(items) < checked, human, np.nan)
        return {"s": human**0.7 * random.lognormal(0, 0.2, shape), "h": seen}

    rule = f"corrected_mean <= {np.exp(sigma**2 / 2)}"
    return Case(
        f"{checked} checked, lognormal({sigma})", items, draw, SCORED | {"human": "h"}, (rule,)
    )


def judged_samples(case, samples=4):
    """Rows are checked at random, so most items are checked in part."""

    def draw(random, shape):
        order = random.permutation(shape[1])
        columns = {name: each[:, order] for name, each in case.draw(random, shape).items()}
        return columns | {"item": np.arange(shape[1]) // samples}

    return replace(case, name=f"{case.name}, by item", draw=draw, keys=case.keys | BY_ITEM)


SKEWED, TOP = (0.04, 0.01, 0.05, 0.3, 0.6), (0.05, 0, 0, 0.05, 0.9)
JUDGES = ((0.5, 0.1, 0.1), (0.5, 0.05, 0), (0.8, 0.3, 0.02), (0.95, 0.5, 0), (0.1, 0.03, 0.2))

FAMILIES = {
    "Scores of 0 or 1": [
        passes(rate, items) for items in (30, 50, 200) for rate in (0.02, 0.1, 0.5, 0.88, 0.97)
    ],
    "The same against a baseline": [
        flips(*each, items)
        for items in (30, 200)
        for each in ((0.5, 0.2, 0.2), (0.9, 0.03, 0), (0.8, 0.12, 0.05), (0.5, 0.04, 0.02))
    ],
    "Items with several samples, pass@k and pass^k": [
        sampled(a, b, items) for items in (30, 100) for a, b in ((1, 1), (3, 0.3), (0.2, 2))
    ],
    "Skewed latencies and their quantiles": [
        *(latency(sigma, items) for items in (30, 100, 400) for sigma in (0.5, 1, 1.5)),
        latency(1, 150, {"weight": "w"}),
        *map(passages, (30, 100)),
    ],
    "Ratings, partial credit and toxicity": [
        *(
            ratings(shares, items, keys)
            for items in (30, 100)
            for shares in (SKEWED, TOP)
            for keys in ({}, {"range": [1, 5]})
        ),
        *(case(items) for case in (partial_credit, toxicity) for items in (30, 100, 400)),
    ],
    "A judge corrected by 30 or 100 human scores": [
        *(judged(*each, checked) for checked in (30, 100) for each in JUDGES),
        *(judged_ratings(sigma, checked) for checked in (30, 100) for sigma in (0.3, 1)),
        judged_samples(judged(0.8, 0.3, 0.02, 40)),
    ],
}
