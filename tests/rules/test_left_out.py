"""`except` on a rule, and a `default` among its limits."""

import polars as pl
import pytest

import metricgate
from harness import evaluate
from metricgate.core.errors import ConfigError

KEYS = {"task": "regression", "truth": "y", "prediction": "p", "guards": False}
# The absolute error is 1 in DE, 2 in FR, 9 in test and 4 where the region is missing.
ROWS = {"y": [0.0] * 8, "p": [1, 1, 2, 2, 9, 9, 4, 4], "os": ["ios", "web"] * 4}
ROWS["region"] = ["DE", "DE", "FR", "FR", "test", "test", None, None]
EACH = {"expect": "mae <= limit", "for_each": "region"}
OUT = {"except": {"region": ["test", "(missing)"]}}


def checks(rule, rows=ROWS, column="status"):
    return dict(evaluate(rows, rules=[rule], **KEYS).checks.select("slice", column).rows())


def test_slices_are_left_out_of_for_each_and_across():
    rule = {"expect": "mae <= 2", "for_each": "region", **OUT}
    assert checks(rule) == {"region=DE": "pass", "region=FR": "pass"}
    rule = {"expect": "max(mae) <= 2", "across": "region", **OUT}
    assert checks(rule, column="value") == {"overall": 2}
    rule = {"expect": "mae <= 2", "for_each": ["region", "os"]}
    rule["except"] = {**OUT["except"], "os": "web"}
    assert list(checks(rule)) == ["region=DE, os=ios", "region=FR, os=ios"]


@pytest.mark.parametrize(("expect", "key"), [("mae < 99", "for_each"), ("max(mae) < 99", "across")])
def test_leaving_all_out_does_not_pass(expect, key):
    assert checks({"expect": expect, key: "os", "except": {"os": ["ios", "web"]}}) == {
        "overall": "fail"
    }


def test_a_column_that_the_rule_lacks_is_an_error():
    with pytest.raises(ConfigError, match='"regoin", which is not in for_each or across'):
        checks({"expect": "mae < 1", "for_each": "region", "except": {"regoin": "test"}})


def test_slices_left_out_do_not_count_among_many_checks():
    rows = pl.DataFrame({"y": 0.0, "p": [n % 7 for n in range(900)], "g": list("abc") * 300})
    rule = {"expect": "mae <= 2.9", "for_each": "g", "confidence": 0.95}
    said = checks({**rule, "except": {"g": "c"}}, rows, "message")
    assert said == checks(rule, rows.with_columns(g=pl.col("g").replace("c", "b")), "message") | {
        "g=b": said["g=b"]
    }
    assert said["g=a"] != checks(rule, rows, "message")["g=a"]


def test_a_slice_left_out_may_vanish(tmp_path):
    rule = {"expect": "mae <= previous.mae", "for_each": "region", **OUT}
    config = {"store": tmp_path, "evaluations": {"e": {**KEYS, "rules": rule}}}
    for rows, status in ((8, "warn"), (4, "pass"), (2, "fail")):
        assert metricgate.run(config, {"d": pl.DataFrame(ROWS).head(rows)}).status == status


def test_a_default_limit_is_for_slices_without_their_own(tmp_path):
    (tmp_path / "limits.csv").write_text("region,limit\ndefault,3\nDE,0.5\ntest,1")
    for limits in ({"default": 3, "DE": 0.5, "test": 1}, tmp_path / "limits.csv"):
        found = checks({**EACH, **OUT, "limits": limits}, column="limit")
        assert found == {"region=DE": 0.5, "region=FR": 3}
    assert checks({**EACH, **OUT, "limits": {"default": 3, "ED": 1}})["region=ED"] == "fail"


@pytest.mark.parametrize(("other", "ios"), [(7, 7), ({"ios": 6, "default": 7}, 6)])
def test_in_a_cross_the_first_column_counts_for_more(other, ios):
    limits = {"DE": {"web": 4, "default": 5}, "default": other}
    rule = {**EACH, **OUT, "for_each": ["region", "os"], "limits": limits}
    assert list(checks(rule, column="limit").values()) == [5, 4, ios, 7]


def test_a_slice_that_is_called_default_keeps_its_limit_to_itself():
    rows = {"y": [0.0] * 2, "p": [1, 2], "region": ["default", "repaid"]}
    said = checks({**EACH, "limits": {"default": 9}}, rows, "message")
    assert said["region=repaid"].endswith("for all others, write (default).")
    found = checks({**EACH, "limits": {"default": 9, "(default)": 1}}, rows, "limit")
    assert found == {"region=default": 9, "region=repaid": 1}
