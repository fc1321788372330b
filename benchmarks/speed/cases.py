"""What is timed. Each case's ratios are to its first entry."""

import json

import budgets
import commands
import joins
import many
import shapes
import untuned
from case import Case, Entry
from contenders import Data, Ours, OursFromPython, OursOnACluster, Peer
from drifts import DRIFT, Features, OursOnFeatures, PeerOnFeatures
from folder import OursOnAFolder
from forecasts import FORECAST, OursOnSeries, Series, Utilsforecast
from rankings import OursOnRankings, PytrecEval, Rankings
from searches import Explained
from startups import OursBesidePandas

MILLION = 1_000_000
SLICES = ["region", "device", ["region", "device"]]  # with the overall slice, 126
BINARY = {"task": "binary", "score": "p", "slices": SLICES, "rules": ["roc_auc >= 0.5"]}
UNSLICED = BINARY | {"slices": []}
WORSE = UNSLICED | {"score": "worse"}
EVERY_BINARY_METRIC = [
    *("rows", "total_weight", "tp", "fp", "fn", "tn", "accuracy", "error_rate", "null_error_rate"),
    *("null_accuracy", "precision", "recall", "specificity", "fpr", "fnr", "npv", "f1"),
    *("fbeta(beta=2)", "balanced_accuracy", "mcc", "kappa", "youden_j", "prevalence", "lift"),
    *("selection_rate", "roc_auc", "roc_auc(max_fpr=0.1)", "gini", "average_precision", "ks"),
    *("log_loss", "brier", "ece", "best_threshold(metric='f1')"),
]
TWO_MODELS = {"models": {"a": {"score": "p"}, "b": {"score": "other"}}, "baseline": "a"}
MULTILABEL = {"task": "multilabel", "truth": "y_{class}", "slices": []}
SET_METRICS = [
    *("precision", "recall", "f1", "f1(average='micro')", "hamming_loss", "subset_accuracy")
]
LISTS = {"task": "multiclass", "classes": list(range(200)), "baseline": "a"}
SCORED = {"task": "scored", "truth": None, "item": "item", "baseline": "old", "confidence": 0.95}
SCORED["models"] = {name: {"score": name} for name in ("old", "new")}
SEEDS = {"a": 1, "b": 2}
INTERVALS = {"confidence": 0.95}
SEARCH = {"columns": [f"x{at}" for at in range(20)], "metric": "log_loss"}


def versus(title, data, evaluation, peers, task=None, ours=None, remark=None):
    """metricgate, then the peers by name, each with its goal."""
    entries = {"metricgate": Entry(Ours(data, evaluation))}
    for name, goal in peers.items():
        script = f"with_{name.lower().replace('-', '_')}"
        peer = Peer(script, task or evaluation["task"], data, evaluation["slices"])
        entries[name] = Entry(peer, goal, must_agree=True)
    return Case(title, entries | (ours or {}), remark)


def variation(title, goal="", keys=None, **options):
    data = Data("binary", 10 * MILLION, options)
    return versus(title, data, BINARY | (keys or {}), {"polars-ds": goal})


def of_labels(task, slices):
    return {"task": task, "prediction": "p", "slices": slices}


def in_own_files(shuffled):
    """Labels, and a file for each of two models."""
    files = {
        name: Data(
            "score_lists", MILLION, {"models": {"p": seed}, "truth": False, "shuffled": shuffled}
        )
        for name, seed in SEEDS.items()
    }
    keys = {"key": "id", "scores": "p", "models": {name: {"dataset": name} for name in files}}
    return Ours(Data("score_lists", MILLION, {"models": {}}), LISTS | keys, others=files)


def said_by(label):
    return lambda printed: printed[label].strip()


def widths(printed):
    ours = {row["metric"]: row for row in json.loads(printed["metricgate"])["metrics"]}
    theirs = json.loads(printed["rapidstats"])
    names = {key: key.removeprefix("overall: ") for key in theirs}
    ratios = {n: (ours[n]["high"] - ours[n]["low"]) / theirs[key] for key, n in names.items()}
    return "our width ÷ theirs: " + ", ".join(f"{name} {r:.2f}" for name, r in ratios.items())


