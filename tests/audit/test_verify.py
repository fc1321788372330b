import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable

import metricgate
from metricgate.audit import UNVERIFIED, verify
from metricgate.core.errors import DataError
from metricgate.core.tables import SCHEMAS
from metricgate.engine import runner
from metricgate.store import delta, open_store, reading
from servers import s3, s3_endpoint  # noqa: F401

CONFIG = """
name: churn
datasets:
  scored: {source}
evaluations:
  main:
    dataset: scored
    task: binary
    truth: y
    score: p
    metrics: [recall, roc_auc]
    slices: [region]
    rules: [recall >= previous.recall - 0.1]
"""


def rows(found):
    """Four positives, of which `found` score above 0.5, and two negatives."""
    scores = [0.9] * found + [0.3] * (4 - found) + [0.2, 0.1]
    return pl.DataFrame(
        {"y": [1, 1, 1, 1, 0, 0], "p": scores, "region": list("ababab"), "note": ""}
    )


class Project:
    def __init__(self, folder, source="scored.csv"):
        self.folder, self.config, self.data = folder, folder / "churn.yaml", folder / "scored.csv"
        self.location = folder / "results"
        if not folder.exists():
            folder.mkdir()
            self.config.write_text(CONFIG.format(source=source))

    def run(self, found=4, **options):
        rows(found).write_csv(self.data)
        return metricgate.run(self.config, store=self.location, **options)

    def verify(self, version=None):
        store = open_store(self.location)
        return verify(store, store.read_unchecked("churn", version), config_dir=self.folder)

    def table(self, name):
        return DeltaTable(self.location / name)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_a_run_is_reproduced_from_its_stored_config_and_stores_nothing(project):
    project.run()
    project.config.write_text("not: [the config any more")
    result = project.verify()
    assert (result.outcome, result.problems, result.notes) == ("reproduced", (), ())
    assert project.table("runs").version() == 1


def test_rules_see_the_past_as_it_was_then(project):
    project.run(4, as_of="2025-03-01")
    assert project.run(2, as_of="2025-03-03").status == "fail"
    project.run(1, as_of="2025-03-02")  # a backfill, against which the run would pass
    project.run(1, as_of="2025-03-01")  # and a rerun that replaces its reference
    rows(2).write_csv(project.data)
    assert project.verify(2).outcome == "reproduced"


def test_a_changed_input_differs_from_a_missing_one(project):
    project.run()
    rows(4).with_columns(note=pl.lit("unused")).write_csv(project.data)
    result = project.verify()
    assert result.outcome == "input_changed"
    assert "scored.csv has changed" in result.problems[0]
    project.data.unlink()
    assert project.verify().outcome == "input_missing"


def test_a_glob_that_gained_or_lost_a_file(tmp_path):
    project = Project(tmp_path / "project", source="'*.csv'")
    rows(3).write_csv(project.folder / "a.csv")
    project.run()
    rows(2).write_csv(project.folder / "b.csv")
    result = project.verify()
    assert result.outcome == "input_changed"
    assert "b.csv was not read by the run" in result.problems[0]
    (project.folder / "a.csv").unlink()
    (project.folder / "b.csv").unlink()
    assert project.verify().outcome == "input_missing"


def test_a_project_that_moved_still_verifies(project, tmp_path):
    project.run()
    moved = Project(Path(shutil.move(project.folder, tmp_path / "archive")))
    assert moved.verify().outcome == "reproduced"
    rows(1).write_csv(moved.data)
    assert moved.verify().outcome == "input_changed"


@pytest.mark.parametrize(
    ("is_old", "outcome", "reproduced"),
    [(True, "met", True), (True, "violated", False), (False, "met", False)],
)
def test_an_old_run_may_name_another_bound_of_a_range(
    project, monkeypatch, is_old, outcome, reproduced
):
    """Version 0.1.0 stored 0.1 as the limit of a recall of 0.75 between 0.1 and 0.8."""
    rule = {"met": "0.1 <= recall <= 0.8", "violated": "0.1 <= recall <= 0.7"}[outcome]
    config = project.config.read_text().replace("recall >= previous.recall - 0.1", rule)
    project.config.write_text(config)
    as_run = runner.as_run

    def as_then(*arguments):
        run = as_run(*arguments)
        limit = pl.when("guard").then("limit").otherwise(0.1)
        lacking = pl.element().struct.with_fields(model_columns=pl.lit(None, pl.List(pl.String)))
        runs = run.runs.with_columns(pl.col("evaluations").list.eval(lacking))
        return replace(
            run, runs=runs if is_old else run.runs, checks=run.checks.with_columns(limit)
        )

    with monkeypatch.context() as patch:
        patch.setattr(runner, "as_run", as_then)
        assert project.run(found=3).checks.filter(guard=False)["outcome"].item() == outcome
    assert project.verify().outcome == ("reproduced" if reproduced else "results_differ")


