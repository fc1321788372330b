"""`--input` finds the files that a run read by their hashes."""

import shutil
from pathlib import Path

import polars as pl
import pytest

CONFIG = """\
datasets:
  labels: ${env.LABELS}/labels.csv
  scored: {path: days, join: {dataset: labels, key: id}}
evaluations:
  e: {dataset: scored, task: binary, truth: y, prediction: p, metrics: recall, slices: day}
"""
BOTH = "verify job.yaml --json --input labels=attic/l.bak --input scored="


@pytest.fixture
def archived(project, metricgate, monkeypatch):
    """The files were renamed and taken out of their folders, and lie among others."""
    Path("job.yaml").write_text(CONFIG)
    files = {
        "labels.csv": ("id,y\n1,1\n2,0\n3,1\n4,0\n", "l.bak"),
        "days/day=1/part.csv": ("id,p\n1,1\n2,0\n", "z.csv"),
        "days/day=2/part.csv": ("id,p\n3,0\n4,0\n", "deep/a.csv"),
    }
    Path("attic/deep").mkdir(parents=True)
    for name, (text, _) in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setenv("LABELS", str(project))
    assert metricgate("run job.yaml --keep-inputs").code == 0
    monkeypatch.delenv("LABELS")
    for name, (_, moved) in files.items():
        shutil.move(name, f"attic/{moved}")
    Path("attic/part.csv").write_text("id,p\n3,1\n4,0\n")
    Path("attic/notes.zip").write_text("no data")


def test_files_are_found_among_others(archived, metricgate):
    for place in ("attic", "attic/**/*.csv", "attic/z.csv --input scored=attic/deep"):
        found = metricgate(BOTH + place).json
        assert found["outcome"] == "reproduced"
        assert "The input scored was found by its hash in attic" in found["notes"][1]


def test_what_is_not_found_is_named_and_no_kept_copy_stands_in(archived, metricgate):
    for place, outcome, problem in (
        ("attic/*.csv", "input_changed", "attic/part.csv has SHA-256"),
        ("attic/deep", "input_missing", "day=1/part.csv (SHA-256"),
        ("cellar", "input_missing", "there is no such file or folder"),
    ):
        ended = metricgate(BOTH + place)
        assert (ended.code, ended.json["outcome"]) == (1, outcome)
        assert problem in ended.json["problems"][0]
    for option, problem in (("score=attic", 'Did you mean "scored"?'), ("attic", "NAME=PATH")):
        ended = metricgate(f"verify job.yaml --input {option}")
        assert (ended.code, problem in ended.err) == (2, True)


def test_a_delta_table_that_has_moved_and_grown(project, metricgate):
    rows = pl.read_csv("scored.csv")
    rows.write_delta("table")
    Path("churn.yaml").write_text(Path("churn.yaml").read_text().replace("scored.csv", "table"))
    metricgate("run churn.yaml")
    Path("table").rename("moved")
    rows.write_delta("moved", mode="append")
    assert metricgate("verify churn.yaml --input scored=moved").code == 0


def test_explain_finds_the_side_that_has_moved(project, metricgate):
    metricgate("run churn.yaml")
    text = Path("scored.csv").read_text()
    Path("scored.csv").rename("monday.csv")
    Path("scored.csv").write_text(text.replace("0.7", "0.2"))
    metricgate("run churn.yaml")
    command = "explain churn.yaml --against 1 --metric recall"
    assert "cannot be read again" in metricgate(command).out
    assert "cannot be read again" not in metricgate(f"{command} --input scored=monday.csv").out
