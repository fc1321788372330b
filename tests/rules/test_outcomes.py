import random

import pytest

from metricgate.core.job import PER_CLASS
from metricgate.core.tables import CHECKS
from metricgate.rules import verdict
from rules.made import checks, only, outcomes

REGIONS = {
    "overall": {"rows": 1000, "recall": 0.8},
    "region=EU": {"rows": 600, "recall": 0.9},
    "region=US": {"rows": 380, "recall": 0.65},
    "region=(missing)": {"rows": 20, "recall": "no row is positive"},
}
CROSS = {
    "region=EU, split=test": {"recall": 0.7},
    "region=EU, split=train": {"recall": 0.95},
    "region=US, split=test": {"recall": 0.9},
    "split=test": {"recall": 0.8},
    "split=train": {"recall": 0.95},
}


def test_a_check_holds_its_figures():
    found = checks("recall >= 0.85", REGIONS)
    assert found.columns == CHECKS.names()[1:]
    assert found.to_dicts() == [
        {
            "evaluation": "test",
            "model": "model",
            "slice": "overall",
            "rule": "recall >= 0.85",
            "status": "fail",
            "outcome": "violated",
            "message": "recall is 0.800, below the limit of 0.850.",
            "label": None,
            "guard": False,
            "metric": "recall",
            "value": 0.8,
            "operator": ">=",
            "limit": 0.85,
            "change": None,
            "referenced_runs": [],
            "owner": None,
            "runbook": None,
            **dict.fromkeys(["waiver_by", "waiver_reason", "waiver_until"]),
            "slice_keys": [],
            "slice_values": [],
        }
    ]


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        ("recall >= 0.8 - 0.1", "met"),
        ("recall > 0.8 - 0.1", "violated"),
        ("recall == 0.7", "met"),
        ("recall != 0.7", "violated"),
        ("0.6 < recall <= 0.7", "met"),
        ("0.6 < recall < 0.65", "violated"),
        ("recall > 0.9 or abs(recall - 0.75) < 0.1", "met"),
        ("recall > 0.9 or recall < 0.1", "violated"),
        ("recall > 0.5 or f1 > 0.5", "undefined"),
        ("recall > 0.9 and f1 > 0.5", "undefined"),
        ("recall / fp >= 0.8", "undefined"),
        ("fp / fp >= 0.8", "undefined"),
        ("1 / (recall / fp) <= 0.8", "undefined"),
    ],
)
def test_outcome(expect, outcome):
    values = {"overall": {"recall": 0.7, "fp": 0, "f1": "no row is positive"}}
    assert only(expect, values)["outcome"] == outcome


def test_random_conditions_agree_with_python():
    draw = random.Random(1)
    slices = {f"g={i}": {"a": draw.randint(0, 4), "b": draw.randint(0, 4)} for i in range(30)}
    symbols = ["<", "<=", ">", ">=", "==", "!="]
    link = [["a", "a - b", "2"], symbols, ["b", "-b + 3"]]
    joint = ["and", "or"]
    for _ in range(25):
        expect = " ".join(map(draw.choice, [["("], *link, joint, *link, [")"], joint, *link]))
        found = checks(expect, slices, for_each=("g",))
        assert (found["outcome"] == "met").to_list() == [
            eval(expect, {}, s) for s in slices.values()
        ]
        assert found["message"].str.len_chars().min() > 10


@pytest.mark.parametrize(
    ("keys", "violated", "undefined"),
    [
        ({}, "fail", "fail"),
        ({"severity": "warn"}, "warn", "warn"),
        ({"if_undefined": "skip"}, "fail", "skip"),
        ({"severity": "warn", "if_undefined": "fail"}, "warn", "fail"),
    ],
)
def test_statuses(keys, violated, undefined):
    found = checks("recall >= overall.recall - 0.1", REGIONS, for_each=("region",), **keys)
    assert outcomes(found) == {
        "region=EU": ("met", "pass"),
        "region=US": ("violated", violated),
        "region=(missing)": ("undefined", undefined),
    }
    assert verdict(found) == ("fail" if "fail" in (violated, undefined) else "warn")


