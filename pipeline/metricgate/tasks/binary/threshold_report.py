"""The report's section on thresholds: what each flags, the ones to choose from, and the gains."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from metricgate.core.tables import OVERALL
from metricgate.core.wording import percent
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import SERIES, across, line, points
from metricgate.outputs.report.parts import Chart, Listing, Look, Readings, Section
from metricgate.outputs.text import number
from metricgate.tasks.binary.cutoffs import PRECISIONS, last_within, pick

_METRICS = ("recall", "precision", "f1")
_FEW_POINTS, _TICKS = 25, 6
_RARE = 0.1  # below this share of positives, a plain axis squeezes the curves against its edge
_NOT_STORED = "This run was stored without operating points and gains. Run it again for them."
_ON_GAINS = (
    "A lift of 3 finds three times as many positives as chance would. "
    "Rows that tie at a cut each count in part. The threshold stops at the last positive "
    "within that share, so it may flag fewer."
)
_ON_GOALS = (
    "For a recall, this is the most precise threshold that reaches it. For a precision, it is the "
    "one with the highest recall. They were chosen on these rows, and may do worse on new ones."
)


class _Scores(NamedTuple):
    """One model's stored thresholds. Counts are sums of weights, where rows have them."""

    steps: pl.DataFrame  # threshold, tp and flagged, from the strictest down
    own: pl.DataFrame  # the same for the model's labels, if it has any
    positives: float
    total: float
    noun: str  # what is counted
    condition: str | None  # None in a run that kept its thresholds by recall alone

    def measured(self, steps: pl.DataFrame) -> pl.DataFrame:
        tp, flagged = steps["tp"].to_numpy(), steps["flagged"].to_numpy()
        with np.errstate(invalid="ignore"):
            rates = {
                "recall": tp / self.positives,
                "precision": tp / flagged,
                "f1": 2 * tp / (flagged + self.positives),
                "share": flagged / self.total,
            }
        return steps.with_columns(pl.DataFrame(rates, nan_to_null=True))


def threshold_sections(evaluated: Evaluated) -> Iterator[Section]:
    """One for each model. Only the first is open that is not the baseline."""
    ranked = evaluated.curves.filter(curve="precision_recall")["model"]
    drawn = [model for model in evaluated.models if model in ranked]
    opened = min(drawn, key=lambda model: model == evaluated.entry["baseline"], default=None)
    for model in evaluated.models:
        title, curves = evaluated.titled("Thresholds", model), evaluated.curves.filter(model=model)
        if model not in drawn:
            yield Section(title, remark=_why_none(evaluated, model, curves))
            continue
        scores = _read(evaluated, model, curves)
        chart = _chart(scores, evaluated.several_models)
        if scores.condition is None:
            yield Section(title, [chart], remark=_NOT_STORED, folded=model != opened)
            continue
        gains = Listing(_gains(scores, curves.filter(curve="gains")))
        remark = f"A row is flagged when {scores.condition}. Use all of a threshold's digits."
        yield Section(title, [chart], [Listing(_choices(scores)), gains], remark, model != opened)


def _why_none(evaluated: Evaluated, model: str, curves: pl.DataFrame) -> str:
    """Nothing, for a model that shows no sign of a score."""
    cells, bins = evaluated.confusion.filter(model=model), curves.filter(curve="calibration")
    if bins.is_empty() and _threshold(evaluated, model) is None:
        return ""
    positives = cells.filter(truth=evaluated.entry["classes"][-1])["count"].sum()
    if not (positives or bins["y"].sum()):
        return "No row is positive, so no threshold can be judged."
    return "No metric needed the rows sorted by score. Add roc_auc to `metrics` to see thresholds."


def _threshold(evaluated: Evaluated, model: str) -> float | None:
    entry = evaluated.entry
    return dict(zip(entry["models"], entry["thresholds"] or (), strict=False)).get(model)


def _read(evaluated: Evaluated, model: str, curves: pl.DataFrame) -> _Scores:
    kept, condition, weight = curves.filter(curve="thresholds").sort("point"), None, None
    if kept.height:
        steps = kept.select("threshold", tp="x", flagged="weight")
        condition, weight = kept["label"][0], curves.filter(curve="gains")["label"][0]
    else:
        kept = curves.filter(curve="precision_recall").sort("point")
        steps = kept.select("threshold", tp=pl.col("y") * pl.col("weight"), flagged="weight")
    total = curves.filter(pl.col("curve") != "calibration").select(pl.max("weight")).item()
    rows = evaluated.metrics.filter(slice=OVERALL)["rows"].first()
    is_weighted = weight or (condition is None and total != rows)

    positive, cells = evaluated.entry["classes"][-1], evaluated.confusion.filter(model=model)
    said = pl.col("count").filter(prediction=positive)
    own = cells.select(
        threshold=pl.lit(_threshold(evaluated, model), pl.Float64),
        tp=pl.col("count").filter(prediction=positive, truth=positive).sum(),
        flagged=said.sum(),
    ).head(cells.height)
    noun = "weight" if is_weighted else "rows"
    return _Scores(steps, own, steps["tp"][-1], total, noun, condition)


def _table(scores: _Scores, steps: pl.DataFrame) -> Table:
    headers = ("threshold", *_METRICS, f"{scores.noun} flagged", f"share of {scores.noun}")
    rows = [
        [
            "" if step["threshold"] is None else _in_full(step["threshold"]),
            *(number(step[name]) for name in _METRICS),
            number(step["flagged"], "rows"),
            percent(step["share"], 2),
        ]
        for step in scores.measured(steps).iter_rows(named=True)
    ]
    return Table([*map(Column, headers)], rows)


