import csv
import io
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def two_runs(metricgate):
    """The second run misses one more positive, so recall falls from 3/4 to 2/4 and it fails."""
    printed = [metricgate("run churn.yaml --as-of 2026-03-01").out]
    Path("scored.csv").write_text(Path("scored.csv").read_text().replace("0.8", "0.45"))
    return [*printed, metricgate("run churn.yaml --as-of 2026-03-02").out]


def test_history(metricgate, two_runs, snapshot):
    listed = metricgate("history churn.yaml --json").json
    assert [(run["version"], run["status"]) for run in listed] == [(1, "pass"), (2, "fail")]
    followed = metricgate("history churn.yaml --metric recall --slice region=EU --json").json
    assert [row["value"] for row in followed] == [1, 1 / 2]
    assert metricgate("history churn.yaml --metric recall --metric roc_auc").out == snapshot
    lines = metricgate("history churn.yaml").out.splitlines()
    assert [line.split()[:2] for line in lines[-2:]] == [["1", "2026-03-01"], ["2", "2026-03-02"]]


def test_show_prints_what_run_printed(metricgate, two_runs):
    latest = metricgate("show churn.yaml")
    assert (latest.code, latest.out) == (0, two_runs[1])
    first = metricgate("show churn.yaml --run 1 --json").json
    assert metricgate(f"show churn.yaml --run {first['run_id']}").out == two_runs[0]
    rows = csv.DictReader(io.StringIO(metricgate("show churn.yaml --csv --table confusion").out))
    cells = {
        (x["truth"], x["prediction"]): float(x["count"]) for x in rows if x["slice"] == "overall"
    }
    assert cells["1", "0"] == cells["1", "1"] == 2


def test_params_choose_the_series(metricgate):
    for floor in ("0.6", "0.8"):
        metricgate(f"run churn.yaml --param floor={floor}")
    assert metricgate("show churn.yaml --json").json["version"] == 2
    assert metricgate("show churn.yaml --json --param floor=0.6").json["version"] == 1
    assert len(metricgate("history churn.yaml --json --param floor=0.8").json) == 1


def test_diff(metricgate, two_runs, snapshot):
    moved = metricgate("diff churn.yaml --json").json
    assert [moved[f"{part}_changed"] for part in ("data", "config", "tool")] == [True, False, False]
    back = metricgate("diff churn.yaml --run 2 --run 1 --json").json
    assert (back["before"]["version"], back["after"]["version"]) == (2, 1)
    printed = metricgate("diff churn.yaml").out
    assert printed[printed.index("Config") :] == snapshot


def test_verify_exits_0_only_for_a_reproduced_run(metricgate, two_runs):
    ended = metricgate("verify churn.yaml")
    assert (ended.code, "REPRODUCED" in ended.out) == (0, True)
    ended = metricgate("verify churn.yaml --run 1")
    assert (ended.code, "INPUT CHANGED" in ended.out) == (1, True)
    Path("scored.csv").unlink()
    ended = metricgate("verify churn.yaml --json")
    assert (ended.code, ended.json["outcome"]) == (1, "input_missing")


def test_kept_inputs_outlive_their_file(metricgate):
    metricgate("run churn.yaml --keep-inputs")
    Path("scored.csv").unlink()
    assert metricgate("verify churn.yaml --json").json["outcome"] == "reproduced"


def test_a_refused_run_is_on_the_record(metricgate):
    metricgate("run churn.yaml")
    Path("scored.csv").write_text(Path("scored.csv").read_text().replace("0.8", "1.8"))
    metricgate("run churn.yaml")
    assert "error" in metricgate("history churn.yaml").out.splitlines()[-1]
    shown = metricgate("show churn.yaml").out
    assert "1.8" in shown and "ERROR" in shown
    assert metricgate("diff churn.yaml").code == 0


def test_compact_changes_no_run(metricgate, two_runs):
    done = metricgate("compact churn.yaml --json").json
    assert done["files_after"] < done["files_before"]
    assert metricgate("show churn.yaml --run 1").out == two_runs[0]
    assert metricgate("compact churn.yaml").out.startswith("Merged")


def test_report_and_run_write_the_same_page(metricgate):
    assert metricgate("run churn.yaml --report first.html").code == 0
    assert metricgate("report churn.yaml --out pages/second.html").code == 0
    page = Path("first.html").read_text(encoding="utf-8")
    assert "finds enough" in page
    assert page == Path("pages/second.html").read_text(encoding="utf-8")


def test_a_wrong_request_exits_2(metricgate):
    assert "no run" in metricgate("show churn.yaml").err
    metricgate("run churn.yaml")
    for line in (
        "show churn.yaml --run 9",
        "show churn.yaml --csv --json",
        "show churn.yaml --table checks",
        "diff churn.yaml",
        "diff churn.yaml --run 1 --run 1 --run 1",
        "history churn.yaml --slice region=EU",
        "history churn.yaml --metric recall --metric recal",
        "report churn.yaml --out churn.yaml",
    ):
        ended = metricgate(line)
        assert (ended.code, ended.out) == (2, ""), line


@pytest.mark.parametrize("declared", ["floor: 0.7, ", "floor: null, ", ""])
def test_the_default_params_name_the_series(metricgate, declared):
    config = Path("churn.yaml")
    config.write_text(config.read_text().replace("floor: 0.7, ", declared))
    for floor in ("0.7", "0.7", "0.6", "0.6"):
        metricgate(f"run churn.yaml --param floor={floor}")
    latest = 2 if "0.7" in declared else 4  # without a default, of any series
    moved = metricgate("diff churn.yaml --json").json
    assert (moved["before"]["version"], moved["after"]["version"]) == (latest - 1, latest)
    for command in ("show", "verify"):
        assert metricgate(f"{command} churn.yaml --json").json["version"] == latest
    assert f"version {latest} " in metricgate("report churn.yaml --out page.html").out
    assert metricgate("show churn.yaml --json --run 3").json["version"] == 3
    assert metricgate("show churn.yaml --param floor=0.5").code == 2
    assert len(metricgate("history churn.yaml --json").json) == 4


def test_verify_claims_no_values_for_a_refused_run(metricgate):
    Path("scored.csv").write_text(Path("scored.csv").read_text().replace("0.8", "1.8"))
    metricgate("run churn.yaml")
    ended = metricgate("verify churn.yaml")
    assert (ended.code, "ends in an error again" in ended.out) == (0, True)
    assert "the same" not in ended.out


@pytest.mark.parametrize("path", ["scored.csv", '"${env.SCORED}"'])
def test_json_names_the_stored_refusal(metricgate, monkeypatch, path):
    monkeypatch.setenv("SCORED", "scored.csv")
    Path("churn.yaml").write_text(Path("churn.yaml").read_text().replace("scored.csv", path))
    Path("scored.csv").write_text(Path("scored.csv").read_text().replace("0.8", "1.8"))
    ended = metricgate("run churn.yaml --json")
    (stored,) = metricgate("history churn.yaml --json").json
    assert (ended.code, ended.json["run_id"], ended.json["version"]) == (3, stored["run_id"], 1)
    assert metricgate("validate churn.yaml --json").json["run_id"] is None
