from pathlib import Path

import pytest

from metricgate.config import load_job
from metricgate.job import SliceKey
from metricgate.language import render

MULTICLASS = {"task": "multiclass", "score": None, "prediction": "guess"}
TWO_MODELS = {"models": {"old": {}, "new": {"score": "q"}}, "baseline": "old"}
BY_REGION = {"expect": "recall >= limit", "for_each": "region"}


def names(calls):
    return [str(call) for call in calls]


def guards(evaluation):
    return {rule.name: rule for rule in evaluation.rules if rule.guard}


def test_what_a_rule_names_is_computed_for_the_models_that_it_reads(evaluation):
    rule = "ks >= previous.baseline.gini - slice(year=2020).fbeta(beta=2.0)"
    read = evaluation(**TWO_MODELS, metrics="f1", rules=rule, guards=False)
    assert [names(model.metrics) for model in read.models] == [
        ["f1", "gini"],
        ["f1", "ks", "fbeta(beta=2)"],
    ]
    assert read.slicings == ((SliceKey("year"),),)
    assert (read.rules[0].name, read.rules[0].models) == (rule, ("new",))
    assert render(read.rules[0].expect).endswith("slice(year='2020').fbeta(beta=2)")


def test_a_rule_may_name_its_models(evaluation):
    read = evaluation(**TWO_MODELS, rules={"expect": "f1 > 0", "models": ["old", "new"]})
    assert read.rules[0].models == ("old", "new")


def test_the_slices_of_a_rule_are_computed_with_the_declared_bins(evaluation):
    rule = {"expect": "min(f1) > 0", "slice": {"split": "test"}, "across": "age"}
    read = evaluation(slices={"column": "age", "bins": [30]}, rules=rule)
    age, split = SliceKey("age", bins=(30,)), SliceKey("split")
    assert read.slicings == ((age,), (split,), (split, age))


def test_per_class_metrics(evaluation):
    rule = {"expect": "recall >= recall(label='cat') or rows < 5", "per_class": True}
    [model] = evaluation(**MULTICLASS, metrics="mcc", rules=rule, guards=False).models
    assert names(model.class_metrics) == ["recall"]
    assert names(model.metrics) == ["mcc", "recall(label='cat')", "rows"]


def test_a_class_can_be_compared_with_the_average(evaluation):
    rule = {"expect": "recall >= recall(average='macro') - 0.1", "per_class": True}
    read = evaluation(**MULTICLASS, metrics="mcc", rules=rule, guards=False)
    assert render(read.rules[0].expect) == rule["expect"]
    assert names(read.models[0].metrics) == ["mcc", "recall(average='macro')"]


def test_a_metric_without_an_average_can_be_judged_per_class(evaluation):
    [model] = evaluation(**MULTICLASS, rules={"expect": "lift > 1", "per_class": True}).models
    assert names(model.class_metrics) == ["lift"]


def test_limits_nest_by_column_then_class(evaluation):
    rule = {**BY_REGION, "per_class": True, "limits": {"NO": {"cat": 0.5, 1: "1e-1"}}}
    limits = evaluation(**MULTICLASS, rules=rule).rules[0].limits
    assert limits == {("NO", "cat"): 0.5, ("NO", "1"): 0.1}


