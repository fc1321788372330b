"""What a fresh process imports, and that starting sooner changes nothing else."""

import json
import subprocess
import sys

import pytest

from metricgate.metrics import registry

CONFIG = """
datasets: {scored: scored.csv}
evaluations:
  main:
    {dataset: scored, task: binary, truth: y, score: p, rules: [roc_auc >= previous.roc_auc]}
"""
COMMAND = """
import json, sys
from metricgate.cli import main

code = main()
"""
OPTIONAL = {"pandas", "pyarrow", "hypothesis"}
# A caller's own validation, which needs all that the command keeps from Pandera.
OWN_USE = """
import pandas as pd, pandera.pandas as pa

schema = pa.DataFrameSchema({"x": pa.Column(int, pa.Check.ge(0))})
assert schema.validate(pd.DataFrame({"x": [1]})).shape == (1, 1)
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "job.yaml").write_text(CONFIG)
    (tmp_path / "scored.csv").write_text("y,p\n1,0.9\n0,0.2\n1,0.6\n0,0.7\n")

    def last_line(script, *arguments):
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return last_line


def test_commands_import_only_what_they_need(python, tmp_path):
    def imported(*arguments, code=0):
        found = python(COMMAND + "print(json.dumps([code, *sys.modules]))", *arguments)
        assert found[0] == code
        return {name.removeprefix("metricgate.") for name in found[1:]}

    unneeded = OPTIONAL | {"sqlglot", "matplotlib", "jinja2", "dask", "apprise", "obstore"}
    unneeded |= {"starter", "explain", "audit", "tasks.binary.guesses", "tasks.multiclass"}
    unneeded |= {"engine.sides", "sources.formats.workbook", "sources.formats.json_layouts"}
    for _ in range(2):  # the second reads the first from the store
        assert imported("run", "job.yaml") & unneeded == set()
    assert imported("show", "job.yaml") & {*unneeded, "pandera", "engine"} == set()
    assert imported("status", "--store", "results") & {*unneeded, "pydantic", "sources"} == set()
    (tmp_path / "scored.csv").write_text("y,p\n1,1.9\n0,0.2\n")
    assert imported("run", "job.yaml", code=3) & OPTIONAL == set()


def test_other_code_in_the_commands_process_works_as_usual(python):
    script = """
import dataclasses, pandas, pyarrow

@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int = dataclasses.field(default=0, compare=False)

try:
    Point(1).x = 2
except dataclasses.FrozenInstanceError:
    print(json.dumps([code, repr(Point(1)), len({Point(1), Point(1, 5)}), Point(1) < Point(2)]))
"""
    assert python(COMMAND + script, "validate", "job.yaml") == [0, "Point(x=1, y=0)", 1, True]


def test_the_function_leaves_its_caller_as_it_was(python):
    script = f"""
import dataclasses, gc, json, metricgate

before = gc.get_threshold(), dict(vars(dataclasses))
status = metricgate.run("job.yaml").status
assert before == (gc.get_threshold(), vars(dataclasses))
{OWN_USE}
print(json.dumps(status))
"""
    assert python(script) == "warn"  # there is no previous run


def test_metrics_keep_their_names_and_order_whichever_task_is_imported_first(python):
    script = """
import json, metricgate.tasks.scored.metrics
from metricgate.metrics import registry

print(json.dumps([[key, each.formula.__module__] for key, each in registry().items()]))
"""
    found = python(script)
    assert found == [[key, each.formula.__module__] for key, each in registry().items()]
    assert dict(found)["mean_score"] == "metricgate.tasks.binary.metrics"
