"""Synthetic runs, written out table by table, so that a snapshot moves only with an output."""

from datetime import UTC, datetime

import click
import polars as pl

from metricgate.core.tables import SCHEMAS, Run
from metricgate.outputs import terminal
from metricgate.outputs.summary import terminal_page

SUBJECT = {"run_id": "run-1", "evaluation": "churn", "model": "model", "slice": "overall"}


def value(metric, value, slice="overall", **columns):
    keys = [] if slice == "overall" else [part.split("=")[0] for part in slice.split(", ")]
    better = "lower" if metric in ("log_loss", "mae") else None if metric == "tp" else "higher"
    usual = {"rows": 1000, "better": better, "slice": slice, "slice_keys": keys}
    return {**SUBJECT, **usual, "metric": metric, "value": value, **columns}


def check(rule, status, message="", **columns):
    outcome = {"pass": "met", "skip": "too_few_rows"}.get(status, "violated")
    usual = {"outcome": outcome, "guard": False, "message": message}
    return {**SUBJECT, **usual, "rule": rule, "status": status, **columns}


def cell(truth, prediction, count, **columns):
    return {**SUBJECT, "truth": truth, "prediction": prediction, "count": count, **columns}


def made_run(metrics=(), checks=(), confusion=(), evaluation=None, set_aside=0, **record):
    statuses = {each["status"] for each in checks}
    described = {
        "evaluation": "churn",
        "dataset": "scored",
        "task": "binary",
        "truth": "churned",
        "positive": "yes",
        "models": ["model"],
        **(evaluation or {}),
    }
    usual = {
        "run_id": "run-1",
        "name": "churn",
        "version": 12,
        "as_of": datetime(2026, 3, 1, tzinfo=UTC),
        "status": next((status for status in ("fail", "warn") if status in statuses), "pass"),
        "params": "{}",
        "datasets": [
            {"dataset": "scored", "rows_read": 1000 + set_aside, "rows_set_aside": set_aside}
        ],
        "evaluations": [described],
    }
    rows = {"runs": [usual | record], "metrics": metrics, "checks": checks, "confusion": confusion}
    return Run(
        **{name: pl.DataFrame(list(rows.get(name, ())), schema) for name, schema in SCHEMAS.items()}
    )


def drawn(blocks, width=80, encoding="utf-8"):
    return click.unstyle(terminal.draw(blocks, terminal.Screen(width, encoding)))


def page(run, width=80, encoding="utf-8", **options):
    return drawn(terminal_page(run, **options), width, encoding)


def typical():
    recalls = {"region=EU": 0.84, "region=US": 0.52, "region=(missing)": None}
    return made_run(
        metrics=[
            value("accuracy", 0.91),
            value("recall", 0.8),
            value("log_loss", 0.00042),
            value("precision(top=5)", None, reason="no row is predicted positive"),
            value("tp", 160),
            *(value("recall", each, name, rows=333) for name, each in recalls.items()),
            *(value("accuracy", 0.9, name, rows=333) for name in recalls),
        ],
        checks=[
            check("accuracy >= 0.9", "pass"),
            check("recall >= previous.recall", "skip", "There is no earlier run yet."),
            check("no region is left behind", "pass", slice="region=EU", metric="recall"),
            check(
                "no region is left behind",
                "fail",
                "recall is 0.520, below overall.recall - 0.1 = 0.700.",
                slice="region=US",
                metric="recall",
            ),
            check("no region is left behind", "skip", "Too few rows.", slice="region=(missing)"),
            check("inverted_scores", "pass", guard=True),
            check(
                "accuracy_paradox",
                "warn",
                'Accuracy is 0.910, and always answering "no" scores 0.905 (null error rate '
                "0.095). Judge this model by recall and precision.",
                guard=True,
            ),
        ],
        confusion=[cell("no", "no", 750), cell("no", "yes", 50), cell("yes", "yes", 160)],
        set_aside=3,
        params='{"country": "DE"}',
        warnings=['scored.csv: region has both "EU" and "eu", which stay apart.'],
    )


def contest():
    def three(metric, slice, *values):
        for model, each in zip(("v1", "v2", "v3"), values, strict=True):
            gap = each - values[0]
            paired = {
                "difference": gap,
                "difference_low": gap - 0.01,
                "difference_high": gap + 0.01,
                "p_value": 0.0001 if abs(gap) > 0.01 else 0.695,
            }
            interval = {"low": each - 0.02, "high": each + 0.02}
            yield value(metric, each, slice, model=model, **interval, **(paired if gap else {}))

    return made_run(
        metrics=[
            *three("roc_auc", "overall", 0.8, 0.83, 0.802),
            *three("log_loss", "overall", 0.4, 0.35, 0.45),
            *three("roc_auc", "device=ios", 0.7, 0.73, 0.71),
            *three("log_loss", "age=[50, inf)", 0.9, 0.8, 0.95),
        ],
        checks=[
            check("roc_auc > baseline.roc_auc", "pass", model="v2"),
            check("roc_auc > baseline.roc_auc", "warn", "The data prove neither.", model="v3"),
        ],
        evaluation={
            "models": ["v1", "v2", "v3"],
            "baseline": "v1",
            "confidence": 0.95,
            "weak_segments": ["age=[50, inf)"],
            "weak_segments_metric": "log_loss",
        },
    )


def many_slices(count):
    """Recall rises with the shop's number, but is listed best first; the rule asks for 0.5."""
    recalls = {f"shop={n}": n / count for n in reversed(range(count))}
    return made_run(
        metrics=[value("recall", 0.5), *(value("recall", x, name) for name, x in recalls.items())],
        checks=[
            check(
                "recall >= 0.5",
                "pass" if x >= 0.5 else "fail",
                f"recall is {x:.3f}.",
                slice=name,
                metric="recall",
                value=x,
                operator=">=",
                limit=0.5,
            )
            for name, x in recalls.items()
        ],
    )


def many_classes(count):
    names = [f"c{n}" for n in range(count)]
    return made_run(
        metrics=[
            value("f1", 0.5),
            *(value(f"recall(label={name!r})", 1 - n / count) for n, name in enumerate(names)),
        ],
        confusion=[
            *(cell(name, name, 5000) for name in names),
            *(cell(name, names[n - 1], n) for n, name in enumerate(names)),
        ],
        evaluation={"task": "multiclass", "classes": names},
    )


def with_text(text):
    """A run that has this text in every place that users' text can reach."""
    return made_run(
        metrics=[
            value("recall", 0.5),
            value(f"recall(label={text})", None, reason=text),
            value("recall", 0.25, f"city={text}"),
            value("recall", 0.75, "city=Oslo"),
        ],
        checks=[check(text, "fail", text, slice=f"city={text}")],
        confusion=[cell(text, "no", 1), cell("no", text, 2)],
        evaluation={"truth": text, "positive": text},
        name=text,
        warnings=[text],
    )
