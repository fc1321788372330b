"""Synthetic populations: for each task, a way to draw rows and the keys that evaluate them.

Each has two models, `new` and the baseline `old`, whose errors are related. All of a row's
randomness comes through `Draws`, so that the rows of one unit resemble each other in every way.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import polars as pl

# A unit has 4 rows on average, and every 20 rows start a new one.
UNIT_SIZES = (1, 2, 3, 4, 10)
SHARED_BY_UNIT = 0.5
CLASSES = ("a", "b", "c")


class Draws:
    def __init__(self, seed, rows, *, repeated=False):
        self.random, self.rows, self.units = np.random.default_rng(seed), rows, None
        if repeated:
            sizes = np.tile(UNIT_SIZES, rows // sum(UNIT_SIZES))
            self.units = np.arange(len(sizes)).repeat(sizes)

    def normal(self):
        own = self.random.standard_normal(self.rows)
        if self.units is None:
            return own
        shared = self.random.standard_normal(self.units[-1] + 1)[self.units]
        return np.sqrt(SHARED_BY_UNIT) * shared + np.sqrt(1 - SHARED_BY_UNIT) * own

    def choice(self, shares):
        edges = [NormalDist().inv_cdf(share) for share in np.cumsum(shares)[:-1]]
        return np.searchsorted(edges, self.normal())

    def chance(self, share):
        return self.normal() < NormalDist().inv_cdf(share)


@dataclass(frozen=True)
class Population:
    task: str
    draw: Callable[[Draws], dict]
    models: dict
    keys: dict = field(default_factory=dict)
    variants: tuple[str, ...] = ()  # calls to try besides each metric's plainest
    without: tuple[str, ...] = ()  # metrics that are constant here


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def binary(prevalence=0.35, separation=1.3, shift=0.8, likeness=0.7):
    """`new` has an AUC of 0.82 by default. Its probabilities are calibrated at `shift` 0."""

    def draw(draws):
        truth, noise = draws.chance(prevalence), draws.normal()
        other = likeness * noise + np.sqrt(1 - likeness**2) * draws.normal()
        offset = np.log(prevalence / (1 - prevalence)) - separation**2 / 2 + shift
        weaker = separation * (1 - (1 - likeness) / 2)
        return {
            "truth": truth,
            "new": _sigmoid(separation * (separation * truth + noise) + offset),
            "old": _sigmoid(separation * (weaker * truth + other) + offset),
        }

    return Population(
        "binary",
        draw,
        {"new": {"score": "new"}, "old": {"score": "old"}},
        {"threshold": 0.5, "custom_metrics": {"cost": _cost("(5 * fn + fp) / total_weight")}},
        (
            "roc_auc(max_fpr=0.3)",
            "recall(threshold=0.4)",
            "precision(recall=0.7)",
            "specificity(recall=0.7)",
            "recall(fpr=0.2)",
            "recall(precision=0.6)",
            "cost(threshold=0.4)",
            "f1(by='weight', top=0.25)",
            "precision(by='weight', top=0.25)",
            "precision(by='rows', top=0.25)",
            "recall(by='rows', top=0.25)",
            "lift(by='rows', top=0.25)",
        ),
    )


def multiclass():
    def draw(draws):
        truth = draws.choice([0.45, 0.3, 0.25])
        columns = {"truth": pl.Series(CLASSES, dtype=pl.Enum(CLASSES)).gather(truth)}
        noise = np.array([draws.normal() for _ in CLASSES])
        other = 0.7 * noise + 0.7 * np.array([draws.normal() for _ in CLASSES])
        is_true = truth == np.arange(len(CLASSES))[:, None]
        for model, logits in (("new", 1.1 * is_true + noise), ("old", 0.9 * is_true + other)):
            odds = np.exp(2 * logits)
            names = (f"{model}_{label}" for label in CLASSES)
            columns |= zip(names, odds / odds.sum(axis=0), strict=True)
        return columns

    return Population(
        "multiclass",
        draw,
        {"new": {"scores": "new_{class}"}, "old": {"scores": "old_{class}"}},
        {"classes": list(CLASSES), "custom_metrics": {"cost": _cost("fn(label='b') / rows")}},
        (
            "recall(label='b')",
            "f1(label='b')",
            "roc_auc(label='b')",
            "f1(average='micro')",
            "f1(average='weighted')",
            "roc_auc(average='weighted')",
            "roc_auc(average='ovo')",
            "kappa(weights='quadratic')",
        ),
    )


def regression():
    def draw(draws):
        signal, noise = 20 + 2 * draws.normal(), draws.normal()
        return {
            "truth": signal + noise,
            "new": signal + 0.2 + 0.5 * draws.normal(),
            "old": signal + 0.7 * draws.normal(),
        }

    return Population(
        "regression",
        draw,
        {"new": {"prediction": "new"}, "old": {"prediction": "old"}},
        {"custom_metrics": {"cost": _cost("(rmse + median_ae) / 2")}},
    )


def clustering(groups=3):
    def draw(draws):
        sizes = np.linspace(2, 1, groups)
        truth = draws.choice(sizes / sizes.sum())
        columns = {"truth": truth}
        for model, astray in (("new", 0.35), ("old", 0.45)):
            anywhere = draws.choice([1 / groups] * groups)
            columns[model] = np.where(draws.chance(astray), anywhere, truth)
        return columns

    return Population(
        "clustering",
        draw,
        {"new": {"prediction": "new"}, "old": {"prediction": "old"}},
        {"custom_metrics": {"cost": _cost("1 - (homogeneity + purity) / 2")}},
        without=("noise_share",),
    )


def _cost(formula):
    return {"formula": formula, "better": "lower"}


REGULAR = {each.task: each for each in (binary(), multiclass(), regression(), clustering())}
