import random
import re
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from xlsxwriter import Workbook

from metricgate.config import load_job, restore_job
from metricgate.config.ranges import futile_limit
from metricgate.core.errors import ConfigError
from metricgate.core.job import SliceKey
from metricgate.language import parse, render, to_polars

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
            "utf-8-sig"
        ),
        "region\tlimit\tnote\nNA\t0.75\t\n007\t0.5\tnew\nKöln\t1\t".encode("utf-16"),
    ],
    ids=["clean", "german excel", "unicode text"],
)
def test_limits_from_a_file_as_people_save_it(evaluation, saved):
    Path("limits.csv").write_bytes(saved)
    limits = evaluation(rules={**BY_REGION, "limits": "limits.csv"}).rules[0].limits
    assert limits == {("NA",): 0.75, ("007",): 0.5, ("Köln",): 1}


def test_a_limits_file_takes_read_options(evaluation, refusal):
    with Workbook("limits.xlsx") as book:
        for sheet, limit in (("May", 0.5), ("June", 0.75)):
            pl.DataFrame({"region": ["EU"], "limit": [limit]}).write_excel(book, sheet)
    said = refusal(rules={**BY_REGION, "limits": "limits.xlsx"})
    assert "Give it as limits: {path: limits.xlsx, read: {...}}" in said
    rule = {**BY_REGION, "limits": {"path": "limits.xlsx", "read": {"sheet": "June"}}}
    assert evaluation(rules=rule).rules[0].limits == {("EU",): 0.75}
    rule["limits"]["read"] = {"shet": "June"}
    assert 'Did you mean "sheet"?' in refusal(rules=rule)


def test_a_slice_may_be_called_path(evaluation):
    rule = {**BY_REGION, "limits": {"path": "50%", "read": 0.25}}
    assert evaluation(rules=rule).rules[0].limits == {("path",): 0.5, ("read",): 0.25}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("region,limit\nEU,0.5\nUS,high\n", 'line 3 has "high"'),
        ("region,limit\nEU,0.5\nUS,\n", 'limits.csv: "US" needs a number'),
        ("region,limit\nEU,0.5\nEU,0.6\n", '"EU" has two limits'),
        ("country,least\nDE,0.5\n", "needs the columns region and limit"),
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
        ("mean(f1) > 0", "mean is over groups"),
        ("log(recall) > -1", "has no function log: write ln(...)"),
        ("previous.mean(f1) > 0", "write mean(...), with any prefix inside it"),
        ("exp(recall) > 2", "is none of the functions abs, ln, sqrt"),
        ("fbeta(2) > 0.5", "needs a name for each argument"),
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
        ("mean(recall) > 0", "mean is over groups"),
        ({"expect": "mean(f1) > std(0.5)", "across": "a"}, "std(0.5) names no metric"),
        ({"expect": "std(f1) <= 2", "across": "a"}, "write 2%"),
        ({"expect": "min(f1) <= mean(f1) + 0.1", "across": "a"}, "can never fail"),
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
        {"expect": "recall > 0.5 and abs(recall - overall.recall) < 10", "for_each": "region"},
        "recall >= previous.recall - 1",
        "recall >= 0.9 * previous.recall - 2",
        "(recall - previous.recall) / previous.recall >= -5",
        "fpr != 5",
        {"expect": "max(fpr) - min(fpr) <= 5", "across": "region"},
        {"expect": "fpr <= limit", "for_each": "region", "limits": {"EU": 0.05, "US": 5}},
    ],
)
def test_a_limit_in_percent_that_could_never_fail_is_refused(refusal, rule):
    problem = refusal(rules=[rule])
    assert "can never fail" in problem
    assert re.search(
        r"between 0 and 1. Shares are fractions: for (\d+) percent, write \1%", problem
    )


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("recall >= recall - 0.02", "compares recall with itself"),
        ("recall >= overall.recall - 0.1", "overall. with for_each"),
        ("recall >= 0.9 * overall.recall", "with itself"),
        ("recall / overall.recall >= 0.9", "with itself"),
        ("recall == overall.recall", "with itself"),
        ("previous.recall >= previous.overall.recall - 0.1", "with itself"),
        ({"expect": "slice(a='x').f1 - f1 <= 0.1", "slice": {"a": "x"}}, "with itself"),
        ({"expect": "max(recall) / min(recall) >= 0.8", "across": "a"}, "right way round"),
        ({"expect": "min(recall) / max(recall) <= 1.25", "across": "a"}, "right way round"),
        ({"expect": "min(log_loss) - max(log_loss) <= 0.1", "across": "a"}, "right way round"),
        ("selection_rate >= 0.1 or selection_rate <= 0.3", "To ask for both, write and"),
        ("100 * fpr <= 500", "between 0 and 1"),
        ("sqrt(brier) <= 20", "write 20%"),
        ("fn / (fn + tp) <= 5", "write 5%"),
        ("miss <= 5", "miss lies between 0 and 1"),
        ("recall <= 150%", "between 0 and 1."),
    ],
)
def test_a_condition_that_holds_on_any_data_is_refused(refusal, rule, said):
    problem = refusal(rules=[rule], custom_metrics={"miss": "fn / (fn + tp)"})
    assert "can never fail" in problem
    assert said in problem


