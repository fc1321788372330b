"""Label metrics at another threshold than the model's: a given one, or one that a target picks."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from metricgate.metrics.parameters import ANY_NUMBER, SHARE, SOME_SHARE, Accepts, Parameter
from metricgate.metrics.views import Confusion, Estimate, Rows
from metricgate.metrics.views.matrix import binary_confusion, rest
from metricgate.metrics.views.ranked import ordering_of, rests_on_few
from metricgate.metrics.views.rows import ROUNDING
from metricgate.summaries.terms import (
    FP,
    IS_REPLICATE,
    NEGATIVES,
    POSITIVES,
    ROWS,
    TIED_NEGATIVES,
    TIED_POSITIVES,
    TP,
    WEIGHT,
    Ordering,
    Point,
    Slopes,
)

_TOP = Accepts(
    "a share between 0 and 1, or a whole number of rows",
    lambda value: value > 0 and (value < 1 or value == int(value)),
)
OPERATING_POINTS = {
    name: Parameter(name, accepts)
    for name, accepts in [
        ("threshold", ANY_NUMBER),
        ("recall", SOME_SHARE),
        ("precision", SOME_SHARE),
        ("fpr", SHARE),
        ("top", _TOP),
    ]
}
BY = Parameter("by", ("rows", "weight"))  # what `top` counts

_AT_STEP = Confusion.of_flagged(TP, FP, POSITIVES, NEGATIVES)


@dataclass(frozen=True)
class Goal:
    """A label metric as something to maximise by moving the threshold."""

    merit: Callable[[Confusion], pl.Expr]
    gains_from: str | None
    any_score: bool  # a custom formula may peak at a score that only negatives have


@dataclass(frozen=True)
class _Target:
    """A share that a threshold must keep at or above its target, or at or below it."""

    part: Callable[[Confusion], pl.Expr]
    whole: Callable[[Confusion], pl.Expr]
    is_floor: bool
    eased_by: str

    def share(self, counts: Confusion) -> pl.Expr:
        return self.part(counts) / self.whole(counts)

    def is_met(self, target: pl.Expr | float) -> pl.Expr:
        gap = self.part(_AT_STEP) - target * self.whole(_AT_STEP)
        is_close = (gap if self.is_floor else -gap) >= -ROUNDING * self.whole(_AT_STEP)
        return is_close & (self.whole(_AT_STEP) > 0)

    def edge(self, target: pl.Expr | float) -> pl.Expr:
        """A merit that picks the step at which the target is only just met."""
        return pl.when(self.is_met(target)).then(-TP if self.eased_by == "more positives" else TP)


_TARGETS = {
    "recall": _Target(lambda c: c.tp, lambda c: c.positives, True, "more positives"),
    "precision": _Target(lambda c: c.tp, lambda c: c.flagged, True, "fewer positives"),
    "fpr": _Target(lambda c: c.fp, lambda c: c.negatives, False, "fewer positives"),
    "top": _Target(lambda c: c.flagged, lambda c: c.total, False, "fewer positives"),
}


def confusion_at(
    rows: Rows, key: str, target: float, goal: Goal | None, by: str | None
) -> tuple[Confusion, pl.Expr]:
    """The counts at an operating point, and the reason where there is no such point.

    Of the thresholds that meet a target, the best for the goal is taken. A goal that gains from
    whatever eases the target would run off to the end of the scores, so for it, and where there is
    no goal, the target is only just met.
    """
    if key == "threshold":
        return binary_confusion(rows, rows.is_flagged(target)), pl.lit(None, pl.String)
    if key == "top":
        is_budget = rows.evaluation.weight and by == "rows"
        counts = _top_rows(rows, target) if is_budget else _top(rows, target)
        return _computed_once(rows, counts), pl.lit(None, pl.String)
    ordering, kind = ordering_of(rows), _TARGETS[key]
    if goal and goal.gains_from == kind.eased_by:
        goal = None
    merit = pl.when(kind.is_met(target)).then(goal.merit(_AT_STEP)) if goal else kind.edge(target)
    point = ordering.best(merit, resampled=True, any_score=bool(goal and goal.any_score))
    tp, fp = _replicated(rows, ordering, point, kind, pl.lit(target))
    is_missing = point["score"].is_nan()
    if key == "fpr":  # flagging nothing always meets it
        nothing = _nothing_flagged(ordering)
        if goal:
            is_missing |= (goal.merit(nothing).fill_nan(None) > point["merit"]).fill_null(False)
        instead = 0 / nothing.negatives
        tp, fp = (pl.when(is_missing).then(instead).otherwise(count) for count in (tp, fp))
    reason = pl.when(tp.is_nan()).then(pl.lit(f"no threshold meets {key}={target}"))
    return _computed_once(rows, _with_totals(ordering, tp, fp)), reason


def too_far_out(rows: Rows, key: str, target: float) -> pl.Expr | None:
    """Why there is no interval, where a target picks its threshold by a handful of errors."""
    if key not in ("recall", "precision", "fpr"):
        return None
    ordering, (of_positive, of_negative) = ordering_of(rows), rows.grains
    positives, negatives = ordering.total("positives"), ordering.total("negatives")
    if key == "recall":
        return rests_on_few(positives * (1 - target) / of_positive.row, "misses")
    allowed = negatives * target if key == "fpr" else positives * (1 - target) / target
    return rests_on_few(allowed / of_negative.row, "false alarms")


def best_threshold(rows: Rows, goal: Goal) -> Estimate:
    ordering = ordering_of(rows)
    point = ordering.best(goal.merit(_AT_STEP), any_score=goal.any_score)
    of_nothing = goal.merit(_nothing_flagged(ordering)).fill_nan(None)
    is_beaten = (of_nothing > point["merit"] + ROUNDING * of_nothing.abs()).fill_null(False)
    threshold = point["score"] if rows.model.higher_is == "positive" else 0 - point["score"]
    return Estimate(
        pl.when(~is_beaten).then(threshold),
        reason=pl.when(is_beaten).then(pl.lit("flagging no row at all beats every threshold")),
    )


def _top(rows: Rows, top: float) -> Confusion:
    """The highest scores of each slice. Of rows tied at the cut, a part of each is flagged."""
    ordering = ordering_of(rows)
    wanted = top * WEIGHT if top < 1 else pl.min_horizontal(pl.lit(float(top)), WEIGHT)
    tied = TIED_POSITIVES + TIED_NEGATIVES
    found = ordering.mean(((wanted - (TP + FP - tied)) / tied).clip(0, 1).fill_nan(0))
    positives, negatives = (ordering.total(name, held=True) for name in ("positives", "negatives"))
    share = pl.lit(top) if top < 1 else (top / (positives + negatives)).clip(upper_bound=1)
    tp = found.fill_nan(0) * positives
    if rows.terms.with_replicates:
        kind = _TARGETS["top"]
        near = ordering.best(kind.edge(wanted / WEIGHT), resampled=True)
        moved, _ = _replicated(rows, ordering, near, kind, wanted / WEIGHT)
        tp += pl.when(IS_REPLICATE).then(moved - near["tp"]).otherwise(0.0)
    flagged = share * (ordering.total("positives") + ordering.total("negatives"))
    return _with_totals(ordering, tp, rest(flagged, tp))


def _top_rows(rows: Rows, top: float) -> Confusion:
    """The same where the cut counts rows, and the counts on either side of it are weights.

    Each class is ranked against all rows, so that a step's FP is its place among them.
    """
    wanted = top * NEGATIVES if top < 1 else pl.min_horizontal(pl.lit(float(top)), NEGATIVES)
    inside = ((wanted - (FP - TIED_NEGATIVES)) / TIED_NEGATIVES).clip(0, 1).fill_nan(0)
    # Other rows push those near the cut across it. Near is within two standard errors.
    width = pl.max_horizontal(4 * (wanted * (1 - wanted / NEGATIVES)).sqrt(), TIED_NEGATIVES)
    is_near = (wanted - (FP - TIED_NEGATIVES / 2)).abs() < width / 2
    slope = (is_near & (wanted < NEGATIVES)) / width
    slopes = Slopes(fp=-slope, tied_negatives=slope / 2, by_rate=True)
    flagged, totals = [], []
    for of_class in (rows.truth, ~rows.truth):
        ordering = rows.terms.ordering((rows.score, of_class), where=of_class, against_rows=True)
        totals.append(ordering.total("positives"))
        flagged.append(ordering.mean(inside, slopes).fill_nan(0) * totals[-1])
    return Confusion.of_flagged(*flagged, *totals)


def _replicated(
    rows: Rows, ordering: Ordering, point: Point, kind: _Target, target: pl.Expr
) -> tuple[pl.Expr, pl.Expr]:
    """The point's tp and fp. Without a bucket, the target would have picked another threshold.

    So each replicate slides along the ROC curve until its share is what it was with all rows. The
    curve's direction is that of the chord between targets two standard errors to either side.
    """
    if not rows.terms.with_replicates:
        return point["tp"], point["fp"]
    trials = ROWS * kind.whole(_AT_STEP) / WEIGHT
    room = 0.9 * pl.min_horizontal(target, 1 - target)
    reach = pl.min_horizontal(2 * (target * (1 - target) / trials).sqrt(), room)
    ends = [ordering.best(kind.edge(target + way * reach)) for way in (1, -1)]
    along_tp, along_fp = (
        ends[0][count].fill_nan(0) - ends[1][count].fill_nan(0) for count in ("tp", "fp")
    )
    tp, fp = point.resampled("tp"), point.resampled("fp")
    share = kind.share(_with_totals(ordering, point["tp"], point["fp"], held=True))
    here, along = (
        _with_totals(ordering, tp, fp),
        Confusion(along_tp, along_fp, -along_tp, -along_fp),
    )
    slope = kind.part(along) - share * kind.whole(along)
    shortfall = share * kind.whole(here) - kind.part(here)
    is_sloped = _unless_rounding(slope) != 0
    distance = rows.terms.derive(pl.when(is_sloped).then(shortfall / slope).otherwise(0.0))
    tp, fp = (
        rows.terms.derive(pl.when(IS_REPLICATE).then(_unless_rounding(slid)).otherwise(held))
        for slid, held in (
            (tp + distance * along_tp, point["tp"]),
            (fp + distance * along_fp, point["fp"]),
        )
    )
    return tp, fp


def _unless_rounding(weight: pl.Expr) -> pl.Expr:
    """What sums leave of an exact 0 depends on their order, and must not be divided by."""
    return pl.when(weight.abs() <= 1e-10 * WEIGHT).then(0.0).otherwise(weight)


def _computed_once(rows: Rows, counts: Confusion) -> Confusion:
    return Confusion(*map(rows.terms.derive, (counts.tp, counts.fp, counts.fn, counts.tn)))


def _nothing_flagged(ordering: Ordering) -> Confusion:
    return _with_totals(ordering, pl.lit(0.0), pl.lit(0.0), held=True)


def _with_totals(ordering: Ordering, tp: pl.Expr, fp: pl.Expr, *, held: bool = False) -> Confusion:
    positives, negatives = (ordering.total(name, held=held) for name in ("positives", "negatives"))
    return Confusion.of_flagged(tp, fp, positives, negatives)
