"""Standards from the command line: folders, `validate`, and audits after a standard has changed."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

ROOT = Path(__file__).parents[2]
STANDARD = """\
store: ../store
defaults:
  task: binary
  truth: label
  metrics: recall
  rules: [{name: finds, expect: recall >= limit, for_each: region, limits: limits.csv}]
"""
JOB = "extends: std/base.yaml\ndatasets: {d: ../scored.csv}\nevaluations: {e: {score: p}}\n"


@pytest.fixture
def models(project):
    Path("models/std").mkdir(parents=True)
    Path("models/std/base.yaml").write_text(STANDARD)
    Path("models/std/limits.csv").write_text("region,limit\nEU,0.9\ndefault,0.5")
    Path("models/a.yaml").write_text(JOB)


def test_forty_configs_on_one_standard(metricgate, tmp_path):
    ended = metricgate(f"run {ROOT / 'configs/branches'} --json --store {tmp_path}")
    runs = [json.loads(line) for line in ended.out.splitlines()]
    assert (ended.code, ended.err.count("passed over")) == (0, 1)
    assert [run["name"] for run in runs] == [f"branch_{n:02}" for n in range(1, 41)]
    loans = pl.read_csv(ROOT / "data/synthetic/branches.csv")
    for branch, run in enumerate(runs, 1):
        own = loans.filter(branch=branch)
        [check] = (each for each in run["checks"] if each["rule"] == "ranks well")
        assert check["value"] == pytest.approx(roc_auc_score(own["defaulted"], own["p_default"]))
        assert (run["version"], check["limit"]) == (1, 0.55 if branch == 13 else 0.75)


def test_runs_that_share_a_commit_stay_apart_and_in_order(models, metricgate):
    for name, text in {
        "b": JOB.replace("p}", "q}"),
        "c": JOB + "defaults: {rules: fn < 1}",
    }.items():
        Path(f"models/{name}.yaml").write_text(text)
    ended = metricgate("run models models/a.yaml --json")
    runs = [json.loads(line) for line in ended.out.splitlines()]
    expected = [("pass", 1), ("error", 1), ("fail", 1), ("pass", 2)]
    assert [(run["status"], run["version"]) for run in runs] == expected
    assert metricgate("verify models/c.yaml").code == 0


def test_no_verdict_is_given_for_runs_whose_commit_failed(models, metricgate, monkeypatch):
    def refuse(*_):
        raise OSError("the disk is gone")

    monkeypatch.setattr("metricgate.store.delta.append_if_unchanged", refuse)
    Path("models/b.yaml").write_text(JOB)
    ended = metricgate("run models --json")
    assert ended.code == 4
    assert [json.loads(line)["status"] for line in ended.out.splitlines()] == ["error"] * 2


def test_a_run_is_audited_after_its_standard_has_changed_and_gone(models, metricgate, project):
    Path("models/a.yaml").write_text(JOB + "defaults: {rules: {name: own, expect: recall > 0}}")
    assert metricgate("run models/a.yaml").code == 0
    Path("models/std/base.yaml").write_text(STANDARD.replace(">=", ">"))
    assert metricgate("run models/a.yaml").code == 1
    assert metricgate("verify models/a.yaml --run 1").code == 0
    shutil.rmtree("models/std")
    assert "give it with --store" in metricgate("verify models/a.yaml").err
    stored = "models/a.yaml --store models/store"
    assert metricgate(f"verify {stored}").code == 0
    changes = metricgate(f"diff {stored}").out
    assert "extends std/base.yaml" in changes
    assert 'gained {"name": "finds", "expect": "recall > limit"' in changes
    assert '"own"' not in changes
    assert metricgate(f"explain {stored} --against 1 --metric recall").code == 0


def test_an_auditor_sees_a_replaced_rule(models, metricgate):
    Path("models/a.yaml").write_text(JOB + "defaults: {rules: {name: finds, expect: recall > 0}}")
    metricgate("run models/a.yaml")
    said = 'In defaults, a.yaml replaces the rule "finds" of std/base.yaml.'
    assert said in metricgate("verify models/a.yaml").out
    assert said in metricgate("validate models/a.yaml --resolved").out


@pytest.mark.parametrize(
    ("text", "code", "jobs"),
    [
        ("extends: a.yaml", 0, 2),  # and a.yaml, which is a whole job, is still one
        ("defaults: {rules: 'mcc > ${floor}'}", 0, 1),
        ("defaults: {ruls: mcc > 0}", 2, 1),
        ("defaults: {rules: {expect: mcc > 0, for_ech: g}}", 2, 1),
        ("defaults: {task: binary}\nrules: mcc > 0", 2, 1),
        ("extends: gone.yaml", 2, 1),
        ("extends: std/base.yaml\ndatasets: {d: ../scored.csv}", 2, 1),
        ("extend: a.yaml\nparams: {}", 2, 1),
    ],
)
def test_a_folder_passes_over_nothing_but_sound_standards(models, metricgate, text, code, jobs):
    Path("models/b.yaml").write_text(text)
    ended = metricgate("validate models --no-data")
    assert (ended.code, ended.out.count("VALID")) == (code, jobs)


def test_a_config_that_is_cut_short_is_no_standard(models, metricgate):
    Path("models/b.yaml").write_text("extends: std/base.yaml")
    assert metricgate("validate models --no-data").code == 2


def test_a_standard_alone_is_checked_but_not_run(models, metricgate):
    assert metricgate("validate models/std/base.yaml").code == 0
    assert metricgate("run models/std").code == 2


def test_validate_names_the_config_that_a_standard_does_not_fit(models, metricgate):
    Path("models/b.yaml").write_text(JOB.replace("score: p", "task: regression, prediction: p"))
    said = metricgate("validate models --no-data").err
    assert "base.yaml:6" in said
    assert "b.yaml: not valid" in said


def test_a_broken_standard_that_none_extends_is_in_every_output(metricgate, models):
    Path("models/std/spare.yaml").write_text("defaults: {tsak: binary}")
    ended = metricgate("run models --junit j.xml --markdown c.md --prometheus g.prom")
    assert ended.code == 2 and "error  models/std/spare.yaml" in ended.out
    assert Path("c.md").read_text().startswith("**ERROR** models/std/spare.yaml")
    assert 'errors="1"' in Path("j.xml").read_text().splitlines()[1]
    assert 'spare.yaml",name="spare",params=""} 0.0' in Path("g.prom").read_text()
