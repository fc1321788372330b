import re
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

import metricgate
from metricgate.api import memory_bytes

# Three of the four pairs of a positive and a negative are in the right order.
SCORED = pl.DataFrame({"label": [1, 0, 1, 0], "p": [0.9, 0.8, 0.7, 0.1]})
EVALUATION = {"dataset": "scored", "task": "binary", "truth": "label", "score": "p"}
CONFIG = {
    "name": "churn",
    "params": {"floor": 0.7},
    "evaluations": {"churn": {**EVALUATION, "rules": ["roc_auc >= ${floor}"]}},
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def auc(run):
    return run.metrics.filter(metric="roc_auc", slice="overall")["value"].item()


@pytest.mark.parametrize("kind", ["polars", "lazy", "pandas", "pyarrow"])
def test_any_frame_without_a_store(kind, tmp_path, capfd):
    if kind in ("pandas", "pyarrow"):
        library = pytest.importorskip(kind)
        frame = (library.DataFrame if kind == "pandas" else library.table)(
            SCORED.to_dict(as_series=False)
        )
    else:
        frame = SCORED.lazy() if kind == "lazy" else SCORED
    run = metricgate.run(CONFIG, {"scored": frame}, store=False)
    assert isinstance(run, metricgate.Run)
    assert (run.status, run.version, auc(run)) == ("pass", None, 3 / 4)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_failed_rule_is_a_result_and_is_stored(tmp_path):
    options = {"params": {"floor": 0.8}, "as_of": date(2026, 3, 1), "store": tmp_path / "kept"}
    runs = [metricgate.run(CONFIG, {"scored": SCORED}, **options) for _ in range(2)]
    assert [(run.status, run.version) for run in runs] == [("fail", 1), ("fail", 2)]
    assert runs[0].record["as_of"] == datetime(2026, 3, 1, tzinfo=UTC)
    assert pl.read_delta("kept/runs").height == 2


def test_a_frame_replaces_the_file_of_a_config_and_its_store_is_used():
    SCORED.with_columns(p=1 - pl.col("p")).write_csv("scored.csv")
    Path("job.yaml").write_text(
        f"datasets: {{scored: scored.csv}}\nevaluations: {{a: {EVALUATION}}}"
    )
    assert auc(metricgate.run("job.yaml")) == 1 / 4
    assert auc(metricgate.run(Path("job.yaml"), data={"scored": SCORED})) == 3 / 4
    assert pl.read_delta("results/runs").height == 2


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ({"data": {"scored": SCORED.with_columns(p=2.0)}}, metricgate.DataError, "between 0 and 1"),
        ({"data": {"scored": SCORED, "scroed": SCORED}}, metricgate.ConfigError, "scroed"),
        ({"data": SCORED}, metricgate.ConfigError, "name its frames"),
        ({"data": {"scored": SCORED}, "keep_inputs": True}, metricgate.ConfigError, "a store"),
        ({}, metricgate.ConfigError, "scored"),
    ],
)
def test_no_verdict_is_an_error(arguments, error, said):
    with pytest.raises(error, match=said):
        metricgate.run(CONFIG, store=None, **arguments)


def test_sizes():
    sizes = [None, 5, "1GB", "1.5 mb", "2GiB", "64k"]
    assert list(map(memory_bytes, sizes)) == [None, 5, 10**9, 1_500_000, 2**31, 64_000]
    for wrong in (0, -1, "2", "0GB", "much"):
        with pytest.raises(metricgate.ConfigError, match="such as"):
            memory_bytes(wrong)


def test_the_import_is_light_and_every_public_name_exists():
    script = "import sys, metricgate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"polars", "numpy", "click", "pydantic"} & set(loaded)
    assert all(callable(getattr(metricgate, name)) for name in metricgate.__all__)
    assert not hasattr(metricgate, "rnu")


def test_the_manuals_example(capsys):
    manual = (Path(__file__).parents[1] / "docs/reference/python.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert "roc_auc >= 0.8" in capsys.readouterr().out
