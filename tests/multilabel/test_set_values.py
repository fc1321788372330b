"""Multilabel metrics against scikit-learn and a published table."""

import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from harness import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLASSES = ["bird", "cat", "dog", "fish"]
WIDE = {"task": "multilabel", "truth": "y_{class}", "scores": "p_{class}"}
RATIOS = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "jaccard": sk.jaccard_score,
}
RANKED = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}


def synthetic(seed, rows=400):
    rng = np.random.default_rng(seed)
    truth = rng.random((rows, 4)) < [0.15, 0.3, 0.4, 0.7]
    scores = (1 / (1 + np.exp(1 - 2 * truth - rng.normal(size=truth.shape)))).round(2)
    frame = pl.DataFrame(
        {f"y_{name}": truth[:, at].astype(int) for at, name in enumerate(CLASSES)}
        | {f"p_{name}": scores[:, at] for at, name in enumerate(CLASSES)}
        | {"w": rng.gamma(2, size=rows), "g": rng.choice(["a", "b"], rows)}
    )
    return frame, truth, scores


def expected_values(y, scores, w):
    said = scores >= 0.5
    values = {
        "hamming_loss": sk.hamming_loss(y, said, sample_weight=w),
        "subset_accuracy": sk.accuracy_score(y, said, sample_weight=w),
        "null_hamming_loss": sk.hamming_loss(
            y, np.tile(w @ y > w @ ~y, (len(y), 1)), sample_weight=w
        ),
        "specificity(average='micro')": sk.recall_score(
            ~y, ~said, average="micro", sample_weight=w
        ),
        "specificity": sk.recall_score(~y, ~said, average="macro", sample_weight=w),
        "tn": w @ (~y & ~said).sum(axis=1),
        "fbeta(beta=2)": sk.fbeta_score(y, said, beta=2, average="macro", sample_weight=w),
        "mcc(label='cat')": sk.matthews_corrcoef(y[:, 1], said[:, 1], sample_weight=w),
        "accuracy(label='dog')": sk.accuracy_score(y[:, 2], said[:, 2], sample_weight=w),
        "log_loss(label='cat')": sk.log_loss(y[:, 1], scores[:, 1], sample_weight=w),
        "brier(label='cat')": sk.brier_score_loss(y[:, 1], scores[:, 1], sample_weight=w),
    }
    for name, function in (RATIOS | RANKED).items():
        given = scores if name in RANKED else said
        values[name] = function(y, given, average="macro", sample_weight=w)
        for average in ("micro", "weighted"):
            values[f"{name}(average='{average}')"] = function(
                y, given, average=average, sample_weight=w
            )
        values[f"{name}(label='cat')"] = function(y[:, 1], given[:, 1], sample_weight=w)
    for name, function in RATIOS.items():
        for empty, counts_as in {"one": 1, "zero": 0, "skip": np.nan}.items():
            if (name, empty) != ("jaccard", "skip"):  # scikit-learn has no such choice
                values[f"{name}(average='samples', empty='{empty}')"] = function(
                    y, said, average="samples", zero_division=counts_as, sample_weight=w
                )
    return values


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("confidence", [None, 0.95])
def test_values_equal_scikit_learns_on_each_slice(weight, confidence):
    frame, truth, scores = synthetic(1)
    weights = frame["w"].to_numpy() if weight else np.ones(len(truth))
    wanted = list(expected_values(truth, scores, weights))
    keys = {"weight": weight, "confidence": confidence, "slices": ["g"], "metrics": wanted}
    run = evaluate(frame, **WIDE, **keys, engine={"batch_rows": 150})
    for name, kept in {"overall": slice(None), "g=a": (frame["g"] == "a").to_numpy()}.items():
        for metric, value in expected_values(truth[kept], scores[kept], weights[kept]).items():
            row = run.row(metric, name)
            assert row["value"] == pytest.approx(value, abs=1e-9), metric
            assert not confidence or row["low"] <= value <= row["high"], metric


@pytest.mark.parametrize("seed", range(4))
def test_rules_per_class_see_the_value_of_each_class(seed):
    frame, truth, scores = synthetic(seed)
    thresholds = dict(zip(CLASSES, [0.3, 0.5, 0.6, 0.45], strict=True))
    rules = [{"expect": f"{name} >= 0.8", "per_class": True} for name in ("f1", "roc_auc")]
    run = evaluate(frame, **WIDE, threshold=thresholds, rules=rules, weight="w")
    for at, label in enumerate(CLASSES):
        y, p, w = truth[:, at], scores[:, at], frame["w"]
        f1 = sk.f1_score(y, p >= thresholds[label], sample_weight=w)
        assert run.value(f"f1(label='{label}')") == pytest.approx(f1)
        assert run.value(f"roc_auc(label='{label}')") == pytest.approx(
            sk.roc_auc_score(y, p, sample_weight=w)
        )
        check = run.checks.filter(rule="f1 >= 0.8", label=label)
        assert check["status"].item() == ("pass" if f1 >= 0.8 else "fail")


