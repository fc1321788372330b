"""Values that others have published for their own prediction files."""

import json
import os
from pathlib import Path

import pytest

import metricgate
from metricgate.language.nodes import Call

FOLDER = os.environ.get("METRICGATE_REFERENCE_DATA")

KEYS = {
    "two_class_example.csv": {"truth": "truth", "positive": "Class1", "score": "Class1"},
    "asah.csv": {"truth": "outcome", "positive": "Poor", "score_type": "rank"},
    "hpc_cv.csv": {
        "truth": "obs",
        "prediction": "pred",
        "classes": ["VF", "F", "M", "L"],
        "scores": "{class}",
    },
    "solubility_test.csv": {"truth": "solubility", "prediction": "prediction"},
    "nist_longley.csv": {"truth": "y", "prediction": "fitted"},
    "manning_ir.csv": {"truth": "truth", "prediction": "cluster"},
}
OUR_FORMULAS = {
    "f2": "fbeta(beta=2)",
    "brier_halved": "brier / 2",
    "roc_auc_hand_till": "roc_auc(average='ovo')",
    "kappa_linear": "kappa(weights='linear')",
    "kappa_quadratic": "kappa(weights='quadratic')",
    "squared_correlation": "pearson * pearson",
    "adjusted_r2": "adjusted_r2(features=6)",
}
# Trapezoids are not offered, and DeLong's values are tested with the intervals.
ELSEWHERE = ("pr_auc_trapezoid", "delong")


def published():
    if not FOLDER:
        reason = "METRICGATE_REFERENCE_DATA is not set"
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=reason))]
    return [
        pytest.param(file, entry, id=f"{file['file']} {entry['metric']} {entry['args']}")
        for file in json.loads(Path(FOLDER, "published.json").read_text())
        for entry in file["published"]
        if not entry["metric"].startswith(ELSEWHERE)
    ]


@pytest.mark.parametrize(("file", "entry"), published())
def test_published_value(file, entry):
    columns, name = dict(entry["args"]), entry["metric"].removesuffix("_ovr")
    arguments = (("average", columns.pop("average")),) if "average" in columns else ()
    evaluation = {
        "dataset": "file",
        "task": file["task"],
        **KEYS[file["file"]],
        **columns,
        "custom_metrics": {"ours": {"formula": OUR_FORMULAS.get(name, str(Call(name, arguments)))}},
        "metrics": ["ours"],
    }
    config = {
        "name": "published",
        "datasets": {"file": str(Path(FOLDER, file["file"]).resolve())},
        "evaluations": {"published": evaluation},
    }
    value = metricgate.run(config, store=False).metrics.filter(metric="ours")["value"].item()
    assert value == pytest.approx(entry["value"], abs=entry["tolerance"], rel=0)
