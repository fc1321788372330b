"""The thresholds that a run keeps, with the counts at each, and the gains by share of rows."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.metrics.views import Rows
from metricgate.metrics.views.rows import ROUNDING, Curves, curve
from metricgate.summaries import Totals
from metricgate.summaries.arrays import Floats, Ints
from metricgate.summaries.terms import FP, POSITIVES, TIED_POSITIVES, TP, WEIGHT

RECALLS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
PRECISIONS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_TOPS = np.array([0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5])
# Where positives are rare, all that matters happens within the first few rows of a hundred.
_SHARES = np.concatenate([_TOPS, np.geomspace(1e-4, 0.1, 31), np.linspace(0.12, 0.98, 44)])


class Picks(NamedTuple):
    """Positions among steps, of equals the strictest. A target that none meets is left out."""

    by_recall: dict[float, int]  # the most precise that reaches it
    by_precision: dict[float, int]  # the highest recall that keeps it
    best_f1: int


def pick(tp: Floats, flagged: Floats, positives: float) -> Picks:
    """Of steps that each add a positive, from the strictest down."""
    precision = tp / flagged
    starts = {goal: int(tp.searchsorted((goal - ROUNDING) * positives)) for goal in RECALLS}
    best_from = {at: at + int(precision[at:].argmax()) for at in {*starts.values()} - {len(tp)}}
    by_precision = {}
    for goal in PRECISIONS:
        if (is_met := precision >= goal - ROUNDING).any():
            by_precision[goal] = len(tp) - 1 - int(is_met[::-1].argmax())
    return Picks(
        {goal: best_from[at] for goal, at in starts.items() if at in best_from},
        by_precision,
        int((tp / (flagged + positives)).argmax()),
    )


def last_within(flagged: Floats, budgets: Floats) -> Ints:
    """For each budget, the last of the steps that flag no more, or -1."""
    return flagged.searchsorted(budgets * (1 + ROUNDING), "right") - 1


def cutoff_curves(rows: Rows, condition: str) -> Iterator[Curves]:
    """Adds to the steps that `ordering_curves` keeps. `condition` says which rows are flagged."""
    ordering = rows.terms.find_ordering(rows.score, rows.truth)
    if not ordering or ordering.drawn is None:
        return
    counts = [TP, FP, TIED_POSITIVES, POSITIVES, WEIGHT]
    # The walk sees one range of scores at a time. What is best of all is best in its range too,
    # so choosing again among all that it kept gives the same steps however the ranges were cut.
    ordering.drawn = wanted = ordering.drawn | pl.map_batches(counts, _is_wanted, pl.Boolean)

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        kept = totals.drawn.get(ordering.name)
        if kept is None or not kept["tp"][-1]:
            return
        next_top = pl.col("top").shift(-1, fill_value=-np.inf)
        below = pl.when(pl.col("below") < pl.col("score")).then("below").otherwise(next_top)
        steps = kept.with_columns(below=below).filter(wanted)
        tp, fp = steps["tp"].to_numpy(), steps["fp"].to_numpy()
        scores = np.array([_rounded(*pair) for pair in steps["score", "below"].iter_rows()])
        thresholds = scores if rows.model.higher_is == "positive" else 0 - scores
        points = curve("thresholds", x=tp, y=fp, threshold=thresholds, weight=tp + fp)
        yield points.with_columns(label=pl.lit(condition))
        yield _gains(steps).with_columns(label=pl.lit(rows.evaluation.weight, pl.String))

    yield drawn


def _is_wanted(columns: Sequence[pl.Series]) -> pl.Series:
    tp, fp, tied, positives, weight = (each.to_numpy() for each in columns)
    is_wanted: NDArray[np.bool_] = np.zeros(len(tp), bool)
    is_wanted[-1:] = True  # the last of all flags every row
    if len(live := np.flatnonzero(tied > 0)):
        tp, flagged = tp[live], (tp + fp)[live]
        by_recall, by_precision, best_f1 = pick(tp, flagged, positives[0])
        by_share = flagged.searchsorted(_SHARES * weight[0])
        is_wanted[live[[*by_recall.values(), *by_precision.values(), best_f1]]] = True
        is_wanted[live[by_share[by_share < len(live)]]] = True
        within = last_within(flagged, _TOPS * weight[0])
        is_wanted[live[within[within >= 0]]] = True
    return pl.Series(is_wanted)


def _rounded(score: float, below: float) -> float:
    """With as few digits as flag the same rows, be they compared as Float32 or as Float64."""
    with np.errstate(over="ignore"):
        compared = np.float32 if float(np.float32(below)) == below else np.float64
        for digits in range(3, 17):
            short = float(Context(digits, ROUND_FLOOR).create_decimal(repr(score)))
            if float(compared(short)) > below:
                return short
    return score


def _gains(steps: pl.DataFrame) -> pl.DataFrame:
    """As `top=` counts: of rows that tie at the cut, a part of each is flagged."""
    tp, fp, new, beside = steps["tp", "fp", "tied_positives", "tied_negatives"].to_numpy().T
    flagged = _TOPS * steps["weight"][0]
    at = (tp + fp).searchsorted(flagged)
    tied = (new + beside)[at]
    outside = np.divide((tp + fp)[at] - flagged, tied, out=np.zeros(len(at)), where=tied > 0)
    return curve("gains", x=_TOPS, y=tp[at] - new[at] * outside.clip(0, 1), weight=flagged)
