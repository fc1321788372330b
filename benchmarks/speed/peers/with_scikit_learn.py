import pandas as pd
from protocol import FILE, TASK, report
from sklearn import metrics as sk


def binary(rows):
    y, p = rows["y"].to_numpy(), rows["p"].to_numpy()
    counts = sk.confusion_matrix(y, p >= 0.5).ravel().tolist()
    return {
        **dict(zip(("tn", "fp", "fn", "tp"), counts, strict=True)),
        "roc_auc": sk.roc_auc_score(y, p),
        "average_precision": sk.average_precision_score(y, p),
        "log_loss": sk.log_loss(y, p),
        "brier": sk.brier_score_loss(y, p),
    }


def multiclass(rows):
    y, p = rows["y"].to_numpy(), rows.filter(like="p_").to_numpy()
    said = p.argmax(axis=1)
    scores = sk.precision_recall_fscore_support(y, said, average="macro")
    return {
        **dict(zip(("precision", "recall", "f1"), scores, strict=False)),
        "accuracy": sk.accuracy_score(y, said),
        "roc_auc": sk.roc_auc_score(y, p, multi_class="ovr"),
        "log_loss": sk.log_loss(y, p),
    }


def label_scores(rows):
    y, p = (rows.filter(regex=f"^{side}_").to_numpy() for side in "yp")
    return {
        "roc_auc": sk.roc_auc_score(y, p),
        "average_precision": sk.average_precision_score(y, p),
    }


def label_sets(rows):
    y, said = (rows.filter(regex=f"^{side}_").to_numpy() for side in "yp")
    scores = sk.precision_recall_fscore_support(y, said, average="macro")
    return {
        **dict(zip(("precision", "recall", "f1"), scores, strict=False)),
        "f1(average='micro')": sk.f1_score(y, said, average="micro"),
        "hamming_loss": sk.hamming_loss(y, said),
        "subset_accuracy": sk.accuracy_score(y, said),
    }


def regression(rows):
    y, p = rows["y"].to_numpy(), rows["p"].to_numpy()
    return {
        "mae": sk.mean_absolute_error(y, p),
        "rmse": sk.root_mean_squared_error(y, p),
        "r2": sk.r2_score(y, p),
        "bias": (p - y).mean(),
    }


def clustering(rows):
    y, p = rows["y"].to_numpy(), rows["p"].to_numpy()
    scores = sk.homogeneity_completeness_v_measure(y, p)
    return {
        **dict(zip(("homogeneity", "completeness", "nmi"), scores, strict=True)),
        "rand": sk.rand_score(y, p),
        "adjusted_rand": sk.adjusted_rand_score(y, p),
    }


def ami(rows):
    return {"ami": sk.adjusted_mutual_info_score(rows["y"], rows["p"])}


def measure(keys):
    for values, rows in frame.groupby(keys) if keys else [((), frame)]:
        yield dict(zip(keys, values, strict=True)) | globals()[TASK](rows)


frame = pd.read_parquet(FILE)
report(measure)
