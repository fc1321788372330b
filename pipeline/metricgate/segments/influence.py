"""Any metric as a loss for each row, so that one search serves them all.

A metric of sums is taken as linear near its value, which is exact for a ratio. One of an ordering
is stood in for by each row's misranking, and one of a table of counts by each row's mistakes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.core.job import Direction
from metricgate.metrics.views.ranked import OUTRANKED
from metricgate.segments.samples import ROW_WEIGHT, Sample
from metricgate.summaries.arrays import Floats, Ints, distinct_rows, group_sums, sort_order
from metricgate.summaries.ordering.steps import key_of
from metricgate.summaries.terms import Counts, Ordering, Terms

_STEP = 1e-6


@dataclass(frozen=True)
class RowLosses:
    """Some rows' loss is their sum of `losses` over their sum of `shares`. Higher is worse."""

    losses: Floats
    shares: Floats  # of the metric's denominator: they add up to 1

    @classmethod
    def of(cls, losses: Floats, sizes: Floats) -> "RowLosses":
        total = sizes.sum() or 1.0
        return cls(np.nan_to_num(losses / total, posinf=0, neginf=0), np.nan_to_num(sizes / total))

    @property
    def mean(self) -> float:
        return float(self.losses.sum() / (self.shares.sum() or 1))

    @property
    def excess(self) -> Floats:
        """Each row's loss, less what its share would have by the mean."""
        return self.losses - self.mean * self.shares

    def __getitem__(self, rows: Ints) -> "RowLosses":
        return RowLosses(self.losses.take(rows), self.shares.take(rows))


@np.errstate(all="ignore")
def row_losses(samples: Sequence[Sample], better: Direction) -> list[RowLosses]:
    """Samples that are to be compared get their losses on one scale."""
    first = samples[0]
    if first.terms.orderings:
        return [_misrankings(each) for each in samples]
    if first.terms.counts:
        return [_mistakes(each) for each in samples]
    if any(not each.estimate.value.meta.eq(first.estimate.value) for each in samples):
        return [row_losses([each], better)[0] for each in samples]
    names = [*first.terms.columns.expressions, ROW_WEIGHT]
    pooled = pl.concat((each.rows[names] for each in samples), how="vertical_relaxed")
    losses, sizes = _linear(first, pooled, 1 if better == "lower" else -1)
    ends = np.cumsum([each.rows.height for each in samples])[:-1]
    return list(map(RowLosses.of, np.split(losses, ends), np.split(sizes, ends)))


def is_stood_in_for(terms: Terms) -> bool:
    """Whether the metric can change while its rows' losses stay as they were."""
    return bool(terms.counts or terms.maxima or (terms.orderings and not is_auc(terms)))


def is_auc(terms: Terms) -> bool:
    """Whether the metric asks its orderings for nothing but the mean misranking."""
    return bool(terms.orderings) and all(
        not each.merits.expressions
        and each.means.find(OUTRANKED)
        and len(each.means.expressions) == 1
        for each in terms.orderings.values()
    )


def _linear(sample: Sample, rows: pl.DataFrame, sign: int) -> tuple[Floats, Floats]:
    """Each row's influence on the value, and its part of the denominator."""
    terms, found = sample.terms, sample.estimate
    added = dict(_additions(terms, rows))
    if (is_foreign := np.isnan(sum(added.values()))).any():  # in long data, another model's rows
        added = {name: np.where(is_foreign, 0.0, each) for name, each in added.items()}
    steps = _STEP * np.array([abs(each).sum() or 1.0 for each in added.values()])
    moves = np.vstack([np.zeros(len(steps)), np.diag(steps), -np.diag(steps)])
    totals = pl.DataFrame(
        moves + [each.sum() for each in added.values()], list(added), orient="row"
    )
    maxima = {f"max({name})": pl.lit(rows[name].max()) for name in terms.maxima}
    totals = terms.with_derived(totals.with_columns(**maxima, is_replicate=False))

    def influence(expression: pl.Expr) -> Floats:
        values = totals.with_columns(at=expression.cast(pl.Float64))["at"].to_numpy()
        up, down = values[1:].reshape(2, -1)
        slopes = np.nan_to_num((up - down) / (2 * steps), posinf=0, neginf=0)
        moving = (slope * each for slope, each in zip(slopes, added.values(), strict=True) if slope)
        return sum(moving, np.zeros(rows.height))

    sizes = added["weight"] if found.denominator is None else influence(found.denominator)
    if not sizes.max() > 0 or sizes.min() < -_STEP * sizes.max():
        sizes = added["weight"]
    sizes = np.where(sizes > _STEP * _STEP * sizes.max(), sizes, 0.0)
    return sign * influence(found.value) * sizes.sum(), sizes


