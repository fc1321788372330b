"""The metric that the docs show works from an installed package."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2].joinpath("docs/custom-metrics.md").read_text()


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
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_metric_from_an_entry_point_is_measured_and_judged(tmp_path):
    install(tmp_path, re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    finished = run(tmp_path)
    values = {row["metric"]: row["value"] for row in json.loads(finished.stdout)["metrics"]}
    assert (finished.returncode, values["within(tolerance=5)"]) == (1, 2 / 4)


def test_a_package_that_does_not_load_is_named(tmp_path):
    install(tmp_path, "raise RuntimeError('broken')")
    finished = run(tmp_path)
    assert finished.returncode == 2
    assert "shop_metrics could not be loaded: broken" in finished.stderr
