"""Synthetic classifiers whose samples tend to flatter them: few positives, weights, few units."""

from dataclasses import replace

import numpy as np
from benchmarks.coverage.promise import Case
from scipy.special import expit, ndtri, softmax

LABELS = {"task": "binary", "prediction": "p"}
SCORES = {"task": "binary", "score": "p"}
RANKS = SCORES | {"score_type": "rank"}
COST = {"custom_metrics": {"cost": "(5 * fn + fp) / total_weight"}}


def pair(keys, column):
    shared = {key: value for key, value in keys.items() if key != column}
    return shared | {"models": {"new": {column: "p"}, "old": {column: "old"}}, "baseline": "old"}


def separation(auc):
    return np.sqrt(2) * ndtri(auc)


def binormal(positives, negatives, auc, spread=1, blind=0):
    """The model scores a share of the positives, to which it is blind, as negatives."""

    def draw(random, shape):
        y = np.arange(shape[1]) < positives
        seen = y & (random.random(shape) >= blind)
        noise = random.normal(size=shape)
        return {
            "y": y,
            "p": np.where(seen, np.hypot(1, spread) * ndtri(auc) + spread * noise, noise),
        }

    name = f"AUC {auc}, {positives} of {positives + negatives}, spread {spread}, blind {blind}"
    limit = auc - blind * (auc - 0.5)
    return Case(name, positives + negatives, draw, RANKS, (f"roc_auc >= {limit}",))


def paired_auc(positives, negatives, old, new, likeness, blind=0):
    def draw(random, shape):
        y, (noise, own) = np.arange(shape[1]) < positives, random.normal(size=(2, *shape))
        seen = y & (random.random(shape) >= blind)
        related = likeness * noise + np.sqrt(1 - likeness**2) * own
        return {"y": y, "old": separation(old) * y + noise, "p": separation(new) * seen + related}

    rule = f"roc_auc >= baseline.roc_auc - {old - new + blind * (new - 0.5):.6f}"
    name = f"AUC {new} against {old}, {positives} positives, blind {blind:.2g}"
    return Case(name, positives + negatives, draw, pair(RANKS, "score"), (rule,))


def auc_since(positives_then, then, positives, now):
    return replace(
        binormal(positives, 270, now),
        name=f"AUC {now} on {positives} after {then} on {positives_then}",
        rules=(f"roc_auc >= previous.roc_auc - {then - now:.6f}",),
        earlier=binormal(positives_then, 270, then),
    )


def table(rows, prevalence, recall, fpr):
    def draw(random, shape):
        y = random.random(shape) < prevalence
        return {"y": y, "p": random.random(shape) < np.where(y, recall, fpr)}

    rules = (
        "f1 >=",
        "mcc >=",
        "balanced_accuracy >=",
        "kappa >=",
        "cost <=",
        f"recall >= {recall}",
    )
    name = f"{rows * prevalence:.0f} positives in {rows}, recall {recall}, fpr {fpr}"
    return Case(name, rows, draw, LABELS | COST, rules)


def paired_recall(positives, drop):
    def draw(random, shape):
        y, luck = np.arange(shape[1]) < positives, random.random(shape)
        old, new = (luck < np.where(y, recall, 0.1) for recall in (0.9, 0.9 - drop))
        return {"y": y, "old": old, "p": new}

    rules = (f"recall >= baseline.recall - {drop}", "f1 - baseline.f1 >=")
    name = f"recall falls by {drop}, {positives} positives"
    return Case(name, positives + 100, draw, pair(LABELS, "prediction"), rules)


def gap(positives, recall):
    def draw(random, shape):
        return {"y": True, "p": random.random(shape) < recall}

    rule = f"abs(recall - slice(trial=-1).recall) <= {0.95 - recall:.2f}"
    reference = {"y": True, "p": np.arange(20_000) < 19_000}
    return Case(f"a group of {positives}", positives, draw, LABELS, (rule,), beside=reference)


def ranked(rows, prevalence, auc, *rules):
    def draw(random, shape):
        y = random.random(shape) < prevalence
        return {"y": y, "p": separation(auc) * y + random.normal(size=shape)}

    return Case(f"{rows * prevalence:.0f} positives in {rows}, AUC {auc}", rows, draw, RANKS, rules)