@pytest.mark.parametrize(
    "saved",
    [
        "region,limit\nNA,0.75\n007,0.5\nKöln,1\n".encode(),
        "Limits for 2025;\r\n\r\nLimit;Region\r\n0,75;NA\r\n0,5; 007\r\n1;Köln\r\n;\r\n".encode(
            "cp1252"
        ),
        "region\tlimit\tnote\nNA\t0.75\t\n007\t0.5\tnew\nKöln\t1\t".encode("utf-16"),
    ],
    ids=["clean", "german excel", "unicode text"],
)
def test_limits_from_a_file_as_people_save_it(evaluation, saved):
    Path("limits.csv").write_bytes(saved)
    limits = evaluation(rules={**BY_REGION, "limits": "limits.csv"}).rules[0].limits
    assert limits == {("NA",): 0.75, ("007",): 0.5, ("Köln",): 1}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("region,limit\nEU,0.5\nUS,high\n", 'line 3 has "high"'),
        ("region,limit\nEU,0.5\nUS,\n", 'limits.csv: "US" needs a number'),
        ("region,limit\nEU,0.5\nEU,0.6\n", '"EU" has two limits'),
        ("country,least\nDE,0.5\n", "has the columns region, limit"),
        ("region,limit\n", "no rows"),
    ],
)
def test_a_wrong_limits_file(refusal, text, said):
    Path("limits.csv").write_text(text)
    assert said in refusal(rules={**BY_REGION, "limits": "limits.csv"})


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("recall", "must be a condition"),
        ("?", "cannot read"),
        ("1 > 0", "names no metric"),
        ("min(recall) > 0", "as across: region"),
        ("recall > limit", "limit needs limits"),
        ("recall > baseline.recall", "baseline. needs models"),
        ("recall > prevous.recall", 'Did you mean "previous"?'),
        ("recall > previous.last_passed.recall", "picks the run twice"),
        ("recall > overall(a=1).recall", "takes no arguments"),
        ("recall > slice.recall", "slice needs columns"),
        ("recall > run(version=0).recall", "run takes one of"),
        ("recall > run(as_of='last week').recall", "run takes one of"),
        ("recall > run(as_of='-7d', version=1).recall", "run takes one of"),
        ({"name": "x"}, '"expect" is missing'),
        ({"expect": "f1 > 0", "across": "a"}, "use for_each"),
        ({"expect": "min(max(f1)) > 0", "across": "a"}, "each other"),
        ({"expect": "min(f1) > 0", "across": "a", "for_each": "a"}, "only one of"),
        ({"expect": "f1 > 0", "for_each": []}, "for_each is empty"),
        ({"expect": "f1 > 0", "per_class": True}, "is for multiclass"),
        ({"expect": "f1 > 0", "if_inconclusive": "skip"}, "its own confidence"),
        ({"expect": "f1 > 0", "if_undefined": "pass"}, "'fail', 'warn' or 'skip'"),
        ({"expect": "f1 > 0", "models": "v3"}, 'unknown model "v3"'),
        ({"expect": "f1 > 0", "for_each": "a", "limits": {"x": 1}}, "has no effect"),
        ({"expect": "f1 > limit", "limits": {"x": 1}}, "needs for_each or per_class"),
        ({**BY_REGION, "limits": {}}, "limits is empty"),
        ({**BY_REGION, "limits": {"EU": "inf"}}, 'limit of "EU" must be a number'),
        ({**BY_REGION, "for_each": ["a", "b"], "limits": {"x": 1}}, "a mapping by b"),
        ({**BY_REGION, "limits": "absent.csv"}, "no such file"),
        ([{"name": "a", "expect": "f1 > 0"}, {"name": "a", "expect": "f1 > 1"}], "already named"),
    ],
)
def test_one_slip_is_one_error(refusal, rule, said):
    assert said in refusal(rules=rule)


def test_a_rule_never_skips_a_model_that_lacks_its_metric(refusal):
    models = {"flags": {"prediction": "flag"}, "ml": {"score": "p"}}
    assert 'model "flags"' in refusal(score=None, models=models, rules="roc_auc > 0.8")


def test_per_class_needs_a_metric_of_classes(refusal):
    assert "such as recall" in refusal(
        **MULTICLASS, rules={"expect": "rows > 0", "per_class": True}
    )


