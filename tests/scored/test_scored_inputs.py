"""Scores as tools write them: in one table, in long data, in a file for each model, and in logs."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import metricgate
import scored_case
from harness import evaluate
from metricgate.core.errors import ConfigError, DataError
from scored_case import write_log

SCORED = {"task": "scored", "score": "s"}
APART = {"models": {name: {"dataset": name} for name in ("old", "new")}, "baseline": "old"}
COLUMNS = ["model", "slice", "metric", "value", "low", "difference_low", "standard_error"]


@pytest.fixture
def run(tmp_path):
    def of(datasets, **keys):
        config = {"datasets": datasets, "evaluations": {"t": {"task": "scored", **keys}}}
        (tmp_path / "job.yaml").write_text(json.dumps(config))
        return metricgate.run(tmp_path / "job.yaml")

    return of


def mean(result, **wanted):
    return result.metrics.filter(**{"metric": "mean_score", "slice": "overall", **wanted})["value"]


@pytest.mark.parametrize(
    "text",
    ["q,s\n1,True\n2,FALSE\n3,1\n4,true\n", '{"s": true}\n{"s": false}\n{"s": 1.0}\n{"s": true}\n'],
)
def test_true_and_false_are_scores(run, tmp_path, text):
    name = "a.jsonl" if "{" in text else "a.csv"
    (tmp_path / name).write_text(text)
    assert mean(run({"a": name}, score="s")).item() == 0.75


@pytest.mark.parametrize("keys", [{}, {"item": "q"}])
def test_a_sample_without_a_score_is_refused_or_counts_as_if_missing(keys):
    data = {"q": [1, 1, 2, 2], "s": [1, None, float("nan"), 0.6]}
    data["s"] = pl.Series(data["s"], dtype=pl.Float64)
    with pytest.raises(DataError, match="without if_missing, s must be filled in, but 1 of 4"):
        evaluate(data, **SCORED, **keys)
    result = evaluate(data, **SCORED, **keys, if_missing=0.2)
    assert (result.value("mean_score"), result.value("unscored_share")) == (0.5, 0.5)
    (alarm,) = result.checks.filter(outcome="violated")["message"]
    assert "50% of the samples have no score and count as 0.2" in alarm


def test_bad_scores_and_keys_are_refused():
    with pytest.raises(DataError, match="s must be a number, but 1 of 2 rows"):
        evaluate({"s": ["1", "timeout"]}, **SCORED, if_missing=0)
    with pytest.raises(DataError, match="s must be a finite number"):
        evaluate({"s": [1.0, float("inf")]}, **SCORED, if_missing=0)
    with pytest.raises(DataError, match=r"s must be between 1 and 5, but 1 of 2 rows"):
        evaluate({"s": [1, 50]}, **SCORED, range=[1, 5])
    for keys, problem in [
        ({"human": "s"}, 'human names "s", which is the score column'),
        ({"item": "S"}, "which is the item column"),
        ({"range": [5, 1]}, "the least score and then the greatest"),
        ({"range": [1, 5], "if_missing": 0}, "if_missing must be in the range"),
        ({"truth": "y"}, '"truth" belongs to'),
    ]:
        with pytest.raises(ConfigError, match=problem):
            evaluate({"s": [1]}, **SCORED, **keys)


def test_a_guard_warns_of_a_constant_score():
    checks = evaluate({"s": [0, 0]}, **SCORED).checks
    assert checks.filter(status="warn")["rule"].to_list() == ["constant_score"]


def samples():
    wide = scored_case.frames(60)["data"]
    return wide, {
        name: wide.select("question", "region", s=name, h=f"{name}_checked")
        for name in ("old", "new")
    }


def test_columns_long_data_and_datasets_of_their_own_agree():
    wide, apart = samples()
    keys = {"item": "question", "if_missing": 0, "slices": "region", "confidence": 0.9}
    expected = evaluate(wide, **scored_case.KEYS | keys).metrics.select(COLUMNS)
    keys |= {**SCORED, "human": "h"}
    long = pl.concat(rows.with_columns(model=pl.lit(name)) for name, rows in apart.items())
    listed = wide.select("question", "region").unique().cast({"question": pl.String})
    bare = {name: rows.drop("region") for name, rows in apart.items()}
    for found in (
        evaluate(long, **keys, model_column="model", baseline="old"),
        evaluate(listed, others=bare, **keys, **APART),
        evaluate(listed, others=apart, **keys, **APART, dataset=None),
        evaluate(listed, others=apart | {"new": bare["new"]}, **keys, **APART, dataset=None),
    ):
        assert_frame_equal(found.metrics.select(COLUMNS), expected, rel_tol=1e-9)


def test_models_may_have_different_numbers_of_samples():
    others = {"old": {"q": [1, 2], "s": [1, 0]}, "new": {"q": [2, 1, 1, 1], "s": [1, 0, 0, 1]}}
    result = evaluate({"q": [1, 2]}, others=others, **SCORED, **APART, item="q")
    assert mean(result).to_list() == pytest.approx([1 / 2, 2 / 3])
    assert "the items of new have from 1 to 3 samples" in result.record["warnings"][0]


def test_a_slice_with_only_another_models_samples_of_an_item_has_no_value():
    long = {"m": list("aabb"), "q": [1, 2, 1, 2], "cut": list("xxxy"), "s": [1, 0, 1, 0]}
    calls = ["mean_score", "pass_at(k=1)", "score_quantile(q=0.5)"]
    result = evaluate(long, **SCORED, item="q", model_column="m", slices="cut", metrics=calls)
    for call in calls:
        assert "only samples of other models" in result.row(call, "cut=x", "b")["reason"]
        assert result.value(call, "cut=x", "a") == result.value(call, model="b") == 0.5


@pytest.mark.parametrize("slices", [[], [{"column": "s", "quantiles": 2}]])
def test_a_model_must_not_skip_items(slices):
    whole = pl.DataFrame({"q": [1, 2, 3, 4], "s": [1, 1, 0, 0]})
    keys = {**SCORED, **APART, "item": "q", "slices": slices}
    for new, problem in [
        (whole.head(2), r'new has no row for 2 of 4 items \(such as "3" and "4"\)'),
        (whole.with_columns(q=pl.col("q") + 10), "new has no row for 4 of 8 items"),
    ]:
        with pytest.raises(DataError, match=problem):
            evaluate(whole, others={"old": whole, "new": new}, **keys)
    with pytest.raises(DataError, match=r"data has no row for 1 of 4 items.*List them there"):
        evaluate(whole.head(3), others={"old": whole, "new": whole}, **keys)


def test_rows_without_items_are_paired_by_key():
    others = {"old": {"q": [1, 2], "s": [1, 0]}, "new": {"q": [2, 1], "s": [1, 1]}}
    result = evaluate({"q": [1]}, others=others, **SCORED, **APART, key="q", dataset=None)
    assert mean(result).to_list() == [0.5, 1]


def test_history_does_not_compare_across_a_changed_setting(run, tmp_path):
    (tmp_path / "a.csv").write_text("q,s\n1,1\n1,\n2,0\n")
    keys = {"score": "s", "item": "q", "rules": "mean_score >= previous.mean_score"}
    run({"a": "a.csv"}, **keys, if_missing=0)
    (tmp_path / "a.csv").write_text("q,s\n1,1\n1,\n2,\n")
    checks = run({"a": "a.csv"}, **keys, if_missing=1).checks.filter(guard=False)
    assert checks["status"].item() == "fail"
    assert "had item q, if_missing 0, not item q, if_missing 1" in checks["message"].item()


@pytest.mark.parametrize("keys", [{}, {"item": "doc_id"}])
def test_two_filters_are_not_two_samples(run, tmp_path, keys):
    write_log(tmp_path / "a", "gsm8k", {"strict-match": [1, 0, 0, 0], "flexible-extract": [1] * 4})
    keys = {"score": "exact_match", **keys}
    with pytest.raises(DataError, match="as where: \"filter = 'strict-match'\""):
        run({"a": "a/*.jsonl"}, **keys)
    chosen = {"a": {"path": "a/*.jsonl", "where": "filter = 'strict-match'"}}
    assert mean(run(chosen, **keys)).item() == 0.25
    with pytest.raises(DataError, match="word_perplexity must hold numbers"):
        run(chosen, **keys | {"score": "word_perplexity"})
    for _ in range(2):
        write_log(tmp_path / "b", "gsm8k", {"": [1, 0]})
    with pytest.raises(DataError, match="did not log which"):
        run({"a": "b/*.jsonl"}, **keys)


@pytest.mark.parametrize("is_renamed", [False, True])
def test_two_subtasks_are_not_merged(run, tmp_path, is_renamed):
    for subtask, scores in (("mmlu_law", [1, 1, 0]), ("mmlu_art", [0])):
        write_log(tmp_path / "a", subtask, {"none": scores}, name=is_renamed and f"{subtask}.jsonl")
    datasets, apart = {"a": "a/*.jsonl"}, "doc_hash" if is_renamed else "subtask"
    with pytest.raises(DataError, match=r"doc_id starts again in each subtask.* 1 of 3 items"):
        run(datasets, score="exact_match", item="doc_id")
    assert mean(run(datasets, score="exact_match")).item() == 0.5
    result = run(datasets, score="exact_match", item=[apart, "doc_id"], slices=apart)
    assert mean(result).item() == 0.5
    assert is_renamed or mean(result, slice="subtask=mmlu_art").item() == 0


def test_two_runs_in_one_folder_are_samples_only_with_item(run, tmp_path):
    for day, scores in enumerate(([1, 0], [1, 1]), 1):
        write_log(tmp_path / "a", "arc", {"none": scores}, day)
    with pytest.raises(DataError, match='"arc" has the logs of 2 runs, so its documents'):
        run({"a": "a/*.jsonl"}, score="exact_match")
    result = run({"a": "a/*.jsonl"}, score="exact_match", item="doc_id", metrics="pass_at(k=2)")
    assert mean(result, metric="pass_at(k=2)").item() == 1
    assert "count as samples of the same model" in result.record["warnings"][0]


def test_the_logs_of_two_models_must_be_of_the_same_documents(run, tmp_path):
    write_log(tmp_path / "old", "arc_challenge", {"none": [1, 0]})
    write_log(tmp_path / "new", "arc_easy", {"none": [1, 1]})
    datasets = {name: {"path": f"{name}/*.jsonl"} for name in ("old", "new")}
    keys = {"score": "exact_match", "item": "doc_id", **APART}
    with pytest.raises(DataError, match="not of the same documents"):
        run(datasets, **keys)
    blank = {name: each | {"columns": {"doc_hash": "''"}} for name, each in datasets.items()}
    assert mean(run(blank, **keys)).to_list() == [0.5, 1]


def test_a_key_pairs_the_samples_of_items_one_to_one():
    old = pl.DataFrame({"q": [1, 1, 2], "trial": [0, 1, 0], "s": [1, 0, 0]})
    others = {"old": old, "new": old.with_columns(s=pl.Series([1, 1, 0])).reverse()}
    long = pl.concat(rows.with_columns(m=pl.lit(name)) for name, rows in others.items())
    keys = {**SCORED, "item": "q", "key": ["q", "trial"]}
    for found in (
        evaluate(old.drop("s"), others=others, **keys, **APART),
        evaluate(old, others=others, **keys, **APART, dataset=None),
        evaluate(long, **keys, model_column="m", baseline="old"),
    ):
        assert mean(found).to_list() == [1 / 4, 1 / 2]
    with pytest.raises(DataError, match="Every model needs a row for each key"):
        evaluate(long.head(-1), **keys, model_column="m")


def test_the_logs_of_each_model_in_its_folder_are_long_data(run, tmp_path):
    write_log(tmp_path / "model=old", "arc", {"none": [1, 0]})
    write_log(tmp_path / "model=new", "arc", {"none": [1, 1]})
    keys = {"score": "exact_match", "item": "doc_id", "model_column": "model", "baseline": "old"}
    found = run({"logs": "model=*/*.jsonl"}, **keys)
    assert (mean(found).to_list(), found.record["warnings"]) == ([0.5, 1], [])
    write_log(tmp_path / "model=cut", "arc", {"none": [1]})
    with pytest.raises(DataError, match=r"logs \(cut\) has no row for 1 of 2 items"):
        run({"logs": "model=*/*.jsonl"}, **keys)


@pytest.mark.parametrize("rows", ["1\n\n0\n", '1\n""\n0\n'])
def test_an_empty_row_among_bare_scores_is_not_lost(run, tmp_path, rows):
    (tmp_path / "bare.csv").write_text(f"s\n{rows}")
    with pytest.raises(DataError, match=r"its only columns are scores|s must be filled in"):
        run({"bare": "bare.csv"}, score="s")
    (tmp_path / "bare.csv").write_text("s\n1\n0\n\n")
    assert mean(run({"bare": "bare.csv"}, score="s")).item() == 0.5
