"""What a model that knows nothing would score, as far as the stored tables tell."""

import math

import polars as pl

from metricgate.outputs.report.matrix import is_whole
from metricgate.outputs.report.parts import Evaluated
from metricgate.tables import OVERALL

Scores = dict[str, float | None]  # None is undefined; a metric that is absent is not known

_CHANCE: Scores = {"roc_auc": 0.5, "gini": 0, "ks": 0}
_NO_AGREEMENT: Scores = {"mcc": 0, "kappa": 0}
_LEAST_UNEXPLAINED = 1e-9  # below this, 1 - R² has too few digits to divide by


def trivial_scores(evaluated: Evaluated) -> tuple[Scores, str]:
    """The trivial model's value by metric, and a sentence that says which model that is."""
    task = evaluated.entry["task"]
    if task == "regression":
        return _of_the_mean(evaluated), "Trivial: always predicting the mean of the truth."
    counts = _class_counts(evaluated)
    if len(counts) < 2:
        return {}, ""
    if task == "clustering":
        return _of_one_cluster(list(counts.values())), "Trivial: all rows in one cluster."
    total = sum(counts.values())
    shares = {label: count / total for label, count in counts.items()}
    commonest = max(shares, key=shares.__getitem__)
    scores: Scores = {
        "accuracy": shares[commonest],
        "error_rate": 1 - shares[commonest],
        "balanced_accuracy": 1 / len(shares),
        "log_loss": -sum(share * math.log(share) for share in shares.values()),
        **_CHANCE,
        **_NO_AGREEMENT,
    }
    if task == "binary":
        positive = evaluated.entry["classes"][-1]
        scores |= _binary(shares[positive], always_positive=commonest == positive)
    else:
        scores |= _multiclass(list(shares.values()))
    return scores, (
        f'Trivial: always answering "{commonest}", the commonest class, '
        "with each class's share of the rows as its score."
    )


def _class_counts(evaluated: Evaluated) -> dict[str, float]:
    """The weight of each true class that has any, in the order of the classes."""
    for cells in evaluated.confusion.partition_by("model"):
        if is_whole(cells):
            totals = cells.group_by("truth", maintain_order=True).agg(pl.col("count").sum())
            return dict(totals.filter(pl.col("count") > 0).iter_rows())
    if evaluated.entry["task"] == "binary":  # scores without a threshold
        for curve in evaluated.curves.filter(curve="roc").partition_by("model"):
            found = evaluated.curves.filter(curve="precision_recall", model=curve["model"][0])
            positives = found["y"][-1] * found["weight"][-1]
            counts = curve["weight"][-1] - positives, positives
            return dict(zip(evaluated.entry["classes"], counts, strict=True))
    return {}


def _binary(prevalence: float, always_positive: bool) -> Scores:
    flagged = float(always_positive)
    return {
        **dict.fromkeys(("recall", "fpr", "selection_rate"), flagged),
        **dict.fromkeys(("specificity", "fnr"), 1 - flagged),
        "precision": prevalence if always_positive else None,
        "npv": None if always_positive else 1 - prevalence,
        "f1": flagged * 2 * prevalence / (1 + prevalence),
        "youden_j": 0,
        "average_precision": prevalence,
        "brier": prevalence * (1 - prevalence),
    }


def _multiclass(shares: list[float]) -> Scores:
    top, classes = max(shares), len(shares)
    return {
        "precision": top / classes,
        "recall": 1 / classes,
        "f1": 2 * top / (1 + top) / classes,
        "average_precision": 1 / classes,
        "brier": 1 - sum(share**2 for share in shares),
    }


def _of_one_cluster(counts: list[float]) -> Scores:
    total = sum(counts)
    scores: Scores = {
        **dict.fromkeys(("adjusted_rand", "mutual_info", "nmi", "ami"), 0),
        **{"homogeneity": 0, "completeness": None, "v_measure": 0, "purity": max(counts) / total},
    }
    if pairs := sum(count * (count - 1) for count in counts if count > 1):
        alike = pairs / (total * (total - 1)) if total > 1 else None
        scores |= {"rand": alike, "pair_precision": alike, "pair_recall": 1}
    return scores


def _of_the_mean(evaluated: Evaluated) -> Scores:
    scores: Scores = {"bias": 0}
    for rows in evaluated.metrics.filter(slice=OVERALL).drop_nulls("value").partition_by("model"):
        known = dict(rows.select("metric", "value").iter_rows())
        if "r2" not in known:
            continue
        scores |= {"r2": 0, "explained_variance": 0}
        if (unexplained := 1 - known["r2"]) > _LEAST_UNEXPLAINED:
            for name, power in (("sse", 1), ("mse", 1), ("rmse", 0.5)):
                if name in known:
                    scores[name] = known[name] / unexplained**power
    return scores
