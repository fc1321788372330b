"""B-cubed against its definition, row by row, and its intervals against known populations."""

import numpy as np
import polars as pl
import pytest
from benchmarks.coverage.promise import Case, error_rates
from pytest import approx
from scipy import stats

from harness import evaluate
from metricgate.core.errors import ConfigError
from synthetic import KEYS

CLUSTERING = KEYS["clustering"]
NAMES = ["bcubed_precision", "bcubed_recall", "bcubed_f1"]
UNITS = [0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 12, 13]  # no two share a bucket


def by_definition(frame):
    y, p = frame["y"].to_numpy(), frame["p"].to_numpy()
    w = frame["w"].to_numpy() if "w" in frame else np.ones(len(y))
    same_class = np.equal.outer(y, y)
    same_cluster = np.equal.outer(p, p) & (p != -1) | np.eye(len(y), dtype=bool)
    both = (same_class & same_cluster) @ w
    means = [np.average(both / (same @ w), weights=w) for same in (same_cluster, same_class)]
    return [*means, stats.hmean(means)]


def scattered(seed, rows=120):
    random = np.random.default_rng(seed)
    y, anywhere = random.integers(-1, random.integers(2, 60), (2, rows))
    p = np.where(random.random(rows) < 0.4, anywhere, y)
    return pl.DataFrame({"y": y + 1, "p": p, "g": random.integers(3, size=rows)})


def test_merging_two_large_classes_costs_more():
    # Classes of 5, 2 and 5 rows, of which the last two, or the two large ones, are merged:
    # (5 + 2 * 2/7 + 5 * 5/7) / 12 and (2 + 10 * 1/2) / 12.
    y = [1] * 5 + [2] * 2 + [3] * 5
    for p, precision in (([1] * 5 + [2] * 7, 16 / 21), ([1] * 5 + [2] * 2 + [1] * 5, 7 / 12)):
        run = evaluate({"y": y, "p": p}, metrics=NAMES, **CLUSTERING)
        assert [run.value(name) for name in NAMES[:2]] == approx([precision, 1])


@pytest.mark.parametrize("seed", range(4))
def test_values_with_noise_follow_the_definition_in_every_slice(seed):
    frame = scattered(seed)
    run = evaluate(frame, metrics=NAMES, noise=-1, slices=["g"], **CLUSTERING)
    for name, rows in {"overall": frame, **{f"g={g}": frame.filter(g=g) for g in range(3)}}.items():
        assert [run.value(each, name) for each in NAMES] == approx(by_definition(rows))


def test_with_weights_and_noise_there_is_only_precision():
    frame = scattered(0).with_columns(w=np.random.default_rng(0).lognormal(size=120))
    keys = CLUSTERING | {"noise": -1, "weight": "w"}
    assert evaluate(frame, metrics=NAMES[:1], **keys).value(NAMES[0]) == approx(
        by_definition(frame)[0]
    )
    for name in NAMES[1:]:
        with pytest.raises(ConfigError, match="`weight` has no meaning"):
            evaluate(frame, metrics=[name], **keys)


@pytest.mark.parametrize("keys", [{"noise": -1}, {"weight": "w"}])
def test_the_standard_error_is_that_of_leaving_out_each_unit(keys):
    frame = scattered(1).with_columns(u=pl.Series(UNITS).gather(np.arange(120) % 12))
    if "weight" in keys:
        weights = np.random.default_rng(0).lognormal(size=120)
        frame = frame.with_columns(p=pl.col("p") + 1, w=weights)
    run = evaluate(frame, metrics=NAMES, unit="u", confidence=0.95, **CLUSTERING, **keys)
    without = np.array([by_definition(frame.filter(pl.col("u") != unit)) for unit in UNITS])
    errors = np.sqrt(11 * without.var(axis=0))
    assert [run.row(name)["standard_error"] for name in NAMES] == approx(errors)


def test_rows_that_are_alone_prove_nothing_and_large_groups_do():
    def low(size):
        labels = np.arange(3_000) // size
        run = evaluate({"y": labels, "p": labels}, metrics=NAMES, confidence=0.95, **CLUSTERING)
        return [run.row(name)["low"] for name in NAMES]

    assert low(1) == [0, 0, 0]
    assert min(low(5)) > 0.99


@pytest.mark.parametrize(("unit", "proved"), [("y", "bcubed_recall"), ("p", "bcubed_precision")])
def test_groups_that_are_sampled_whole_prove_their_own_side(unit, proved):
    labels = np.arange(3_000) // 2
    keys = CLUSTERING | {"metrics": NAMES, "confidence": 0.95, "unit": unit}
    run = evaluate({"y": labels, "p": labels}, **keys)
    assert [name for name in NAMES if run.row(name)["low"] > 0.9] == [proved]


def at_random(rows, groups, astray):
    def draw(random, shape):
        y, anywhere = random.integers(groups, size=(2, *shape))
        return {"y": y, "p": np.where(random.random(shape) < astray, anywhere, y)}

    # On endless data all three are the sum of the squared shares of a cluster's classes.
    truth = (1 - astray + astray / groups) ** 2 + (groups - 1) * (astray / groups) ** 2
    rules = tuple(f"{name} >= {truth}" for name in NAMES)
    return Case(f"{groups} clusters in {rows} rows", rows, draw, CLUSTERING, rules)


def whole_pairs(pairs, cut):
    def draw(random, shape):
        row = np.arange(shape[0] * shape[1]).reshape(shape)
        is_cut = (random.random((shape[0], pairs)) < cut).repeat(2, axis=1)
        return {"y": row // 2, "p": np.where(is_cut, row, row // 2 * 2)}

    rules = (f"bcubed_recall >= {1 - cut / 2}",)
    return Case("whole classes", 2 * pairs, draw, CLUSTERING | {"unit": "y"}, rules)


@pytest.mark.parametrize(
    "case",
    [
        at_random(200, 4, 0.3),
        at_random(200, 40, 0.3),
        at_random(100, 500, 0.3),
        whole_pairs(80, 0.2),
    ],
    ids=lambda case: case.name,
)
def test_a_clustering_at_its_limit_rarely_passes(case):
    found = error_rates(case, 500)
    assert found["passes"].max() <= 0.04
    assert found["violations"].max() <= 0.065
    assert found["no interval"].max() == 0