def test_min_rows_skips_smaller_slices_only():
    found = checks("recall >= 0.7", REGIONS, for_each=("region",), min_rows=380)
    assert found["outcome"].to_list() == ["met", "violated", "too_few_rows"]
    assert found["status", "message"].row(2) == ("skip", "Only 20 rows, and the rule needs 380.")


@pytest.mark.parametrize(
    "keys",
    [
        {"for_each": ("region",), "min_rows": 5000},
        {"slice": {"region": "(missing)"}, "if_undefined": "skip"},
    ],
)
def test_a_rule_that_decided_nothing_warns(keys):
    found = checks("recall >= 0.7", REGIONS, **keys)
    assert set(found["status"][:-1]) == {"skip"}
    assert found["outcome"][-1] == "undecided"
    assert verdict(found) == "warn"


def test_a_rule_on_a_named_slice():
    check = only("slice(split='train').recall - recall <= 0.1", CROSS, slice={"split": "test"})
    assert (check["slice"], check["outcome"]) == ("split=test", "violated")
    assert check["value"] == pytest.approx(0.15)
    assert check["metric"] is None


def test_a_cross_is_found_in_any_order():
    assert only("recall > 0.8", CROSS, slice={"split": "test", "region": "US"})["value"] == 0.9
    assert only("slice(split='test', region='EU').recall > 0.8", CROSS)["value"] == 0.7
    assert checks("recall > 0.8", CROSS, for_each=("split", "region")).height == 3


def test_for_each_within_a_slice():
    found = checks("recall > 0.8", CROSS, slice={"split": "test"}, for_each=("region",))
    assert found["slice", "outcome"].rows() == [
        ("region=EU, split=test", "violated"),
        ("region=US, split=test", "met"),
    ]


@pytest.mark.parametrize("keys", [{}, {"min_rows": 10}, {"for_each": ("region",)}])
def test_a_slice_with_no_rows_is_never_a_pass(keys):
    check = only("recall >= 0", CROSS, slice={"split": "tset"}, **keys)
    assert (check["slice"], check["outcome"], check["status"]) == (
        "split=tset",
        "undefined",
        "fail",
    )
    assert check["message"] == 'No row has split=tset. Did you mean "test"?'


def test_a_reference_to_a_slice_with_no_rows():
    assert only("slice(split='Train').recall > 0", CROSS)["message"] == (
        "slice(split='Train').recall is undefined: no row has split=Train. Did you mean \"train\"?"
    )


def test_baseline_on_this_slice_and_on_others():
    old = {"overall": {"recall": 0.7}, "region=EU": {"recall": 0.95}, "region=US": {"recall": 0.6}}
    keys = {"baseline": old, "for_each": ("region",), "min_rows": 100}
    assert checks("recall >= baseline.recall", REGIONS, **keys)["limit"][:2].to_list() == [
        0.95,
        0.6,
    ]
    for scope in ("baseline.overall", "overall.baseline"):
        assert (
            checks(f"recall >= {scope}.recall", REGIONS, **keys)["limit"][:2].to_list() == [0.7] * 2
        )


PETS = {
    "overall": {"rows": 90, "recall(label='cat')": (0.9, 80), "recall(label='dog')": (0.5, 10)},
    "site=a": {"rows": 50, "recall(label='cat')": (0.95, 40), "recall(label='dog')": (0.5, 10)},
    "site=b": {"rows": 40, "recall(label='cat')": (0.7, 40), "recall(label='dog')": ("no dog", 0)},
}
BY_CLASS = {"classes": ("cat", "dog"), "each": PER_CLASS}


def test_per_class():
    found = checks("recall >= 0.8 and rows > 10", PETS, **BY_CLASS)
    assert found["label", "metric", "outcome"].rows() == [
        ("cat", "recall(label='cat')", "met"),
        ("dog", "recall(label='dog')", "violated"),
    ]
    assert found["message"][1] == 'Class "dog": recall is 0.500, below the limit of 0.800.'


