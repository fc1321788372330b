"""`mean_score` and `observed_over_expected`, on every kind of score."""

import numpy as np
import pytest
from benchmarks.coverage.promise import Case, error_rates
from pytest import approx
from scipy import stats
from scipy.special import expit, logit

from harness import evaluate
from metricgate.core.errors import ConfigError

BINARY = {"task": "binary", "truth": "y", "score": "p"}
BOTH = ["mean_score", "observed_over_expected"]
Y, P, W = [1, 0, 1, 0], np.array([0.8, 0.1, 0.4, 0.3]), [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("column", "keys"),
    [
        (P, {}),
        (1 - P, {"higher_is": "negative"}),
        (logit(P), {"score_type": "logit"}),
        (-logit(P), {"score_type": "logit", "higher_is": "negative"}),
    ],
)
def test_the_mean_is_of_the_column_and_the_ratio_of_its_probabilities(column, keys):
    run = evaluate({"y": Y, "p": column, "w": W}, metrics=BOTH, weight="w", **BINARY, **keys)
    mean, ratio = map(run.row, BOTH)
    assert (mean["value"], mean["denominator"]) == approx((np.average(column, weights=W), 10))
    # 1 + 3 positives, and 0.8 + 0.2 + 1.2 + 1.2 expected
    assert (ratio["value"], ratio["denominator"]) == approx((4 / 3.4, 3.4))
    assert mean["better"] is ratio["better"] is None


def test_ranks_have_a_mean_and_expect_nothing():
    data, keys = {"y": Y, "p": [520, 700, 610, 650]}, BINARY | {"score_type": "rank"}
    assert evaluate(data, metrics=BOTH[:1], higher_is="negative", **keys).value(BOTH[0]) == 620
    with pytest.raises(ConfigError, match="needs probabilities or logits"):
        evaluate(data, metrics=BOTH[1:], **keys)


@pytest.mark.parametrize("name", BOTH)
def test_labels_alone_are_refused(name):
    with pytest.raises(ConfigError, match="needs a score"):
        evaluate({"y": Y, "p": Y}, task="binary", truth="y", prediction="p", metrics=[name])


def test_expecting_no_positive_leaves_the_ratio_undefined():
    row = evaluate({"y": Y, "p": 0.0}, metrics=BOTH, **BINARY).row(BOTH[1])
    assert (row["value"], row["reason"]) == (None, "every probability is 0")


@pytest.mark.parametrize("positives", [0, 5, 100])
def test_the_ratio_of_rare_positives_has_about_poissons_upper_bound(positives):
    data = {"y": np.arange(10_000) < positives, "p": 0.01}
    row = evaluate(data, metrics=BOTH, confidence=0.95, **BINARY).row(BOTH[1])
    assert row["high"] == approx(stats.chi2.ppf(0.975, 2 * positives + 2) / 2 / 100, rel=0.25)
    assert 0 <= row["low"] <= positives / 100


def test_the_mean_of_probabilities_has_an_interval_between_0_and_1():
    row = evaluate({"y": Y * 10, "p": 0.0}, metrics=BOTH, confidence=0.95, **BINARY).row(BOTH[0])
    assert row["low"] == 0 < row["high"] < 0.15


@pytest.mark.parametrize(
    ("centre", "spread", "keys"), [(-4, 1, {}), (-7, 3, {}), (-2, 1, {"weight": "w"})]
)
def test_a_model_at_its_limit_rarely_passes(centre, spread, keys):
    def draw(random, shape):
        p = expit(random.normal(centre, spread, shape))
        y = random.random(shape) < p
        return {"y": y, "p": p, "w": random.lognormal(y * 1.0)}

    found = error_rates(Case("", 200, draw, BINARY | keys, [f"{name} >=" for name in BOTH]), 500)
    # A violation of `>=` is counted as a pass of `<`, so both sides are tried.
    assert max(*found["passes"], *found["violations"]) <= 0.04


@pytest.mark.parametrize("metric", ["mean_score", "best_threshold(metric='f1')"])
def test_a_limit_in_percent_on_probabilities_is_refused(metric):
    data = {"y": [0, 1], "p": [0.2, 0.7]}
    keys = {"task": "binary", "truth": "y", "score": "p", "rules": [f"{metric} <= 5"]}
    with pytest.raises(ConfigError, match="can never fail"):
        evaluate(data, **keys)
    assert evaluate(data, **keys, score_type="rank").status == "pass"
