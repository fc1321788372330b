"""pytrec_eval, whose nested dicts are built from Polars' lists, which is the quickest way."""

from statistics import fmean

import polars as pl
import pytrec_eval
from protocol import FILE, report

NAMES = {
    "ndcg_cut_10": "ndcg(k=10)",
    "map": "map",
    "recip_rank": "mrr",
    "recall_10": "recall(k=10)",
}


def nested(path, value):
    lists = pl.read_parquet(path).group_by("query").agg("item", value)
    return {query: dict(zip(*pair, strict=True)) for query, *pair in lists.iter_rows()}


evaluator = pytrec_eval.RelevanceEvaluator(nested(f"{FILE}/judgments.parquet", "grade"), set(NAMES))
found = evaluator.evaluate(nested(f"{FILE}/run", "score")).values()
report(lambda _: [{ours: fmean(each[theirs] for each in found) for theirs, ours in NAMES.items()}])
