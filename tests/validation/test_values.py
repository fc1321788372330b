import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from math import inf, nan

import numpy as np
import polars as pl
import pytest
from pandera.config import config_context, get_config_context

from metricgate.core import labels
from metricgate.core.errors import DataError
from metricgate.validation import findings

REGRESSION = {"task": "regression", "prediction": "q"}


def test_the_message_has_file_column_count_and_rows(validate):
    with pytest.raises(DataError) as caught:
        validate("y,p\n0,.1\n1,1.7\n0,.2\n1,-0.2\n1,1\n0,0\n", score="p")
    assert str(caught.value).endswith(
        "d.csv: p must be between 0 and 1, but 2 of 6 rows are not (line 3: 1.7, line 5: -0.2)."
    )


@pytest.mark.parametrize("batch_rows", [1, 3, 100])
def test_all_faults_come_at_once_and_each_cell_has_one(refusal, batch_rows):
    data = "y,p,w,u\n0,high,1,a\n1,,1,a\n2,.5,-1,a\n1,2,1,\n0,3,1,a\n0,4,1,a\n0,5,1,a\n0,0,0,a\n"
    assert refusal(data, score="p", weight="w", unit="u", batch_rows=batch_rows) == [
        'p must be a number, but 1 of 8 rows is not (line 2: "high").',
        "p must be filled in, but 1 of 8 rows is not (line 3).",
        "w must be between 0 and 1e+30, but 1 of 8 rows is not (line 4: -1).",
        'y must be "0" or "1", but 1 of 8 rows is not (line 4: "2").',
        "p must be between 0 and 1, but 4 of 8 rows are not (line 5: 2, line 6: 3, line 7: 4).",
        "u must be filled in, but 1 of 8 rows is not (line 5).",
    ]


@pytest.mark.parametrize("score_type", ["probability", "logit", "rank"])
@pytest.mark.parametrize(("score", "shown"), [(nan, "NaN"), (inf, "inf"), (-inf, "-inf")])
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_scores_must_be_finite(refusal, score_type, score, shown, dtype):
    data = {"y": [0, 1], "p": pl.Series([0.5, score], dtype=dtype)}
    [problem] = refusal(data, score="p", score_type=score_type)
    assert problem.endswith(f"1 of 2 rows is not (row 2: {shown}).")


def test_logits_are_no_probabilities(validate, refusal):
    data = {"y": [0, 0, 1, 1], "p": [40, 41, 42, 43]}
    for score_type in ("logit", "rank"):
        assert validate(data, score="p", score_type=score_type).good.height == 4
    [problem] = refusal(data, score="p")
    assert problem.endswith('set "score_type" to logit or rank.')


def test_numbers_whose_squares_would_overflow_are_refused(validate, refusal):
    assert validate({"y": [1e50, 0], "q": [-1e50, 0]}, **REGRESSION).good.height == 2
    assert refusal({"y": [1.0, 2.0], "q": [1.0, -1e200]}, **REGRESSION) == [
        "q must be a finite number within ±1e+50, but 1 of 2 rows is not (row 2: -1e+200)."
    ]


def test_rows_of_weight_zero_stay(validate):
    assert validate({"y": [0, 1], "p": [0, 1], "w": [0, 2]}, score="p", weight="w").good.height == 2


@pytest.mark.parametrize("units", [["a", ""], [1.0, nan], [1, None]])
def test_a_unit_must_be_there(refusal, units):
    assert refusal({"y": [0, 1], "p": [0, 1], "u": units}, score="p", unit="u") == [
        "u must be filled in, but 1 of 2 rows is not (row 2)."
    ]


def test_a_column_named_like_a_pattern_is_refused(refusal):
    [problem] = refusal("y,*\n0,.5\n", score="*")
    assert problem == 'the column name "*" would be taken for a pattern. Rename the column.'


def test_no_rows_are_refused(refusal):
    [problem] = refusal(pl.DataFrame(schema={"y": pl.Int64, "p": pl.Float64}), score="p")
    assert "no rows" in problem


def test_text_in_a_message_cannot_drive_a_terminal(refusal):
    [problem] = refusal({"y": ["0", "1", "\x1b[2J" + "x" * 500], "p": [0.5] * 3}, score="p")
    assert "\\x1b[2Jxxx" in problem
    assert problem.isprintable() and len(problem) < 200


def test_a_flood_of_faults_is_cut_short(refusal):
    data = {"y": ["0"], **{f"p_{number}": [nan] for number in range(60)}}
    problems = refusal(data, task="multiclass", scores="p_{class}")
    assert problems[50:] == ["and 10 more faults."]


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_slice_values_that_differ_in_case_stay_apart_with_a_warning(validate, batch_rows):
    data = "y,p,g\n0,.1,EU\n1,.9,eu\n1,.9,\n1,.9,US\n"
    result = validate(data, score="p", slices=["g"], batch_rows=batch_rows)
    assert result.good["g"].to_list() == ["EU", "eu", None, "US"]
    [warning] = result.accepted.warnings
    assert 'g has "EU" and "eu", which differ only in case' in warning


def test_slice_values_that_are_one_number_stay_apart_with_a_warning(validate):
    result = validate("y,p,g\n0,.1,1\n1,.9,1.0\n1,.9,01\n", score="p", slices=["g"])
    [warning] = result.accepted.warnings
    assert 'g has "1" and "1.0", which differ only in how they are written' in warning