def own_values(sample: Sample, rows: pl.DataFrame) -> pl.Series | None:
    """The metric of each of these rows alone, if it is made of plain sums."""
    terms = sample.terms
    if terms.orderings or terms.counts or terms.maxima or terms.products:
        return None
    totals = pl.DataFrame(dict(_additions(terms, rows))).with_columns(is_replicate=False)
    return terms.with_derived(totals).with_columns(own=sample.estimate.value)["own"].fill_nan(None)


def _additions(terms: Terms, rows: pl.DataFrame) -> Iterator[tuple[str, Floats]]:
    """What each row adds to each sum, under the names that the summary gives them."""
    weights = rows[ROW_WEIGHT].to_numpy()
    yield from (("rows", np.ones(rows.height)), ("weight", weights))
    for term in terms.sums:
        values = weights if term.value is None else weights * rows[term.value].to_numpy()
        for level, name in enumerate(term.names):
            yield name, values if term.by is None else values * (rows[term.by] == level).to_numpy()
    centred = {}
    for name in {name for pair in terms.products for name in pair}:
        centred[name] = rows[name].to_numpy() - np.average(rows[name].to_numpy(), weights=weights)
        yield f"offset({name})", weights * centred[name]
    for a, b in terms.products:
        yield f"product({a}, {b})", weights * centred[a] * centred[b]


def _misrankings(sample: Sample) -> RowLosses:
    """The mean loss is 1 - AUC, half from the positives' side and half from the negatives'."""
    losses, sizes = np.zeros((2, sample.rows.height))
    for ordering in sample.terms.orderings.values():
        own_losses, own_sizes = _placements(ordering, sample.rows)
        losses += own_losses
        sizes += own_sizes
    return RowLosses.of(losses, sizes)


def _placements(ordering: Ordering, rows: pl.DataFrame) -> tuple[Floats, Floats]:
    scores, is_positive = (
        np.concatenate([rows[part[at]].to_numpy() for part in ordering.parts]) for at in (0, 1)
    )
    weights = rows[ROW_WEIGHT].to_numpy()
    weights = np.tile(
        weights * rows[ordering.where].to_numpy() if ordering.where else weights,
        len(ordering.parts),
    )
    order, keys = sort_order(key_of(scores))  # from the highest score down
    steps = np.empty(len(keys), np.int64)
    steps[order] = np.append(0, (keys[1:] != keys[:-1]).cumsum())

    def share_above(kind: Floats) -> Floats:
        tied = group_sums(steps, kind, 0)
        above: Floats = (tied.cumsum() - tied / 2).take(steps)
        return above

    positives, negatives = (
        each / (each.sum() or 1) for each in (weights * is_positive, weights * (1 - is_positive))
    )
    if not positives.any():
        losses = sizes = positives
    elif not negatives.any():  # a quantile, of values that were ordered from the least up
        losses, sizes = positives * share_above(positives), positives
    else:
        losses = positives * share_above(negatives) + negatives * (1 - share_above(positives))
        sizes = positives + negatives
    return losses.reshape(-1, rows.height).sum(axis=0), sizes.reshape(-1, rows.height).sum(axis=0)


def _mistakes(sample: Sample) -> RowLosses:
    rows, counts = sample.rows, next(iter(sample.terms.counts.values()))
    weights = rows[ROW_WEIGHT].to_numpy()
    if counts.of_sets:
        return RowLosses.of(weights * _unequal_pairs(counts, rows), weights)
    truth, prediction = rows[counts.truth], rows[counts.prediction]

    def company(*labels: pl.Series) -> Floats:
        """The weight of the rows that have the same."""
        numbers = distinct_rows(labels)[0]
        return group_sums(numbers, weights, 0).take(numbers)

    if not counts.of_classes:  # clusters: one less the row's own B-cubed F1
        agreement = 2 * company(truth, prediction) / (company(truth) + company(prediction))
        return RowLosses.of(weights * (1 - agreement), weights)
    if sample.estimate.denominator is None:  # an average over classes gives small ones more say
        weights = weights / (company(truth) + weights.sum() / truth.n_unique() / 10)
    if truth.dtype != prediction.dtype:
        truth, prediction = truth.cast(pl.String), prediction.cast(pl.String)
    return RowLosses.of(weights * truth.ne_missing(prediction).to_numpy(), weights)


def _unequal_pairs(counts: Counts, rows: pl.DataFrame) -> Floats:
    sides = rows.select(truth=counts.truth, prediction=counts.prediction).with_row_index()
    pairs = sides.explode("truth", "prediction", empty_as_null=False)
    wrong = pairs.filter(pl.col("truth") != pl.col("prediction"))["index"]
    return group_sums(wrong.to_numpy(), None, rows.height)
