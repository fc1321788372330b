"""Synthetic metric values, written out, so that a test shows all that a rule sees."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from metricgate.core.history import EarlierRun, Found, NoHistory
from metricgate.core.job import Evaluation, Model, Rule, SliceKey
from metricgate.core.tables import METRICS, MISSING, conform
from metricgate.core.task import known_tasks
from metricgate.language import parse
from metricgate.language.nodes import Call
from metricgate.metrics import Measured
from metricgate.rules import judge

TEXTS = pl.List(pl.String)


def values_of(slices, model="model"):
    """From {"region=EU": {"rows": 10, "recall": 0.5, "f1": "why it is undefined"}}."""
    rows = [
        {
            "model": model,
            "slice": name,
            "metric": metric,
            "value": None if isinstance(value, str) else value,
            "reason": value if isinstance(value, str) else None,
            "support": support,
            "rows": metrics.get("rows", 1000),
        }
        for name, metrics in slices.items()
        for metric, entry in metrics.items()
        for value, support in [entry if isinstance(entry, tuple) else (entry, None)]
    ]
    numbers = dict.fromkeys(["value", "support", "denominator"], pl.Float64)
    texts = dict.fromkeys(["model", "slice", "metric", "reason"], pl.String)
    return pl.DataFrame(rows, {**texts, **numbers, "rows": pl.Int64})


def slices_of(slices):
    rows = []
    for name, metrics in {"overall": {}, **slices}.items():
        pairs = [] if name == "overall" else [pair.split("=") for pair in name.split(", ")]
        values = [None if value == MISSING else value for _, value in pairs]
        rows.append((name, [key for key, _ in pairs], values, metrics.get("rows", 1000)))
    schema = {"slice": pl.String, "slice_keys": TEXTS, "slice_values": TEXTS, "rows": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


def checks(*arguments, **keys):
    return judged(*arguments, **keys).drop("falls_short")


def judged(expect, slices, *, baseline=None, classes=(), history=None, values_of=values_of, **keys):
    """The checks of one rule. With `classes`, recall is the metric that is read per class."""
    table = slices_of(slices)
    crosses = table["slice_keys"].unique(maintain_order=True).to_list()[1:]
    models = [Model("model", class_metrics=(Call("recall"),) if classes else ())]
    values = values_of(slices)
    if baseline:
        models.append(Model("old"))
        values = values.vstack(values_of(baseline, "old"))
    evaluation = Evaluation(
        name="test",
        dataset="data",
        task=known_tasks()["multiclass" if classes else "binary"],
        truth="y",
        models=tuple(models),
        baseline="old" if baseline else None,
        slicings=tuple(tuple(map(SliceKey, cross)) for cross in crosses),
        rules=(Rule(expect, parse(expect), models=("model",), **keys),),
    )
    measured = Measured(evaluation, table, values, pl.DataFrame(), pl.DataFrame(), classes)
    return judge([measured], history or NoHistory())[0]


def only(*arguments, **keys):
    (check,) = checks(*arguments, **keys).to_dicts()
    return check


def outcomes(found):
    return {
        name: (outcome, status)
        for name, outcome, status in found["slice", "outcome", "status"].rows()
    }


def earlier(slices, version=3, model="model", classes=()):
    run = EarlierRun(f"run-{version}", version, datetime(2025, 3, version, tzinfo=UTC))
    values = values_of(slices, model).join(slices_of(slices), on="slice")
    return Found(run, conform(values, METRICS), dict(classes))


class Past:
    """A history that gives set answers, by the scope's text, and only the metrics asked for."""

    def __init__(self, answers):
        self.answers = answers

    def look_up(self, scope, evaluation, metrics, severity):
        answer = self.answers[str(scope)]
        if isinstance(answer, Found):
            wanted = answer.metrics.filter(pl.col("metric").is_in(list(metrics)))
            return replace(answer, metrics=wanted)
        return answer