def test_nan_in_a_binned_column_is_missing(validate):
    data = {"y": [0, 1], "p": [0, 1], "age": [nan, 40.0]}
    result = validate(data, score="p", slices=[{"column": "age", "bins": [30]}])
    assert result.good["age"].to_list() == [None, 40]


DIRTY = "y,p\n" + "0,.1\n1,.9\n" * 4 + "=1+1,7\n1,high\n"


def test_bad_rows_are_set_aside_with_every_reason(validate):
    result = validate(DIRTY, score="p", max_invalid=0.2, batch_rows=3)
    assert result.good.height == 8
    assert (result.accepted.rows_read, result.accepted.rows_set_aside) == (10, 2)
    assert "2 of 10 rows (20%) were set aside." in result.accepted.warnings[0]
    written = result.accepted.set_aside.unnest("values")
    assert written["file"].str.ends_with("d.csv").all()
    assert written.select("row", "reason", "y", "p").rows() == [
        (9, 'p must be between 0 and 1; y must be "0" or "1"', "=1+1", "7.0"),
        (10, "p must be a number", "1", "high"),
    ]


def test_more_bad_rows_than_allowed_are_refused(refusal):
    problems = refusal(DIRTY, score="p", max_invalid=0.19)
    assert problems[3:] == ["2 of 10 rows (20%) are bad, and max_invalid allows 19%."]


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_only_the_first_rows_set_aside_are_kept_in_memory(validate, monkeypatch, batch_rows):
    monkeypatch.setattr(findings, "MOST_ROWS_KEPT", 2)
    data = {"y": [0, 1] * 5, "p": [2.0, 0.5] * 5}
    accepted = validate(data, score="p", max_invalid=0.5, batch_rows=batch_rows).accepted
    assert (accepted.rows_set_aside, accepted.set_aside["row"].to_list()) == (5, [1, 3])
    assert accepted.warnings[0].endswith("The first 2 are listed.")


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_bad_rows_go_whatever_the_batch_size(validate, seed):
    random = np.random.default_rng(seed)
    y = random.choice(["no", "yes", "YES", "?", None], 200, p=[0.5, 0.3, 0.1, 0.05, 0.05]).tolist()
    p = random.choice([0, 0.3, 1, -0.1, nan], 200, p=[0.3, 0.3, 0.3, 0.05, 0.05])
    good = [row for row in range(200) if y[row] not in ("?", None) and 0 <= p[row] <= 1]
    whole, pieces = (
        validate({"y": y, "p": p}, score="p", positive="yes", max_invalid=0.9, batch_rows=size)
        for size in (1000, 7 + seed)
    )
    for result in (whole, pieces):
        assert result.labels("y") == [y[row] != "no" for row in good]
        assert result.good["p"].to_list() == p[good].tolist()
    assert whole.accepted.set_aside.drop("file").equals(pieces.accepted.set_aside.drop("file"))
    assert len(whole.accepted.warnings) == len(pieces.accepted.warnings) > 1


def test_threads_neither_share_nor_change_panderas_settings(opened):
    data = {"y": [0, 1] * 50, "p": [0.5, 0.5, 0.5, 2.0] * 25}
    checker, source = opened(data, score="p", schema={"columns": {"p": {"greater_than": 0}}})

    def check(batch):
        with config_context(validation_enabled=False):
            found = checker.check(batch)[1]
            assert not get_config_context().validation_enabled
        return found

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(check, source.parts()[0].batches(2)))
    assert sum(each.bad_rows for each in found) == 25
    assert all(each.refused == bool(each.bad_rows) for each in found)


def test_the_environment_cannot_switch_checks_off(tmp_path):
    (tmp_path / "d.csv").write_text("y,p,age\n0,.1,5\n1,.9,30\n1,1.7,30\n0,.1,\n")
    (tmp_path / "c.yaml").write_text(
        "datasets:\n"
        "  d: {path: d.csv, schema: {columns: {age: {greater_than: 17, nullable: true}}}}\n"
        "evaluations: {e: {task: binary, truth: y, score: p}}\n"
    )
    switches = {
        "PANDERA_VALIDATION_ENABLED": "False",
        "PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY",
        "PANDERA_USE_NARWHALS_BACKEND": "True",
    }
    done = subprocess.run(
        [sys.executable, "-m", "metricgate", "validate", tmp_path / "c.yaml"],
        env=os.environ | switches,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3
    assert "p must be between 0 and 1, but 1 of 4" in done.stderr
    assert "age must be above 17, but 1 of 4" in done.stderr


def test_a_spelling_that_first_appears_late_in_a_batch_is_seen():
    values = pl.Series(["late a", "late b"] * 10_000 + ["late B"], dtype=pl.Categorical)
    assert sorted(labels.distinct(values)) == ["late B", "late a", "late b"]


@pytest.mark.parametrize("other", ["south.", "\uff53outh"])
def test_slices_that_were_typed_in_two_ways_are_pointed_out(validate, other):
    validated = validate(f"y,p,g\n1,0.5,south\n0,0.5,{other}\n", score="p", slices=["g"])
    assert "differ only in how they are written" in validated.accepted.warnings[0]
