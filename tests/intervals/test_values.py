import numpy as np
import polars as pl
import pytest
from benchmarks.coverage.populations import REGULAR, binary, clustering
from benchmarks.coverage.trials import Study
from polars.testing import assert_frame_equal
from scipy import stats

from harness import evaluate
from metricgate.metrics import registry
from metricgate.metrics.registry import EXACT, exact_metrics
from synthetic import KEYS, predictions

LABELS = {"task": "binary", "truth": "y", "prediction": "p", "confidence": 0.95}
NUMBERS = LABELS | {"task": "regression"}


def hits(right, rows):
    return {"y": [1] * rows, "p": [1] * right + [0] * (rows - right)}


@pytest.mark.parametrize(
    ("right", "rows", "level"), [(81, 263, 0.95), (0, 20, 0.95), (4, 9, 0.9), (29, 30, 0.999)]
)
def test_a_proportion_gets_wilsons_interval(right, rows, level):
    row = evaluate(hits(right, rows), **LABELS | {"confidence": level}).row("recall")
    expected = stats.binomtest(right, rows).proportion_ci(level, method="wilson")
    assert (row["low"], row["high"]) == pytest.approx(expected, abs=1e-12)
    assert row["standard_error"] > 0


def test_three_hits_claim_less_than_wilsons_interval_does():
    # At a recall of 0.15, three or more of seven are found 7.4% of the time.
    assert stats.binomtest(3, 7).proportion_ci(method="wilson").low > 0.15
    assert evaluate(hits(3, 7), **LABELS).row("recall")["low"] < 0.15


def test_the_interval_is_centred_against_the_bias():
    study = Study(clustering(4))
    row = study.values(study.draw(0, 1, 2_000), metrics=["mutual_info"]).row(0, named=True)
    # Miller and Madow: it runs high by (classes - 1) * (clusters - 1) / (2 * rows).
    assert row["value"] - row["interval_centre"] == pytest.approx(9 / 4_000, rel=0.6)


def test_a_mean_gets_about_students_interval():
    errors = np.random.default_rng(0).normal(size=5_000)
    row = evaluate({"y": errors * 0, "p": errors}, metrics=["bias"], **NUMBERS).row("bias")
    assert (row["low"] + row["high"]) / 2 == pytest.approx(errors.mean(), abs=1e-3)
    # An error from 64 buckets is itself uncertain by 1 / sqrt(2 * 63), or 9%.
    assert row["standard_error"] == pytest.approx(stats.sem(errors), rel=0.27)
    assert 1.99 < (row["high"] - row["low"]) / 2 / row["standard_error"] < 2.2


def test_copies_of_a_unit_add_no_certainty():
    frame = pl.DataFrame({"y": 0.0, "p": np.random.default_rng(0).normal(size=300)})
    frame = frame.with_row_index("customer")
    once, ninefold = (
        evaluate(pl.concat([frame] * copies), unit="customer", metrics=["mae"], **NUMBERS).row(
            "mae"
        )
        for copies in (1, 9)
    )
    assert (ninefold["low"], ninefold["high"]) == pytest.approx((once["low"], once["high"]), 0.02)


def test_losses_on_a_tiny_scale_get_intervals():
    errors = np.random.default_rng(0).normal(size=500) * 1e-9
    row = evaluate({"y": errors * 0, "p": errors}, metrics=["mse"], **NUMBERS).row("mse")
    assert 0.8e-18 < row["low"] < 1e-18 < row["high"] < 1.4e-18


@pytest.mark.parametrize(
    ("data", "keys", "metric", "why"),
    [
        (hits(3, 5), {"weight": "y"}, "f1", "too few"),
        (hits(50, 99) | {"u": [1, 2, 3] * 33}, {"unit": "u"}, "recall", "too few"),
        ({"y": [1] + [0] * 99, "p": [1, 0] * 50}, {"score": "p"}, "roc_auc", "undefined without"),
        (
            {"y": [1, 0] * 300, "p": [1, 0] * 300},
            {"score": "p"},
            "recall(fpr=0.01)",
            "fewer than 4",
        ),
        (hits(50, 99), {"score": "p"}, "precision(recall=0.99)", "fewer than 4 misses"),
        ({"y": [1, 0] * 50, "p": [1, 0, 0, 0] * 25}, {"score": "p"}, "ks", "runs high"),
        (hits(50, 99), {"score": "p"}, "f1(recall=0.3)", "best of many"),
        (hits(50, 99), {}, "rows", "estimates nothing"),
    ],
)
def test_a_value_without_an_honest_interval_says_why(data, keys, metric, why):
    row = evaluate(data, metrics=[metric], **LABELS, **keys).row(metric)
    assert row["value"] is not None
    assert (row["low"], row["high"]) == (None, None)
    assert why in row["reason"]