def test_no_condition_that_some_data_fails_is_refused():
    draw = random.Random(0)

    def formula(depth):
        if depth == 0 or draw.random() < 0.2:
            return draw.choice(["recall", "previous.recall", "mcc", "tp", "0.5", "2", "-1"])
        shape = draw.choice(["({} + {})", "({} - {})", "({} * {})", "({} / {})", "abs({})"])
        return draw.choice([shape] * 8 + ["ln({})", "sqrt({})"]).format(
            formula(depth - 1), formula(depth - 1)
        )

    shares = [0.0, 0.01, 0.4, 0.99, 1.0]
    points = pl.DataFrame(
        list(product(shares, shares, [-1.0, -0.1, 0.0, 0.3, 1.0], [0.0, 0.5, 3.0, 1e4])),
        ["recall", "previous.recall", "mcc", "tp"],
        orient="row",
    )
    refused = 0
    for _ in range(1500):
        expect = parse(f"{formula(3)} {draw.choice(['<', '<=', '>=', '!='])} {formula(1)}")
        if futile_limit(expect, SimpleNamespace(models=(), custom_metrics={})):
            refused += 1
            holds = to_polars(expect, lambda leaf: pl.col(str(leaf)))
            assert points.select(holds.all()).item(), render(expect)
    assert refused > 100


FRACTIONS = {
    "task": "regression",
    "score": None,
    "prediction": "guess",
    "custom_metrics": {"miss": "wape", "blend": "(miss + mape) / 2", "points": "100 * wape"},
}


@pytest.mark.parametrize(
    "rule",
    [
        "wape <= 10",
        "10 >= mape",
        "smape < 2",
        "r2 > 0 and 0 < wape < 10",
        "wape <= previous.wape + 5",
        "wape - 1.05 * previous.wape <= 5",
        "abs(wape - previous.wape) <= 5",
        "100 - wape >= 90",
        "wape <= 10 * (1 + 5%)",
        "wape / 100 <= 0.1",
        "miss <= 10",
        "blend <= 10",
        {"expect": "max(wape) <= 10", "across": "a"},
        {"expect": "max(wape - 10) <= 0", "across": "a"},
        {"expect": "wape <= limit", "for_each": "a", "limits": {"x": "900%", "y": 8, "z": 0.1}},
    ],
    ids=str,
)
def test_a_large_limit_on_a_percentage_error_needs_its_sign(refusal, rule):
    assert re.search(r"is a fraction. Write [\d.]+%, or", refusal(**FRACTIONS, rules=[rule]))


