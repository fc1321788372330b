"""The workbook, read back with calamine and, for what that does not show, as XML."""

import re
import shutil
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pytest
import yaml
from python_calamine import CalamineWorkbook

from metricgate.outputs import workbook

pytestmark = pytest.mark.usefixtures("project")
XLSX = "--xlsx out/verdict.xlsx"
EXAMPLES = Path(__file__).parents[2] / "configs"


def sheets(path="out/verdict.xlsx"):
    """For each sheet, the lines of its heading and the rows of its table."""
    book, found = CalamineWorkbook.from_path(path), {}
    for name in book.sheet_names:
        cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        gap = next(at for at, row in enumerate(cells) if not any(row))
        rows = [dict(zip(cells[gap + 1], row, strict=True)) for row in cells[gap + 2 :]]
        found[name] = [row[0] for row in cells[:gap]], rows
    return found


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def xml(part):
    with ZipFile("out/verdict.xlsx") as book:
        return "".join(book.read(name).decode() for name in book.namelist() if part in name)


def configure(rules, evaluation=(), **top):
    config = yaml.safe_load(Path("churn.yaml").read_text()) | top
    config["evaluations"]["churn"] |= {"rules": rules, **dict(evaluation)}
    Path("churn.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def add_rows(*lines):
    with Path("scored.csv").open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def test_a_rule_has_a_sheet_with_its_worst_check_first(metricgate):
    add_rows("1,0.1,UK", "0,0.1,UK", "0,0.1,FR", "1,0.1,IT")
    waiver = {"rule": "finds", "slice": {"region": "IT"}, "by": "risk", "reason": "MRM-1"}
    configure(
        [{"name": "finds", "expect": "recall >= 0.7", "for_each": "region", "owner": "ml"}],
        {"confidence": 0.9},
        waivers=[waiver | {"until": "2026-06-30"}],
    )
    assert metricgate(f"run churn.yaml --as-of 2026-03-01 {XLSX}").code == 1
    book = sheets()
    assert list(book)[:3] == ["Verdict", "finds", "Built-in guards"]
    assert list(book)[3:] == ["Metrics", "Slices", "Provenance", "Inputs"]
    assert book["Verdict"][0][0] == "Failed: churn"
    first = book["Verdict"][1][0]
    assert columns([first], "Status", "Rule", "Checks", "Failed") == [("fail", "finds", 5, 3)]
    assert first["Finding"].startswith("region=UK: recall is 0.000")
    lines, rows = book["finds"]
    assert columns(rows, "Status", "Slice", "Value", "Limit", "Waiver") == [
        ("fail", "region=UK", 0, 0.7, ""),
        ("fail", "region=US", 0.5, 0.7, ""),
        ("fail", "region=FR", "undefined", 0.7, ""),
        ("waived", "region=IT", 0, 0.7, "risk, until 2026-06-30: MRM-1"),
        ("pass", "region=EU", 1, 0.7, ""),
    ]
    assert "Owner: ml" in lines and "90% interval" in lines[-1]
    assert ("region=FR", "recall", "undefined") in columns(
        book["Slices"][1], "Slice", "Metric", "Value"
    )
    stored = metricgate("show churn.yaml --json").json
    recall = next(each for each in stored["metrics"] if each["metric"] == "recall")
    assert columns(book["Metrics"][1], "Value", "Low", "High")[0] == pytest.approx(
        (3 / 6, recall["low"], recall["high"])
    )
    assert ("Run", stored["run_id"]) in columns(book["Provenance"][1], "Item", "Record")
    assert book["Inputs"][1][0]["Bytes"] == Path("scored.csv").stat().st_size
    assert metricgate("report churn.yaml --xlsx again.xlsx").code == 0
    assert sheets("again.xlsx") == book


def test_a_number_shows_the_digits_that_tell_it_from_its_limit(metricgate):
    configure(["recall >= 0.75001", "tp >= 1"])
    metricgate(f"run churn.yaml {XLSX}")
    assert 'formatCode="#,##0.00000' in xml("styles")
    assert columns(sheets()["tp >= 1"][1], "Value", "Needs", "Limit") == [(3, "≥", 1)]


def test_a_model_shows_its_change_from_the_baseline(metricgate):
    models = {"old": {"score": "p"}, "new": {"score": "p", "threshold": 0.25}}
    configure(["recall >= baseline.recall"], {"models": models, "baseline": "old"})
    Path("churn.yaml").write_text(Path("churn.yaml").read_text().replace("\n    score: p", ""))
    assert metricgate(f"run churn.yaml {XLSX}").code == 0
    _, (_, checks), _, (_, values), *_ = sheets().values()
    assert columns(checks, "Model", "Value", "Limit", "Change") == [("new", 1, 0.75, 0.25)]
    assert columns(values, "Model", "Metric", "Difference from baseline", "Effect") == [
        ("old", "recall", "", ""),
        ("old", "roc_auc", "", ""),
        ("new", "recall", 0.25, "looks better"),
        ("new", "roc_auc", 0, "same"),
    ]


def test_a_run_of_format_1_has_a_workbook(metricgate):
    shutil.copytree(Path(__file__).parents[1] / "store/fixtures/format_1", "old")
    assert metricgate(f"report old/churn.yaml --run 1 {XLSX}").code == 0
    assert ("Table format", "1") in columns(sheets()["Provenance"][1], "Item", "Record")


def test_text_stays_text(metricgate):
    labels = [
        "=1+1",
        "{=A1}",
        "007",
        "http://a.example",
        "_x000D_x000D_",
        "<r>a&amp;</r>",
        "a\x1bb",
    ]
    labels.append("\U0001f600" * 20_000)
    pl.DataFrame({"y": labels, "p": labels}).write_parquet("a.parquet")
    rule = {"name": "=2+2", "expect": "recall >= 0.5", "per_class": True}
    evaluation = {"dataset": "d", "task": "multiclass", "truth": "y", "prediction": "p"}
    config = {"datasets": {"d": "a.parquet"}, "evaluations": {"e": evaluation | {"rules": [rule]}}}
    Path("odd.yaml").write_text(yaml.safe_dump(config))
    assert metricgate(f"run odd.yaml {XLSX}").code == 0
    lines, rows = sheets()["=2+2"]
    cut = "\U0001f600" * 16_000 + "… (20,000 characters in all)"
    assert {row["Class"] for row in rows} == {*labels[:6], r"a\x1bb", cut}
    assert lines[0] == "=2+2"
    assert "<f" not in xml("worksheets") and "External" not in xml("rels")


def test_sheets_get_legal_names_and_rules_lead_to_them(metricgate, monkeypatch):
    names = ["Recall", "recall", "verdict", "History", "'a/b:[c]*?\\'", "?", "x" * 40, "x" * 41]
    monkeypatch.setattr(workbook, "MOST_RULE_SHEETS", len(names))
    configure([{"name": name, "expect": "recall > 0"} for name in (*names, "late", "last")])
    assert metricgate(f"run churn.yaml {XLSX}").code == 0
    book = sheets()
    own = ["Recall", "recall (2)", "verdict (2)", "History (2)", "a b c", "Rule", "x" * 31]
    own += ["x" * 27 + " (2)"]
    assert list(book)[1:10] == [*own, "Other rules"]
    assert [book[each][0][0] for each in own] == names
    assert columns(book["Other rules"][1], "Rule") == [("late",), ("last",)]
    links = re.findall(r"location=\"'(.*?)'!A1", xml("sheet1.xml"))
    assert links == [*own, "Other rules", "Other rules", "Built-in guards"]


def test_a_full_sheet_says_what_it_leaves_out(metricgate, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_VALUES", 3)
    metricgate(f"run churn.yaml {XLSX}")
    lines, rows = sheets()["Slices"]
    assert len(rows) == 3
    assert re.match(r"The last \d+ of \d+ rows are left out. .*show --csv", lines[1])


def test_a_folder_has_a_verdict_for_each_config(metricgate):
    config = Path("churn.yaml").read_text()
    Path("a.yaml").write_text(config.replace("0.7", "0.8").replace("fail}", "warn}"))
    Path("b.yaml").write_text(config.replace("scored.csv", "late.csv"))
    Path("c.yaml").write_text(config.replace("roc_auc", "roc_uac"))
    assert metricgate(f"run . --strict {XLSX}").code == 3
    book = sheets()
    assert book["Verdict"][0][0] == "Incomplete"
    assert columns(book["Verdict"][1], "Status", "Config") == [
        ("error", "b"),
        ("error", "c.yaml"),
        ("fail", "a"),
        ("pass", "churn"),
    ]
    refused, broken, warned = book["Rules"][1][:3]
    assert "late.csv" in refused["Finding"] and "roc_uac" in broken["Finding"]
    assert (warned["Status"], book["finds enough"][0][0]) == ("warn", "a: finds enough")
    assert book["finds enough (2)"][0][0] == "churn: finds enough"


def test_every_task_has_its_checks_and_values(metricgate):
    tasks = ["binary", "multiclass", "multilabel", "regression", "clustering", "ranking"]
    paths = [EXAMPLES / f"{name}.yaml" for name in (*tasks, "forecast", "scored")]
    evaluation = {"task": "drift", "dataset": "new", "reference": "old", "columns": ["p"]}
    evaluation["rules"] = [{"name": "stable", "expect": "psi <= 9", "per_column": True}]
    Path("old.csv").write_text(Path("scored.csv").read_text() + "1,0.5,EU\n")
    datasets = {"new": "scored.csv", "old": "old.csv"}
    Path("d.yaml").write_text(yaml.dump({"datasets": datasets, "evaluations": {"e": evaluation}}))
    ended = metricgate(f"run d.yaml {' '.join(map(str, paths))} --store s --json {XLSX}")
    runs, book = pl.read_ndjson(ended.out.encode(), infer_schema_length=None), sheets()
    rows = [row for _, rows in book.values() for row in rows if "Limit" in row]
    assert sorted(row["Finding"] for row in rows) == sorted(
        runs["checks"].explode().drop_nulls().struct["message"]
    )
    assert {row["Config"] for row in book["Metrics"][1]} == set(runs["name"])
    assert book["stable"][1][0]["Column"] == "p"


@pytest.mark.parametrize("store", ["results", "scored.csv/results"])
def test_refused_data_gets_the_files_of_its_run(metricgate, store):
    assert metricgate(f"run churn.yaml {XLSX}").code == 0
    add_rows("1,1.9,EU")
    files = f"{XLSX} --report r.html --markdown c.md"
    assert metricgate(f"run churn.yaml --store {store} {files}").code == 3
    book, page = sheets(), Path("r.html").read_text()
    assert list(book) == ["Verdict", "Provenance", "Inputs"]
    assert book["Verdict"][0][0] == "No verdict: churn"
    for said in (book["Verdict"][1][0]["Finding"], page, Path("c.md").read_text()):
        assert "1.9" in said
    assert book["Inputs"][1][0]["SHA-256"] in page
    if store == "results":
        metricgate("report churn.yaml --out again.html --xlsx again.xlsx")
        assert (Path("again.html").read_text(), sheets("again.xlsx")) == (page, book)


@pytest.mark.parametrize("fault", ["--param flor=<b>", "--param <b>flor", "--memory <b>flor"])
def test_without_a_run_the_files_say_why(metricgate, fault):
    assert metricgate(f"run churn.yaml {XLSX}").code == 0
    assert metricgate(f"run churn.yaml {fault} {XLSX} --report r.html").code == 2
    ((lines, rows),), page = sheets().values(), Path("r.html").read_text()
    assert lines == ["No verdict: churn.yaml"]
    assert "flor" in rows[0]["Finding"] and "flor" in page
    assert "<title>churn.yaml: no verdict" in page and "<b>" not in page


def test_a_run_that_is_killed_leaves_no_pass(metricgate, monkeypatch):
    metricgate(f"run churn.yaml {XLSX}")
    seen = []

    def look(*_, **__):
        seen.append(sheets()["Verdict"][1])
        raise KeyboardInterrupt

    monkeypatch.setattr("metricgate.engine.runner.run_job", look)
    assert metricgate(f"run churn.yaml {XLSX}").code == 4
    assert seen == [[{"Status": "error", "Finding": "The run did not finish."}]]
    assert [each.name for each in Path("out").iterdir()] == ["verdict.xlsx"]


@pytest.mark.parametrize("command", ["run", "report"])
@pytest.mark.parametrize("name", ["scored.xlsx", "text.xlsx", "scored.csv", "churn.yaml"])
def test_no_input_is_replaced(metricgate, command, name):
    pl.read_csv("scored.csv").write_excel("scored.xlsx")
    Path("text.xlsx").write_text("label,p")
    if command == "report":
        metricgate("run churn.yaml")
    before = Path(name).read_bytes()
    assert metricgate(f"{command} churn.yaml --xlsx {name}").code == 2
    assert Path(name).read_bytes() == before


def test_no_secret_is_written(metricgate, monkeypatch):
    monkeypatch.setenv("WHERE", "hunter2hunter2")
    configure([], datasets={"scored": "${env.WHERE}/scored.csv"})
    assert metricgate(f"run churn.yaml {XLSX}").code == 3
    assert "hunter2" not in xml("") and "env.WHERE" in xml("sheet1")
    Path("hunter2hunter2").mkdir()
    Path("scored.csv").rename("hunter2hunter2/scored.csv")
    assert metricgate(f"run churn.yaml {XLSX}").code == 0
    assert "hunter2" not in xml("")


def test_a_slice_with_too_few_rows_is_not_judged(metricgate):
    add_rows("1,0.1,UK")
    configure([{"name": "finds", "expect": "recall >= 0.5", "for_each": "region", "min_rows": 2}])
    assert metricgate(f"run churn.yaml {XLSX}").code == 0
    assert ("region=UK", "not judged") in columns(sheets()["finds"][1], "Slice", "Value")
    assert '<dimension ref="A1:H7"/>' in xml("sheet2.xml")  # some readers stop there
