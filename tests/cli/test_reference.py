import re
import shutil
from pathlib import Path

from metricgate.config import json_schema
from metricgate.metrics import registry
from metricgate.outputs.catalogue import reference

ROOT = Path(__file__).parents[2]


def test_the_metric_reference_is_not_stale():
    built_in = [each for each in registry().values() if each.family != "installed"]
    assert (ROOT / "docs/reference/metrics.md").read_text(encoding="utf-8") == reference(
        built_in
    ), "run: metricgate metrics --markdown > docs/reference/metrics.md"


def test_every_metric_is_listed_within_80_columns(metricgate):
    listed = metricgate("metrics").out
    assert set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) == {
        each.name for each in registry().values()
    }
    assert max(map(len, listed.splitlines())) <= 80
    assert [each["name"] for each in metricgate("metrics --json").json] == [
        each.name for each in registry().values()
    ]


def test_one_metric_is_explained(metricgate, snapshot):
    assert metricgate("metrics fbeta(beta=2)").out == snapshot
    about = metricgate("metrics r2 --json").json
    assert (about["low"], about["high"], about["better"]) == (None, 1, "higher")


def test_an_unknown_metric_gets_the_nearest_name(metricgate):
    ended = metricgate("metrics recal")
    assert (ended.code, ended.err) == (2, 'error: unknown metric "recal". Did you mean "recall"?\n')


def test_the_schema_is_printed(metricgate):
    assert metricgate("schema").json == json_schema()


def test_the_manuals_commands_work_as_typed(metricgate, tmp_path, monkeypatch):
    for folder in ("configs", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    lines = re.findall(r"^metricgate (.*)", manual, re.MULTILINE)
    assert lines
    assert [line for line in lines if metricgate(line).code] == []