def points(rows, prevalence, auc, top):
    calls = ("recall(fpr=0.01)", f"precision(top={top})", "recall(precision=0.8)")
    calls += ("precision(recall=0.8)", "average_precision")
    return ranked(rows, prevalence, auc, *(f"{call} >=" for call in calls))


def rare_surprises(rows, chance):
    def draw(random, shape):
        is_sure, p = random.random(shape) < 0.5, expit(2 * random.normal(size=shape))
        y = random.random(shape) < np.where(is_sure, chance, p)
        return {"y": y, "p": np.where(is_sure, 1e-6, p)}

    return Case(f"{rows} rows, sure and wrong in {chance}", rows, draw, SCORES, ("log_loss <=",))


def low_scores(random, shape):
    return {"y": random.random(shape) < 0.01, "p": random.uniform(0.001, 0.003, shape)}


def weighted(positives, spread, recall, tilt):
    """Weights are lognormal. With a tilt above 0, heavy positives are missed more often."""

    def draw(random, shape):
        y, z = random.random(shape) < 0.5, random.normal(size=shape)
        edge = ndtri(1 - recall) * np.hypot(1, tilt) - tilt * spread
        missed = random.normal(size=shape) < edge + tilt * z
        p = np.where(y, ~missed, random.random(shape) < 0.1)
        return {"y": y, "p": p, "w": np.exp(spread * z)}

    name = f"{positives} positives, weights of spread {spread}, tilt {tilt}"
    return Case(name, 2 * positives, draw, LABELS | {"weight": "w"}, (f"recall >= {recall}",))


def unit_sizes(units, spread, rows=300):
    sizes = np.exp(spread * ndtri((np.arange(units) + 0.5) / units))
    return np.maximum(np.round(rows * sizes / sizes.sum()), 1).astype(int)


def by_unit(random, shape, sizes, shared):
    """Fresh ids, and normal noise of which a unit's rows share a part."""
    own = np.arange(len(sizes)).repeat(sizes)
    ids = random.integers(2**62, size=(shape[0], len(sizes)))[:, own]
    common = random.normal(size=(shape[0], len(sizes)))[:, own]
    return ids, np.sqrt(shared) * common + np.sqrt(1 - shared) * random.normal(size=shape)


def clustered(units, spread, accuracy, shared):
    sizes = unit_sizes(units, spread)

    def draw(random, shape):
        y, (ids, noise) = random.random(shape) < 0.5, by_unit(random, shape, sizes, shared)
        return {"y": y, "p": y ^ (noise > ndtri(accuracy)), "u": ids}

    name = f"{units} units of spread {spread}, sharing {shared}"
    return Case(name, sizes.sum(), draw, LABELS | {"unit": "u"}, (f"accuracy >= {accuracy}",))


def small_classes(sizes, recalls, rules=("balanced_accuracy >=", "recall >=")):
    def draw(random, shape):
        y = np.arange(len(sizes)).repeat(sizes)
        return {"y": y, "p": np.where(random.random(shape) < np.take(recalls, y), y, y == 0)}

    keys = {"task": "multiclass", "prediction": "p"}
    return Case(f"{len(sizes)} classes, the least of {min(sizes)}", sum(sizes), draw, keys, rules)


def class_scores(sizes, lead):
    def draw(random, shape):
        y = np.arange(len(sizes)).repeat(sizes)
        logits = random.normal(size=(*shape, len(sizes))) + lead * np.eye(len(sizes))[y]
        p = softmax(lead * logits, axis=2)
        return {"y": y} | {f"p_{at}": p[..., at] for at in range(len(sizes))}

    calls = ("roc_auc", "roc_auc(average='ovo')", "average_precision", "f1", "precision", "mcc")
    rules = (*(f"{call} >=" for call in calls), "log_loss <=", "brier <=")
    keys = {"task": "multiclass", "scores": "p_{class}"}
    return Case(f"scores for classes of {sizes}", sum(sizes), draw, keys, rules)