binary = Data("binary", 10 * MILLION)
wide = Data("binary", 10 * MILLION, {"extras": True})
csv = Data("binary", 10 * MILLION, suffix="csv")
small, one_million = Data("binary", 10_000), Data("binary", MILLION)
clusters = Data("labels", 10 * MILLION, {"truths": 50, "predictions": 80})
regression = Data("regression", 10 * MILLION)
nightly = BINARY | {"slices": ["region"], "rules": ["roc_auc >= previous.roc_auc - 0.1"]}
huge = Data("binary", 200 * MILLION)

CASES = {
    "binary": versus(
        "10M rows, 126 slices",
        binary,
        BINARY,
        {
            "polars-ds": "≥ 8, twice our memory",
            "scikit-learn": "≥ 30",
            "rapidstats": "",
            "DuckDB": "",
        },
        ours={"metricgate from Python": Entry(OursFromPython(binary, BINARY), "≤ 1", True)},
        remark=said_by("metricgate from Python"),
    ),
    "regression": versus(
        "10M rows, 126 slices",
        regression,
        of_labels("regression", SLICES),
        {"scikit-learn": "≥ 6", "Polars": "≥ 0.77"},
    ),
    "clustering": versus(
        "10M rows, 50 by 80 labels, 126 slices",
        clusters,
        of_labels("clustering", SLICES),
        {"scikit-learn": "≥ 12"},
    ),
    "multiclass": versus(
        "2M rows, 10 scores, 21 slices",
        Data("multiclass", 2 * MILLION),
        {"task": "multiclass", "scores": "p_{class}", "slices": ["region"]},
        {"scikit-learn": "≥ 12"},
    ),
    "multilabel-scores": versus(
        "1M rows, 50 classes",
        Data("multilabel", MILLION),
        MULTILABEL | {"scores": "p_{class}", "metrics": ["roc_auc", "average_precision"]},
        {"scikit-learn": "≥ 10"},
        task="label_scores",
    ),
    "multilabel-labels": versus(
        "1M rows, 50 classes",
        Data("multilabel", MILLION, {"scored": False}),
        MULTILABEL | {"prediction": "p_{class}", "metrics": SET_METRICS},
        {"scikit-learn": "≥ 6"},
        task="label_sets",
    ),
    **{
        name: Case(
            f"10M scored rows, 1M items, 2 models, intervals; {order}",
            {
                "metricgate": Entry(Ours(data, SCORED)),
                "Polars": Entry(Peer("items_with_polars", "scored", data, []), "≥ 0.5", True),
            },
        )
        for name, order, data in [
            ("scored", "numbered items in order", Data("scored", 10 * MILLION)),
            ("scored-shuffled", "text ids", Data("scored", 10 * MILLION, {"shuffled": True})),
        ]
    },
    "ranking": Case(
        "100,000 queries by 100 items, text ids",
        {
            "metricgate": Entry(OursOnRankings(Rankings(100_000))),
            "pytrec_eval": Entry(PytrecEval(Rankings(100_000)), "≥ 4, twice our memory", True),
        },
    ),
    "ranking-shuffled": Case(
        "100M ranked rows in shuffled order",
        {"metricgate": Entry(OursOnRankings(Rankings(MILLION, "shuffled")), "2 GB")},
    ),
    "unsliced": versus("binary, 1M rows", one_million, UNSLICED, {"Evidently": "≥ 8"}),
    "forecast": Case(
        "150,000 series, 200 past steps, 28 horizons, 3 models",
        {
            "metricgate": Entry(OursOnSeries(Series(150_000), FORECAST)),
            "utilsforecast": Entry(Utilsforecast(Series(150_000)), "≥ 2, twice our memory", True),
        },
    ),
    "drift": Case(
        "two sets of 2M rows by 20 columns",
        {
            "metricgate": Entry(OursOnFeatures(Features(2 * MILLION), DRIFT)),
            "metricgate, spilling": Entry(
                OursOnFeatures(Features(2 * MILLION), DRIFT, ("run", "--memory", "100MB")), "", True
            ),
            "SciPy": Entry(PeerOnFeatures("scipy", Features(2 * MILLION)), "≥ 5", True),
            "Evidently": Entry(PeerOnFeatures("evidently", Features(2 * MILLION)), "≥ 10", True),
        },
    ),
    "medium": versus(
        "binary, 50,000 rows, 126 slices", Data("binary", 50_000), BINARY, {"scikit-learn": "≥ 2.5"}
    ),
    "small": versus(
        "binary, 10,000 rows, 126 slices", small, BINARY, {"scikit-learn": "≥ 2", "polars-ds": ""}
    ),
    "beside-pandas": Case(
        "binary, 10,000 rows, 126 slices",
        {
            "a clean environment": Entry(Ours(small, BINARY)),
            "pandas installed": Entry(OursBesidePandas(small, BINARY), "≤ 1.15"),
        },
    ),
    "skewed": variation("46% of rows in one region", skewed=True),
    "float32": variation("Float32 scores", scores="float32"),
    "tied": variation("99 distinct scores", "≥ 4", scores="tied"),
    "text": variation("text labels", keys={"positive": "fraud"}, text=True),
    "rare": variation("0.2% positives", positives=0.002),
    "balanced": variation("50% positives", positives=0.5),
    "csv": Case(
        "10M rows, 126 slices",
        {
            "from CSV": Entry(Ours(csv, BINARY), "≤ 1.5 times the next two together"),
            "from Parquet": Entry(Ours(binary, BINARY), must_agree=True),
            "Polars `read_csv` alone": Entry(Peer("with_polars", "read", csv, [])),
            "polars-ds": Entry(Peer("with_polars_ds", "binary", csv, SLICES), "≥ 4.5", True),
        },
    ),
    **shapes.CASES,
    **untuned.CASES,
    **many.CASES,
    **budgets.CASES,
    **joins.CASES,
    "commands-small": commands.each_command(small, BINARY),
    "commands-large": commands.each_command(binary, BINARY),
    "features": Case(
        "binary, 10M rows, 126 slices",
        {
            "default metrics": Entry(Ours(wide, BINARY)),
            "every metric": Entry(Ours(wide, BINARY | {"metrics": EVERY_BINARY_METRIC}), "≤ 2"),
            "weights": Entry(Ours(wide, BINARY | {"weight": "w"}), "≤ 2"),
            "intervals": Entry(Ours(wide, BINARY | INTERVALS), "≤ 2"),
            "`--cluster local`": Entry(Ours(wide, BINARY, ("run", "--cluster", "local"))),
        },
    ),
    **{
        f"intervals-{name}": Case(
            "10M rows, 126 slices",
            {
                "plain": Entry(Ours(data, evaluation)),
                "intervals": Entry(Ours(data, evaluation | INTERVALS), "≤ 2"),
            },
        )
        for name, data, evaluation in [
            ("paired", wide, BINARY | TWO_MODELS),
            ("regression", regression, of_labels("regression", SLICES)),
            ("clustering", clusters, of_labels("clustering", SLICES)),
        ]
    },
    "bootstrap": Case(
        "intervals, 1M rows",
        {
            "metricgate": Entry(Ours(one_million, UNSLICED | INTERVALS, ("run", "--json"))),
            "rapidstats": Entry(Peer("with_rapidstats", "bootstrap", one_million, []), "≥ 50"),
        },
        remark=widths,
    ),
    "extremes": Case(
        "10M rows",
        {
            "100,000 slices": Entry(Ours(wide, BINARY | {"slices": ["shop"]}), "30 s, 2 GB"),
            "1,000 classes, 126 slices": Entry(
                Ours(
                    Data("labels", 10 * MILLION, {"truths": 1000, "predictions": 1000}),
                    of_labels("multiclass", SLICES),
                ),
                "30 s, 2 GB",
            ),
            "a million clusters, 126 slices": Entry(
                Ours(
                    Data("labels", 10 * MILLION, {"truths": MILLION, "predictions": MILLION}),
                    of_labels("clustering", SLICES),
                ),
                "30 s, 2 GB",
            ),
            "joined to 10M outcomes": Entry(
                Ours(
                    Data(
                        "binary", 10 * MILLION, {"extras": True, "columns": ["id", "p", *SLICES[2]]}
                    ),
                    BINARY,
                    joined=Data("binary", 10 * MILLION, {"extras": True, "columns": ["id", "y"]}),
                ),
                "2 GB",
            ),
        },
    ),
    "model-files": Case(
        "two models, 1M rows, 200 classes in list columns",
        {
            "one wide file": Entry(
                Ours(
                    Data("score_lists", MILLION, {"models": SEEDS}),
                    LISTS | {"models": {name: {"scores": name} for name in SEEDS}},
                )
            ),
            "a file each": Entry(in_own_files(shuffled=False), "≤ 1.5, 2 GB", must_agree=True),
            "a file each, shuffled": Entry(in_own_files(shuffled=True), "2 GB", must_agree=True),
        },
    ),
    "ami": versus(
        "200,000 rows, 500 by 800 labels",
        Data("labels", 200_000, {"truths": 500, "predictions": 800}),
        of_labels("clustering", []) | {"metrics": ["ami"]},
        {"scikit-learn": "> 1"},
        task="ami",
    ),
    "history": Case(
        "10,000 rows, a `previous` rule",
        {
            "`run`, new store": Entry(Ours(small, nightly)),
            "`run`, 2,000 runs stored": Entry(Ours(small, nightly, earlier_runs=2000), "≤ 1.5"),
            "`history`, 2,000 runs stored": Entry(
                Ours(small, nightly, ("history",), earlier_runs=2000), "≤ 2"
            ),
        },
    ),
    **{
        f"explain-{suffix}": Case(
            "two nights of 1M rows, 10 columns to search",
            {
                "`run`": Entry(Ours(data, UNSLICED)),
                "`explain`": Entry(Explained(data, UNSLICED | {"metrics": ["recall"]}), "≤ 5"),
            },
        )
        for suffix in ("parquet", "csv")
        for data in [Data("wide", MILLION, {"count": 8}, suffix)]
    },
    **{
        f"segments-{rows}": Case(
            f"{rows:,} rows, 20 columns to search",
            {
                "plain": Entry(Ours(data, WORSE)),
                "`weak_segments`": Entry(Ours(data, WORSE | {"weak_segments": SEARCH}), "≤ 4"),
            },
        )
        for rows in (2_000, 100_000)
        for data in [Data("wide", rows, {"count": 20})]
    },
    "folder": Case(
        "40 configs on one standard, 100 rows each",
        {
            "a command for each": Entry(OursOnAFolder(at_once=False)),
            "one command": Entry(OursOnAFolder(at_once=True), "≤ 0.15", must_agree=True),
        },
    ),
    "out-of-core": Case(
        "binary, 126 slices",
        {
            "10M rows": Entry(Ours(binary, BINARY)),
            "200M rows": Entry(Ours(huge, BINARY), "≤ 30, 2 GB"),
            "200M rows, intervals": Entry(Ours(huge, BINARY | INTERVALS)),
            "200M rows, all scores equal": Entry(
                Ours(Data("binary", 200 * MILLION, {"scores": "equal"}), BINARY | {"rules": []})
            ),
        },
    ),
    "cluster": Case(
        "binary, 200M rows, 126 slices",
        {
            "one process": Entry(Ours(huge, BINARY)),
            "a worker for each core": Entry(OursOnACluster(huge, BINARY), "≤ 1.4"),
        },
        remark=said_by("a worker for each core"),
    ),
    "many-workers": Case(
        "binary, 200M rows, 126 slices",
        {"32 workers": Entry(OursOnACluster(huge, BINARY, workers=32))},
        remark=said_by("32 workers"),
    ),
}
