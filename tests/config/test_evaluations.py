from contextlib import nullcontext

import pytest

from metricgate.config import load_job
from metricgate.core.errors import ConfigError
from metricgate.core.job import SliceKey

MULTICLASS = {"task": "multiclass", "score": None, "prediction": "guess"}
REGRESSION = {"task": "regression", "score": None, "prediction": "guess"}


def names(calls):
    return [str(call) for call in calls]


@pytest.mark.parametrize(
    ("keys", "threshold"),
    [
        ({}, 0.5),
        ({"threshold": 0}, 0),
        ({"score_type": "logit"}, 0),
        ({"score_type": "rank"}, None),
        ({"score_type": "rank", "threshold": 600}, 600),
        ({"prediction": "guess", "threshold": 0.3}, None),
    ],
)
def test_the_threshold_is_set_when_the_score_decides(evaluation, keys, threshold):
    [model] = evaluation(**keys).models
    assert (model.name, model.threshold) == ("model", threshold)


def test_a_model_takes_the_keys_that_it_does_not_set(evaluation):
    models = {"v1": {}, "v2": {"score": "q", "threshold": 0.4}}
    read = evaluation(models=models, threshold=0.2, higher_is="negative").models
    assert [(m.name, m.score, m.threshold, m.higher_is) for m in read] == [
        ("v1", "p", 0.2, "negative"),
        ("v2", "q", 0.4, "negative"),
    ]


def test_a_listed_metric_goes_to_the_models_that_can_have_it(evaluation):
    models = {"rules": {"prediction": "flag"}, "ml": {"score": "p"}}
    read = evaluation(score=None, models=models, metrics=["f1", "roc_auc", "f1"], guards=False)
    assert [names(model.metrics) for model in read.models] == [["f1"], ["f1", "roc_auc"]]


def test_custom_metrics_join_the_default_set(evaluation):
    customs = {"twice": "2 * cost", "cost": {"formula": "5 * fn + fp", "better": "lower"}}
    read = evaluation(custom_metrics=customs)
    assert {"roc_auc", "cost", "twice"} <= set(names(read.models[0].metrics))
    assert read.custom_metrics["cost"].better == "lower"


def test_slices(evaluation):
    week = {"column": "at", "every": "1w", "timezone": "Europe/Berlin"}
    slices = ["region", ["region", "age"], ["age", "region"], {"column": "age", "bins": [30, 50]}]
    age = SliceKey("age", bins=(30, 50))
    assert evaluation(slices=[*slices, week]).slicings == (
        (SliceKey("region"),),
        (SliceKey("region"), age),
        (age,),
        (SliceKey("at", every="1w", timezone="Europe/Berlin"),),
    )


