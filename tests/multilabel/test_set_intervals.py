"""A row's labels may all go wrong together, so many of them prove no more than one."""

import polars as pl
from benchmarks.coverage.promise import Case, error_rates

RULES = (
    "f1(average='micro') >=",
    "recall(average='micro') >=",
    "specificity(average='micro') >=",
    "f1 >=",
    "recall >=",
    "precision(average='weighted') >=",
    "f1(average='samples', empty='skip') >=",
    "hamming_loss <=",
    "roc_auc(average='micro') >=",
    "average_precision(average='micro') >=",
    "roc_auc >=",
)


def near_copies(rows, wrong, classes=20, apart=0.002, rules=RULES):
    """Synthetic classes that copy one label. On a share of the rows, the model has it reversed."""

    def draw(random, shape):
        has_it, is_wrong = random.random(shape) < 0.4, random.random(shape) < wrong
        columns = {}
        for n in range(classes):
            y = has_it ^ (random.random(shape) < apart)
            columns |= {f"y_{n}": y, f"p_{n}": ((y ^ is_wrong) + random.random(shape)) / 2}
        return columns

    keys = {"task": "multilabel", "truth": "y_{class}", "scores": "p_{class}"}
    return Case(f"{rows} rows, {wrong} wrong", rows, draw, keys, rules)


def test_a_model_at_its_limit_rarely_passes():
    # Taken for independent answers, these pass on recall 28 times in 100.
    found = error_rates(near_copies(30, 0.1), 200)
    assert found.filter(pl.max_horizontal("passes", "violations") > 0.04).rows() == []


def test_a_model_well_above_its_limit_mostly_passes():
    rules = ("f1 >= 0.8", "f1(average='micro') >= 0.8", "roc_auc >= 0.8")
    assert error_rates(near_copies(200, 0.03, classes=5, rules=rules), 50)["passes"].min() >= 0.9
