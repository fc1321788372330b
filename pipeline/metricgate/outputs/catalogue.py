"""The registry of metrics as help: a list, a page for each metric, and the manual's reference."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from metricgate.core.job import Evaluation
from metricgate.core.task import known_tasks
from metricgate.metrics import Metric
from metricgate.metrics.calls import parameters
from metricgate.metrics.operating_points import OPERATING_POINTS
from metricgate.outputs.blocks import Block, Facts, Heading, Paragraph

_INTRODUCTION = """\
# Metrics

<!-- Generated from the code: metricgate metrics --markdown > docs/reference/metrics.md -->

`metricgate metrics NAME` prints one entry of this page. Shares are fractions, so 80% is 0.8. A
value that cannot be computed is undefined: it is left empty, with the reason, and is never 0.

Give arguments by name, as in `fbeta(beta=2)`. Many metrics also take one of these:

- `average` says how to [average over classes](../methods/definitions.md#multiclass-averages),
  and `label` picks one class, as in `f1(label='cat')`.
- `threshold`, `recall`, `precision`, `fpr` or `top` chooses a
  [threshold](../methods/definitions.md#operating-points) on a binary score, as in
  `precision(recall=0.8)`.
- `column` picks a column of a drift task, as in `psi(column='age')`.

`empty` goes with [`average='samples'`](multilabel.md#the-metrics), and `by` with
[`top`](../methods/definitions.md#top-with-weights). You can also [add metrics](custom-metrics.md).

A few names have two entries, such as `recall` and `ranking.recall`. In a config, write just
`recall`: the task decides which is meant.
"""
_CHOICES = ("average", "empty", "label", "column", *OPERATING_POINTS, "by")


def describe(metric: Metric) -> dict[str, Any]:
    meaning, _, formula = (" ".join(part.split()) for part in metric.doc.partition("\n\n"))
    taken = {
        name
        for task in metric.tasks
        for name in parameters(metric.name, Evaluation("", "", known_tasks()[task], "", ()))
    }
    return {
        "name": metric.name,
        "family": metric.family,
        "meaning": meaning,
        "formula": formula or None,
        "tasks": list(metric.tasks),
        "low": metric.low,
        "high": metric.high,
        "better": metric.better,
        "arguments": {
            name: each.wording + ("" if each.default is None else f"; default {each.default!r}")
            for name, each in metric.parameters.items()
        },
        "also_takes": [name for name in _CHOICES if name in taken],
        "undefined": metric.undefined or None,
        "misleads": metric.misleads or None,
        "no_interval": metric.no_interval,
        "takes_weight": metric.weighs,
    }


def list_page(metrics: Sequence[Metric]) -> Iterator[Block]:
    for family, members in _families(metrics):
        yield Heading(family)
        yield Facts([(_signature(each), describe(each)["meaning"]) for each in members])
    yield Paragraph("`metricgate metrics NAME` gives one's formula, range and pitfalls.")


def metric_page(metric: Metric) -> list[Block]:
    heading = Heading(_signature(metric), level=1)
    return [heading, Paragraph(describe(metric)["meaning"]), Facts(_facts(metric, code="{}"))]


def reference(metrics: Sequence[Metric]) -> str:
    """Docstrings are Markdown already, so nothing is escaped."""
    families = list(_families(metrics))
    lines = [_INTRODUCTION, "| Family | Metrics |", "| --- | --- |"]
    for family, members in families:
        links = ", ".join(f"[{each.name}](#{each.key.replace('.', '')})" for each in members)
        lines.append(f"| {family} | {links} |")
    for family, members in families:
        lines += ["", f"## {family}"]
        for metric in members:
            lines += ["", f"### {metric.key}", "", describe(metric)["meaning"], ""]
            lines += (f"- **{label}:** {text}" for label, text in _facts(metric, code="`{}`"))
    return "\n".join(lines) + "\n"


def _families(metrics: Sequence[Metric]) -> Iterator[tuple[str, list[Metric]]]:
    order = list(dict.fromkeys(each.family for each in metrics))
    ordered = sorted(metrics, key=lambda each: order.index(each.family))
    for family, members in groupby(ordered, lambda each: each.family):
        yield family.capitalize(), list(members)


def _signature(metric: Metric) -> str:
    return metric.name + (f"({', '.join(metric.parameters)})" if metric.parameters else "")


def _facts(metric: Metric, code: str) -> list[tuple[str, str]]:
    """`code` is the format of a formula or a name."""
    about = describe(metric)
    facts = [
        ("Formula", about["formula"] and code.format(about["formula"])),
        ("Range", _range(metric) + (f"; {metric.better} is better" if metric.better else "")),
        ("Tasks", ", ".join(metric.tasks) + ("" if metric.weighs else "; not with a weight")),
        *(
            ("Argument", f"{code.format(name)}, {text}")
            for name, text in about["arguments"].items()
        ),
        ("Also takes", ", ".join(map(code.format, about["also_takes"]))),
        ("Undefined", metric.undefined and f"when {metric.undefined}"),
        ("No interval", metric.no_interval),
        ("Misleads", metric.misleads),
    ]
    return [(label, text) for label, text in facts if text]


def _range(metric: Metric) -> str:
    if metric.low is None:
        return "any number" if metric.high is None else f"at most {metric.high:g}"
    return (
        f"{metric.low:g} or more" if metric.high is None else f"{metric.low:g} to {metric.high:g}"
    )