def test_the_message_offers_both_readings(refusal):
    rule = {"expect": "wape <= limit", "for_each": "a", "limits": {"x": 0.1, "y": 10}}
    assert refusal(**FRACTIONS, rules=rule).endswith(
        'for "y", in wape <= 10, 10 stands for 1000%, as wape is a fraction. Write 10%, or 1000% '
        "if you do mean that."
    )


@pytest.mark.parametrize(
    "rule",
    [
        "wape <= 10%",
        "mape <= 250%",
        "wape <= 1.99",
        "100 * wape <= 10",
        "wape * 100 <= 250",
        "wape <= 10 / 100",
        "points <= previous.points + 5",
        "wape <= 2 * previous.wape",
        "wape / previous.wape <= 2",
        "wape * total_weight <= 500",
        "blend <= 1.5",
        "mae <= 10",
        {"expect": "wape <= limit / 100", "for_each": "a", "limits": {"x": 10}},
        {"expect": "wape <= limit * overall.wape", "for_each": "a", "limits": {"x": 3}},
    ],
    ids=str,
)
def test_a_limit_whose_unit_is_clear_is_accepted(evaluation, rule):
    assert len(evaluation(**FRACTIONS, rules=[rule], guards=False).rules) == 1


@pytest.mark.parametrize(
    ("text", "other"),
    [("a,limit\nx,250%\ny,0.5\n", "2.5"), ("a;limit\nx;250,0 %\ny;0,5\n", "2,5")],
)
def test_a_limits_file_tells_percent_from_a_plain_number(refusal, text, other):
    keys = {**FRACTIONS, "rules": {"expect": "wape <= limit", "for_each": "a", "limits": "l.csv"}}
    Path("l.csv").write_text(text)
    job = load_job({"evaluations": {"e": {"truth": "y", **keys}}}, frames=["d"])
    Path("l.csv").write_text(re.sub("250.*%", other, text))
    for each in (job, restore_job(job.record)):
        assert each.evaluations[0].rules[0].limits == {("x",): 2.5, ("y",): 0.5}
    assert 'for "x", in wape <= 2.5' in refusal(**keys)


def test_a_parameter_may_be_in_percent():
    rules = ["wape <= ${most}", {"expect": "wape <= limit", "for_each": "a"}]
    rules[1]["limits"] = {"x": "${most}"}
    config = {"evaluations": {"e": {**FRACTIONS, "truth": "y", "rules": rules}}}
    first, second, *_ = load_job(config, params={"most": "12%"}, frames=["d"]).evaluations[0].rules
    assert (first.expect.right.value, second.limits) == (0.12, {("x",): 0.12})
    with pytest.raises(ConfigError, match="Write 12%"):
        load_job(config, params={"most": "12"}, frames=["d"])


@pytest.mark.parametrize(
    "rule",
    [
        *("recall >= 0", "fpr <= 1", "100 * fpr <= 5", "log_loss <= 5", "fp / tp < 5"),
        *("tp + fp > 0", "tp >= 0.5 * (tp + fn)", "recall < 0.1 or recall > 0.3"),
    ],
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


@pytest.mark.parametrize("own", [{}, {"score": "P"}, {"score": "p", "threshold": 0.5}])
def test_a_copy_of_the_baseline_is_not_compared_with_it(refusal, evaluation, own):
    keys = {"models": {"old": {}, "new": own}, "baseline": "old"}
    problem = refusal(**keys, rules="f1 >= baseline.f1 - 0.01")
    assert '"new" has the columns and settings of "old"' in problem
    own["threshold"] = 0.3
    assert evaluation(**keys, rules="f1 >= baseline.f1 - 0.01").rules[0].models == ("new",)


@pytest.mark.parametrize("keys", [{"for_each": "region"}, {"slice": {"region": "EU"}}])
def test_slices_that_the_condition_never_reads_are_refused(refusal, keys):
    problem = refusal(rules={"expect": "overall.recall >= 0.8", **keys})
    assert "reads no value of the slice" in problem
