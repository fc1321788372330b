"""A task that is declared here alone, and so shows that nothing else must know of it."""

import json
from pathlib import Path

import polars as pl
import pytest

from metricgate.cli import main
from metricgate.config.keys import Text, key, required
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.config.task_keys import Keys
from metricgate.core import task as tasks
from metricgate.metrics import Rows, metric, registry
from metricgate.metrics.trivial import Trivial
from metricgate.metrics.views import Estimate, proportion
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Details
from metricgate.outputs.report.parts import Listing, Section
from metricgate.rules.guards import Guard
from metricgate.sources.column_uses import Columns
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Checks, Requirement


class Timed(ModelSection):
    seconds: Text | None = key("The column of response times.")


class Latency(EvaluationSection, Timed):
    deadline: float = required("The most that a response may take.")


class LatencyRows(Rows):
    @property
    def is_on_time(self):
        return pl.col(self.model.settings["seconds"]) <= self.evaluation.settings["deadline"]


def on_time(rows: LatencyRows) -> Estimate:
    """The share of responses that meet the deadline."""
    return proportion(rows.sum(rows.is_on_time), rows.weight)


def not_negative(evaluation):
    for column in (model.settings["seconds"] for model in evaluation.models):
        yield Requirement(Fault(column, "0 or more"), pl.col(column) >= 0, column)


def late_responses(evaluated):
    values = evaluated.metrics.filter(metric="on_time", slice="overall")
    late = values.select("model", ((1 - pl.col("value")) * pl.col("denominator")).round())
    rows = [[model, f"{count:.0f}"] for model, count in late.rows()]
    return Table([Column("model", "text"), Column("late")], rows, caption="Late responses")


LATENCY = tasks.Task(
    name="latency",
    keys=Keys(evaluation=Latency, model=Timed, needs=("seconds",)),
    columns=Columns(lambda evaluation: {}, lambda model: {model.settings["seconds"]: "number"}),
    checks=Checks(requirements=not_negative),
    rows=LatencyRows,
    default_metrics=lambda evaluation: ["on_time", "rows"],
    guards=[Guard("always_late", "None is on time.", "on_time > 0", lambda *_: "All are late.")],
    details=Details(
        tables=lambda evaluated: [late_responses(evaluated)],
        sections=lambda evaluated: [Section("Waiting", [Listing(late_responses(evaluated))])],
        trivial=lambda evaluated: Trivial("Trivial: never answering."),
    ),
    guesses=None,
)
CONFIG = """\
datasets: {calls: calls.csv}
evaluations:
  api:
    task: latency
    deadline: 2
    models: {old: {seconds: t_old}, new: {seconds: t_new}}
    baseline: old
    confidence: 0.95
    rules:
      - {expect: on_time >= 0.5, for_each: region}
      - on_time >= previous.on_time
"""
CALLS = "t_old,t_new,region\n3,1,EU\n4,2,EU\n5,1,US\n3,7,US\n9,8,US\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    tasks.register(LATENCY)
    metric(better="higher", range=(0, 1), trivial=0)(on_time)
    monkeypatch.chdir(tmp_path)
    Path("api.yaml").write_text(CONFIG)
    Path("calls.csv").write_text(CALLS)
    yield
    del tasks.known_tasks()["latency"], registry()["on_time"]


def test_it_runs_from_yaml_to_report(capsys):
    assert main(["run", "api.yaml", "--report", "api.html"]) == 1
    printed, page = capsys.readouterr().out, Path("api.html").read_text()
    for text in ("latency, 5 rows, baseline old", "Late responses", "All are late."):
        assert text in printed
    assert "region=US: on_time is 0.333" in printed  # 1 of 3
    for text in ("Waiting", "Late responses", "Trivial: never answering."):
        assert text in page
    assert main(["verify", "api.yaml"]) == 0


def test_it_has_intervals_and_a_history(capsys):
    main(["run", "api.yaml", "--as-of", "2025-03-01"])
    Path("calls.csv").write_text(CALLS.replace("4,2,", "4,3,"))
    capsys.readouterr()
    main(["run", "api.yaml", "--as-of", "2025-03-02", "--json"])
    run = json.loads(capsys.readouterr().out)
    (check,) = (each for each in run["checks"] if each["referenced_runs"])
    assert (check["outcome"], check["value"], check["limit"]) == ("violated", 2 / 5, 3 / 5)
    assert all(each["low"] < each["high"] for each in run["metrics"] if each["metric"] == "on_time")


@pytest.mark.parametrize(
    ("file", "old", "new", "code", "message"),
    [
        (
            "calls.csv",
            "3,1,",
            "3,-1,",
            3,
            "t_new must be 0 or more, but 1 of 5 rows is not",
        ),
        ("api.yaml", "deadline: 2", "deadline: soon", 2, "api.yaml:5: deadline must be a number"),
        ("api.yaml", "deadline: 2", "deadline: 2\n    noise: -1", 2, "belongs to clustering"),
        ("api.yaml", "on_time >= 0.5", "purity >= 0.5", 2, "for clustering, not for latency"),
    ],
)
def test_it_refuses_what_is_not_its_own(capsys, file, old, new, code, message):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert main(["run", "api.yaml"]) == code
    assert message in capsys.readouterr().err
