"""Waivers: what they cover, when they lapse, and where they show. The data is synthetic."""

import re
from datetime import UTC, datetime, time
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
import yaml

from metricgate import ConfigError, run
from metricgate.config import load_job
from metricgate.outputs.junit import to_junit

RULE = {"name": "finds", "expect": "recall >= 0.8", "for_each": "region"}
WAIVER = {"rule": "finds", "until": "2026-06-30", "by": "model risk", "reason": "MRM-142"}
NORTH = {"slice": {"region": "north"}}
TERMS = "by model risk until 2026-06-30 (MRM-142)"


def scored(north=5, south=10, night=0):
    """Of each region's 10 positives, so many are found. `night` makes it other data."""
    rows = [
        (label, 0.9 if label and row < found else 0.1 + night / 1000, region, row % 2)
        for region, found in (("north", north), ("south", south))
        for label in (1, 0)
        for row in range(10)
        if found is not None or not label
    ]
    return pl.DataFrame(rows, ["label", "p", "region", "shift"], orient="row")


def config(*waivers, rules=(RULE,), **keys):
    churn = {"task": "binary", "truth": "label", "score": "p", "metrics": ["recall"]}
    return {
        "datasets": {"scored": "scored.csv"},
        "evaluations": {"churn": {**churn, "rules": list(rules), **keys}},
        "guards": False,
        "waivers": [WAIVER | each for each in waivers],
    }


def judged(job, as_of="2026-06-01", store=False, **found):
    return run(job, {"scored": scored(**found)}, as_of=as_of, store=store)


def statuses(result, by="slice"):
    return dict(result.checks.filter(guard=False).select(by, "status").rows())


def message(result, where="region=north"):
    return result.checks.filter(slice=where)["message"].item()


def test_a_waived_check_stays_violated_and_the_run_passes():
    result = judged(config(NORTH))
    waived = result.checks.filter(status="waived")
    last = datetime.combine(datetime(2026, 6, 30), time.max, UTC)
    assert waived.select("slice", "outcome", "^waiver_.*$").rows() == [
        ("region=north", "violated", "model risk", "MRM-142", last)
    ]
    assert (result.status, result.checks["waiver_by"].count()) == ("pass", 1)
    result.raise_for_status(strict=True)


@pytest.mark.parametrize(
    ("keys", "as_of", "status", "said"),
    [
        ({}, "2026-06-23T23:59", "pass", TERMS),
        ({}, "2026-06-24", "warn", TERMS),
        ({}, "2026-06-30T23:59:59", "warn", TERMS),
        ({}, "2026-07-01", "fail", "has lapsed: it ran until 2026-06-30."),
        ({"warn_days": 0}, "2026-06-30T23:59:59", "pass", TERMS),
        ({"until": "2026-06-30T08:00+02:00"}, "2026-06-30T06:01", "fail", "2026-06-30 06:00 UTC"),
        ({"since": "2026-06-02"}, "2026-06-01", "fail", "only begins on 2026-06-02"),
        ({"since": "2026-06-01"}, "2026-06-01", "pass", TERMS),
        ({"up_to": "50%"}, "2026-06-01", "pass", "while recall is at least 0.5."),
        ({"up_to": 0.9}, "2026-06-01", "fail", "has lapsed: recall is below its up_to of 0.9."),
        ({"up_to": 0.51}, "2026-06-01", "fail", "has lapsed: recall is below its up_to of 0.51."),
    ],
)
def test_when_it_lapses(keys, as_of, status, said):
    result = judged(config(NORTH | keys), as_of)
    assert (result.status, said in message(result)) == (status, True)
    assert ("expiring_waiver" in result.checks["rule"]) == (status == "warn")


@pytest.mark.parametrize(
    ("expect", "up_to", "status"),
    [("fnr <= 0.2", 0.5, "pass"), ("fnr <= 0.2", 0.4, "fail"), ("0.2 > fnr", 0.4, "fail")],
)
def test_up_to_follows_the_direction_of_the_rule(expect, up_to, status):
    assert judged(config({"up_to": up_to}, rules=[RULE | {"expect": expect}])).status == status


def test_a_renewed_or_unneeded_waiver_does_not_warn():
    assert judged(config({}, {"until": "2026-12-31"}), "2026-06-29").status == "pass"
    assert judged(config({}), "2026-06-29", north=10).status == "pass"


def test_it_covers_no_other_slice_and_nothing_undefined():
    assert statuses(judged(config(NORTH), south=5)) == {
        "region=north": "waived",
        "region=south": "fail",
    }
    result = judged(config({}), north=None)
    assert (result.status, "covers only a violation" in message(result)) == ("fail", True)


def test_a_slice_may_name_part_of_a_cross():
    rules = [RULE | {"for_each": ["region", "shift"]}]
    result = judged(config({"slice": {"shift": "1.0"}}, rules=rules), south=5)
    assert result.checks.filter(status="waived")["slice"].to_list() == [
        "region=north, shift=1",
        "region=south, shift=1",
    ]


