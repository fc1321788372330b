"""The metric that the docs show works from an installed package."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from metricgate.core.errors import ConfigError
from metricgate.summaries import Terms

PAGE = Path(__file__).parents[2].joinpath("docs/reference/custom-metrics.md").read_text()


def install(folder, source):
    """What pip leaves behind: the module, and metadata that names its entry point."""
    group, entry = re.search(r'entry-points\."(.+)"\]\n(.+)', PAGE).groups()
    (folder / "shop_metrics.py").write_text(source)
    (info := folder / "shop-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: shop\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{entry.replace(chr(34), '')}\n")


def run(folder):
    (folder / "data.csv").write_text("y,p\n10,12\n10,15\n10,16\n10,3\n")
    (folder / "job.yaml").write_text(
        "datasets: {data: data.csv}\n"
        "evaluations:\n"
        "  job: {task: regression, truth: y, prediction: p, rules: [within(tolerance=5) >= 0.9]}\n"
    )
    command = [sys.executable, "-m", "metricgate", "run", "job.yaml", "--json"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_metric_from_an_entry_point_is_measured_and_judged(tmp_path):
    install(tmp_path, re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    finished = run(tmp_path)
    values = {row["metric"]: row["value"] for row in json.loads(finished.stdout)["metrics"]}
    assert (finished.returncode, values["within(tolerance=5)"]) == (1, 2 / 4)


def test_a_metric_that_looks_at_other_rows_is_refused_before_any_is_read(tmp_path):
    source = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    install(tmp_path, source.replace("<= tolerance", "<= rows.truth.mean()"))
    finished = run(tmp_path)
    assert finished.returncode == 2
    assert "within(tolerance=5) has a row expression that looks at other rows" in finished.stderr


Y = pl.col("y")


@pytest.mark.parametrize(
    "value",
    [
        Y.mean(),
        Y.max().over("g"),
        Y.shift(),
        Y.rank(),
        Y.cum_sum(),
        Y.sort(),
        Y.drop_nulls(),
        Y / pl.len(),
    ],
    ids=str,
)
@pytest.mark.parametrize("ask", [Terms.sum, Terms.max, Terms.share])
def test_every_row_expression_must_be_row_by_row(value, ask):
    with pytest.raises(ConfigError, match="looks at other rows"):
        ask(Terms(with_replicates=False), value)


def test_a_python_function_of_one_row_is_taken():
    terms = Terms(with_replicates=False)
    terms.sum(Y.map_batches(abs, pl.Float64, is_elementwise=True))
    with pytest.raises(ConfigError, match="looks at other rows"):
        terms.sum(Y.map_batches(abs, pl.Float64))


def test_a_package_that_does_not_load_is_named(tmp_path):
    install(tmp_path, "raise RuntimeError('broken')")
    finished = run(tmp_path)
    assert finished.returncode == 2
    assert "shop_metrics could not be loaded: broken" in finished.stderr