def patients(units, rows_each, shared, weight=0):
    """All of a unit's rows have one truth."""
    sizes = np.full(units, rows_each)

    def draw(random, shape):
        y = (random.random((shape[0], units)) < 0.25).repeat(rows_each, axis=1)
        ids, noise = by_unit(random, shape, sizes, shared)
        w = random.lognormal(0, weight, shape)
        return {"y": y, "p": expit(2.3 * (2.3 * y + noise) - 3.7), "u": ids, "w": w}

    rules = ("roc_auc >=", "average_precision >=", "recall >=", "f1 >=", "mcc >=", "log_loss <=")
    keys = SCORES | {"unit": "u"} | ({"weight": "w"} if weight else {})
    name = f"{units} patients of {rows_each} rows, sharing {shared}, weights {weight}"
    return Case(name, sizes.sum(), draw, keys, rules)


def amounts(rows, prevalence):
    def draw(random, shape):
        y = random.random(shape) < prevalence
        w = random.lognormal(y * 1.0, 1, shape)
        return {"y": y, "p": expit(2 * y + random.normal(size=shape) - 2), "w": w}

    calls = ("roc_auc", "average_precision", "f1", "precision", "recall(fpr=0.1)")
    calls += ("recall(by='rows', top=0.1)", "precision(by='rows', top=0.1)")
    rules = (*(f"{call} >=" for call in calls), "cost <=", "brier <=")
    return Case(f"{rows} amounts", rows, draw, SCORES | COST | {"weight": "w"}, rules)


def clusters(rows, groups, astray):
    def draw(random, shape):
        y, anywhere = random.integers(groups, size=(2, *shape))
        return {"y": y, "p": np.where(random.random(shape) < astray, anywhere, y)}

    rules = tuple(f"{name} >=" for name in ("adjusted_rand", "nmi", "ami", "purity", "pair_recall"))
    name = f"{groups} clusters of {rows} rows, {astray} astray"
    return Case(name, rows, draw, {"task": "clustering", "prediction": "p"}, rules)


_FAR = ("recall(fpr=0.01) >=", "roc_auc(max_fpr=0.01) >=", "recall(fpr=0.001) >=")
_MISSES = {"miss": "fn / (fn + tp)", "cost": "(50 * fn + fp) / total_weight"}


def bad_units(units, rows, share):
    """A model that equals its baseline, but for a few units on which it is always wrong."""

    def draw(random, shape):
        ids, noise = by_unit(random, shape, np.full(units, rows), 0.1)
        y = random.random(shape) < 0.5
        is_bad = (random.random((shape[0], units)) < share).repeat(rows, axis=1)
        old = expit(2 * (2.0 * y - 1 + noise))
        return {"y": y, "old": old, "p": np.where(is_bad, 1 - old, old), "u": ids}

    rules = ("accuracy - baseline.accuracy >=", "roc_auc - baseline.roc_auc >=", "roc_auc >=")
    keys = pair(SCORES, "score") | {"unit": "u"}
    return Case(f"{units} units, {share:.0%} bad", units * rows, draw, keys, rules)


