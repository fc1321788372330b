"""Synthetic predictions in many layouts: each gets the right number, after just these questions."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import yaml
from scipy.special import logit, softmax
from sklearn import metrics as sk

import metricgate
from metricgate.core.errors import ConfigError
from metricgate.core.job import ReadOptions
from metricgate.starter.saving import write_config

RANDOM, ROWS = np.random.default_rng(3), 150
P, OTHER, SHARE = RANDOM.uniform(0.02, 0.98, (3, ROWS))
Y = (RANDOM.random(ROWS) < P).astype(int)
FLAG = RANDOM.integers(2, size=ROWS)
SAID, EAGER = (P >= 0.5).astype(int), (P >= 0.3).astype(int)
RARE = Y * (P > 0.8)
SURE = np.maximum(P, 1 - P)
YES = np.array(["no", "yes"])
BOTH = np.column_stack([1 - P, P])
SHIFT = RANDOM.normal(size=(ROWS, 1))
LOGITS = np.column_stack([0 * P, logit(P)]) + SHIFT
AUC = {"roc_auc": sk.roc_auc_score(Y, P)}
PROBABLE = AUC | {"log_loss": sk.log_loss(Y, P)}
LABELLED = {"recall": sk.recall_score(Y, SAID), "precision": sk.precision_score(Y, SAID)}

PETS = np.array(["owl", "cat", "big dog", "eel"])
K = RANDOM.integers(4, size=ROWS)
RAW = RANDOM.normal(size=(ROWS, 4)) + np.eye(4)[K]
SOFT = softmax(RAW, axis=1)
TOP = SOFT.argmax(axis=1)
ACCURATE = {"accuracy": sk.accuracy_score(K, TOP)}
CLASSES = ACCURATE | {"log_loss": sk.log_loss(K, SOFT)}
NO_EEL = np.where(K == 3, 0, K)

AMOUNT = RANDOM.normal(50, 10, ROWS).round(2)
FIT = (25 + AMOUNT / 2 + RANDOM.normal(0, 2, ROWS)).round(2)
R2 = {"r2": sk.r2_score(AMOUNT, FIT)}
IDS = RANDOM.integers(40, size=ROWS)
NEAR = np.where(FLAG, IDS, (IDS + 1) % 40)


def each(pattern, names, table):
    return {pattern.format(name): cells for name, cells in zip(names, table.T, strict=True)}


class Layout(NamedTuple):
    columns: dict  # the truth is the first
    values: dict
    answers: dict = {}  # noqa: RUF012
    form: str = "csv"


LAYOUTS = {
    "plain": Layout(
        {"label": Y, "id": range(ROWS), "score": P, "sex": np.take(["f", "m"], FLAG)}, PROBABLE
    ),
    "named after the truth": Layout({"churn": Y, "p_churn": P, "is_mobile": FLAG}, PROBABLE),
    "features that look like scores": Layout(
        {"y_true": Y, "risk_ratio": SHARE, "prior_prob": OTHER, "y_pred": SAID, "y_proba": P},
        PROBABLE,
    ),
    "only a feature looks like one": Layout(
        {"actual": Y, "credit_score": (900 * OTHER).astype(int), "prediction": SAID},
        LABELLED | {"roc_auc": None},
    ),
    "an unnamed score gives the labels": Layout(
        {"actual": Y, "a": SHARE, "b": P, "pred": SAID}, PROBABLE
    ),
    "two rival scores": Layout(
        {"actual": Y, "score": P, "rain_prob": SHARE}, PROBABLE, {"score": "score"}
    ),
    "confidence": Layout(
        {"target": Y, "prediction_label": SAID, "prediction_score": SURE}, PROBABLE
    ),
    "the model's Label": Layout(
        {"left": Y, "Label": SAID, "Score": SURE}, PROBABLE, {"truth": "left"}
    ),
    "the model's label in other words": Layout(
        {"left": Y, "label": YES[SAID], "score": SURE},
        PROBABLE,
        {"truth": "left", "prediction": "label", "predicted-positive": "yes"},
    ),
    "a feature named outcome": Layout(
        {"bought": Y, "outcome": FLAG, "prediction": SAID}, LABELLED, {"truth": "bought"}
    ),
    "labels at another threshold": Layout(
        {"actual": Y, "predict": EAGER, "p0": 1 - P, "p1": P},
        PROBABLE | {"recall": sk.recall_score(Y, EAGER)},
    ),
    "unnamed labels": Layout(
        {"actual": Y, "flagged": EAGER, "web": FLAG, "prob": P},
        {"recall": sk.recall_score(Y, EAGER)},
    ),
    "the other class's probability": Layout({"y": Y, "pred": SAID, "prob": 1 - P}, PROBABLE),
    "named for the other class": Layout(
        {"truth": YES[Y], "p_no": 1 - P}, PROBABLE, {"positive": "yes"}
    ),
    "denied": Layout({"actual": Y, "prob_not_fraud": 1 - P}, PROBABLE, {"higher-is": "negative"}),
    "a pair": Layout(
        {"actual": Y, "p_stay": 1 - P, "p_go": P, "x": SHARE}, PROBABLE, {"score": "p_go"}
    ),
    "a pair with labels": Layout({"actual": Y, "stay": 1 - P, "go": P, "pred": SAID}, PROBABLE),
    "a pair for 1 and 2": Layout(
        {"actual": Y + 1, "p0": 1 - P, "p1": P},
        PROBABLE,
        {"positive": "2", "score": "p1", "higher-is": "positive"},
    ),
    "confidence in percent": Layout(
        {"actual": Y, "pred": SAID, "confidence": 100 * SURE},
        PROBABLE,
        {"score-type": "confidence"},
    ),
    "a feature like a confidence": Layout(
        {"actual": Y, "pred": SAID, "rain_prob": 0.5 + SHARE / 2},
        LABELLED | {"roc_auc": None},
        {"score": "none"},
    ),
    "a feature named target": Layout(
        {"label": Y, "target": FLAG, "pred": SAID}, LABELLED, {"truth": "label"}
    ),
    "codes": Layout(
        {"actual": YES[Y], "prediction": 1 - SAID},
        LABELLED,
        {"positive": "yes", "predicted-positive": "0"},
    ),
    "signs": Layout(
        {"actual": Y, "prediction": 2 * SAID - 1, "score": P - 0.5},
        AUC | LABELLED,
        {"predicted-positive": "1"},
    ),
    "outliers": Layout(
        {"outlier": RARE, "pred": np.where(P > 0.9, -1, 1), "outlier_score": 0.9 - P},
        {"roc_auc": sk.roc_auc_score(RARE, P)},
    ),
    "mostly anomalies, and -1 is normal": Layout(
        {"anomaly": 1 - RARE, "pred": np.where(P > 0.9, -1, 1)},
        {"recall": sk.recall_score(1 - RARE, P <= 0.9)},
        {"predicted-positive": "1"},
    ),
    "a rank": Layout(
        {"actual": Y, "points": 900 - 500 * P}, AUC, {"score": "points", "higher-is": "negative"}
    ),
    "a logit beside its probability": Layout({"y": Y, "logit": logit(P), "prob": P}, PROBABLE),
    "two logits": Layout({"label": Y} | each("logit_{}", ["neg", "pos"], LOGITS), PROBABLE),
    "a list": Layout({"label": Y, "probs": BOTH.tolist()}, PROBABLE, form="ndjson"),
    "a list as text": Layout({"label": Y, "logits": list(map(str, LOGITS))}, PROBABLE),
    "a list for words": Layout(
        {"truth": YES[Y], "probs": BOTH[:, ::-1].tolist()},
        PROBABLE,
        {"positive": "yes", "classes": "0=yes,1=no"},
        "parquet",
    ),
    "raw and probable lists": Layout(
        {
            "label": Y,
            "features": RAW.tolist(),
            "rawPrediction": LOGITS.tolist(),
            "probability": BOTH.tolist(),
            "prediction": SAID * 1.0,
        },
        PROBABLE,
        form="parquet",
    ),
    "two scored models": Layout(
        {"y": Y, "old_pred": (OTHER > 0.5) * 1, "old_prob": OTHER, "new_pred": SAID, "new_prob": P},
        {"new:roc_auc": AUC["roc_auc"], "old:roc_auc": sk.roc_auc_score(Y, OTHER)},
    ),
    "class columns": Layout(
        {"truth": PETS[K], "p_max": SOFT.max(axis=1)} | each("p_{}", PETS, SOFT), CLASSES
    ),
    "names without spaces": Layout(
        {"obs": PETS[K], "x": SHARE} | each("prob({})", [p.replace(" ", ".") for p in PETS], SOFT),
        CLASSES,
    ),
    "an absent class": Layout(
        {"kind": PETS[NO_EEL], "x": SHARE} | each("{}", PETS, SOFT),
        {"accuracy": sk.accuracy_score(NO_EEL, TOP)},
    ),
    "two of four classes": Layout(
        {"truth": K % 2} | each("p{}", range(4), SOFT), {"accuracy": sk.accuracy_score(K % 2, TOP)}
    ),
    "codes beside named shares": Layout(
        {"target": K} | each("prediction_{}", "zyxw", SOFT), CLASSES, {"classes": "z=0,y=1,x=2,w=3"}
    ),
    "labels show the order": Layout(
        {"truth": PETS[K], "pred": PETS[TOP], "logits": RAW.tolist()}, CLASSES, form="parquet"
    ),
    "nothing shows the order": Layout(
        {"truth": PETS[K], "probs": SOFT.tolist()}, CLASSES, {"classes": ",".join(PETS)}, "parquet"
    ),
    "labels from 1": Layout(
        {"truth": K + 1} | each("p_{}", range(4), SOFT), CLASSES, {"classes": "1,2,3,4"}
    ),
    "labelled pairs": Layout(
        {
            "gold": PETS[K],
            "output": [
                [{"label": PETS[n], "score": row[n]} for n in np.argsort(-row)] for row in SOFT
            ],
        },
        CLASSES,
        form="ndjson",
    ),
    "one-hot lists": Layout(
        {"y_true": np.eye(4)[K].tolist(), "y_pred": SOFT.tolist()}, CLASSES, form="parquet"
    ),
    "one-hot columns": Layout(
        {"id": range(ROWS)}
        | each("y_{}", PETS, np.eye(4, dtype=int)[K])
        | each("p_{}", PETS, SOFT),
        CLASSES,
    ),
    "one apart": Layout({"y_true": K + 1, "y_pred": TOP}, ACCURATE, {"classes": "0=1,1=2,2=3,3=4"}),
    "capitals": Layout({"truth": PETS[K], "pred": np.char.upper(PETS[TOP])}, ACCURATE),
    "class codes": Layout({"truth": PETS[K], "pred": TOP}, ACCURATE, {"classes": ",".join(PETS)}),
    "a class's confidence": Layout(
        {"kind": PETS[K], "label": PETS[TOP], "score": SOFT.max(axis=1)},
        ACCURATE,
        {"truth": "kind"},
    ),
    "runners-up": Layout(
        {"y": K, "pred_1": TOP, "pred_2": (TOP + 1) % 4}, ACCURATE, {"prediction": "pred_1"}
    ),
    "class ids": Layout({"true_class": IDS, "predicted_class": NEAR}, {"accuracy": FLAG.mean()}),
    "ids or counts": Layout(
        {"actual": IDS, "predicted": NEAR}, {"accuracy": FLAG.mean()}, {"task": "multiclass"}
    ),
    "an ignored index": Layout(
        {"label": np.where(FLAG, K, -100), "pred": TOP}, {"accuracy": (K == TOP)[FLAG == 1].mean()}
    ),
    "a mark for no label": Layout(
        {"truth": np.where(FLAG, PETS[K], "?"), "pred": PETS[TOP]},
        {"accuracy": (K == TOP)[FLAG == 1].mean()},
        {"unlabelled": "?"},
    ),
    "a mark that is a label": Layout(
        {"truth": np.where(FLAG, PETS[K], "?"), "pred": PETS[TOP]},
        {"accuracy": ((K == TOP) * FLAG).mean()},
        {"unlabelled": "none"},
    ),
    "bounds": Layout(
        {"y": AMOUNT, "trend": SHARE, "yhat_lower": FIT - 3, "yhat_upper": FIT + 4, "yhat": FIT}, R2
    ),
    "unnamed bounds": Layout(
        {"actual": AMOUNT, "lwr": FIT - 3, "fit": FIT, "upr": FIT + 4, "x": SHARE}, R2
    ),
    "quantiles": Layout(
        {"actual": AMOUNT, "pred_5": FIT - 3, "pred_50": FIT, "pred_95": FIT + 4}, R2
    ),
    "a feature named forecast": Layout(
        {"actual": AMOUNT, "rain_forecast": SHARE, "prediction": FIT},
        R2,
        {"prediction": "prediction"},
    ),
    "whole amounts": Layout(
        {"actual": IDS, "predicted": NEAR + 0.25}, {"r2": sk.r2_score(IDS, NEAR + 0.25)}
    ),
    "a fitted Label": Layout({"rent": AMOUNT, "Label": FIT}, R2),
    "a fitted Label among features": Layout(
        {"rent": AMOUNT, "area": SHARE, "Label": FIT}, R2, {"truth": "rent", "prediction": "Label"}
    ),
    "a true Label": Layout({"Label": AMOUNT, "Score": FIT}, R2),
    "a confidence at another threshold": Layout(
        {"target": Y, "prediction_label": EAGER, "prediction_score": np.where(EAGER, P, 1 - P)},
        PROBABLE,
    ),
    "an unnamed confidence": Layout(
        {"actual": Y, "pred": SAID, "certainty": SURE}, PROBABLE, {"score": "certainty"}
    ),
    "a confidence beside its pair": Layout(
        {"y": Y, "x_pred": SAID, "x_prob_0": 1 - P, "x_prob_1": P, "x_probability": SURE}, PROBABLE
    ),
    "a feature beside a named prediction": Layout(
        {"actual": Y, "churn_pred": SAID, "rain_prob": SHARE}, LABELLED, {"score": "none"}
    ),
    "the output is named after another column": Layout(
        {"clicked": Y, "target": FLAG, "clicked_prob": P}, PROBABLE, {"truth": "clicked"}
    ),
    "named for something else": Layout(
        {"default": Y, "prob_good": 1 - P}, PROBABLE, {"higher-is": "negative"}
    ),
    "the positive label sorts first": Layout(
        {"actual": np.take(["good", "bad"], Y), "probability": 1 - P},
        PROBABLE,
        {"positive": "bad", "higher-is": "negative"},
    ),
    "labels in other words": Layout(
        {"actual": Y, "action": np.take(["allow", "block"], EAGER), "prob": P},
        {"recall": sk.recall_score(Y, EAGER)},
        {"prediction": "action", "predicted-positive": "block"},
    ),
    "two logits in other words": Layout(
        {"label": Y} | each("logit_{}", ["ham", "spam"], LOGITS),
        PROBABLE,
        {"score": "logit_{class}", "classes": "ham=0,spam=1"},
    ),
    "codes for other numbers": Layout(
        {"y_true": 2 * K + 1, "y_pred": TOP}, ACCURATE, {"classes": "0=1,1=3,2=5,3=7"}
    ),
    "an absent class among bare logits": Layout(
        {"truth": PETS[NO_EEL], "x": SHARE} | each("{}", PETS, RAW),
        {"accuracy": sk.accuracy_score(NO_EEL, TOP)},
        {"classes": ",".join(PETS)},
    ),
    "a list of the classes": Layout(
        {"y": K, "names": [[*"3210"]] * ROWS, "probs": SOFT[:, ::-1].tolist()},
        CLASSES,
        form="parquet",
    ),
    "two bounds": Layout(
        {"y": AMOUNT, "pred_lcl": FIT - 3, "pred_ucl": FIT + 4, "mu": FIT}, R2, {"prediction": "mu"}
    ),
    "a mark among amounts": Layout(
        {"actual": np.where(FLAG, AMOUNT, -999), "pred": FIT},
        {"r2": sk.r2_score(AMOUNT[FLAG == 1], FIT[FLAG == 1])},
        {"unlabelled": "-999"},
    ),
    "clusters": Layout(
        {"true_cluster": K, "pred_cluster": 3 - TOP},
        {"adjusted_rand": sk.adjusted_rand_score(K, TOP)},
    ),
}


def written(layout, table):
    asked = []

    def ask(question):
        asked.append(question.option)
        answer = layout.answers.get(question.option)
        assert answer in question.choices or (answer and question.form), question
        return [answer]

    getattr(table, f"write_{layout.form}")("data")
    Path("first.yaml").unlink(missing_ok=True)
    write_config(["data"], Path("first.yaml"), ReadOptions(), {}, ask)
    assert asked == list(layout.answers)
    return Path("first.yaml").read_text()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_number_is_right(layout):
    config = yaml.load(written(layout, pl.DataFrame(layout.columns)), yaml.BaseLoader)
    keys = config["evaluations"]["first"]
    wanted = {tuple(name.split(":")[::-1]): v for name, v in layout.values.items() if v is not None}
    if None in layout.values.values():
        assert not keys.keys() & {"score", "scores", "models"}
    keys |= {"metrics": sorted({n[0] for n in wanted}), "rules": [], "slices": [], "guards": False}
    found = metricgate.run(config, store=False).metrics
    for (metric, *model), value in wanted.items():
        values = found.filter(metric=metric, model=next(iter(model), "model"))["value"]
        assert values.to_list() == [pytest.approx(value, abs=1e-6)]


@pytest.mark.parametrize("name", list(LAYOUTS)[::5])
def test_the_config_owes_nothing_to_fit_or_the_order_of_columns(name):
    table = pl.DataFrame(LAYOUTS[name].columns)
    shuffled = table.with_columns(pl.nth(0).shuffle(seed=1)).select(table.columns[::-1])
    assert written(LAYOUTS[name], shuffled) == written(LAYOUTS[name], table)


@pytest.mark.parametrize("labels", [{}, {"names": np.argsort(-SOFT).tolist()}])
def test_scores_in_the_order_of_their_size_are_not_read_by_position(labels):
    table = pl.DataFrame({"y": K, "probs": (-np.sort(-SOFT)).tolist()} | labels)
    with pytest.raises(ConfigError, match="stands for no one class"):
        written(Layout({}, {}, form="parquet"), table)


def test_a_blank_line_among_the_classes_does_not_shift_the_later_ones():
    Path("names.txt").write_text("owl\n\ncat\nbig dog\neel\n")
    table = pl.DataFrame({"y": PETS[K], "probs": SOFT.tolist()})
    with pytest.raises(ConfigError, match="line 2: it is blank"):
        written(Layout({}, {}, {"classes": "names.txt"}, "parquet"), table)
