"""`init` on synthetic scores."""

from pathlib import Path

import polars as pl
import pytest
import yaml

import metricgate
from metricgate.cli import main
from scored_case import write_log

ANSWERS = Path(__file__).parents[2] / "data/synthetic/answers.csv"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drafted(*arguments):
    assert main(["init", *arguments, "--out", "a.yaml"]) == 0
    (keys,) = yaml.safe_load(Path("a.yaml").read_text())["evaluations"].values()
    values = metricgate.run("a.yaml", store=False).metrics
    return keys, dict(values.filter(metric="mean_score", slice="overall")["model", "value"].rows())


def test_long_data_with_samples_and_gaps():
    answers = pl.read_csv(ANSWERS).drop("really_right").rename({"judged_right": "correct"})
    answers.write_csv("a.csv")
    keys, means = drafted("a.csv")
    assert (keys["item"], keys["baseline"], keys["slices"]) == ("question", "old", ["topic"])
    expected = answers.group_by("model").agg(pl.col("correct").fill_null(0).mean())
    assert means == pytest.approx(dict(expected.rows()))


def test_a_latency_is_better_low():
    pl.DataFrame({"prompt_id": [1, 2, 3], "latency_ms": [120, 340, 200]}).write_csv("a.csv")
    keys, means = drafted("a.csv")
    assert (keys["better"], means) == ("lower", {"model": 220})


def test_a_topic_is_not_taken_for_a_question(capsys):
    pl.DataFrame({"task": [*"ab"] * 30, "correct": [True, False, True] * 20}).write_csv("a.csv")
    assert main(["init", "a.csv"]) != 0
    assert "Give --item" in capsys.readouterr().err
    assert drafted("a.csv", "--item", "none")[1] == {"model": pytest.approx(2 / 3)}


def test_the_logs_of_two_models(capsys):
    for model, strict in (("old", [0, 0, 1]), ("new", [1, 0, 1])):
        write_log(Path(model), "gsm8k", {"strict-match": strict, "flexible-extract": [1, 1, 1]})
        write_log(Path(model), "trivia", {"none": [0]})
    assert main(["init", "old", "new"]) != 0
    assert "Give --filter" in capsys.readouterr().err
    keys, means = drafted("old", "new", "--filter", "strict-match")
    assert (keys["item"], means) == (["subtask", "doc_id"], {"old": 0.25, "new": 0.5})
