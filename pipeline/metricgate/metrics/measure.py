"""A plan's results. Its values are worked out for one model and some of the slices at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from metricgate.core.chunks import stacked_sparingly
from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.tables import OVERALL
from metricgate.metrics import confusion
from metricgate.metrics.plan import Entry, Plan, unknown_class
from metricgate.metrics.shelved import NUMBERS_PER_VALUE, PLACE, Shelved
from metricgate.metrics.value_rows import describe, evaluate, expressions
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.estimate import ALL_ROWS
from metricgate.summaries import Totals
from metricgate.summaries.classes import MAX_CLASS_ROWS, NUMBERS_PER_CLASS
from metricgate.summaries.parts import in_parts, overlaps
from metricgate.summaries.terms import IS_REPLICATE
from metricgate.system import heap, interrupts

_OF_EVERY_SLICE = ("rows", "weight", "row_grain", "unit_grain")
_COPIES = 3  # of a value's replicates, while they are made


@dataclass(frozen=True)
class Measured:
    """One evaluation's results.

    `values` has model, slice, metric, label, value, denominator, reason, rows, support (the rows of
    the class that `label` names) and better. Where intervals are wanted it also has:

    - `replicates`, the value without each bucket, and the range from `least` to `most`.
    - Of the slice: how many `buckets` hold rows, whether they are `windows` of time, its size in
      `units`, and whether weights or units make its rows `uneven`.
    - `near`, `far`, `clump` and `seen` of each probe, or a proportion's `trials`.
    - The `variance`, and the `covariance` with the baseline, where they have a closed form.
    - The Estimate's `table`, `centre`, `excess`, `withheld` and `no_interval`.

    Of very many values most of these are `shelved`, so intervals read their rows through `whole`.
    """

    evaluation: Evaluation
    slices: pl.DataFrame  # slice, slice_keys, slice_values, rows; the overall slice is first
    values: pl.DataFrame
    confusion: pl.DataFrame
    curves: pl.DataFrame
    classes: tuple[str, ...] = ()
    weak_segments: tuple[str, ...] = ()  # those of the slices that a search confirmed, worst first
    shelved: Shelved | None = None

    def of_model(self, model: str) -> pl.DataFrame:
        """Its values. A filter would copy those of all models first."""
        return self._by_model[model]

    @cached_property
    def _by_model(self) -> dict[str, pl.DataFrame]:
        parts, start = defaultdict(list), 0
        for length, model in self.values["model"].rle().struct.unnest().rows():
            parts[model].append(self.values[start : (start := start + length)])
        return defaultdict(self.values.clear, {name: pl.concat(own) for name, own in parts.items()})

    def whole(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows of `values` with all of their columns. Those of an earlier run stay as they are."""
        return self.shelved.restored(rows) if self.shelved and PLACE in rows.columns else rows


def measure(plan: Plan, totals: Totals) -> Measured:
    evaluation = plan.evaluation
    matrices, drawings = [], []
    for model in evaluation.models:
        name = pl.lit(model.name).alias("model")
        if (cells := confusion.cells(plan.matrices[model.name], totals)).height:
            matrices.append(cells.with_columns(name))
        if curves := [each for drawn in plan.curves[model.name] for each in drawn(totals)]:
            together = pl.concat(curves, how="diagonal", rechunk=True)
            drawings.append(together.with_columns(name, slice=pl.lit(OVERALL)))
    count = totals.slices.height * sum(len(totals.classes) if e.counts else 1 for e in plan.entries)
    shelved = None
    if evaluation.needs_replicates and not totals.space.admits_results(
        8 * NUMBERS_PER_VALUE * count
    ):
        shelved = Shelved(totals.space)
    parts = (part for model in evaluation.models for part in _values(plan, totals, model.name))
    return Measured(
        evaluation,
        totals.slices,
        stacked_sparingly(map(shelved.put, parts) if shelved else parts),
        pl.concat(matrices) if matrices else pl.DataFrame(),
        pl.concat(drawings, how="diagonal") if drawings else pl.DataFrame(),
        totals.classes,
        shelved=shelved,
    )