def _choices(scores: _Scores) -> Table:
    tp, flagged = scores.steps["tp"].to_numpy(), scores.steps["flagged"].to_numpy()
    by_recall, by_precision, best_f1 = pick(tp, flagged, scores.positives)
    # Flagging every row meets the lower ones.
    goals = [goal for goal in PRECISIONS if goal > scores.positives / scores.total]
    chosen = {"best f1": best_f1}
    chosen |= {f"recall ≥ {goal}": at for goal, at in by_recall.items()}
    chosen |= {f"precision ≥ {goal}": by_precision[goal] for goal in goals if goal in by_precision}
    own = [
        "predicted labels" if each is None else "this config" for each in scores.own["threshold"]
    ]
    table = _table(scores, pl.concat([scores.own, scores.steps[list(chosen.values())]]))
    notes = [_ON_GOALS]
    if missed := [goal for goal in goals if goal not in by_precision]:
        notes.insert(0, f"No threshold reaches a precision of {missed[0]}.")
    rows = [[goal, *row] for goal, row in zip([*own, *chosen], table.rows, strict=True)]
    columns = [Column("goal", "text"), *table.columns]
    return Table(columns, rows, caption="Operating points", notes=notes)


def _gains(scores: _Scores, gains: pl.DataFrame) -> Table:
    prevalence = scores.positives / scores.total
    gains, steps = (
        gains.sort("point"),
        scores.steps.filter(pl.col("tp") > pl.col("tp").shift(fill_value=0)),
    )
    within = last_within(steps["flagged"].to_numpy(), gains["weight"].to_numpy()).tolist()
    rows = [
        [
            percent(top, 1),
            "" if at < 0 else _in_full(steps["threshold"][at]),
            f"{found:,.1f}".removesuffix(".0") if scores.noun == "rows" else number(found),
            number(found / scores.positives),
            number(found / size),
            f"{found / size / prevalence:,.2f}",
        ]
        for (top, found, size), at in zip(gains["x", "y", "weight"].rows(), within, strict=True)
        if size >= 1 or scores.noun != "rows"
    ]
    headers = ("top", "threshold", "positives", "recall", "precision", "lift")
    notes = [f"The {scores.noun} that would be flagged first. {_ON_GAINS}"]
    return Table([*map(Column, headers)], rows, caption="Gains", notes=notes)


def _chart(scores: _Scores, several_models: bool) -> Chart:
    own = scores.own.drop_nulls("threshold")
    # The config's threshold stands in for a stored one that flags the same rows.
    others = scores.steps.filter(~pl.col("flagged").is_close(own["flagged"].sum(), rel_tol=1e-12))
    steps = pl.concat([own.with_columns(is_own=True), others.with_columns(is_own=False)])
    steps = scores.measured(steps.sort("flagged"))
    is_log = scores.positives / scores.total < _RARE
    share = pl.col("share")
    steps = steps.with_columns(x=pl.when(share > 0).then(share.log10()) if is_log else share)
    steps = steps.with_columns(pl.col("x").backward_fill())  # flagging nothing has no logarithm

    looks = SERIES[-3:] if several_models else SERIES[:3]  # not the first models'
    caption = "Under the axis are a rounded threshold and the share that it flags"
    caption += ", on a logarithmic scale." if is_log else "."
    if own.height:
        caption += f" The markers are at this config's threshold, {_in_full(own['threshold'][0])}."
    start = steps["is_own" if own.height else "f1"].arg_max() or 0
    readings = Readings(_table(scores, steps), [(x, None) for x in steps["x"]], "Threshold", start)
    draw = partial(_draw, steps, looks, scores.noun)
    legend = list(zip(_METRICS, looks, strict=True))
    return Chart("Metrics by threshold", caption, draw, legend, 250, (54, 8, 24, 54), 2, readings)


def _draw(steps: pl.DataFrame, looks: Sequence[Look], noun: str, axes: Axes) -> None:
    x, own = steps["x"].to_numpy(), steps.filter("is_own")
    for name, look in zip(_METRICS, looks, strict=True):
        line(axes, x, steps[name].to_numpy(), look, marker="." if len(x) <= _FEW_POINTS else "")
        points(axes, own["x"].to_numpy(), own[name].to_numpy(), look, size=8)
    if own.height:
        across(axes, x=own["x"][0])
    # Each tick is a stored point, and leaves room for its neighbour's text.
    ticks, room = [0], (x[-1] - x[0]) / _TICKS
    for at in np.abs(x - np.linspace(x[0], x[-1], _TICKS)[:, None]).argmin(axis=1).tolist():
        ticks += [at] if x[at] - x[ticks[-1]] > room * 0.8 else []
    shown = steps[ticks].select("threshold", "share").iter_rows()
    axes.set_xticks(x[ticks], [f"{number(cut)}\n{percent(share, 1)}" for cut, share in shown])
    axes.set(ylim=(-0.02, 1.02), xlabel=f"threshold, and share of {noun} flagged", ylabel="value")


def _in_full(threshold: float) -> str:
    """Text that reads back as the very same number."""
    if 1e-9 <= abs(threshold) < 1e16:
        return np.format_float_positional(threshold, trim="-")
    return repr(threshold + 0.0).removesuffix(".0")