def test_per_class_for_each_slice_counts_the_rows_of_the_class():
    expect = "recall >= overall.recall - 0.1"
    found = checks(expect, PETS, for_each=("site",), **BY_CLASS)
    assert found["outcome"].to_list() == ["met", "met", "violated", "undefined"]
    found = checks(expect, PETS, for_each=("site",), min_rows=11, **BY_CLASS)
    assert found["outcome"].to_list() == ["met", "too_few_rows", "violated", "too_few_rows"]


def test_limits_never_pass_a_slice_without_one_or_one_without_a_slice():
    slices = {f"country={name}": {"mae": 2.0} for name in ("Germany", "France", "Spain")}
    limits = {("Germany",): 3.0, ("France",): 1.0, ("Spian",): 9.0}
    found = checks("mae <= limit", slices, for_each=("country",), limits=limits)
    assert found["slice", "status", "message"].rows() == [
        ("country=Germany", "pass", "mae is 2, not above the limit of 3."),
        ("country=France", "fail", "mae is 2, above the limit of 1."),
        ("country=Spain", "fail", "The rule's limits have no entry for this slice."),
        (
            "country=Spian",
            "fail",
            'There is a limit for "Spian", but no row has that value. Did you mean "Spain"?',
        ),
    ]
    assert found["slice_values"][3].to_list() == ["Spian"]


def test_limits_of_a_cross_follow_the_order_of_for_each():
    limits = {("test", "EU"): 0.6, ("train", "EU"): 0.99, ("test", "US"): 0.5}
    found = checks("recall >= limit", CROSS, for_each=("split", "region"), limits=limits)
    assert found["limit"].to_list() == [0.6, 0.99, 0.5]


def test_limits_by_class():
    limits = {("cat",): 0.95, ("dog",): 0.4, ("cow",): 0.1}
    found = checks("recall >= limit", PETS, limits=limits, **BY_CLASS)
    assert found["label", "outcome"].rows() == [
        ("cat", "violated"),
        ("dog", "met"),
        ("cow", "undefined"),
    ]


def test_limits_by_slice_and_class():
    limits = {("a", "cat"): 0.9, ("a", "dog"): 0.6, ("b", "cat"): 0.6}
    found = checks("recall >= limit", PETS, for_each=("site",), limits=limits, **BY_CLASS)
    assert found["outcome"].to_list() == ["met", "violated", "met", "undefined"]


@pytest.mark.parametrize("expect", ["{0} <= baseline.{0}", "{0} - baseline.{0} <= 0"])
@pytest.mark.parametrize(
    ("metric", "new", "old", "outcome"),
    [
        ("mse", 9e-14, 1e-14, "violated"),
        ("mse", 1e-14 * (1 + 1e-14), 1e-14, "met"),
        ("mse", 0.0, 0.0, "met"),
        ("mcc", 9e-17, 1e-17, "met"),
    ],
)
def test_losses_in_a_small_unit_are_not_taken_for_noise(expect, metric, new, old, outcome):
    values, baseline = ({"overall": {metric: each}} for each in (new, old))
    check = only(expect.format(metric), values, baseline=baseline)
    assert check["outcome"] == outcome
    assert ("0.000000000000090" in check["message"]) == (outcome == "violated")


def test_an_undecided_rule_counts_its_checks():
    for keys, said in (({}, "its check was"), ({"for_each": ("region",)}, "all 3 checks were")):
        message = checks("recall >= 0.7", REGIONS, min_rows=5000, **keys)["message"][-1]
        assert message == f"This rule decided nothing: {said} skipped for lack of enough rows."


def test_a_class_without_a_limit_or_without_rows_is_told_so():
    found = checks("recall >= limit", PETS, limits={("cat",): 0.5}, **BY_CLASS)
    assert found["message"][1].endswith("no entry for this class.")
    found = checks("recall >= 0.5", PETS, slice={"site": "b"}, min_rows=5, **BY_CLASS)
    assert found["message"][1] == 'Class "dog": Only 0 rows of this class, and the rule needs 5.'


def test_values_that_exist_but_never_together_get_no_suggestion():
    check = only("recall > 0", CROSS, slice={"region": "US", "split": "train"})
    assert check["message"] == "No row has region=US, split=train."