def _values(plan: Plan, totals: Totals, model: str) -> Iterator[pl.DataFrame]:
    """A model's values by slice, in parts."""
    evaluation, classes, per_slice = plan.evaluation, totals.classes, plan.terms.per_slice
    own = [each for each in plan.entries if each.model == model]
    plain = [_unless_unknown(each, evaluation, classes) for each in own if not each.counts]
    if plan.support and totals.slices.height * per_slice * len(classes) > MAX_CLASS_ROWS:
        raise DataError(
            f"`per_class` on {len(classes):,} classes in {totals.slices.height:,} slices is too "
            f"much: the limit is {MAX_CLASS_ROWS // per_slice:,} classes times slices."
        )
    groups = [(plain, describe(plain, [None], evaluation), "")]
    groups += [([e], describe([e], classes, evaluation), e.counts.name) for e in own if e.counts]
    read = plan.terms.read_by(each for entry in plain for each in expressions(entry))
    names = [name for name in totals.terms.columns if name in read or name in _OF_EVERY_SLICE]
    numbers = len(names) + _COPIES * sum(described.height for _, described, _ in groups)
    numbers += NUMBERS_PER_CLASS * len(classes) * bool(plan.support)

    parts = in_parts(np.full(totals.slices.height, numbers * per_slice))
    if len(parts) > 1:  # what the summaries took
        heap.give_back()
    for start, stop in parts:
        interrupts.check()
        terms = plan.terms.with_derived(totals.between(names, start, stop, per_slice), only=read)
        each_class = cache(partial(_each_class, totals, terms, start, stop))
        values = pl.concat(
            evaluate(entries, described, each_class(of) if of else terms, stop - start, per_slice)
            for entries, described, of in groups
        )
        support: pl.Expr | pl.Series = pl.lit(None, pl.Float64)
        if plan.support:
            values = values.unique(["at", "metric"], keep="first", maintain_order=True)
            sizes = each_class(plan.support.name)["tp"].gather_every(per_slice)
            position = values["label"].cast(pl.Enum(classes), strict=False).to_physical()
            support = sizes.gather(position.cast(pl.Int64) * (stop - start) + values["at"])
        values = values.with_columns(support=support).sort("at", maintain_order=True)
        slices = totals.slices[start:stop].select("slice", "rows")
        if evaluation.needs_replicates:
            slices = slices.with_columns(
                buckets=totals.buckets[start:stop],
                uneven=not evaluation.has_plain_rows,
                windows=evaluation.unit_window is not None,
                units=totals.terms[start:stop].select(ALL_ROWS.units).to_series(),
            )
        yield values.drop("at").hstack(slices[values["at"]])


def _unless_unknown(entry: Entry, evaluation: Evaluation, classes: tuple[str, ...]) -> Entry:
    """A misspelt class has no false positives, which must not pass for a good result."""
    if reason := unknown_class(entry.call, evaluation, classes):
        return replace(entry, estimate=Estimate(pl.lit(None, pl.Float64), reason=pl.lit(reason)))
    return entry


def _each_class(
    totals: Totals, terms: pl.DataFrame, start: int, stop: int, counts: str
) -> pl.DataFrame:
    """The four counts by class, slice and replicate, also for classes that a slice lacks."""
    classes, per_slice = len(totals.classes), terms.height // (stop - start)
    dense = {name: np.zeros((classes, terms.height)) for name in ("tp", "fp", "fn", "tn")}
    dense["tn"][:] = terms["weight"].to_numpy()
    grains = {
        f"{side}_{name}": np.tile(terms[name].to_numpy(), (classes, 1))
        for side in ("class", "other")
        for name in ("row_grain", "unit_grain")
        if per_slice > 1
    }
    row = 0
    for at, first, last in overlaps(totals.slicing_sizes, start, stop):
        counted = totals.by_class[counts][at].between(first, last)
        for tables, found in zip((dense, grains), counted, strict=True):
            found = found.drop_nulls("label")
            slots = found["position"].to_numpy(), found["row"].to_numpy() + row
            for name, table in tables.items():
                table[slots] = found[name].to_numpy()
        row += (last - first) * per_slice
    shared = pl.concat([terms.select(*_OF_EVERY_SLICE, IS_REPLICATE)] * classes, rechunk=True)
    return shared.with_columns(**{name: table.ravel() for name, table in (dense | grains).items()})
