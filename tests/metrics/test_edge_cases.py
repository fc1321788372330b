"""Inputs on which evaluation tools commonly go wrong."""

from math import log

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn import metrics as sk

from harness import evaluate
from metricgate.core.errors import ConfigError, DataError


def binary(y, p, *metrics, **keys):
    run = evaluate({"y": y, "p": p}, task="binary", truth="y", score="p", metrics=metrics, **keys)
    return [run.value(metric) for metric in metrics]


def predicted(task, y, p, *metrics, **keys):
    run = evaluate({"y": y, "p": p}, task=task, truth="y", prediction="p", metrics=metrics, **keys)
    return [run.value(metric) for metric in metrics]


def test_scores_are_bound_to_classes_by_name():
    frame = {
        "y": ["low", "mid", "high"],
        "p_mid": [0.1, 0.8, 0.1],
        "p_low": [0.8, 0.1, 0.1],
        "p_high": [0.1, 0.1, 0.8],
    }
    run = evaluate(frame, task="multiclass", truth="y", scores="p_{class}")
    assert run.value("log_loss") == approx(-log(0.8))
    assert run.value("accuracy") == 1


def test_given_labels_win_over_the_threshold():
    frame = {"y": [1, 1, 0, 0], "said": [1, 1, 0, 0], "p": [0.4, 0.35, 0.2, 0.1]}
    run = evaluate(frame, task="binary", truth="y", prediction="said", score="p")
    assert run.value("recall") == 1


def test_large_logits_keep_their_order_and_are_clipped_like_probabilities():
    found = binary([0, 0, 1, 1], [40, 41, 42, 43], "roc_auc", "log_loss", score_type="logit")
    assert found == approx([1, 2 * 52 * log(2) / 4])