def test_guards_judge_the_models_that_have_what_they_need(evaluation):
    models = {"flags": {"prediction": "flag"}, "ml": {"score": "p"}}
    read = evaluation(score=None, models=models, baseline="flags", metrics="accuracy")
    assert {name: rule.models for name, rule in guards(read).items()} == {
        "accuracy_paradox": ("flags", "ml"),
        "constant_prediction": ("flags", "ml"),
        "inverted_scores": ("ml",),
    }
    assert "null_error_rate" in names(read.models[0].metrics)
    assert "accuracy_paradox" not in guards(evaluation(metrics="recall"))


def test_guards_are_tuned_or_turned_off(evaluation, refusal):
    tuned = {"accuracy_paradox": {"margin": 0.2, "severity": "fail"}, "inverted_scores": False}
    read = guards(evaluation(guards=tuned))
    assert list(read) == ["accuracy_paradox", "constant_prediction"]
    assert read["accuracy_paradox"].severity == "fail"
    assert "0.2" in render(read["accuracy_paradox"].expect)
    assert 'Did you mean "inverted_scores"?' in refusal(guards={"inverted_score": False})
    assert 'Did you mean "margin"?' in refusal(guards={"accuracy_paradox": {"margn": 0.2}})
    assert "does not apply to binary" in refusal(guards={"worse_than_mean": "fail"})


@pytest.mark.parametrize(
    ("shared", "own", "severity"),
    [
        (None, None, "warn"),
        (False, None, None),
        ({"stale_input": "fail"}, None, "fail"),
        ({"stale_input": "fail"}, {"stale_input": False}, None),
        (False, {"stale_input": {"severity": "fail"}}, "fail"),
    ],
)
def test_an_evaluation_overrides_the_shared_guards(shared, own, severity):
    keys = {"task": "binary", "truth": "y", "score": "p", "guards": own}
    job = load_job({"guards": shared, "evaluations": {"e": keys}}, frames=["d"])
    assert job.input_guards.get("stale_input") == severity


@pytest.mark.parametrize(
    "rule",
    [
        "fpr <= 5",
        "5 > error_rate",
        "recall >= previous.recall - 2",
        "recall > 0.5 and abs(recall - overall.recall) < 10",
        {"expect": "max(fpr) - min(fpr) <= 5", "across": "region"},
        {"expect": "fpr <= limit", "for_each": "region", "limits": {"EU": 0.05, "US": 5}},
    ],
)
def test_a_limit_in_percent_that_could_never_fail_is_refused(refusal, rule):
    problem = refusal(rules=[rule])
    assert "can never fail" in problem
    assert "lies between 0 and 1. Shares are fractions" in problem


@pytest.mark.parametrize(
    "rule", ["recall >= 0", "fpr <= 1", "100 * fpr <= 5", "log_loss <= 5", "fp / tp < 5"]
)
def test_a_limit_within_reach_is_accepted(evaluation, rule):
    assert evaluation(rules=[rule]).rules[0].name == rule


def test_a_rule_cannot_take_the_name_of_a_guard(refusal):
    assert "names a guard" in refusal(rules={"name": "inverted_scores", "expect": "f1 > 0.5"})


def test_a_limit_too_small_to_compare_with_is_refused(refusal):
    assert "cannot tell 1e-15 from 0" in refusal(rules="brier <= 1e-15")


@pytest.mark.parametrize(
    ("shared", "own", "borrowed", "sound"),
    [
        ({"prediction": "q"}, {"score": "p2"}, "recall", "recall(top=10)"),
        ({}, {"prediction": "q"}, "roc_auc", "recall"),
    ],
)
def test_a_model_is_not_compared_by_the_baselines_own_column(
    refusal, evaluation, shared, own, borrowed, sound
):
    keys = {**shared, "models": {"old": {}, "new": own}, "baseline": "old"}
    problem = refusal(**keys, rules=f"{borrowed} >= baseline.{borrowed}")
    assert f"would compare {borrowed} with itself" in problem
    assert evaluation(**keys, rules=f"{sound} >= baseline.{sound}").rules[0].models == ("new",)
