"""What `init` makes of runs and judgments."""

from pathlib import Path

import polars as pl
import pytest

import metricgate
from metricgate.cli import main
from metricgate.config import load_job

RUN = pl.DataFrame({"q": [1, 1, 2, 2], "i": ["a", "b", "a", "c"], "s": [0.9, 0.4, 0.8, 0.1]})
JUDGED = pl.DataFrame({"q": [1, 1, 2], "i": ["a", "b", "a"], "y": [0, 1, 1]})
BOUGHT = JUDGED.filter(y=1).drop("y")


def named(rows, names):
    return rows.rename(dict(zip(rows.columns, names.split(), strict=True)))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_config(files, *options):
    for name, rows in files.items():
        Path(name).write_text(rows if isinstance(rows, str) else rows.write_csv())
    assert main(["init", *files, "--out", "job.yaml", *options]) == 0
    return load_job("job.yaml").evaluations[0]


TREC = {
    "bm25.txt": "".join(f"{q} Q0 {i} 0 {s} tag\n" for q, i, s in RUN.rows()),
    "q.txt": "".join(f"{q}\t0\t{i}\t{y}\n" for q, i, y in JUDGED.rows()),
}


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (TREC, ""),
        (TREC | {"dense.txt": TREC["bm25.txt"]}, ""),
        (
            {
                "all.csv": named(
                    RUN.with_columns(y=pl.Series([0, 1, 1, 0])), "qid doc_id score label"
                )
            },
            "",
        ),
        (
            {
                "run.csv": named(RUN, "query_id doc_id score"),
                "qrels.csv": named(JUDGED, "query-id corpus-id score"),
            },
            "",
        ),
        (
            {
                "a.csv": named(BOUGHT, "user_id item_id"),
                "b.csv": named(RUN.with_columns(s=pl.Series([1, 2, 1, 2])), "user_id item_id rank"),
            },
            "",
        ),
        (
            {
                "rag.jsonl": '{"question": 1, "retrieved": ["a", "b"], "relevant": ["b"]}\n'
                '{"question": 2, "retrieved": ["a", "c"], "relevant": ["a"]}\n'
            },
            "",
        ),
        ({"a.csv": RUN, "b.csv": JUDGED}, "--query q --item i --score s --truth y --judgments b"),
    ],
)
def test_the_config_measures_the_ranking(files, options):
    assert first_config(files, *options.split()).task.name == "ranking"
    values = metricgate.run("job.yaml", store=False).metrics.filter(metric="mrr")["value"]
    assert set(values) == {(1 / 2 + 1) / 2}


def test_scored_pairs_of_users_and_items_stay_a_classifier():
    rows = named(RUN.with_columns(y=pl.Series([1, 0, 1, 0])), "user_id item_id probability y_true")
    assert first_config({"clicks.csv": rows}).task.name == "binary"
