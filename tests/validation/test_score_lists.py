import json

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import metricgate
from harness import evaluate
from metricgate.audit import verify
from metricgate.core.errors import ConfigError, DataError
from metricgate.sources import ROW
from metricgate.store import open_store
from metricgate.validation import findings

CLASSES = ["fox", "cat", "dog"]
RNG = np.random.default_rng(14)
P = RNG.dirichlet([0.3] * 3, 40)
P[:6] = [[0.25, 0, 0.75], [0, 1, 0]] * 3
Y = np.array([RNG.choice(3, p=0.8 * row + 0.2 / 3) for row in P])
Y[:6] = [2, 1] * 3
NAMES = [CLASSES[at] for at in Y]
LOSS = sk.log_loss(Y, P)


def spark(row, at):
    if at % 2 == 0 or (row == 0).any():
        found = np.flatnonzero(row)
        return {"type": 0, "size": 3, "indices": found.tolist(), "values": row[found].tolist()}
    return {"type": 1, "size": None, "indices": None, "values": row.tolist()}


def spark_text(row, at):
    cell = spark(row, at)
    parts = cell["values"] if cell["type"] else (3, cell["indices"], cell["values"])
    return str(parts).replace(" ", "")


def labelled(row, _=None):
    return [{"label": CLASSES[at], "score": float(row[at])} for at in np.argsort(-row)]


FORMS = {
    "list": lambda row, _: row.tolist(),
    "batch of one": lambda row, _: [row.tolist()],
    "spark": spark,
    "spark text": spark_text,
    "json": lambda row, _: json.dumps(row.tolist()),
    "numpy": lambda row, _: np.array2string(row, precision=14, max_line_width=30),
    "numpy repr": lambda row, _: np.array_repr(row.astype("f4"), 30, precision=9),
    "numpy scalars": lambda row, _: str(list(row)),
    "torch": lambda row, _: f"tensor([{row.tolist()}], device='cuda:0', grad_fn=<Softmax0>)",
    "tensorflow": lambda row, _: f"tf.Tensor({row}, shape=(3,), dtype=float64)",
    "postgres": lambda row, _: "{" + ",".join(map(str, row)) + "}",
    "r": lambda row, _: f"c{tuple(row.tolist())}",
    "labelled": labelled,
    "fields": lambda row, _: dict(sorted(zip(CLASSES, row.tolist(), strict=True))),
    "dict text": lambda row, _: str(dict(sorted(zip(CLASSES, row, strict=True)))),
    "labelled text": lambda row, _: str(labelled(row)),
}


def multiclass(data, **keys):
    return evaluate(data, **{"task": "multiclass", "truth": "y", "scores": "p", **keys})


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_list_gives_the_same_numbers(form):
    cells = [FORMS[form](row, at) for at, row in enumerate(P)]
    run = multiclass({"y": NAMES, "p": cells}, classes=CLASSES, engine={"batch_rows": 27})
    assert run.value("log_loss") == pytest.approx(LOSS, rel=1e-5)
    assert run.value("accuracy") == sk.accuracy_score(Y, P.argmax(axis=1))


def test_a_map_from_labels_to_scores():
    entries = [[(each["label"], each["score"]) for each in labelled(row)] for row in P]
    table = pa.table({"y": NAMES, "p": pa.array(entries, pa.map_(pa.string(), pa.float64()))})
    assert multiclass(table).value("log_loss") == pytest.approx(LOSS)


def test_positions_and_labelled_lists_need_no_classes():
    assert multiclass({"y": Y, "p": P}).value("log_loss") == pytest.approx(LOSS)
    run = multiclass({"y": NAMES, "p": [labelled(row) for row in P]})
    assert run.value("log_loss") == pytest.approx(LOSS)


@pytest.mark.parametrize(
    ("labels", "why"),
    [
        (NAMES, 'the labels include "cat", "dog" and "fox"'),
        (Y + 1, 'the labels include "3"'),
        (np.maximum(Y, 1), "no label is 0"),
    ],
)
def test_an_order_is_never_guessed(refusal, labels, why):
    [problem] = refusal({"y": labels, "p": P}, task="multiclass", scores="p", max_invalid=0.9)
    assert why in problem
    assert 'under "classes"' in problem


