"""The cuts between quantiles: on the record, before a reader, and proved again."""

import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import metricgate
from metricgate.cli import main
from metricgate.engine import quantiles
from metricgate.outputs.cuts import _told_apart

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference/quantiles.md").read_text()
CONFIG = """
datasets: {data: data.csv}
evaluations:
  e: {task: regression, truth: y, prediction: p, metrics: [mae], guards: false,
      slices: [{column: x, quantiles: 4}], weak_segments: {columns: x, metric: mae}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    random = np.random.default_rng(0)
    x = random.permutation([0.0] * 2_000 + list(range(1, 2_001)))
    pl.DataFrame({"x": x, "y": 0, "p": (x > 1_000) + random.random(len(x))}).write_csv("data.csv")
    Path("job.yaml").write_text(CONFIG)


def test_the_manuals_gains_table(capsys):
    shutil.copytree(ROOT / "data", "data")
    Path("gains.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert main(["run", "gains.yaml"]) == 0
    assert re.search(r"By slice\n.*?(?=\.\.\.)", PAGE, re.DOTALL)[0] in capsys.readouterr().out


def test_they_are_stored_and_shown_with_no_weak_segment_among_them(capsys):
    (entry,) = metricgate.run("job.yaml", store=False).record["evaluations"]
    assert entry["weak_segments"]
    assert [tuple(each.values()) for each in entry["cuts"]] == [
        ("x", "q1-2/4", 0),
        ("x", "q3/4", 1000),
        ("x", "q4/4", 2000),
    ]
    main(["run", "job.yaml"])
    table = capsys.readouterr().out.partition("By slice")[2].partition("Weak segments")[0]
    assert re.findall(r"x=(\S+) +(\S+ \S+)", table) == [
        ("q1-2/4", "(-inf, 0]"),
        ("q3/4", "(0, 1000]"),
        ("q4/4", "(1000, inf)"),
    ]
    assert "some quantiles of x are joined" in table
    main(["report", "job.yaml", "--out", "report.html"])
    page = Path("report.html").read_text()
    assert "(-inf, 0]" in page
    assert re.findall(r"x=(q[\d-]+)/4", page)[:3] == ["q1-2", "q3", "q4"]


def test_verify_finds_them_again(monkeypatch, capsys):
    main(["run", "job.yaml"])
    assert main(["verify", "job.yaml"]) == 0
    find = quantiles.find_cuts  # a cut that moves no row
    monkeypatch.setattr(quantiles, "find_cuts", lambda *given: (*find(*given)[:-1], 5.0))
    assert main(["verify", "job.yaml"]) == 1
    assert "cuts between quantiles came out differently" in capsys.readouterr().out


def test_they_get_the_digits_that_tell_them_apart():
    assert _told_apart([0.123456, 123456.7]) == ["0.1235", "123457"]
    assert _told_apart([1.0001, 1.0002]) == ["1.0001", "1.0002"]