def test_a_misspelt_slice_covers_nothing_and_a_backdated_run_says_so():
    result = judged(config({"slice": {"region": "nort"}}))
    assert result.status == "fail"
    assert result.record["warnings"] == [
        'The waiver of finds [region=nort] names no check of this run. Did you mean "north"?'
    ]
    (note,) = judged(config(NORTH, rules=[RULE | {"except": NORTH["slice"]}])).record["warnings"]
    assert note.endswith("The rule's except leaves that slice out.")
    (note,) = judged(config({"until": "2020-06-30"}), "2020-06-01").record["warnings"]
    assert "dated back to 2020-06-01" in note


def test_it_is_narrowed_by_model_evaluation_and_params():
    job = config({"model": "b", "evaluation": "churn"}, models={"a": {}, "b": {}})
    job["evaluations"]["other"] = job["evaluations"]["churn"]
    waived = judged(job).checks.filter(status="waived")
    assert waived.select("evaluation", "model").rows() == [("churn", "b")]
    for country, status in (("FR", "pass"), ("DE", "fail")):
        job = config({"params": {"country": "FR"}}) | {"params": {"country": country}}
        assert judged(job).status == status


def test_it_is_narrowed_by_class():
    pets = {"y": ["cat", "dog", "fox"] * 2, "guess": ["cat", "dog", "fox", "fox", "fox", "fox"]}
    job = config({"class": "cat"}) | {"datasets": {}}
    rules = [{"name": "finds", "expect": "recall >= 0.8", "per_class": True}]
    keys = {"task": "multiclass", "truth": "y", "prediction": "guess", "rules": rules}
    result = run(job | {"evaluations": {"pets": keys}}, pets, as_of="2026-06-01", store=False)
    assert statuses(result, "label") == {"cat": "waived", "dog": "fail", "fox": "pass"}
    job["waivers"][0]["class"] = "cats"
    result = run(job | {"evaluations": {"pets": keys}}, pets, as_of="2026-06-01", store=False)
    assert (result.status, 'Did you mean "cat"?' in result.record["warnings"][0]) == ("fail", True)


def test_it_is_narrowed_by_column():
    then = {"age": range(200), "income": range(200)}
    data = {"then": then, "now": dict.fromkeys(then, range(100, 300))}
    keys = {"task": "drift", "dataset": "now", "reference": "then", "columns": list(then)}
    keys["rules"] = [{"name": "finds", "expect": "ks <= 0.1", "per_column": True}]
    job = config({"column": "age", "up_to": 0.5}) | {"datasets": {}, "evaluations": {"d": keys}}
    result = run(job, data, as_of="2026-06-01", store=False)
    assert statuses(result, "label") == {"age": "waived", "income": "fail"}
    assert 'name="finds [column age]"' in to_junit([("d.yaml", result)])
    job["waivers"][0]["column"] = "ages"
    with pytest.raises(ConfigError, match='Did you mean "age"'):
        run(job, data, store=False)


@pytest.mark.parametrize(
    ("keys", "rules", "problem"),
    [
        ({"rule": "find"}, [RULE], 'unknown rule "find". Did you mean "finds"?'),
        ({"rule": "stale_input"}, [RULE], "cannot be waived"),
        ({"by": None}, [RULE], '"by" is missing'),
        ({"until": None}, [RULE], '"until" is missing'),
        ({"reason": " "}, [RULE], "reason is empty"),
        ({"until": "30.6.2026"}, [RULE], "until must be a date"),
        ({"until": "${as_of}"}, [RULE], "would never lapse"),
        ({"since": "2026-07-01"}, [RULE], "would cover no run"),
        ({"evaluation": "chrun"}, [RULE], 'Did you mean "churn"?'),
        ({"params": {"land": "FR"}}, [RULE], 'unknown parameter "land"'),
        ({"model": "b"}, [RULE], 'not "b"'),
        ({"class": "cat"}, [RULE], "lacks per_class"),
        ({"slice": {"shift": 1}}, [RULE], "checks each region"),
        (NORTH, [{"name": "finds", "expect": "recall > 0.8"}], "one check of all rows"),
        ({"up_to": "half"}, [RULE], "must be a number"),
        ({"up_to": 6}, [RULE | {"expect": "fnr <= 0.03"}], "up_to makes the rule fnr <= 6"),
        ({"up_to": 0.5}, [RULE | {"expect": "0.1 < fnr < 0.3"}], "no one value and direction"),
        ({"up_to": 2}, [RULE | {"expect": "fn == 0"}], "no one value and direction"),
        (
            {"rule": "recall > 0.8"},
            ["recall > 0.8", {"expect": "recall > 0.8", "for_each": "region"}],
            "Give the one that is waived a name",
        ),
        ({}, [RULE | {"expect": "recal > 0.8"}], 'unknown metric "recal"'),
    ],
)
def test_a_wrong_waiver_is_one_config_error(keys, rules, problem):
    with pytest.raises(ConfigError) as raised:
        load_job(config(keys, rules=rules))
    (said,) = raised.value.problems
    assert problem in said


