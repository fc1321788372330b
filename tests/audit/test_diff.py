import json
from dataclasses import replace

import polars as pl

from metricgate.audit import diff
from store.stored_runs import make_inputs, make_job, make_run


def with_record(run, **columns):
    texts = {key: pl.lit(json.dumps(value)) for key, value in columns.items()}
    return replace(run, runs=run.runs.with_columns(**texts))


def test_float_noise_is_no_change():
    moved = diff(make_run(recall=0.8), make_run(recall=0.8 + 1e-13))
    assert moved.values.is_empty() and moved.checks.is_empty() and moved.inputs.is_empty()
    assert not (moved.data_changed or moved.config_changed or moved.tool_changed)


def test_values_that_moved_came_or_went():
    before, after = make_run(recall=0.75, slices=1), make_run(recall=0.5, slices=1)
    after = replace(
        after,
        metrics=after.metrics.with_columns(
            pl.col("slice").replace("region=0", "region=9"),
            pl.col("value").fill_null(1.0),
            better=pl.lit("higher"),
        ),
    )
    moved = diff(before, after).values.select("slice", "metric", "change", "difference", "effect")
    assert set(moved.rows()) == {
        ("overall", "recall", "changed", -0.25, "worse"),
        ("overall", "precision", "changed", None, None),
        ("region=9", "recall", "added", None, None),
        ("region=9", "precision", "added", None, None),
        ("region=0", "recall", "removed", None, None),
        ("region=0", "precision", "removed", None, None),
    }


def test_a_fall_is_better_where_lower_is():
    after = make_run(recall=0.5, slices=0)
    after = replace(after, metrics=after.metrics.with_columns(better=pl.lit("lower")))
    assert diff(make_run(slices=0), after).values["effect"].to_list() == ["better"]


def test_verdicts_that_moved_are_paired_even_when_two_rules_read_alike():
    passed, failed = make_run(slices=0), make_run(slices=0, status="fail")
    before = replace(passed, checks=pl.concat([passed.checks, passed.checks]))
    after = replace(failed, checks=pl.concat([passed.checks, failed.checks]))
    assert diff(before, after).checks.select("before", "after").rows() == [("pass", "fail")]


def test_data_changes_with_content_or_filter_but_not_with_its_path():
    inputs = make_inputs(scored="a")
    before = make_run(inputs=inputs)
    changed = diff(before, make_run(inputs=make_inputs(scored="b")))
    assert changed.data_changed
    assert changed.inputs.select("path", "change").rows() == [("scored.csv", "changed")]
    assert diff(before, make_run(make_job(where="day = 2"), inputs)).data_changed
    assert not diff(before, make_run(inputs=[{**inputs[0], "path": "moved.csv"}])).data_changed


def test_config_and_tool_changes_are_named_by_key():
    def record(threshold, folder):
        return {"config": {"evaluations": {"main": {"threshold": threshold}}}, "folder": folder}

    before = with_record(make_run(), config=record("0.5", "a"), library_versions={"polars": "2.2"})
    assert not diff(before, with_record(before, config=record("0.5", "b"))).config_changed
    after = with_record(before, config=record("0.4", "a"), library_versions={"polars": "2.3"})
    moved = diff(before, after)
    assert moved.config.rows() == [("evaluations.main.threshold", "changed", "0.5", "0.4")]
    assert moved.versions.rows() == [("polars", "changed", "2.2", "2.3")]
    assert moved.config_changed and moved.tool_changed and not moved.data_changed


def test_a_run_that_was_refused_has_lost_every_value():
    refused = make_run(status="error")
    refused = replace(refused, runs=refused.runs.with_columns(pl.col("inputs").list.head(0)))
    moved = diff(make_run(), refused)
    assert moved.values["change"].to_list() == ["removed"] * 6
    assert moved.inputs["change"].to_list() == ["removed"]
