"""The rows that a search holds in memory: their columns to search, and what a metric sums."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation, Model, SliceKey, Slicing
from metricgate.language.nodes import Call
from metricgate.metrics import Measured
from metricgate.metrics.calls import estimate, is_of_labels
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.matrix import TwoClasses, binary_confusion
from metricgate.sources import ROW
from metricgate.summaries import Terms, buckets_of
from metricgate.summaries.groups.reduction import finest_rows
from metricgate.summaries.sample import DRAW, Sampler
from metricgate.summaries.summariser import Pile
from metricgate.summaries.terms import GROUP_NAME

MOST_ROWS, _MOST_CELLS = 1_000_000, 30_000_000
BUCKET, ROW_WEIGHT = "__bucket", "__weight"

Reshape = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class Sample:
    rows: pl.DataFrame  # the search's columns, the terms' row columns, ROW, BUCKET and ROW_WEIGHT
    terms: Terms
    estimate: Estimate  # of the search's metric
    is_whole: bool


@dataclass(frozen=True)
class Searchable:
    """An evaluation's results, with a sample for each judged model and a way to measure again."""

    measured: Measured
    samples: Mapping[str, Sample]
    measure: Callable[[Evaluation, Reshape], Measured]


def marker(number: int) -> Slicing:
    """The slicing by a column that a search adds to the rows."""
    return (SliceKey(f"__segment {number}"),)


@dataclass(frozen=True)
class Request:
    """For one model's sample. Each has its own terms, so that like models' are named alike."""

    evaluation: Evaluation
    model: str
    columns: Sequence[str]
    terms: Terms
    estimate: Estimate
    most: int

    def sample(self, parts: Sequence[tuple[pl.DataFrame, int]]) -> Sample:
        rows = Sampler(self.most).merge(pl.concat(rows for rows, _ in parts if rows.width))
        is_whole = rows.height == sum(seen for _, seen in parts)
        return Sample(rows.sort(ROW, maintain_order=True), self.terms, self.estimate, is_whole)


def requests(evaluation: Evaluation) -> list[Request]:
    if not (search := evaluation.weak_segments):
        return []
    others = [model.name for model in evaluation.models if model.name != evaluation.baseline]
    judged = [model for model in evaluation.models if model.name in (search.models or others)]
    asked = [_terms_of(search.metric, evaluation, model) for model in judged]
    width = sum(len(search.columns) + len(terms.columns.expressions) + 4 for terms, _ in asked)
    most = min(MOST_ROWS, _MOST_CELLS // width)
    return [
        Request(evaluation, model.name, search.columns, *each, most)
        for model, each in zip(judged, asked, strict=True)
    ]


def _terms_of(call: Call, evaluation: Evaluation, model: Model) -> tuple[Terms, Estimate]:
    terms, arguments = Terms(with_replicates=False), dict(call.arguments)
    label = arguments.pop("label", None)
    rows = evaluation.task.rows(evaluation, model, terms, None if label is None else str(label))
    plain = Call(call.name, tuple(arguments.items()))
    if label is not None and is_of_labels(plain, evaluation):  # as four sums, which rows add to
        return terms, estimate(plain, rows, TwoClasses(binary_confusion(rows, rows.prediction)))
    return terms, estimate(call, rows)


class Keeper:
    """Takes batches. Rows are drawn by their position, whatever the order that they come in."""

    def __init__(self, request: Request) -> None:
        self._request, self._sampler = request, Sampler(request.most)
        self._pile = Pile(self._sampler.merge, request.most)
        self._seen: list[int] = []

    def add(self, batch: pl.DataFrame) -> None:
        request, evaluation = self._request, self._request.evaluation
        if evaluation.weight:
            batch = batch.filter(batch[evaluation.weight] > 0)
        batch = finest_rows(evaluation, request.terms, request.columns, batch)
        self._seen.append(batch.height)
        drawn = self._sampler.draw(batch[ROW].to_numpy(), {"at": np.arange(batch.height)})
        if drawn.is_empty():
            return
        rows = batch if drawn.height == batch.height else batch[drawn["at"]]
        weights = rows[evaluation.weight] if evaluation.weight else pl.ones(rows.height, eager=True)
        shown = evaluation.weak_segments.shown if evaluation.weak_segments else ()
        beside = (name for name in (GROUP_NAME, *shown) if name in rows.columns)
        kept = [
            *rows[list(dict.fromkeys([*request.columns, ROW, *beside]))],
            *request.terms.row_columns(rows),
            pl.Series(BUCKET, buckets_of(rows, evaluation), pl.UInt8),
            weights.cast(pl.Float64).alias(ROW_WEIGHT),
        ]
        self._pile.add(pl.DataFrame([drawn[DRAW], *kept]))

    def finish(self) -> tuple[pl.DataFrame, int]:
        return self._pile.total(), sum(self._seen)