def test_results_that_differ_are_listed(project):
    run = project.run()
    wrong = pl.when(metric="recall", slice="overall").then(1 - 1e-6).otherwise("value")
    open_store(project.location).append(replace(run, metrics=run.metrics.with_columns(value=wrong)))
    result = project.verify()
    assert result.outcome == "results_differ"
    assert result.values.select("metric", "before", "after").rows() == [("recall", 1 - 1e-6, 1.0)]


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("metrics", {"value": "0.99"}),
        ("checks", {"status": "'pass'"}),
        ("confusion", {"count": "1.0"}),
        ("curves", {"y": "1.0"}),
        ("runs", {"status": "'pass'"}),
        ("runs", {"config": "'{}'"}),
    ],
)
def test_an_edit_is_noticed_even_without_the_inputs(project, table, change):
    project.run(2)
    project.table(table).update(change)
    project.data.unlink()
    assert project.verify().outcome == "edited"


def another(value, dtype):
    if dtype == pl.List:
        return [*(value or []), None]
    if value is None:
        return pl.Series([1]).cast(dtype).item()
    if dtype == pl.Datetime:
        return value + timedelta(microseconds=1)
    return not value if dtype == pl.Boolean else value + ("x" if dtype == pl.String else 1)


def test_an_edit_to_any_column_is_noticed_though_it_is_not_kept(project, monkeypatch):
    run_id = project.run().run_id
    stored = {name: pl.scan_delta(project.table(name)).collect() for name in SCHEMAS}
    monkeypatch.setattr(reading, "_MOST_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(delta, "load", lambda _, name: name)

    def is_intact(**edited):
        monkeypatch.setattr(delta, "scan", lambda name: (stored | edited)[name].lazy())
        return reading.read_run("", run_id, UNVERIFIED).is_intact

    assert is_intact()
    for table, rows in stored.items():
        for name, dtype in SCHEMAS[table].items():
            if (table, name) != ("runs", "run_id"):  # then it is another run
                *others, last = rows[name].to_list()
                column = pl.Series(name, [*others, another(last, dtype)], dtype)
                assert not is_intact(**{table: rows.with_columns(column)}), (table, name)


def test_an_edited_value_is_shown_beside_the_right_one(project):
    project.run(2)
    project.table("metrics").update({"value": "0.9"}, predicate="metric = 'recall' AND rows = 6")
    assert project.verify().values.select("before", "after").rows() == [(0.9, 0.5)]


def test_an_edited_or_deleted_reference_is_noticed(project):
    first = project.run(4)
    project.run(3)
    project.table("metrics").update({"value": "0.1"}, predicate=f"run_id = '{first.run_id}'")
    assert project.verify().problems[0] == "Version 1, which its rules referred to, was edited."
    project.table("runs").delete("version = 1")
    assert "was deleted" in project.verify().problems[0]


def test_kept_inputs_stand_in_for_an_overwritten_file(project):
    project.run(4, keep_inputs=True)
    project.run(4, keep_inputs=True)
    (copy,) = (project.location / "inputs").iterdir()
    assert "note" not in pl.read_parquet_schema(copy)
    project.run(2)
    result = project.verify(1)
    assert result.outcome == "reproduced"
    assert "has changed" in result.notes[0]
    rows(2).write_parquet(copy)
    result = project.verify(1)
    assert result.outcome == "input_changed"
    assert "gone or was altered" in result.problems[-1]


def test_a_frame_can_be_verified_only_if_it_was_kept(project):
    project.run(data={"scored": rows(3)})
    project.run(data={"scored": rows(2)}, keep_inputs=True)
    assert [project.verify(version).outcome for version in (1, 2)] == [
        "input_missing",
        "reproduced",
    ]


def test_a_kept_query_needs_neither_its_database_nor_its_secret(tmp_path, monkeypatch):
    pytest.importorskip("adbc_driver_sqlite", reason="needs metricgate[sqlite]")
    source = '{query: "select * from scored", connection: "${env.WAREHOUSE}"}'
    project = Project(tmp_path / "project", source)
    with closing(sqlite3.connect(tmp_path / "warehouse.db")) as database, database:
        database.execute("create table scored (y integer, p real, region text, note text)")
        database.executemany("insert into scored values (?, ?, ?, ?)", rows(3).rows())
    monkeypatch.setenv("WAREHOUSE", f"sqlite:///{tmp_path / 'warehouse.db'}")
    project.run()
    project.run(keep_inputs=True)
    assert project.verify(1).outcome == "reproduced"
    monkeypatch.delenv("WAREHOUSE")
    assert [project.verify(version).outcome for version in (1, 2)] == [
        "input_missing",
        "reproduced",
    ]


def test_kept_inputs_in_s3(project, s3):  # noqa: F811
    project.location = f"{s3.url}/results"
    project.run(keep_inputs=True)
    project.data.unlink()
    assert project.verify().outcome == "reproduced"


def test_a_refusal_is_reproduced_until_the_data_is_mended(project):
    rows(4).with_columns(p=1.7).write_csv(project.data)
    with pytest.raises(DataError):
        metricgate.run(project.config)
    assert project.verify().outcome == "reproduced"
    rows(4).write_csv(project.data)
    assert project.verify().outcome == "input_changed"


def dated(path, where="day <= '${as_of}'"):
    evaluation = {"dataset": "scored", "task": "regression", "truth": "y", "prediction": "p"}
    return {
        "name": "churn",
        "datasets": {"scored": {"path": str(path), "where": where}},
        "evaluations": {"main": {**evaluation, "rules": ["mae <= previous.mae"]}},
    }


def test_a_later_where_that_keeps_the_same_rows_clears_no_regression(tmp_path):
    data, location = tmp_path / "scored.csv", tmp_path / "results"
    data.write_text("y,p,day\n1,1,2025-03-01\n9,9,2025-03-01\n3,4,2025-03-02\n")
    runs = [metricgate.run(dated(data), store=location, as_of=f"2025-03-0{n}") for n in (1, 2, 3)]
    assert [run.status for run in runs[1:]] == ["fail", "fail"]
    stale = [run.checks.filter(rule="stale_input")["model"].to_list() for run in runs]
    assert stale == [[], [], [None]]
    store = open_store(location)
    assert verify(store, store.read("churn")).reproduced


def test_a_renamed_partition_is_a_changed_input(tmp_path):
    for day, rows in (("01", "1,1\n9,9"), ("02", "3,4")):
        (tmp_path / f"scored/day=2025-03-{day}").mkdir(parents=True)
        (tmp_path / f"scored/day=2025-03-{day}/part.csv").write_text(f"y,p\n{rows}\n")
    store = open_store(tmp_path / "results")
    run = metricgate.run(dated(tmp_path / "scored"), store=store.location, as_of="2025-03-02")
    (tmp_path / "scored/day=2025-03-02").rename(tmp_path / "scored/day=2025-03-03")
    assert verify(store, store.read(run.record["name"])).outcome == "input_changed"


def test_a_kept_copy_does_not_hold_a_secret_of_its_path(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t-token")
    (tmp_path / "s3cr3t-token.csv").write_text("y,p\n1,1\n9,9\n")
    config = dated(tmp_path / "${env.TOKEN}.csv", "y > 0")
    metricgate.run(config, store=tmp_path / "results", keep_inputs=True)
    [copy] = (tmp_path / "results/inputs").iterdir()
    assert b"s3cr3t" not in copy.read_bytes()


@pytest.mark.parametrize(
    ("edit", "outcome"),
    [({}, "met"), ({"other": "y + 2"}, "met"), ({"raw": "2 * y"}, "undefined")],
)
def test_a_truth_that_is_derived_otherwise_is_not_compared(tmp_path, edit, outcome):
    data = tmp_path / "scored.csv"
    data.write_text("y,p,day\n1,2,2025-03-01\n9,9,2025-03-01\n3,3,2025-03-02\n")
    config = dated(data)
    columns = {"raw": "y", "other": "y + 1", "y": "if(day <= '${as_of}', raw, 0)"}
    for day, changed in (("01", {}), ("02", edit)):
        config["datasets"]["scored"]["columns"] = columns | changed
        run = metricgate.run(config, store=tmp_path / "results", as_of=f"2025-03-{day}")
    assert run.checks.filter(guard=False)["outcome"].to_list() == [outcome]