def test_multiclass_logits_equal_their_softmax():
    random = np.random.default_rng(0)
    logits, y = (
        random.normal(size=(60, 3)) * 3 + random.normal(size=(60, 1)) * 50,
        np.arange(60) % 3,
    )
    p = np.exp(logits - logits.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    frame = {"y": y, **{f"z{at}": logits[:, at] for at in range(3)}}
    keys = {
        "scores": "z{class}",
        "score_type": "logit",
        "metrics": ["roc_auc", "log_loss", "brier"],
    }
    run = evaluate(frame, task="multiclass", truth="y", **keys)
    assert run.value("roc_auc") == approx(sk.roc_auc_score(y, p, multi_class="ovr"), abs=1e-12)
    assert run.value("log_loss") == approx(sk.log_loss(y, p), abs=1e-12)
    assert run.value("brier") == approx(sk.brier_score_loss(y, p), abs=1e-12)


def test_a_rank_has_no_log_loss():
    with pytest.raises(ConfigError, match="log_loss needs probabilities or logits"):
        binary([0, 1], [40, 41], "log_loss", score_type="rank")


def test_a_score_at_the_threshold_is_positive():
    assert binary([1, 1, 0, 0], [0.9, 0.5, 0.2, 0.1], "recall") == [1]
    assert binary([1, 0], pl.Series([0.7, 0.1], dtype=pl.Float32), "recall", threshold=0.7) == [1]


def test_a_credit_score_is_positive_at_or_below_the_threshold():
    keys = {"score_type": "rank", "higher_is": "negative", "threshold": 600}
    scores = pl.Series([500, 600, 650, 700], dtype=pl.UInt16)
    asked = ["recall", "fpr", "roc_auc", "best_threshold(metric='f1')", "recall(threshold=550)"]
    assert binary([1, 1, 0, 0], scores, *asked, **keys) == [1, 0, 1, 600, 0.5]


def test_a_probability_of_the_negative_class():
    found = binary([1, 0], [0.2, 0.9], "log_loss", "brier", higher_is="negative")
    assert found == approx([-(log(0.8) + log(0.9)) / 2, (0.2**2 + 0.1**2) / 2])


def test_without_positives_only_what_needs_them_is_undefined():
    asked = ["roc_auc", "average_precision", "recall", "accuracy", "fpr"]
    assert binary([0, 0, 0, 0], [0.1, 0.2, 0.3, 0.8], *asked) == [None, None, None, 0.75, 0.25]


def test_one_class_still_has_a_log_loss():
    assert binary([1] * 4, [0.9] * 4, "log_loss", "brier") == approx([0.105361, 0.01], abs=1e-6)


def test_a_class_in_neither_column_is_left_out():
    labels = ["a", "a", "b", "b"]
    assert predicted("multiclass", labels, labels, "f1", classes=["a", "b", "c"]) == [1]


def test_a_missed_class_counts_zero():
    found = predicted("multiclass", list("aabbcc"), list("aabbab"), "f1", "precision")
    assert found == approx([0.533333, 0.444444], abs=1e-6)


def test_a_misspelt_class_is_undefined_and_never_perfect():
    frame = {"y": ["cat", "dog", "ant"], "p": ["cat", "cat", "ant"]}
    asked = "fpr(label='cta')"
    run = evaluate(frame, task="multiclass", truth="y", prediction="p", metrics=[asked])
    assert run.value(asked) is None
    assert 'Did you mean "cat"' in run.row(asked)["reason"]


def test_predicting_one_class():
    assert predicted("binary", [1, 1, 0, 0], [0] * 4, "precision", "f1", "mcc") == [None, 0, 0]
    assert predicted("binary", [0] * 4, [0] * 4, "mcc") == [None]


def test_r2_of_a_constant_truth_is_undefined_in_any_batches():
    for engine in ({}, {"batch_rows": 4}):
        assert predicted("regression", [0.1] * 6, [0.2] * 6, "r2", engine=engine) == [None]


def test_mape_with_a_zero_points_to_wape():
    frame = {"y": [0, 10, 20, 40], "p": [1, 11, 22, 44]}
    run = evaluate(frame, task="regression", truth="y", prediction="p", metrics=["mape", "wape"])
    assert run.value("mape") is None
    assert "wape" in run.row("mape")["reason"]
    assert run.value("wape") == approx(8 / 70)


@pytest.mark.parametrize("metric", ["rmsle", "deviance(power=1)", "deviance(power=2)"])
def test_one_row_outside_a_metrics_domain_makes_it_undefined(metric):
    assert predicted("regression", [1, 2, 3], [1, 2, -5], metric) == [None]


def test_ties_are_neither_binned_nor_interpolated():
    assert binary([1, 0, 1, 0], [0.9, 0.9, 0.9, 0.1], "roc_auc") == [0.75]
    assert binary([0, 1, 0, 1], [0.1, 0.9, 0.9, 0.9], "roc_auc") == [0.75]
    assert binary([1, 0, 0, 0, 0], [0.5] * 5, "average_precision") == [0.2]


def test_log_loss_in_another_base():
    assert binary([1], [0.15], "log_loss", "log_loss(base=10)") == approx([1.897120, 0.823909])


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_log_loss_clips_alike_for_both_precisions(dtype):
    scores = pl.Series([0, 1, 0, 0], dtype=dtype)
    assert binary([1, 1, 0, 0], scores, "log_loss") == approx([9.010913])


def test_large_counts_do_not_overflow():
    counts = [90_000, 10_000, 10_000, 90_000]
    y, p = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    assert predicted("clustering", y, p, "adjusted_rand") == approx([0.639998], abs=1e-6)
    frame = {"y": [0, 0, 1, 1], "p": [0, 1, 0, 1], "w": np.multiply(counts, 5_000)}
    run = evaluate(frame, task="binary", truth="y", prediction="p", weight="w", metrics=["mcc"])
    assert run.value("mcc") == approx(0.8)


@pytest.mark.parametrize("batch_rows", [1, 3, 100])
def test_r2_far_from_zero_does_not_cancel(batch_rows):
    y = 1e9 + np.arange(4)
    found = predicted(
        "regression", y, y + np.array([0.5, -0.5] * 2), "r2", engine={"batch_rows": batch_rows}
    )
    assert found == approx([0.8], abs=1e-12)


def test_r2_can_be_negative():
    assert predicted("regression", [1, 2, 3, 4], [11, 12, 13, 14], "r2") == approx([-79])


def test_a_probability_of_one_is_in_the_last_calibration_bin():
    assert binary([1, 1, 0, 0], [0.92, 0.92, 1, 1], "ece") == approx([0.46])


@pytest.mark.parametrize("clusters", [[0, 0, 1, 1, -1, -1], ["0", "0", "1", "1", "-1", "-1"]])
def test_noise_rows_are_clusters_of_one(clusters):
    asked = ["adjusted_rand", "noise_share", "ami", "nmi", "purity"]
    y, apart = list("aabbcc"), [0, 0, 1, 1, 2, 3]
    ami, nmi = sk.adjusted_mutual_info_score(y, apart), sk.normalized_mutual_info_score(y, apart)
    found = predicted("clustering", y, clusters, *asked, noise=-1)
    assert found == approx([0.761905, 1 / 3, ami, nmi, 1], abs=1e-6)


def test_the_default_set_shows_missed_duplicates():
    entity = np.arange(200_000) // 2
    found = np.where(entity % 10 == 0, entity, 10**6 + np.arange(200_000))
    run = evaluate({"y": entity, "p": found}, task="clustering", truth="y", prediction="p")
    assert min(run.value("rand"), run.value("nmi")) > 0.97
    assert (run.value("pair_precision"), run.value("pair_recall")) == approx((1, 0.1))


def test_ami_on_large_uneven_groups():
    random = np.random.default_rng(5)
    y = random.zipf(1.6, 20_000).clip(0, 60)
    p = np.where(random.random(20_000) < 0.3, y, random.zipf(1.4, 20_000).clip(0, 90))
    assert predicted("clustering", y, p, "ami") == approx(
        [sk.adjusted_mutual_info_score(y, p)], abs=1e-9
    )


def test_a_heavy_slice_does_not_drown_a_light_one():
    random = np.random.default_rng(1)
    y, p, w = random.integers(0, 2, 400), random.random(400), random.random(400)
    group = np.arange(400) % 2
    frame = {"y": y, "p": p, "g": group, "w": w * np.where(group, 1e-6, 1e12)}
    run = evaluate(frame, task="binary", truth="y", score="p", weight="w", slices=["g"])
    light = sk.roc_auc_score(y[1::2], p[1::2], sample_weight=w[1::2])
    assert run.value("roc_auc", "g=1") == approx(light, abs=1e-12)


def test_weights_that_are_all_zero_are_refused():
    with pytest.raises(DataError, match="above 0"):
        frame = {"y": [0, 1], "p": [0, 1], "w": [0, 0]}
        evaluate(frame, task="binary", truth="y", prediction="p", weight="w")


def test_a_target_that_no_threshold_meets_is_undefined():
    frame, asked = {"y": [0, 1, 0, 1], "p": [0.9, 0.8, 0.7, 0.6]}, "recall(precision=0.9)"
    run = evaluate(frame, task="binary", truth="y", score="p", metrics=[asked, "recall(fpr=0)"])
    assert run.row(asked)["reason"] == "no threshold meets precision=0.9"
    assert run.value("recall(fpr=0)") == 0


def test_top_prorates_ties_and_stops_at_the_slice():
    y, p = [1, 1, 0, 0, 0], [0.9, 0.5, 0.5, 0.5, 0.1]
    assert binary(y, p, "precision(top=2)", "precision(top=100)") == approx([(1 + 1 / 3) / 2, 0.4])


def test_a_custom_cost_takes_operating_points_and_chooses_a_threshold():
    costs = {"cost": {"formula": "(5 * fn + fp) / total_weight", "better": "lower"}}
    y, p = [1, 0, 0, 1, 0, 0], [0.9, 0.7, 0.6, 0.3, 0.2, 0.1]
    asked = ["cost", "cost(threshold=0.8)", "best_threshold(metric='cost')", "cost(recall=0.5)"]
    assert binary(y, p, *asked, custom_metrics=costs) == approx([7 / 6, 5 / 6, 0.3, 2 / 6])


def test_a_custom_metric_says_which_part_is_undefined():
    keys = {"custom_metrics": {"gap": {"formula": "recall - fpr"}}, "metrics": ["gap"]}
    run = evaluate({"y": [0, 0], "p": [0, 1]}, task="binary", truth="y", prediction="p", **keys)
    assert run.row("gap")["reason"] == "recall is undefined: no row is positive"


def test_weighted_kappa_orders_numbers_and_refuses_to_guess_for_text():
    y, p, asked = [1, 2, 10, 10, 2, 1], [1, 10, 10, 2, 2, 2], "kappa(weights='quadratic')"
    expected = sk.cohen_kappa_score(y, p, weights="quadratic")
    assert predicted("multiclass", y, p, asked) == approx([expected])
    with pytest.raises(ConfigError, match="order of the classes"):
        predicted("multiclass", ["low", "mid", "high"], ["low", "low", "high"], asked)


@pytest.mark.parametrize(
    ("task", "call", "keys", "message"),
    [
        ("binary", "recal", {}, 'unknown metric "recal". Did you mean "recall"?'),
        ("binary", "mae", {}, "mae is a metric for regression and forecast, not for binary"),
        ("binary", "fbeta", {}, "fbeta needs beta"),
        ("binary", "fbeta(beta=0)", {}, "beta must be a number above 0, not 0"),
        ("binary", "recall(treshold=0.3)", {}, 'Did you mean "threshold"?'),
        ("binary", "recall(fpr=0.1, top=5)", {}, "only one of fpr and top"),
        ("binary", "roc_auc", {}, "roc_auc needs a score"),
        ("binary", "best_threshold(metric='roc_auc')", {}, "takes a label metric"),
        ("multiclass", "f1(average='mikro')", {}, 'Did you mean "micro"?'),
        ("multiclass", "recall(label='c')", {"classes": [0, 1]}, 'there is no class "c"'),
        ("multiclass", "prevalence", {}, "is about one class"),
        ("clustering", "rand", {"weight": "y"}, "`weight` has no meaning"),
        ("regression", "adjusted_r2(features=2)", {"weight": "y"}, "`weight` has no meaning"),
    ],
)
def test_a_call_that_cannot_be_computed_is_a_config_error(task, call, keys, message):
    with pytest.raises(ConfigError) as refused:
        predicted(task, [0, 1], [0, 1], call, **keys)
    assert message in str(refused.value)


def test_a_misspelt_class_inside_a_nested_formula_is_undefined():
    custom = {"cost": "fp", "of_one": "cost(label='zz')"}
    assert predicted("multiclass", list("abc"), list("aac"), "of_one", custom_metrics=custom) == [
        None
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [("fpr(threshold=30)", "from 0 to 1"), ("precision(top=1.0)", "one row or all")],
)
def test_an_operating_point_in_the_wrong_unit_is_refused(call, message):
    with pytest.raises(ConfigError, match=message):
        binary([0, 1], [0.1, 0.9], call)