def test_another_models_columns_do_not_give_the_order():
    wide = {f"q_{name}": P[:, at] for at, name in enumerate(CLASSES)}
    models = {"a": {"scores": "q_{class}"}, "b": {"scores": "p"}}
    with pytest.raises(DataError, match="nothing says which class each place in p"):
        multiclass({"y": NAMES, "p": P, **wide}, scores=None, models=models)


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        (
            [0.5, 0.5],
            'one score for each of the 3 classes, but 1 of 2 rows is not (row 2: "2 items:',
        ),
        ([0.5, None, 0.5], '(row 2: "3 items: [0.5,null,0.5]")'),
        (None, "p must be filled in"),
        ([1.5, -0.5, 0], "each score in p must be between 0 and 1"),
        ([float("nan"), 0.5, 0.5], "(row 2: NaN)"),
        ([0.5, 0.3, 0.1], "the sum of p must be 1"),
        ("[0.5,,0.5]", '(row 2: "[0.5,,0.5]")'),
        ("[0.5, 0.25, 0.25", '(row 2: "[0.5, 0.25, 0.25")'),
        ("(3,[0,3],[0.5,0.5])", '(row 2: "(3,[0,3],[0.5,0.5])")'),
        ("(3,[1,1],[0.5,1])", '(row 2: "(3,[1,1],[0.5,1])")'),
        ("[0.1 0.2 ... 0.1]", "NumPy or PyTorch left out the middle"),
    ],
)
def test_an_unfit_list_is_one_fault_with_its_place(refusal, cell, said):
    first = "[0.2 0.3 0.5]" if isinstance(cell, str) else [0.2, 0.3, 0.5]
    data = {"y": ["cat", "dog"], "p": pl.Series([first, cell], strict=False)}
    [problem] = refusal(data, task="multiclass", scores="p", classes=CLASSES)
    assert said in problem


def test_multilabel_scores_in_a_list():
    flags = P > 0.3
    flags[::5] ^= True
    sets = [np.flatnonzero(row).tolist() for row in flags]
    run = evaluate({"y": sets, "p": P}, task="multilabel", truth="y", scores="p")
    assert run.value("roc_auc") == pytest.approx(sk.roc_auc_score(flags, P))
    with pytest.raises(DataError, match="nothing says which class"):
        evaluate({"y": [["a"], ["b"]], "p": P[:2]}, task="multilabel", truth="y", scores="p")


SCORE = np.array([0.95, 0.9, 0.85, 0.7, 0.4, 0.55, 0.35, 0.3, 0.2, 0.1])
TRUTH = np.array([1] * 5 + [0] * 5)
WORDS = np.where(TRUTH, "yes", "no")
LOGITS = np.c_[np.arange(10), np.arange(10) + np.log(SCORE / (1 - SCORE))]
SURE = {"guess": (SCORE > 0.5) * 1, "p": np.maximum(SCORE, 1 - SCORE)}


@pytest.mark.parametrize(
    ("data", "keys"),
    [
        ({"p": np.c_[1 - SCORE, SCORE]}, {"scores": "p"}),
        ({"y": TRUTH == 1, "p": LOGITS}, {"scores": "p", "score_type": "logit"}),
        ({"p": np.c_[SCORE, 1 - SCORE]}, {"scores": "p", "classes": ["1", "0"]}),
        ({"y": 1 - TRUTH, "p": np.c_[SCORE, 1 - SCORE]}, {"scores": "p", "positive": "0"}),
        (
            {"y": WORDS, "p": np.c_[SCORE, 1 - SCORE]},
            {"scores": "p", "classes": ["yes", "no"], "positive": "yes"},
        ),
        (
            {"y": WORDS, "z_yes": LOGITS[:, 1], "z_no": LOGITS[:, 0]},
            {"scores": "z_{class}", "score_type": "logit", "positive": "yes"},
        ),
        ({"a": SCORE, "b": 1 - SCORE}, {"scores": {"1": "a", "0": "b"}}),
        ({"p": SCORE[:, None]}, {"score": "p"}),
        (SURE, {"score": "p", "prediction": "guess", "score_type": "confidence"}),
    ],
)
def test_a_binary_score_in_other_forms(data, keys):
    run = evaluate({"y": TRUTH, **data}, task="binary", truth="y", **keys)
    assert run.value("roc_auc") == pytest.approx(24 / 25)
    assert run.value("log_loss") == pytest.approx(sk.log_loss(TRUTH, SCORE))
    assert run.value("accuracy") == 8 / 10


