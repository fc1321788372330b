"""Counting the negatives between a rare class's scores changes no value."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, roc_auc_score

from harness import evaluate
from metricgate.summaries.ordering import thinning

ROWS, CLASSES = 8_000, 2
METRICS = ["roc_auc", "average_precision", "ks", "roc_auc(max_fpr=0.3)", "roc_auc(average='micro')"]


def rows(scores):
    random = np.random.default_rng(0)
    truth = random.random((CLASSES, ROWS)) < 0.0015
    drawn = random.normal(size=truth.shape) + truth
    values = {
        "distinct": drawn,
        "tied": drawn.round(1),
        "one bit apart": 1 + (5 * drawn).round().clip(-9) * 2.0**-52,
    }[scores]
    columns = {f"y_{at}": each for at, each in enumerate(truth)}
    columns |= {f"p_{at}": each for at, each in enumerate(values)}
    others = {"shop": random.integers(0, 2, ROWS), "w": random.lognormal(size=ROWS)}
    return pl.DataFrame(columns | others), truth.T, values.T


def measured(frame, **keys):
    keys |= {"truth": "y_{class}", "scores": "p_{class}", "score_type": "rank", "metrics": METRICS}
    return evaluate(frame, task="multilabel", **keys)


@pytest.fixture
def thin(monkeypatch):
    """Switches it on, and lists the orderings that were thinned."""
    calls, counted = [], thinning._counted

    def start():
        monkeypatch.setattr(thinning, "_FEWEST_ORDERINGS", 1)
        monkeypatch.setattr(thinning, "_counted", lambda *a: calls.append(a) or counted(*a))
        return calls

    return start


@pytest.mark.parametrize(
    ("scores", "weight"), [("distinct", None), ("tied", "w"), ("one bit apart", "w")]
)
def test_values_are_scikit_learns(scores, weight, thin):
    (frame, truth, values), calls = rows(scores), thin()
    engine = {"batch_rows": 1_500, "memory": 1}
    run = measured(frame, weight=weight, slices=["shop"], engine=engine)
    assert len(calls) == CLASSES + 1
    for name, kept in {"overall": slice(None), "shop=1": frame["shop"].to_numpy() == 1}.items():
        weights = frame["w"].to_numpy()[kept] if weight else None
        for metric, reference in zip(
            METRICS, (roc_auc_score, average_precision_score), strict=False
        ):
            expected = reference(truth[kept], values[kept], sample_weight=weights)
            assert run.value(metric, name) == pytest.approx(expected, rel=1e-12)


def test_intervals_and_curves_stay_as_they_are(thin):
    frame = rows("tied")[0]
    plain = measured(frame, confidence=0.95)
    calls = thin()
    thinned = measured(frame, confidence=0.95)
    assert calls
    assert plain.metrics["low"].count()
    for table in ("metrics", "curves"):
        assert_frame_equal(*(getattr(run, table).drop("run_id") for run in (thinned, plain)))


def test_a_binary_models_thresholds_stay_as_they_are(thin):
    frame = rows("distinct")[0].with_columns(p=1 / (1 + (-pl.col("p_0")).exp()))
    keys = {"task": "binary", "truth": "y_0", "score": "p"}
    plain = evaluate(frame, **keys)
    calls = thin()
    assert_frame_equal(evaluate(frame, **keys).curves.drop("run_id"), plain.curves.drop("run_id"))
    assert calls