def test_min_rows_counts_the_rows_that_have_the_class():
    data = {"y": ["a|b", "a", "a", ""], "p": ["a", "a", "a|b", "b"], "w": [5, 1, 1, 1]}
    rules = [{"expect": "recall >= 0.5", "per_class": True, "min_rows": 2}]
    checks = evaluate(data, **SETS, rules=rules, weight="w").checks.filter(~pl.col("guard"))
    assert dict(checks.select("label", "outcome").rows()) == {"a": "met", "b": "too_few_rows"}


SETS = {"task": "multilabel", "truth": "y", "prediction": "p", "separator": "|"}


def test_a_rows_empty_ratio_is_undefined_until_it_is_given_a_meaning():
    calls = ["f1(average='samples')", "f1(average='samples', empty='skip')"]
    data = {"y": ["a|b", "", "a"], "p": ["a", "", "b"], "g": ["x", "y", "x"]}
    run = evaluate(data, **SETS, metrics=calls, slices=["g"], rules=[f"{calls[0]} >= 0.1"])
    assert run.value(calls[0]) is None
    assert "empty='one', 'zero' or 'skip'" in run.row(calls[0])["reason"]
    assert run.value(calls[0], "g=x") == run.value(calls[1]) == pytest.approx((2 / 3 + 0) / 2)
    assert run.value(calls[1], "g=y") is None
    assert run.status == "fail"


def test_a_slice_may_lack_some_classes_or_all():
    data = {"y": ["a|b", "", "", "c"], "p": ["a", "", "", "c|a"], "g": ["x", "y", "y", "z"]}
    calls = ["f1", "tn", "hamming_loss", "specificity(label='a')"]
    run = evaluate(data, **SETS, metrics=calls, slices=["g"], confidence=0.9)
    assert [run.value(call, "g=y") for call in calls] == [None, 6, 0, 1]
    assert [run.value(call, "g=x") for call in calls] == [0.5, 1, pytest.approx(1 / 3), None]


def test_the_stored_counts_hold_hits_misses_false_alarms_and_the_total():
    run = evaluate({"y": ["a|b", "", "a"], "p": ["a", "b", "a"]}, **SETS)
    assert set(run.confusion.select("truth", "prediction", "count").rows()) == {
        ("a", "a", 2),
        ("b", None, 1),
        (None, "b", 1),
        (None, None, 3),
    }


def test_a_guard_warns_of_a_model_that_predicts_next_to_nothing():
    data = {"y": ["a", "b"] * 10 + [""] * 180, "p": ["a"] + [""] * 199}
    (check,) = evaluate(data, **SETS).checks.filter(rule="hamming_paradox").to_dicts()
    assert check["status"] == "warn"
    assert f"loss is {19 / 400:.3f}" in check["message"]
    assert evaluate(data | {"p": data["y"]}, **SETS).status == "pass"


FOLDER = os.environ.get("METRICGATE_REFERENCE_DATA")


@pytest.mark.skipif(not FOLDER, reason="METRICGATE_REFERENCE_DATA is not set")
@pytest.mark.parametrize("model", ["dnn", "emerg", "stud"])
@pytest.mark.parametrize("form", ["wide", "sets"])
def test_the_published_ecg_table(model, form):
    """Ribeiro et al., Nature Communications 11, 1760 (2020), table 2."""
    folder = Path(FOLDER) / "multilabel"
    published, labels, scores = json.loads((folder / "expected.json").read_text())
    wanted = {
        f"{name}(label='{label}')": (value, published["tolerance"])
        for name, values in published["values"][model].items()
        for label, value in values.items()
    }
    computed, keys = labels["values"][model], SETS | {"truth": "truth", "prediction": model}
    if form == "wide":
        keys = {"task": "multilabel", "truth": "y_{class}", "prediction": model + "_{class}"}
    if (model, form) == ("dnn", "wide"):
        keys = WIDE | {"threshold": labels["facts"]["thresholds"]}
        computed |= {k: v for k, v in scores["values"].items() if k.startswith(tuple(RANKED))}
    endings = {"_macro": "", "_micro": "(average='micro')", "_weighted": "(average='weighted')"}
    for given, empty in {"0": "zero", "1": "one", "nan": "skip"}.items():
        endings[f"_samples_zero_division_{given}"] = f"(average='samples', empty='{empty}')"
    for name, value in computed.items():
        for ending, arguments in endings.items():
            name = name.replace(ending, arguments)
        wanted[name] = value, 1e-9
    run = evaluate(pl.read_csv(folder / f"ecg_{form}.csv"), **keys, metrics=list(wanted))
    for metric, (value, tolerance) in wanted.items():
        assert run.value(metric) == pytest.approx(value, abs=tolerance), metric


def test_ranks_without_a_threshold_are_judged_class_by_class():
    frame, truth, scores = synthetic(5)
    rules = [{"expect": "roc_auc >= 0.5", "per_class": True}]
    run = evaluate(frame, **WIDE, score_type="rank", rules=rules)
    assert run.value("roc_auc") == pytest.approx(sk.roc_auc_score(truth, scores))
    assert run.confusion.is_empty()
    assert run.status == "pass"
