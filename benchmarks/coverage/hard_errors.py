"""Synthetic regressions whose samples tend to flatter them: heavy tails, persistent errors."""

from dataclasses import replace
from math import exp, pi, sqrt

import numpy as np
from benchmarks.coverage.hard_labels import by_unit, pair
from benchmarks.coverage.promise import Case
from scipy.special import ndtri

NUMBERS = {"task": "regression", "prediction": "p"}
SIGNAL = 3  # the standard deviation of the predictions


def _sign(random, shape):
    return random.choice([-1, 1], shape)


def _spikes(random, shape, times):
    return np.where(random.random(shape) < 0.005, times, 1)


# How to draw errors, and their mean square.
ERRORS = {
    "normal": (lambda r, shape: r.normal(size=shape), 1),
    "Laplace": (lambda r, shape: r.laplace(size=shape), 2),
    "t(5)": (lambda r, shape: r.standard_t(5, shape), 5 / 3),
    "t(4)": (lambda r, shape: r.standard_t(4, shape), 2),
    "t(3)": (lambda r, shape: r.standard_t(3, shape), 3),
    "Lomax(4)": (lambda r, shape: r.pareto(4, shape), 1 / 3),
    "mixed scales": (lambda r, shape: r.normal(size=shape) * r.lognormal(0, 0.8, shape), exp(1.28)),
    "lognormal(1)": (lambda r, shape: _sign(r, shape) * r.lognormal(0, 1, shape), exp(2)),
    "lognormal(1.5)": (lambda r, shape: _sign(r, shape) * r.lognormal(0, 1.5, shape), exp(4.5)),
    "spikes": (lambda r, shape: r.normal(size=shape) * _spikes(r, shape, 20), 2.995),
}


def _around(random, errors):
    p = SIGNAL * random.normal(size=errors.shape)
    return {"y": p + errors, "p": p}


def tail(kind, rows, scale=1):
    errors, square = ERRORS[kind]

    def draw(random, shape):
        return _around(random, scale * errors(random, shape))

    rules = (f"rmse <= {sqrt(square)}", "mae <=")
    if kind != "Lomax(4)":  # the others have a mean of 0
        rules += (f"r2 >= {SIGNAL**2 / (SIGNAL**2 + square)}",)
    lacks = ("rmse", "r2") if (kind, rows) == ("spikes", 200) else ()
    return Case(f"{rows} errors, {kind}", rows, draw, NUMBERS, rules, lacks_spikes=lacks)


def small_truths(random, shape):
    y = random.lognormal(3, 1.2, shape)
    return {"y": y, "p": y + 3 * random.normal(size=shape)}


def sales(random, shape):
    p = random.lognormal(2, 0.8, shape)
    return {"y": p * random.lognormal(0, 0.5, shape), "p": p}


def skewed_weights(random, shape):
    return _around(random, random.normal(size=shape)) | {"w": random.lognormal(0, 2, shape)}


def shared_tail(random, shape):
    old, fresh = random.standard_t(3, (2, *shape))
    return {"y": 0.0, "old": old, "p": 1.05 * np.where(random.random(shape) < 0.5, old, fresh)}


def new_spikes(random, shape):
    old, own = random.normal(size=(2, *shape))
    new = (0.95 * old + sqrt(1 - 0.95**2) * own) * _spikes(random, shape, 10)
    return {"y": 0.0, "old": old, "p": new}


def _persistent(random, shape, kept):
    errors = random.normal(size=shape)
    for day in range(1, shape[1]):
        errors[:, day] = kept * errors[:, day - 1] + sqrt(1 - kept**2) * errors[:, day]
    return errors


def series(kept, unit=None, block=1):
    """A year of days, on each of which the error keeps so much of the last."""

    def draw(random, shape):
        days = np.arange(shape[1])
        at = np.datetime64("2025-01-06") + days
        blocks = random.integers(2**62, size=shape)[:, days // block]
        return _around(random, _persistent(random, shape, kept)) | {"at": at, "block": blocks}

    keys = NUMBERS | ({"unit": unit} if unit else {})
    rules = (f"mae <= {sqrt(2 / pi)}", "rmse <= 1")
    how = f"windows of {unit['every']}" if isinstance(unit, dict) else f"blocks of {block}"
    # Without a unit, it is a run's first rows that are examined.
    return Case(
        f"a series keeping {kept}, {how}",
        364,
        draw,
        keys,
        rules,
        trials_per_run=4_000 if unit else 137,
    )


def runs_of_misses(kept, every):
    def draw(random, shape):
        y, at = random.random(shape) < 0.5, np.datetime64("2025-01-06") + np.arange(shape[1])
        return {"y": y, "p": y ^ (_persistent(random, shape, kept) > ndtri(0.8)), "at": at}

    keys = {"task": "binary", "prediction": "p", "unit": {"column": "at", "every": every}}
    name = f"misses keeping {kept}, windows of {every}"
    return Case(name, 364, draw, keys, ("accuracy >= 0.8", "f1 >= 0.8"))


def stores(units, rows_each):
    def draw(random, shape):
        ids, noise = by_unit(random, shape, np.full(units, rows_each), 0.7)
        return _around(random, noise * np.exp(0.3 * noise)) | {"u": ids}

    rules = ("mae <=", "rmse <=", "median_ae <=", "r2 >=", "bias <=")
    return Case(f"{units} stores", units * rows_each, draw, NUMBERS | {"unit": "u"}, rules)


_PAIR = pair(NUMBERS, "prediction")
_OTHERS = ("wape <=", "smape <=", "rmsle <=", "deviance(power=1) <=", "pinball(quantile=0.9) <=")
_OTHERS += ("bias >=", "explained_variance >=", "pearson >=", "median_ae <=")

# fmt: off
FAMILIES = {
    "Errors with heavy tails": [
        tail("normal", 30), tail("normal", 200), tail("t(5)", 200), tail("lognormal(1.5)", 200),
        *(tail(k, n) for k in ("Laplace", "t(4)", "Lomax(4)", "mixed scales") for n in (50, 500)),
        *(tail(k, n) for k in ("t(3)", "lognormal(1)", "spikes") for n in (200, 2_000)),
        Case("small truths", 200, small_truths, NUMBERS, ("mape <=", "wape <=")),
        Case("skewed weights", 200, skewed_weights, NUMBERS | {"weight": "w"},
             (f"median_ae <= {ndtri(0.75)}", f"mae <= {sqrt(2 / pi)}")),
    ],
    "The same against a baseline or an earlier run": [
        Case("a shared tail", 200, shared_tail, _PAIR,
             ("rmse <= 1.05 * baseline.rmse", "mae <= 1.05 * baseline.mae")),
        Case("new spikes", 200, new_spikes, _PAIR,
             (f"rmse <= {sqrt(1.495)} * baseline.rmse", "mae <= 1.045 * baseline.mae"),
             lacks_spikes=("rmse",)),
        replace(tail("t(3)", 200, 1.1), earlier=tail("t(3)", 200),
                rules=("rmse <= 1.1 * previous.rmse", "mae <= 1.1 * previous.mae")),
    ],
    "Errors correlated in time": [
        series(0.5), series(0.9), series(0.9, "block", 7), series(0.9, "block", 26),
        *(series(0.9, {"column": "at", "every": every}) for every in ("1w", "1mo", "9w")),
        runs_of_misses(0.9, "1w"), runs_of_misses(0.9, "1mo"),
    ],
    "Other regression metrics": [
        *(Case(f"{rows} sales", rows, sales, NUMBERS, _OTHERS) for rows in (60, 600)),
        stores(12, 30), stores(50, 6),
    ],
}
# fmt: on
