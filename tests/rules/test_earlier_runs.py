import pytest

from metricgate.core.history import Incomparable, NoneYet
from metricgate.core.job import PER_CLASS
from metricgate.rules import verdict
from rules.made import Past, checks, earlier, judged, only

NOW = {
    "overall": {"recall": 0.8, "f1": "no row is positive"},
    "r=a": {"recall": 0.7},
    "r=b": {"recall": 1},
}
THEN = {"overall": {"recall": 0.9}, "r=a": {"recall": 0.6}}
FIRST = Past({"previous": NoneYet("this is the first run")})


@pytest.mark.parametrize("scope", ["previous", "last_passed", "run(version=3)", "run(as_of='-7d')"])
def test_a_check_names_the_run_that_it_used(scope):
    check = only(f"recall >= {scope}.recall - 0.02", NOW, history=Past({scope: earlier(THEN)}))
    assert (check["outcome"], check["referenced_runs"]) == ("violated", ["run-3"])
    assert check["message"].startswith(
        f"recall is 0.800, below {scope}.recall - 0.02 = 0.880 ({scope}.recall is 0.900). "
        f"The change is -0.100. {scope} is version 3, as of 2025-03-03."
    )


def test_two_runs_in_one_rule():
    past = Past({"previous": earlier(THEN), "last_passed": earlier(NOW, version=1)})
    check = only("previous.recall > last_passed.recall", NOW, history=past)
    assert (check["outcome"], check["referenced_runs"]) == ("met", ["run-3", "run-1"])


def test_a_slice_that_the_earlier_run_lacks_is_undefined():
    past = Past({"previous": earlier(THEN)})
    found = checks("recall >= previous.recall", NOW, history=past, for_each=("r",))
    assert found["outcome"].to_list() == ["met", "undefined"]
    assert found["message"][1] == "previous.recall is undefined: version 3 has no recall for r=b."


@pytest.mark.parametrize(("scopes", "limit"), [("overall", 0.9), ("slice(r='a')", 0.6)])
def test_scopes_combine(scopes, limit):
    past = Past({"previous": earlier(THEN)})
    found = checks(f"recall >= previous.{scopes}.recall", NOW, history=past, for_each=("r",))
    assert found["limit"].to_list() == [limit, limit]


def test_the_baseline_of_an_earlier_run():
    past = Past({"previous": earlier(THEN, model="old")})
    assert (
        only("recall >= previous.baseline.recall", NOW, history=past, baseline=NOW)["limit"] == 0.9
    )


def test_each_class_meets_its_own_past():
    now = {"overall": {"recall(label='a')": 0.5, "recall(label='b')": 0.5}}
    past = Past(
        {"previous": earlier({"overall": {"recall(label='a')": 0.4, "recall(label='b')": 0.6}})}
    )
    found = checks(
        "recall >= previous.recall", now, history=past, classes=("a", "b"), each=PER_CLASS
    )
    assert found["outcome"].to_list() == ["met", "violated"]


@pytest.mark.parametrize(
    ("expect", "keys"),
    [("recall >= previous.recall", {}), ("min(recall - previous.recall) >= 0", {"across": ("r",)})],
)
def test_the_first_run_skips_and_warns(expect, keys):
    found = checks(expect, NOW, history=FIRST, **keys)
    assert found["outcome", "status"].rows() == [("no_history", "skip"), ("undecided", "warn")]
    assert found["message"][0] == "Nothing to compare with: this is the first run."
    assert verdict(found) == "warn"


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        ("recall >= 0.9 and recall >= previous.recall", "violated"),
        ("recall >= 0.5 and recall >= previous.recall", "no_history"),
        ("recall >= 0.9 or recall >= previous.recall", "no_history"),
        ("f1 >= previous.f1", "undefined"),
    ],
)
def test_a_missing_past_hides_no_fault_of_the_present(expect, outcome):
    assert checks(expect, NOW, history=FIRST)["outcome"][0] == outcome


def test_unlike_runs_are_not_compared():
    past = Past({"previous": Incomparable("version 3 had another truth column", earlier(THEN).run)})
    check = only("recall >= previous.recall", NOW, history=past)
    assert (check["outcome"], check["status"]) == ("undefined", "fail")
    assert check["message"] == "previous.recall is undefined: version 3 had another truth column."
    assert check["referenced_runs"] == ["run-3"]


@pytest.mark.parametrize(
    ("expect", "keys"),
    [
        ("recall >= previous.recall", {"for_each": ("r",)}),
        ("min(recall - previous.recall) >= 0", {"across": ("r",)}),
    ],
)
def test_a_slice_that_has_gone_is_named_unless_it_was_too_small(expect, keys):
    gone = {"r=c": {"recall": 0.5, "rows": 30}, "r=d": {"recall": 0.5, "rows": 29}}
    found = judged(
        expect, NOW, history=Past({"previous": earlier(NOW | gone)}), min_rows=30, **keys
    )
    assert found.filter(status="fail")["slice", "message", "falls_short"].rows() == [
        ("r=c", "Version 3 had 30 rows here, and this run has none.", "fail")
    ]


def test_a_class_that_has_gone_is_named_unless_it_was_too_small():
    now = {"overall": {"recall(label='a')": (0.5, 40)}}
    past = Past({"previous": earlier(now, classes={"a": 40, "b": 30, "c": 29})})
    keys = {"classes": ("a",), "each": PER_CLASS, "min_rows": 30}
    found = judged("recall >= previous.recall", now, history=past, **keys)
    assert found["label", "outcome"].rows() == [("a", "met"), ("b", "undefined")]
    assert set(found["falls_short"]) == {"fail"}


@pytest.mark.parametrize(
    ("now", "then", "falls_short"),
    [
        (0.9, 0.8, None),
        (0.7, 0.8, "fail"),
        ("no positives", 0.8, "fail"),
        (0.9, "no positives", None),
    ],
)
def test_a_run_falls_short_by_its_own_values_only(now, then, falls_short):
    past = Past({"previous": earlier({"overall": {"recall": then}})})
    found = judged("recall >= previous.recall", {"overall": {"recall": now}}, history=past)
    assert found["falls_short"].item() == falls_short
