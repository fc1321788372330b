"""Every metric against scikit-learn, SciPy or its definition worked out row by row."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.metrics.cluster import contingency_matrix

from every_metric import calls
from harness import evaluate
from metricgate.language import parse
from metricgate.metrics import registry
from synthetic import CLASSES, KEYS, predictions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def mean(values, d):
    return np.average(values, weights=d.w)


def scikit(function, column="prediction", **fixed):
    return lambda d, **given: function(d.y, getattr(d, column), sample_weight=d.w, **fixed, **given)


def unweighted(function):
    return lambda d: function(d.y, d.prediction)


def cell(row, column):
    return lambda d: d.w[(d.y == row) & (d.prediction == column)].sum()


def largest_class(d):
    return max(d.w[d.y == label].sum() for label in set(d.y)) / d.w.sum()


def mirrored(function):
    return lambda d: function(~d.y, ~d.prediction, sample_weight=d.w, zero_division=np.nan)


def ks(d):
    fpr, tpr, _ = sk.roc_curve(d.y, d.score, sample_weight=d.w, drop_intermediate=False)
    if (d.w == 1).all():
        assert abs(tpr - fpr).max() == pytest.approx(stats.ks_2samp(d.score[d.y], d.score[~d.y])[0])
    return abs(tpr - fpr).max()


def ece(d, bins=10):
    p, hit = d.score, d.y
    if p.ndim == 2:
        p, hit = p.max(axis=1), p.argmax(axis=1) == d.y
    edges = [edge / bins for edge in range(1, bins)]
    where = np.digitize(p, edges)
    gaps = [abs(np.dot(d.w[where == at], (hit - p)[where == at])) for at in range(bins)]
    return sum(gaps) / d.w.sum()


def best_threshold(d, metric):
    call = parse(metric).metric
    thresholds = np.unique(d.score)[::-1]
    merits = np.array([merit(call.name, at_threshold(d, each), {}) for each in thresholds])
    return thresholds[np.flatnonzero(merits >= np.nanmax(merits) - 1e-12)[0]]


def information(d):
    """Mutual information and the two entropies, from the weighted table."""
    table = np.zeros((d.y.max() + 1, d.prediction.max() + 1))
    np.add.at(table, (d.y, d.prediction), d.w)
    classes, clusters = stats.entropy(table.sum(axis=1)), stats.entropy(table.sum(axis=0))
    return classes + clusters - stats.entropy(table.ravel()), classes, clusters


def informational(function, weighted):
    return lambda d: function(d.y, d.prediction) if (d.w == 1).all() else weighted(*information(d))


def pairs(d):
    (_, only_cluster), (only_class, both) = sk.pair_confusion_matrix(d.y, d.prediction)
    return both / (both + only_cluster), both / (both + only_class)


def purity(d):
    if (d.w == 1).all():
        return contingency_matrix(d.y, d.prediction).max(axis=0).sum() / len(d.y)
    return sum(max(cell(y, p)(d) for y in set(d.y)) for p in set(d.prediction)) / d.w.sum()


def bcubed(d):
    same_class, same_cluster = (np.equal.outer(each, each) for each in (d.y, d.prediction))
    both = (same_class & same_cluster) @ d.w
    return mean(both / (same_cluster @ d.w), d), mean(both / (same_class @ d.w), d)


def pearson(d):
    (of_truth, covariance), (_, of_predictions) = np.cov(d.y, d.prediction, aweights=d.w)
    return covariance / np.sqrt(of_truth * of_predictions)


precision = scikit(sk.precision_score, zero_division=np.nan)
recall = scikit(sk.recall_score, zero_division=np.nan)
specificity = mirrored(sk.recall_score)
auc = scikit(sk.roc_auc_score, "score")
r2, mse = scikit(sk.r2_score), scikit(sk.mean_squared_error)

REFERENCES = {
    "rows": lambda d: len(d.y),
    "total_weight": lambda d: d.w.sum(),
    "distinct_predictions": lambda d: len(set(d.prediction)),
    "prediction_range": lambda d: np.ptp(d.prediction),
    "tp": cell(True, True),
    "fp": cell(False, True),
    "fn": cell(True, False),
    "tn": cell(False, False),
    "jaccard": scikit(sk.jaccard_score),
    "accuracy": scikit(sk.accuracy_score),
    "error_rate": scikit(sk.zero_one_loss),
    "null_error_rate": lambda d: 1 - largest_class(d),
    "null_accuracy": largest_class,
    "precision": precision,
    "recall": recall,
    "specificity": specificity,
    "fpr": lambda d: 1 - specificity(d),
    "fnr": lambda d: 1 - recall(d),
    "npv": mirrored(sk.precision_score),
    "f1": scikit(sk.f1_score),
    "fbeta": scikit(sk.fbeta_score),
    "balanced_accuracy": scikit(sk.balanced_accuracy_score),
    "mcc": scikit(sk.matthews_corrcoef),
    "kappa": scikit(sk.cohen_kappa_score),
    "youden_j": scikit(sk.balanced_accuracy_score, adjusted=True),
    "prevalence": lambda d: mean(d.y, d),
    "selection_rate": lambda d: mean(d.prediction, d),
    "lift": lambda d: precision(d) / mean(d.y, d),
    "roc_auc": auc,
    "gini": lambda d: 2 * auc(d) - 1,
    "average_precision": scikit(sk.average_precision_score, "score"),
    "ks": ks,
    "log_loss": lambda d, base=np.e: scikit(sk.log_loss, "score")(d) / np.log(base),
    "brier": scikit(sk.brier_score_loss, "score"),
    "ece": ece,
    "top_k_accuracy": scikit(sk.top_k_accuracy_score, "score"),
    "best_threshold": best_threshold,
    "mean_score": lambda d: mean(d.score, d),
    "observed_over_expected": lambda d: mean(d.y, d) / mean(d.score, d),
    "sse": lambda d: mse(d) * d.w.sum(),
    "ssr": lambda d: np.dot(d.w, (d.prediction - mean(d.y, d)) ** 2),
    "sst": lambda d: np.dot(d.w, (d.y - mean(d.y, d)) ** 2),
    "mae": scikit(sk.mean_absolute_error),
    "mse": mse,
    "rmse": scikit(sk.root_mean_squared_error),
    "r2": r2,
    "adjusted_r2": lambda d, features: 1 - (1 - r2(d)) * (len(d.y) - 1) / (len(d.y) - features - 1),
    "bias": lambda d: mean(d.prediction - d.y, d),
    "max_error": unweighted(sk.max_error),
    "median_ae": scikit(sk.median_absolute_error),
    "mape": scikit(sk.mean_absolute_percentage_error),
    "smape": lambda d: mean(2 * abs(d.prediction - d.y) / (abs(d.y) + abs(d.prediction)), d),
    "wape": lambda d: scikit(sk.mean_absolute_error)(d) / mean(abs(d.y), d),
    "rmsle": scikit(sk.root_mean_squared_log_error),
    "explained_variance": scikit(sk.explained_variance_score),
    "pearson": pearson,
    "pinball": lambda d, quantile: scikit(sk.mean_pinball_loss)(d, alpha=quantile),
    "deviance": scikit(sk.mean_tweedie_deviance),
    "rand": unweighted(sk.rand_score),
    "adjusted_rand": unweighted(sk.adjusted_rand_score),
    "mutual_info": informational(sk.mutual_info_score, lambda mi, *_: mi),
    "nmi": informational(sk.normalized_mutual_info_score, lambda mi, a, b: 2 * mi / (a + b)),
    "ami": unweighted(sk.adjusted_mutual_info_score),
    "homogeneity": informational(sk.homogeneity_score, lambda mi, a, _: mi / a),
    "completeness": informational(sk.completeness_score, lambda mi, _, b: mi / b),
    "v_measure": informational(sk.v_measure_score, lambda mi, a, b: 2 / (a / mi + b / mi)),
    "fowlkes_mallows": unweighted(sk.fowlkes_mallows_score),
    "purity": purity,
    "pair_precision": lambda d: pairs(d)[0],
    "pair_recall": lambda d: pairs(d)[1],
    "bcubed_precision": lambda d: bcubed(d)[0],
    "bcubed_recall": lambda d: bcubed(d)[1],
    "bcubed_f1": lambda d: stats.hmean(bcubed(d)),
    "noise_share": lambda d: 0,
}


def changed(d, **columns):
    return SimpleNamespace(**vars(d) | columns)


def at_threshold(d, threshold):
    return changed(d, prediction=d.score >= threshold)


def merit(name, d, arguments):
    return REFERENCES[name](d, **arguments) * (-1 if registry()[name].better == "lower" else 1)


def against_the_rest(d, label):
    return changed(d, y=d.y == label, prediction=d.prediction == label, score=d.score[:, label])


def at_target(d, name, arguments, key, target):
    """Tries the score of every positive row."""
    metric, candidates = registry()[name], []
    for threshold in np.unique(d.score[d.y])[::-1]:
        flagged = d.score >= threshold
        tp, fp = d.w[flagged & d.y].sum(), d.w[flagged & ~d.y].sum()
        if {
            "recall": tp / d.w[d.y].sum() >= target - 1e-12,
            "precision": tp / (tp + fp) >= target - 1e-12,
            "fpr": fp / d.w[~d.y].sum() <= target + 1e-12,
        }[key]:
            candidates.append(changed(d, prediction=flagged))
    eased_by = "more positives" if key == "recall" else "fewer positives"
    if metric.better is None or metric.gains_from == eased_by:
        return candidates[0 if key == "recall" else -1]
    candidates += [at_threshold(d, np.inf)] if key == "fpr" else []
    return candidates[np.nanargmax([merit(name, each, arguments) for each in candidates])]


def at_top(d, top, by):
    """Splits each row into a flagged and an unflagged part."""
    size = np.ones(len(d.w)) if by == "rows" else d.w
    wanted = top * size.sum() if top < 1 else top
    above = np.array([size[d.score > score].sum() for score in d.score])
    tied = np.array([size[d.score == score].sum() for score in d.score])
    part = ((wanted - above) / tied).clip(0, 1)
    flags = np.repeat([True, False], len(part))
    return changed(d, y=np.tile(d.y, 2), prediction=flags, w=np.r_[d.w * part, d.w * (1 - part)])


def averaged(d, name, arguments, average):
    reference = REFERENCES[name]
    if name in ("precision", "recall", "f1", "fbeta"):
        return reference(d, average=average, **arguments)
    if average == "ovo" and name == "roc_auc" and (d.w == 1).all():
        return sk.roc_auc_score(d.y, d.score, multi_class="ovo")
    if name in ("roc_auc", "average_precision") and average != "ovo":
        return reference(changed(d, y=np.eye(4)[d.y]), average=average, **arguments)
    classes = [against_the_rest(d, label) for label in range(4)]
    if average == "ovo":
        kept = [(one, one.y | other.y) for one, other in permutations(classes, 2)]
        classes = [changed(d, **{k: v[rows] for k, v in vars(one).items()}) for one, rows in kept]
    if average == "micro" or registry()[name].over_classes == "sum":
        pooled = {key: np.concatenate([vars(each)[key] for each in classes]) for key in vars(d)}
        return reference(changed(d, **pooled), **arguments)
    sizes = [each.w[each.y].sum() for each in classes] if average == "weighted" else None
    return np.average([reference(each, **arguments) for each in classes], weights=sizes)


def expected(call, task, d):
    name, arguments = call.name, dict(call.arguments)
    if "label" in arguments:
        d = against_the_rest(d, CLASSES.index(arguments.pop("label")))
    elif task == "multiclass" and registry()[name].view.__name__ in ("Confusion", "Ranked"):
        average = arguments.pop("average", "macro")
        return averaged(d, name, arguments, average)
    if "threshold" in arguments:
        d = at_threshold(d, arguments.pop("threshold"))
    if "top" in arguments:
        d = at_top(d, arguments.pop("top"), arguments.pop("by", None))
    for key in {"recall", "precision", "fpr"} & arguments.keys():
        target = arguments.pop(key)
        d = at_target(d, name, arguments, key, target)
    return REFERENCES[name](d, **arguments)


def arrays(task, frame, weighted):
    y, w = frame["y"].to_numpy(), frame["weight"].to_numpy() if weighted else np.ones(len(frame))
    if task == "multiclass":
        score = frame.select(f"p_{label}" for label in CLASSES).to_numpy()
        y = np.searchsorted(CLASSES, y.astype(str))
        return SimpleNamespace(y=y, w=w, score=score, prediction=score.argmax(axis=1))
    p = frame["p"].to_numpy()
    if task == "binary":
        return SimpleNamespace(y=y == 1, w=w, score=p, prediction=p >= 0.5)
    return SimpleNamespace(y=y, w=w, prediction=p)


def test_every_metric_has_an_outside_reference():
    """Of these tasks. The others have theirs in folders of their own."""
    built_in = {
        name
        for name, metric in registry().items()
        if metric.family != "installed" and KEYS.keys() & metric.tasks
    }
    assert built_in == REFERENCES.keys()
    assert built_in == {call.name for task in KEYS for call in calls(task).values()}


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("task", KEYS)
def test_values_agree_with_the_reference(task, weighted):
    frame, asked = predictions(task, rows=150, seed=3 + weighted), calls(task, weighted)
    weight = {"weight": "weight"} if weighted else {}
    run = evaluate(frame, metrics=list(asked), **KEYS[task], **weight)
    d = arrays(task, frame, weighted)
    wanted = {text: expected(call, task, d) for text, call in asked.items()}
    wanted = {text: None if np.isnan(value) else value for text, value in wanted.items()}
    assert {text: run.value(text) for text in asked} == pytest.approx(wanted, rel=1e-9, abs=1e-9)
