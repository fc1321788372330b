import json
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("project")

FILES = "--junit out/junit.xml --markdown out/comment.md"


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def junit_counts():
    root = ElementTree.parse("out/junit.xml").getroot()
    return int(root.get("failures")), int(root.get("errors"))


def test_the_output_of_a_failed_run(metricgate, snapshot):
    ended = metricgate("run churn.yaml --as-of 2026-03-01 --param floor=0.8")
    assert (ended.code, ended.err) == (1, "")
    assert ended.out == snapshot


@pytest.mark.parametrize(
    ("options", "code", "status"),
    [
        ("", 0, "pass"),
        ("--strict --memory 1GB", 0, "pass"),
        ("--param floor=0.8", 1, "fail"),
        ("--param floor=0.8 --param severity=warn", 0, "warn"),
        ("--param floor=0.8 --param severity=warn --strict", 1, "warn"),
    ],
)
def test_the_exit_code_and_the_files_follow_the_verdict(metricgate, options, code, status):
    ended = metricgate(f"run churn.yaml --json {FILES} {options}")
    assert (ended.code, ended.json["status"], ended.json["version"]) == (code, status, 1)
    assert junit_counts() == (code, 0)
    assert Path("out/comment.md").read_text().startswith("**FAIL**") == bool(code)


def test_json_holds_the_stored_rows(metricgate):
    printed = metricgate("run churn.yaml --json --store elsewhere").json
    recall = {row["slice"]: row["value"] for row in printed["metrics"] if row["metric"] == "recall"}
    assert recall == {"overall": 3 / 4, "region=EU": 1, "region=US": 1 / 2}
    assert pl.read_delta("elsewhere/runs")["run_id"].to_list() == [printed["run_id"]]
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("run", "Missing argument"),
        ("rnu churn.yaml", "No such command"),
        ("run churn.yaml --stirct", "--strict"),
        ("run absent.yaml", "absent.yaml"),
        ("run churn.yaml --param floor", "NAME=VALUE"),
        ("run churn.yaml --param floor=1 --param floor=0", "two values"),
        ("run churn.yaml --as-of yesterday", "yesterday"),
        ("run churn.yaml --memory 2", "500MB"),
        ("run churn.yaml --junit scored.csv/junit.xml", "cannot write this file"),
        ("run churn.yaml --markdown .", "cannot write this file"),
        ("run churn.yaml --junit a.txt --markdown a.txt", "another output"),
        ("run churn.yaml churn.yaml --report report.html", "one config"),
    ],
)
def test_a_wrong_command_exits_2_before_any_work(metricgate, line, said):
    ended = metricgate(line)
    assert (ended.code, ended.out) == (2, "")
    assert said in ended.err
    assert not Path("results").exists()


@pytest.mark.parametrize("name", ["churn.yaml", "scored.csv"])
def test_an_output_never_replaces_an_input(metricgate, name):
    before = Path(name).read_text()
    assert metricgate(f"run --junit {name} churn.yaml").code == 2
    assert Path(name).read_text() == before


@pytest.mark.parametrize(
    ("name", "old", "new", "code"),
    [("scored.csv", "0.9", "1.9", 3), ("churn.yaml", "roc_auc", "roc_uac", 2)],
)
def test_a_refused_run_leaves_no_earlier_pass_behind(metricgate, name, old, new, code):
    assert metricgate(f"run churn.yaml {FILES}").code == 0
    Path("report.html").write_text("PASS")
    edit(name, old, new)
    ended = metricgate(f"run churn.yaml {FILES} --report report.html --json")
    assert (ended.code, ended.json["status"], junit_counts()) == (code, "error", (0, 1))
    for said in (ended.err, ended.out, Path("out/comment.md").read_text()):
        assert new in said
    assert "No verdict" in Path("report.html").read_text()


def test_a_store_that_cannot_be_written_exits_4(metricgate):
    ended = metricgate("run churn.yaml --store scored.csv/results")
    assert (ended.code, ended.out) == (4, "")
    assert "Traceback" not in ended.err


def test_every_config_is_run_and_the_highest_code_stands(metricgate):
    config = Path("churn.yaml").read_text()
    Path("a.yaml").write_text(config.replace("scored.csv", "late.csv"))
    Path("b.yml").write_text(config.replace("0.7", "0.8"))
    ended = metricgate(f"run . --json {FILES}")
    statuses = [json.loads(line)["status"] for line in ended.out.splitlines()]
    assert (ended.code, statuses, junit_counts()) == (3, ["error", "fail", "pass"], (1, 1))
    ended = metricgate("run b.yml churn.yaml")
    assert ended.code == 1
    assert [line.split()[:2] for line in ended.out.splitlines()[-2:]] == [
        ["fail", "b:"],
        ["pass", "churn:"],
    ]


def test_colour_is_for_those_who_ask(metricgate, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32m" in metricgate("run churn.yaml").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in metricgate("run churn.yaml").out


def test_control_characters_in_an_error_are_spelt_out(metricgate):
    ended = metricgate("run churn.yaml --param \x1b[2J")
    assert r"\x1b[2J" in ended.err
    assert "\x1b" not in ended.err


def test_validate_reads_the_data_and_stores_nothing(metricgate):
    ended = metricgate("validate churn.yaml")
    assert (ended.code, ended.out) == (0, "VALID  churn.yaml: 8 good rows in 1 dataset.\n")
    assert metricgate("validate churn.yaml --json").json["datasets"][0]["rows_read"] == 8
    edit("scored.csv", "0.9", "1.9")
    assert metricgate("validate churn.yaml").code == 3
    assert metricgate("validate churn.yaml --no-data").code == 0
    assert not Path("results").exists()


def test_series_without_a_verdict_have_junit_cases_of_their_own(metricgate):
    assert metricgate(f"run churn.yaml --param floor=high {FILES}").code == 2
    case = ElementTree.parse("out/junit.xml").find(".//testcase")
    assert case.get("classname") == "churn.yaml [floor=high]"
