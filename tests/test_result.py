"""The helpers of a Run, arrays as data, and the manual's recipes. The data is synthetic."""

import pickle
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import metricgate
from metricgate import ChecksFailed, ConfigError, DataError
from metricgate.outputs.junit import to_junit

DOCS = Path(__file__).parents[1] / "docs"
# In the EU both positives are found, in the US one of two. The last two rows have none.
COLUMNS = {
    "y": [1, 1, 0, 0, 1, 1, 0, 0, 0, 0],
    "p": [0.9, 0.8, 0.2, 0.1, 0.7, 0.3, 0.4, 0.1, 0.1, 0.6],
    "region": ["EU"] * 4 + ["US"] * 4 + [None, "<b>"],
    "new": [True, False] * 5,
}
BINARY = {"task": "binary", "truth": "y", "score": "p"}
SLICED = {
    **BINARY,
    "metrics": ["recall", "fbeta(beta=2)", "fp"],
    "slices": ["region", ["region", "new"]],
    "rules": [
        {"name": "<i>finds</i>", "expect": "recall >= 0.8", "owner": "risk"},
        {"expect": "fp <= 0", "severity": "warn"},
    ],
}


def evaluate(data=COLUMNS, **evaluations):
    return metricgate.run({"evaluations": evaluations, "guards": False}, data, store=False)


@pytest.fixture(scope="module")
def run():
    return evaluate(churn=SLICED)


@pytest.mark.parametrize(
    ("metric", "where", "expected"),
    [
        ("recall", None, 3 / 4),
        ("fbeta( beta = 2.0 )", "overall", 5 * 3 / (5 * 3 + 4 * 1 + 1)),
        ("recall", "region=US", 1 / 2),
        ("recall", "new = false,region=US", 0),
        ("recall", {"new": True, "region": "US"}, 1),
        ("fp", {"region": None}, 0),
        ("fp", {"region": "<b>"}, 1),
    ],
)
def test_a_value_is_found_however_it_is_spelt(run, metric, where, expected):
    assert run.value(metric, slice=where) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "keys", "error", "said"),
    [
        ("recal", {}, ConfigError, 'Did you mean "recall"'),
        ("precision", {}, ConfigError, "precision was not measured"),
        ("recall", {"slice": {"region": "EUR"}}, ConfigError, 'Did you mean "region=EU"'),
        ("recall", {"slice": "EU"}, ConfigError, 'does not have recall for "EU"'),
        ("recall", {"model": "new"}, ConfigError, 'does not have the model "new"'),
        ("recall", {"slice": {"region": None}}, DataError, "recall is undefined for region="),
    ],
)
def test_a_value_that_is_not_there_is_an_error(run, metric, keys, error, said):
    with pytest.raises(error, match=said):
        run.value(metric, **keys)


def test_an_ambiguous_value_is_an_error():
    models = {"models": {"old": {}, "new": {"threshold": 0.25}}, "metrics": ["recall"]}
    run = evaluate(a=BINARY | models, b=BINARY)
    with pytest.raises(ConfigError, match="evaluation="):
        run.value("recall")
    with pytest.raises(ConfigError, match="model="):
        run.value("recall", evaluation="a")
    assert run.value("recall", model="new") == run.flat_metrics()["a.new.recall"] == 1
    assert run.value("recall", evaluation="b") == run.flat_metrics()["b.recall"] == 3 / 4


def test_raise_for_status_names_the_checks(run):
    with pytest.raises(ChecksFailed, match=r"(?s)fail  <i>finds</i>.*0\.750.*Owner: risk$"):
        run.raise_for_status()
    warned = evaluate(churn=BINARY | {"rules": SLICED["rules"][1:]})
    warned.raise_for_status()
    with pytest.raises(ChecksFailed, match="warn  fp <= 0"):
        warned.raise_for_status(strict=True)


def test_a_run_prints_as_its_summary_and_can_be_pickled(run):
    assert str(run).endswith("FAIL  metricgate: 1 check failed, 1 warned.")
    assert "\x1b" not in repr(run)
    page = ElementTree.fromstring(run._repr_html_())
    assert (len(page), page.text) == (0, str(run))
    assert pickle.loads(pickle.dumps(run)).value("recall") == run.value("recall")


@pytest.mark.parametrize(
    "make", [list, tuple, np.array, pd.Series, pl.Series, pa.array, lambda x: list(np.array(x))]
)
def test_data_may_be_arrays(make):
    arrays = {name: make(COLUMNS[name]) for name in ("y", "p", "new")}
    for data in (arrays, {"scored": arrays}):
        run = evaluate(data, churn=BINARY | {"dataset": "scored", "slices": ["new"]})
        assert run.value("recall", {"new": False}) == 1 / 2


@pytest.mark.parametrize("make", [list, np.array, lambda rows: list(np.array(rows))])
def test_rows_of_scores_are_a_list_column(make):
    scores = make([[1, 0, 0], [0.2, 0.7, 0.1], [0.5, 0.1, 0.4]])
    keys = {"task": "multiclass", "truth": "y", "scores": "p", "classes": ["a", "b", "c"]}
    run = evaluate({"y": np.array(["a", "b", "c"]), "p": scores}, pets=keys)
    assert run.value("log_loss") == pytest.approx(-np.log([1, 0.7, 0.4]).mean())


@pytest.mark.parametrize("guess", [[1, 0.5], np.array([[1], [0.5]]), np.array([1, 0.5], object)])
def test_a_whole_first_number_does_not_cut_the_others(guess):
    keys = {"task": "regression", "truth": "y", "prediction": "guess"}
    assert evaluate({"y": [1, 1], "guess": guess}, sales=keys).value("mae") == 0.25