def nights(job, store, found):
    return [
        judged(job, day, store, north=north, night=night)
        for night, (day, north) in enumerate(found.items())
    ]


def test_waived_nights_count_towards_consecutive(tmp_path):
    job = config({"warn_days": 0}, rules=[RULE | {"consecutive": 2}])
    results = nights(job, tmp_path, {"2026-06-30": 5, "2026-07-01": 5})
    assert [statuses(each)["region=north"] for each in results] == ["waived", "fail"]


def test_a_waived_fall_does_not_become_the_level(tmp_path):
    prefixes = ("previous", "last_passed", "initial")
    rules = [RULE | {"name": each, "expect": f"recall >= {each}.recall - 0.1"} for each in prefixes]
    job = config(*(NORTH | {"rule": each} for each in prefixes), rules=rules)
    found = {"2026-06-28": 9, "2026-06-29": 5, "2026-06-30": 5, "2026-07-01": 5}
    north = [each.checks.filter(slice="region=north") for each in nights(job, tmp_path, found)[1:]]
    assert [set(each["status"]) for each in north] == [{"waived"}, {"waived"}, {"fail"}]
    assert north[-1]["limit"].to_list() == pytest.approx([0.8] * 3)
    accepted = job | {"compare_since": "2026-06-30"}
    assert judged(accepted, "2026-07-01", tmp_path, night=9).status == "pass"


def test_a_fall_is_caught_on_the_first_night_after_another_rule_s_waiver(tmp_path):
    prefixes = ("previous", "last_passed", "initial")
    rules = [RULE, *(f"recall >= {each}.recall - 0.01" for each in prefixes)]
    judged(config(NORTH, rules=rules), store=tmp_path, north=7, south=10)
    # The north is mended and its waiver removed, but over both regions 17 of 20 fall to 16.
    result = judged(config(rules=rules), "2026-07-01", tmp_path, north=8, south=8)
    assert result.checks["status"].to_list() == ["pass"] * 2 + ["fail"] * 3
    assert result.checks["limit"][2:].to_list() == pytest.approx([0.84] * 3)


def test_every_output_tells_who_why_and_until_when(project, metricgate):
    scored().write_csv("scored.csv")
    Path("churn.yaml").write_text(yaml.safe_dump(config(NORTH)))
    metricgate("run churn.yaml --as-of 2026-05-31")
    files = "--junit j.xml --markdown c.md --report r.html"
    ended = metricgate(f"run churn.yaml --as-of 2026-06-01 --strict {files}")
    assert ended.code == 0
    assert "PASS  churn: 1 check waived, 1 passed." in ended.out
    texts = [ended.out, *(Path(name).read_text() for name in ("c.md", "r.html"))]
    texts.append(ElementTree.parse("j.xml").find(".//skipped").text)
    commands = ("show", "show --json", "show --csv --table checks", "diff")
    commands += ("history", "history --metric recall")
    texts += (metricgate(f"{command} churn.yaml").out for command in commands)
    for text in texts:
        assert TERMS in " ".join(text.split())
    assert "Passed with waivers" in texts[2]
    assert metricgate("explain churn.yaml --json").json["after"] == 0.5  # the north's recall
    assert metricgate("history churn.yaml --json").json[0]["waivers"][0]["by"] == "model risk"

    Path("churn.yaml").write_text(yaml.safe_dump(config()))
    assert metricgate("run churn.yaml --as-of 2026-07-01").code == 1
    assert metricgate("diff churn.yaml --json").json["before"]["waivers"][0]["checks"] == 1
    assert metricgate("verify churn.yaml --run 2").code == 0


def test_the_guide_shows_what_its_config_prints(project, metricgate):
    guide = (Path(__file__).parents[2] / "docs/reference/waivers.md").read_text()
    written, session = re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL)
    scored().write_csv("scored.csv")
    Path("churn.yaml").write_text(written)
    steps = re.findall(r"\$ metricgate (.*)\n\.\.\.\n((?:.*\n)*?)\.\.\.\n", session)
    for (command, shown), code in zip(steps, (0, 1), strict=True):
        ended = metricgate(command)
        assert (ended.code, shown in ended.out) == (code, True), ended.out


def test_the_waivers_of_a_standard_and_of_a_config_add_up(project):
    Path("standard.yaml").write_text(yaml.safe_dump(config(NORTH)))
    own = {"extends": "standard.yaml", "waivers": [WAIVER | {"slice": {"region": "south"}}]}
    assert set(statuses(judged(own, south=5)).values()) == {"waived"}


def test_a_config_may_ease_a_rule_past_the_standard_s_waiver(project):
    Path("standard.yaml").write_text(yaml.safe_dump(config(NORTH | {"up_to": 0.6})))
    eased = {"churn": {"rules": [RULE | {"expect": "recall >= 0.5"}]}}
    assert judged({"extends": "standard.yaml", "evaluations": eased}).status == "pass"