# fmt: off
FAMILIES = {
    "A model that fails on a few whole units": [bad_units(12, 30, 0.1), bad_units(30, 15, 0.05)],
    "AUC with few positives": [
        binormal(5, 195, 0.9), *(binormal(10, 190, auc) for auc in (0.75, 0.9, 0.99)),
        *(binormal(30, 570, auc) for auc in (0.9, 0.95, 0.99)),
        binormal(100, 100, 0.98), binormal(300, 700, 0.9), binormal(30, 270, 0.95, spread=2),
        binormal(30, 270, 0.99766, blind=0.1), binormal(100, 400, 0.99766, blind=0.1),
    ],
    "AUC against a baseline or an earlier run": [
        paired_auc(10, 190, 0.95, 0.9, 0.7), paired_auc(30, 270, 0.95, 0.93, 0.7),
        paired_auc(30, 270, 0.99, 0.97, 0.7), paired_auc(30, 270, 0.95, 0.945, 0.95),
        paired_auc(100, 400, 0.95, 0.93, 0.7),
        paired_auc(30, 270, 0.95, 0.95, 0.95, 2 / 45),
        paired_auc(100, 400, 0.95, 0.95, 0.95, 2 / 45),
        auc_since(30, 0.95, 30, 0.93), auc_since(10, 0.95, 10, 0.85),
        auc_since(300, 0.95, 30, 0.93), auc_since(30, 0.99, 30, 0.94),
    ],
    "Label metrics and costs with few positives": [
        table(200, 0.025, 0.8, 0.02), table(200, 0.05, 0.8, 0.02), table(200, 0.05, 0.3, 0.01),
        table(200, 0.05, 0.8, 0.15), table(200, 0.05, 0.15, 0.01),
        table(300, 0.1, 0.9, 0.01), table(300, 0.1, 0.6, 0.05),
        replace(
            table(600, 0.5, 0.98, 0.02),
            keys=LABELS | {"custom_metrics": _MISSES},
            rules=("fnr <= 0.02", "miss <= 0.02", "fn / (fn + tp) <= 0.02", "cost <= 0.51"),
        ),
    ],
    "Label metrics compared, `abs` and `or`": [
        paired_recall(30, 0.05), paired_recall(100, 0.02), paired_recall(100, 0.05),
        paired_recall(300, 0.01),
        replace(
            table(300, 0.1, 0.85, 0.02),
            rules=("recall >= previous.recall - 0.05", "f1 - previous.f1 >="),
            earlier=table(300, 0.1, 0.9, 0.02),
        ),
        gap(5, 0.75), gap(10, 0.85), gap(20, 0.85), gap(30, 0.9), gap(100, 0.9),
        replace(table(600, 0.5, 0.8, 0.2), rules=("recall >= 0.8 or specificity >= 0.8",)),
    ],
    "Operating points and average precision": [
        points(200, 0.025, 0.95, 5), points(200, 0.05, 0.9, 10), points(200, 0.5, 0.95, 80),
        points(600, 0.05, 0.95, 20), points(2_000, 0.05, 0.95, 50),
        *(ranked(rows, 0.5, 0.95, *_FAR) for rows in (400, 600, 1_000, 2_000)),
    ],
    "Log loss and Brier score with rare surprises": [
        rare_surprises(200, 0.01), rare_surprises(2_000, 0.004), rare_surprises(200, 1e-6),
        Case("2 positives in 200, all scored low", 200, low_scores, SCORES, ("brier <=",)),
    ],
    "Recall with skewed weights": [
        weighted(30, 1, 0.9, 0), weighted(100, 1, 0.9, 0), weighted(100, 2, 0.9, 0),
        weighted(100, 1.5, 0.9, 0.3), weighted(1_000, 2, 0.9, 0), weighted(1_000, 1.5, 0.9, 0.3),
        weighted(50, 1.5, 0.7, 0), weighted(200, 1.5, 0.97, 0), weighted(200, 1.5, 0.7, 0.3),
        weighted(200, 1.5, 0.9, -0.3), weighted(200, 1, 0.9, 0.6), weighted(1_000, 2, 0.8, 0.3),
    ],
    "Accuracy on 10 to 30 units": [
        clustered(10, 0, 0.9, 0.3), clustered(15, 0, 0.9, 0.3), clustered(15, 1.2, 0.9, 0.3),
        clustered(30, 0, 0.95, 0.5), clustered(30, 1.2, 0.9, 0.3), clustered(30, 1.2, 0.97, 0.5),
    ],
    "Macro recall with a small class": [
        small_classes([200, 90, 5], [0.95, 0.9, 0.8]),
        small_classes([200, 90, 10], [0.95, 0.9, 0.85]),
        small_classes([200, 90, 5, 5], [0.95, 0.9, 0.7, 0.7]),
    ],
    "Other multiclass and clustering metrics": [
        small_classes([5] * 40, [0.99] * 40, ("recall >=", "f1 >=", "kappa >=", "accuracy >=")),
        small_classes([190, 5, 5], [0.999, 0.85, 0.85], ("mcc >=", "kappa >=", "f1 >=")),
        class_scores([100, 50, 8], 2), class_scores([30, 30, 30, 30], 3),
        clusters(60, 3, 0.05), clusters(200, 4, 0.3), clusters(200, 10, 0.1),
    ],
    "Other metrics with units and weights": [
        patients(40, 10, 0.5), patients(100, 5, 0.9), patients(60, 5, 0.5, weight=1),
        clustered(12, 0, 0.85, 0.99), clustered(20, 0.5, 0.7, 0.6),
        amounts(300, 0.1), amounts(1_000, 0.3),
    ],
}
# fmt: on
