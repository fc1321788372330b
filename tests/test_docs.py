"""The commands and configs that the manual shows, run as they are typed.

With `--snapshot-update`, the guides and the README are given what their commands print today.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from harness import evaluate
from metricgate.cli import main
from metricgate.config import load_job
from synthetic import KEYS, predictions
from walkthrough import followed

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    return tmp_path


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
def test_a_guide_shows_what_its_commands_print(guide, folder, pytestconfig):
    for name in ("configs", "data"):
        shutil.copytree(ROOT / name, folder / name)
    # The README explains the failure that this guide sets up.
    for page in [guide, ROOT / "README.md"] if guide.stem == "failed-check" else [guide]:
        today = followed(page.read_text())
        if pytestconfig.getoption("--snapshot-update"):
            page.write_text(today)
        assert page.read_text() == today


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([^)#]+)", (ROOT / "docs/README.md").read_text())
    pages = {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")}
    assert pages - set(listed) == {"README.md"}


@pytest.mark.parametrize("page", ["docs/reference/commands.md", "docs/reference/report.md"])
def test_listed_commands_work(page, folder):
    for name in ("configs", "data"):
        shutil.copytree(ROOT / name, folder / name)
    for command in "".join(blocks(page, "sh")).splitlines():
        assert main(shlex.split(command)[1:]) == 0, command


@pytest.mark.parametrize("page", ["rules", "expressions", "earlier-runs", "confidence"])
def test_the_rules_shown_load(page):
    lists = [
        each
        for each in map(yaml.safe_load, blocks(f"docs/reference/{page}.md", "yaml"))
        if "compare_since" not in each
    ]
    for rule in (r for each in lists for r in (each["rules"] if isinstance(each, dict) else each)):
        task = "regression" if "mae" in str(rule) else "binary"
        column = "prediction" if task == "regression" else "score"
        models = {"models": {"old": {column: "p"}, "new": {column: "q"}}, "baseline": "old"}
        evaluation = {"task": task, "truth": "y", **models, "rules": [rule]}
        job = load_job({"evaluations": {"job": evaluation}}, frames=["data"])
        assert job.evaluations[0].rules[0].models == ("new",)


def test_the_common_rules_judge_the_example(folder, capsys):
    main(["init"])
    config = yaml.safe_load((folder / "example.yaml").read_text())
    config["evaluations"]["churn"] |= yaml.safe_load(blocks("docs/guides/editing.md", "yaml")[0])
    (folder / "example.yaml").write_text(yaml.safe_dump(config))
    assert main(["run", "example.yaml"]) == 0
    assert "WARN" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page", ["docs/methods/definitions.md", "docs/reference/custom-metrics.md"]
)
def test_custom_costs_are_measured(page):
    frame = predictions("binary")
    run = evaluate(frame, **KEYS["binary"], **yaml.safe_load(blocks(page, "yaml")[0]))
    cost = run.metrics.filter(run.metrics["metric"].str.starts_with("cost")).row(0, named=True)
    flagged = frame["p"] >= (0.2 if "threshold" in cost["metric"] else 0.5)
    misses, alarms = (frame["y"] == 1) & ~flagged, (frame["y"] == 0) & flagged
    assert cost["value"] == pytest.approx(5 * misses.mean() + alarms.mean())


def test_the_reference_config_loads(folder):
    (folder / "churn.yaml").write_text(blocks("docs/reference/config.md", "yaml")[0])
    assert load_job(folder / "churn.yaml").datasets["scored"].where == "country = 'DE'"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
