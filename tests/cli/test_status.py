"""`metricgate status`."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from metricgate.cli import main

FORMAT_1 = Path(__file__).parents[1] / "store" / "fixtures" / "format_1" / "results"
CONFIG = """\
name: "${model}"
owner: platform
datasets: {scored: scored.csv}
guards: false
evaluations:
  main:
    task: binary
    truth: label
    score: p
    metrics: [recall]
    rules:
      - {name: quiet, expect: fpr <= 0.1, severity: warn, owner: ops}
      - {name: finds, expect: recall >= 0.9, for_each: region, owner: risk,
         runbook: "https://wiki.example/recall"}
"""
SCORES = {"pass": (0.9, 0.1), "warn": (0.9, 0.8), "fail": (0.2, 0.8), "error": ("high", 0.1)}


@pytest.fixture
def night(project, metricgate):
    Path("gate.yaml").write_text(CONFIG)

    def run(model, status, days_ago):
        high, low = SCORES[status]
        Path("scored.csv").write_text(f"label,p,region\n1,{high},<i>EU\n0,{low},<i>EU\n")
        day = datetime.now(UTC).date() - timedelta(days=days_ago)
        metricgate(f"run gate.yaml --param model={model} --as-of {day}")

    return run


def test_each_series_by_its_latest_run_and_the_worst_first(night, metricgate):
    for each in ("a pass 0", "b warn 0", "c pass 9", "d error 0", "e fail 0", "e pass 1"):
        model, status, days = each.split()
        night(model, status, int(days))
    ended = metricgate("status --store results --stale-after 3d --json --report page.html")
    series = ended.json["series"]
    assert ended.code == 1
    assert [(x["name"], x["params"], x["status"], x["stale"], x["owner"]) for x in series] == [
        ("e", {"model": "e"}, "fail", False, "risk"),
        ("d", {"model": "d"}, "error", False, "platform"),
        ("c", {"model": "c"}, "pass", True, "platform"),
        ("b", {"model": "b"}, "warn", False, "ops"),
        ("a", {"model": "a"}, "pass", False, "platform"),
    ]
    assert [(x["version"], x["status"]) for x in series[0]["recent"]] == [(2, "pass"), (1, "fail")]
    assert series[0]["worst_check"]["slice"] == "region=<i>EU"
    page = Path("page.html").read_text("utf-8")
    assert "region=&lt;i&gt;EU" in page
    assert '<a href="https://wiki.example/recall"' in page
    lines = metricgate("status --store results --stale-after 3d").out.splitlines()
    first = next(at for at, line in enumerate(lines) if line.startswith("  fail"))
    assert lines[first].split()[-2:] == [".F", "risk"]
    assert lines[first + 1] == "  finds: region=<i>EU: recall is 0.000, below the limit of 0.900."
    assert lines[-1] == "FAIL  5 series: 1 failed, 1 refused, 1 stale, 1 warned, 1 passed."
    assert metricgate("status --store results --retired e --retired d").code == 0
    assert main(["status", "--store", "results", "--retired", "e model=e", "--retired", "d"]) == 0
    assert metricgate("status --store results --retired f").code == 2


def test_a_retry_stands_and_age_alone_fails(night, metricgate):
    night("a", "fail", 5)
    night("a", "warn", 5)
    ended = metricgate("status --store results --json")
    assert (ended.code, len(ended.json["series"][0]["recent"])) == (0, 1)
    codes = [metricgate(f"status --store results --stale-after {x}").code for x in ("1w", "96h", 2)]
    assert codes == [0, 1, 2]


@pytest.mark.parametrize("hours_ahead", [None, 5])  # east of Greenwich, today's date may be ahead
def test_a_mistyped_year_does_not_hide_later_failures(night, metricgate, hours_ahead):
    night("a", "pass", -3650)
    Path("scored.csv").write_text("label,p,region\n1,0.1,EU\n0,0.1,EU\n")
    moment = (datetime.now(UTC) + timedelta(hours=hours_ahead or 0)).isoformat()
    metricgate("run gate.yaml --param model=a" + f" --as-of {moment}" * bool(hours_ahead))
    assert metricgate("status --store results").code == 1


def test_a_store_of_format_1_is_read(project, metricgate):
    shutil.copytree(FORMAT_1, "old")
    series = metricgate("status --store old --json").json["series"]
    assert series[0]["worst_check"]["rule"] == "recall >= previous.recall - 0.1"
    assert series[0]["owner"] is None


def test_a_missing_empty_or_damaged_store_does_not_pass(night, metricgate):
    night("a", "pass", 1)
    night("a", "warn", 0)
    assert metricgate("status --store results --report page.html").code == 0
    Path("empty").mkdir()
    assert [metricgate(f"status --store {x}").code for x in ("none", "empty")] == [2, 2]
    assert not Path("none").exists()
    for lost in ("runs/_delta_log/*2.json", "checks/_delta_log/*2.json", "runs/*", "metrics/*/*"):
        shutil.copytree("results", "damaged", dirs_exist_ok=True)
        for file in filter(Path.is_file, Path("damaged").glob(lost)):
            file.unlink()
        assert metricgate("status --store damaged --report page.html").code == 4, lost
        assert Path("page.html").read_text() == ""