def test_words_do_not_give_the_order_of_two_scores():
    with pytest.raises(DataError, match="nothing says which class each place in p"):
        evaluate({"y": WORDS, "p": LOGITS}, task="binary", truth="y", scores="p", positive="yes")


def test_a_multiclass_confidence_gives_calibration_alone():
    data = {"y": list("abca"), "guess": list("abab"), "p": [0.95, 0.65, 0.45, 0.65]}
    keys = {"scores": None, "prediction": "guess", "score": "p", "score_type": "confidence"}
    assert multiclass(data, **keys).value("ece") == pytest.approx((0.05 + 0.3 + 0.45) / 4)
    with pytest.raises(ConfigError, match="a confidence is in the predicted class alone"):
        multiclass(data, **keys, metrics=["log_loss"])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"score": "p", "score_type": "confidence"}, "needs that column under prediction"),
        ({"scores": "p", "prediction": "g", "score_type": "confidence"}, "one number for each"),
        ({"scores": "p", "higher_is": "negative"}, "higher_is is for one score"),
        ({"scores": "p", "score": "g"}, "either score or scores"),
        ({"scores": "p", "classes": CLASSES}, "two classes, not 3"),
    ],
)
def test_keys_that_contradict_each_other(keys, said):
    with pytest.raises(ConfigError, match=said):
        evaluate({"y": [1]}, task="binary", truth="y", **keys)


def job_with_class_file(folder, content, name="classes.txt"):
    (folder / "classes.txt").write_bytes(content)
    (config := folder / "job.yaml").write_text(
        "datasets: {d: {path: d.parquet, max_invalid: 0.1}}\n"
        f"evaluations: {{e: {{task: multiclass, truth: y, scores: p, classes: {name}}}}}\n"
    )
    return config


def test_a_run_from_lists_and_a_file_of_classes_is_proved_after_both_change(tmp_path):
    lists = [*P.tolist(), [0.5, 0.5]]
    pl.DataFrame({"y": [*NAMES, "cat"], "p": lists}).write_parquet(tmp_path / "d.parquet")
    config = job_with_class_file(tmp_path, "\ufefffox\r\ncat \r\ndog\r\n\r\n".encode())
    run = metricgate.run(config, keep_inputs=True)
    assert run.metrics.filter(metric="log_loss")["value"].item() == pytest.approx(LOSS)
    [file] = tmp_path.glob("*/set_aside/*.parquet")
    assert pl.read_parquet(file)["values"].to_list() == [{"y": "cat", "p": "[0.5,0.5]"}]
    (tmp_path / "d.parquet").unlink()
    (tmp_path / "classes.txt").write_text("cat\ndog\nfox\n")
    store = open_store(str(file.parents[1]))
    assert verify(store, store.read(run.record["name"])).reproduced


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        (b"a\nb\n", "cat", r"must be a list, such as \[cat, dog\], or a text file"),
        (b"a\nb\n", "clases.txt", 'Did you mean "classes.txt"'),
        (b"a\n\nb\n", "classes.txt", "line 2: it is blank"),
        (b"a,b\n", "classes.txt", "each on a line of its own"),
        (b"a\nb\na\n", "classes.txt", "listed twice"),
        (b"caf\xe9\nb\n", "classes.txt", "not UTF-8"),
    ],
)
def test_a_faulty_file_of_classes(tmp_path, content, name, said):
    with pytest.raises(ConfigError, match=said):
        metricgate.run(job_with_class_file(tmp_path, content, name), store=False)


def test_a_list_of_pairs_may_call_its_fields_anything():
    cells = [[{"kind": e["label"], "prob": e["score"]} for e in labelled(row)] for row in P]
    assert multiclass({"y": NAMES, "p": cells}).value("log_loss") == pytest.approx(LOSS)


def test_long_lists_count_for_more_among_the_rows_that_are_kept(monkeypatch):
    monkeypatch.setattr(findings, "MOST_CELLS_KEPT", 30)
    rows = pl.DataFrame({ROW: range(9, -1, -1), "p": ["1" * 640] * 10})
    kept = findings.first_rows(rows)  # of 12 cells each
    parts = [findings.first_rows(rows[start::2]) for start in (0, 1)]
    assert kept[ROW].to_list() == findings.first_rows(pl.concat(parts))[ROW].to_list() == [0, 1, 2]