def test_the_segment_metric_is_computed(evaluation):
    read = evaluation(metrics="f1", weak_segments={"columns": ["a", "b"], "metric": "brier"})
    assert (read.weak_segments.columns, str(read.weak_segments.metric)) == (("a", "b"), "brier")
    assert "brier" in names(read.models[0].metrics)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"truth": None}, '"truth" is missing'),
        ({"task": None}, '"task" is missing'),
        ({"score": None}, "needs score or scores or prediction"),
        ({"score": ["p"]}, "score must be a single value"),
        ({"threshold": 50}, "is no probability"),
        ({"threshold": "nan"}, "a finite number"),
        ({"score": None, "prediction": "g", "threshold": 0.3}, "needs a score"),
        ({"confidence": 95}, "below 1"),
        ({"confidence": 0.05}, "at least 0.5"),
        ({"noise": -1}, '"noise" belongs to clustering'),
        ({**REGRESSION, "positive": 1}, '"positive" belongs to binary'),
        ({**MULTICLASS, "score": "p"}, "Use scores."),
        ({**MULTICLASS, "scores": ["a", "b"]}, "give each class its column"),
        ({**MULTICLASS, "scores": "{class}_{class}"}, "give each class its column"),
        ({**MULTICLASS, "scores": {"a": "p", "b": "p"}}, "a column of its own"),
        ({**MULTICLASS, "scores": {"a": "p", "b": "q"}, "classes": [*"abc"]}, "only one has c"),
        ({**MULTICLASS, "classes": [*"aba"]}, '"a" is listed twice'),
        ({"baseline": "model"}, "two or more models"),
        ({"models": {"old": {}, "new": {}}, "baseline": "olt"}, 'Did you mean "old"?'),
        ({"prediction": "g", "models": {"a": {"threshold": 0.3}}}, "would be ignored"),
        ({"models": {"a": {"truth": "z"}}}, 'unknown key "truth"'),
        ({"metrics": []}, "metrics is empty"),
        ({"metrics": ["tp / fp"]}, "belongs under custom_metrics"),
        ({"metrics": ["rmse"]}, "rmse"),
        ({"metrics": ["log_loss"], "score_type": "rank"}, "log_loss"),
        ({"custom_metrics": {"f1": "tp"}, "metrics": "f1"}, "is a built-in name"),
        ({"custom_metrics": {"limit": "tp"}}, "is a built-in name"),
        ({"custom_metrics": {"my cost": "tp"}}, "cannot name a metric"),
        ({"custom_metrics": {"a": "b + 1", "b": "a", "c": "a"}, "metrics": "c"}, "in a circle"),
        ({"custom_metrics": {"a": "best_threshold(metric='a')"}}, "circle: a -> a"),
        ({"custom_metrics": {"a": "b", "b": "recal"}, "rules": "a > 0"}, "custom_metrics.b: unk"),
        ({"custom_metrics": {"a": "tp > 0"}}, "a formula gives a number"),
        ({"custom_metrics": {"a": "overall.tp"}}, "belong under rules"),
        (
            {"custom_metrics": {"m0": "tp"} | {f"m{n + 1}": f"m{n} + m{n}" for n in range(40)}},
            "500 terms",
        ),
        ({"custom_metrics": {"m0": "tp"} | {f"m{n + 1}": f"m{n}" for n in range(40)}}, "16 deep"),
        ({"custom_metrics": {"sqrt": "tp"}}, "is a built-in name"),
        ({"score": "y"}, 'score names "y", which is the truth column'),
        ({"truth": "Got  Sick", "prediction": "got sick"}, "is the truth column"),
        ({"score": "d.Y"}, "is the truth column"),
        ({"truth": "d.y", "models": {"a": {}, "b": {"score": "y"}}}, "models.b.score: score names"),
        ({"score": "y", "models": {"a": {}, "b": {}}}, "is the truth column"),
        ({**REGRESSION, "prediction": "Y"}, "is the truth column"),
        ({**MULTICLASS, "scores": {"a": "p", "b": "y"}}, "is the truth column"),
        ({**MULTICLASS, "scores": "{class}", "classes": [*"xy"]}, "is the truth column"),
        ({"slices": {"column": "a", "bins": 10}}, "write bins: [10]"),
        ({"slices": [["a", "a"]]}, "each once"),
        ({"slices": {"column": "a", "bins": [50, 30]}}, "bins must rise"),
        ({"slices": {"column": "a", "bins": [1], "every": "1d"}}, "not both"),
        ({"slices": {"column": "a", "every": "1m"}}, "h, d, w, mo, q, y"),
        ({"slices": {"column": "a", "timezone": "UTC"}}, "add every"),
        ({"slices": {"column": "a", "every": "1d", "timezone": "Europe/Berln"}}, "Europe/Berlin"),
        ({"slices": ["a", {"column": "a", "bins": [1]}]}, "split in two ways"),
        ({"weak_segments": {"columns": "a", "metric": "rows"}}, "neither better high nor low"),
    ],
)
def test_one_slip_is_one_error(refusal, keys, said):
    assert said in refusal(**keys)


@pytest.mark.parametrize(
    ("truth", "prediction", "columns", "is_same"),
    [
        ("late.label", "label", {}, True),
        ("late.label", "scored.label", {}, False),
        ("label", "pred.label", {}, False),
        ("label", "scored.label", {"label": "late.label"}, False),
    ],
)
def test_a_column_is_known_with_its_dataset(truth, prediction, columns, is_same):
    scored = {"path": "s.csv", "join": {"dataset": "late", "key": "id"}, "columns": columns}
    keys = {"dataset": "scored", "task": "binary", "truth": truth, "prediction": prediction}
    config = {"datasets": {"late": "l.csv", "scored": scored}, "evaluations": {"e": keys}}
    with pytest.raises(ConfigError, match="is the truth") if is_same else nullcontext():
        assert load_job(config).evaluations[0].models[0].prediction == prediction
