import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from metricgate.cli import main

# EU is all right. In the US one of two positives is missed: recall is 3/4 over all.
SCORED = """\
label,p,region
1,0.9,EU
1,0.8,EU
0,0.2,EU
0,0.1,EU
1,0.7,US
1,0.3,US
0,0.4,US
0,0.1,US
"""
CONFIG = """\
params: {floor: 0.7, severity: fail}
datasets: {scored: scored.csv}
evaluations:
  churn:
    dataset: scored
    task: binary
    truth: label
    score: p
    metrics: [recall, roc_auc]
    slices: [region]
    rules:
      - {name: finds enough, expect: "recall >= ${floor}", severity: "${severity}"}
"""


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working directory with churn.yaml and its synthetic scored.csv."""
    monkeypatch.chdir(tmp_path)
    Path("scored.csv").write_text(SCORED)
    Path("churn.yaml").write_text(CONFIG)
    return tmp_path


@pytest.fixture
def metricgate(capsys, monkeypatch):
    """Runs a command line in this process."""
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("NO_COLOR", "FORCE_COLOR", "TERM"):
        monkeypatch.delenv(name, raising=False)

    def call(line):
        return Ended(main(line.split()), *capsys.readouterr())

    return call