@pytest.mark.parametrize(
    ("data", "error", "said"),
    [
        ({"y": [1, 0], "p": [0.5]}, ConfigError, '"y" has 2 and "p" has 1'),
        ({"y": [1, 0], "p": 0.5}, ConfigError, '"p" must be an array'),
        ({"y": [1, 0], "p": pl.DataFrame(COLUMNS)}, ConfigError, "not DataFrame"),
        ({"y": [1], "p": np.ones((1, 2, 2))}, ConfigError, "its shape is"),
        ({"y": pd.Series([1, 0]), "p": pd.Series([0.1, 0.9], [1, 0])}, ConfigError, "orders"),
        ({"y": [1, 0], "p": np.ma.array([0.9, 0.1], mask=[0, 1])}, DataError, "1 of 2 rows"),
        ({"y": [1, 0], "p": [0.9, "high"]}, DataError, "high"),
    ],
)
def test_wrong_arrays_are_refused(data, error, said):
    with pytest.raises(error, match=said):
        evaluate(data, churn=BINARY)


def test_arrays_must_name_one_of_several_datasets():
    with pytest.raises(ConfigError, match="a and b"):
        evaluate(one=BINARY | {"dataset": "a"}, other=BINARY | {"dataset": "b"})


def recipe(page, heading):
    text = (DOCS / page).read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2]
    names = {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    return names


@pytest.fixture
def write_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(COLUMNS).write_csv("scored.csv")

    def write(floor):
        churn = SLICED | {"rules": [f"recall >= {floor}"]}
        text = f"datasets: {{scored: scored.csv}}\nevaluations: {{churn: {churn}}}"
        Path("churn.yaml").write_text(text)

    return write


def test_the_pytest_recipe(write_config):
    test = recipe("reference/python.md", "pytest")["test_the_model_is_good_enough"]
    write_config(0.7)
    test()
    write_config(0.8)
    with pytest.raises(ChecksFailed, match=r"recall is 0\.750"):
        test()


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    return pytest.importorskip("mlflow")


def test_the_mlflow_recipe(mlflow, write_config):
    write_config(0.8)
    with pytest.raises(ChecksFailed):
        recipe("reference/python.md", "MLflow")
    logged = mlflow.last_active_run()
    assert (logged.info.status, logged.data.tags["metricgate.status"]) == ("FAILED", "fail")
    assert logged.data.metrics["recall"] == 3 / 4
    assert logged.data.metrics["fbeta_beta_2.region_EU"] == 1
    assert not [name for name in logged.data.metrics if re.match("recall.region_miss", name)]


def test_mlflow_takes_every_name_and_no_two_are_alike(mlflow):
    odd = ["<30", ">30", "eu", "a/../b", "a=b", "a_b", "x.", "é" * 300, "é" * 301, "東京", "a\nb"]
    run = evaluate(
        {"y": [1, 0] * len(odd), "p": [0.9, 0.1] * len(odd), "group": np.repeat(odd, 2)},
        **dict.fromkeys(["..", "A", "a"], BINARY | {"metrics": ["recall"], "slices": ["group"]}),
    )
    flat = run.flat_metrics()
    assert len({name.casefold() for name in flat}) == run.metrics.height == 3 * (len(odd) + 1)
    with mlflow.start_run():
        mlflow.log_metrics(flat)
    assert mlflow.last_active_run().data.metrics == flat


def test_the_airflow_recipe_retries_only_what_a_retry_can_mend(monkeypatch):
    class NoRetry(Exception):
        pass

    sdk = SimpleNamespace(task=lambda **_: lambda gate: gate, AirflowFailException=NoRetry)
    for name in ("airflow", "airflow.sdk", "airflow.sdk.exceptions"):
        monkeypatch.setitem(sys.modules, name, sdk)
    gate = recipe("guides/scheduling.md", "Airflow")["gate"]
    by_asset = SimpleNamespace(logical_date=None, run_after=datetime(2026, 6, 1, tzinfo=UTC))
    for code in (1, 2, 3, 4):

        def ended(command, code=code, **_):
            assert command[-2:] == ["--as-of", "2026-06-01T00:00:00+00:00"]
            return subprocess.CompletedProcess(command, code, "")

        monkeypatch.setattr(subprocess, "run", ended)
        with pytest.raises(NoRetry if code < 3 else subprocess.CalledProcessError):
            gate(by_asset)


def test_no_two_junit_cases_share_a_name():
    rule = "recall >= 0.8"
    rules = [rule, {"expect": rule, "severity": "warn"}, {"expect": rule, "min_rows": 99}]
    config = {"params": {"country": "DE"}, "evaluations": {"churn": BINARY | {"rules": rules}}}
    runs = [
        metricgate.run(config | {"guards": False}, COLUMNS, params={"country": each}, store=False)
        for each in ("DE", "FR")
    ]
    root = ElementTree.fromstring(to_junit([("churn.yaml", each) for each in (*runs, runs[0])]))
    names = [(case.get("classname"), case.get("name")) for case in root.iter("testcase")]
    assert len(set(names)) == len(names) == 12
    assert names[4:8] == [
        ("metricgate [country=FR].churn", rule + ending)
        for ending in ("", " (2)", " [undecided]", " (3)")
    ]
    assert set(root.attrib) == {"name", "tests", "failures", "errors"}