def test_nmi_on_a_sparse_table_gets_no_interval():
    study = Study(clustering(50))
    run = study.run(study.draw(0, 1, 300), metrics=["nmi"], confidence=0.95)
    assert run.metrics["low"].to_list() == [None]
    assert "bias" in run.metrics["reason"].item()


def test_the_ece_of_calibrated_scores_may_be_0():
    study = Study(binary(shift=0))
    row = study.run(study.draw(0, 1, 5_000), metrics=["ece"], confidence=0.95).metrics
    assert row["low"].item() == 0 < row["value"].item() < row["high"].item() < 0.04


def test_the_exact_metrics_are_those_that_the_registry_calls_so():
    declared = {name for name, metric in registry().items() if metric.no_interval == EXACT}
    assert set(exact_metrics()) == declared
    assert declared >= {"rows", "total_weight", "distinct_predictions", "prediction_range"}


def test_a_rules_confidence_stores_standard_errors_but_no_intervals():
    rules = [{"expect": "recall > 0.5", "confidence": 0.95}]
    row = evaluate(hits(900, 1_000), task="binary", truth="y", prediction="p", rules=rules)
    assert row.row("recall")["standard_error"] == pytest.approx((0.09 / 1_000) ** 0.5, rel=0.01)
    assert row.row("recall")["low"] is None


def test_differences_are_stored_without_confidence_too():
    data = hits(8, 10) | {"q": hits(5, 10)["p"]}
    models = {"new": {"prediction": "p"}, "old": {"prediction": "q"}}
    run = evaluate(data, task="binary", truth="y", models=models, baseline="old")
    assert run.row("recall", model="new")["difference"] == pytest.approx(0.3)
    assert run.row("recall", model="new")["p_value"] is None
    assert run.row("recall", model="old")["difference"] is None


@pytest.mark.parametrize("task", REGULAR)
def test_intervals_are_well_formed_on_slices_of_every_size(task):
    study = Study(REGULAR[task], paired=True)
    frame = study.draw(0, 1, 500)
    frame = frame.with_columns(trial=pl.int_range(1, 501).log(1.4).cast(pl.Int64))
    found = study.run(
        frame, metrics=study.every_metric(), slices=["trial"], confidence=0.95
    ).metrics
    low, value, high = pl.col("low"), pl.col("value"), pl.col("high")
    paired_low, paired_high = pl.col("difference_low"), pl.col("difference_high")
    claims = found.select(
        finite=pl.all_horizontal(pl.selectors.float().is_finite().fill_null(True)),
        ordered=(low <= value) & (value <= high) & (low < high),
        explained=low.is_null() == pl.col("reason").is_not_null(),
        paired=pl.col("difference").is_between(paired_low, paired_high),
        never_certain=paired_low < paired_high,
        p_agrees=(pl.col("p_value") < 0.05) == ((paired_low > 0) | (paired_high < 0)),
    )
    assert claims.select(pl.all().all()).to_dicts() == [dict.fromkeys(claims.columns, True)]


def test_intervals_do_not_depend_on_the_batch_size():
    study = Study(binary(), "unit", paired=True)
    keys = {"task": "binary", "truth": "truth", "unit": "unit", "confidence": 0.95}
    keys |= {"models": study.population.models, "baseline": "old", "slices": ["trial"]}
    whole, pieces = (
        evaluate(study.draw(0, 3, 400), engine={"batch_rows": rows}, **keys).metrics.drop("run_id")
        for rows in (10_000, 170)
    )
    assert_frame_equal(whole, pieces, rel_tol=1e-7, abs_tol=1e-10)


def test_nor_do_those_of_small_weighted_slices():
    frame = predictions("binary", rows=900, seed=3).with_columns(at=pl.int_range(900) % 60)
    calls = [f"{m}(by='{by}', top=0.1)" for m in ("precision", "f1") for by in ("rows", "weight")]
    calls += ["lift(precision=0.5)", "kappa(by='rows', top=25)", "mcc", "roc_auc"]
    keys = KEYS["binary"] | {"weight": "weight", "slices": ["at"], "confidence": 0.95}
    whole, pieces = (
        evaluate(frame, engine={"batch_rows": rows}, metrics=calls, **keys).metrics.drop("run_id")
        for rows in (10_000, 97)
    )
    assert_frame_equal(whole, pieces, rel_tol=1e-9, abs_tol=1e-9)
