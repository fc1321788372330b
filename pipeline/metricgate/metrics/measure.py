"""Evaluating a plan's expressions on the totals: one tidy row for each value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.tables import OVERALL
from metricgate.metrics import confusion
from metricgate.metrics.calls import declaration, direction
from metricgate.metrics.plan import Entry, Plan, unknown_class
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.estimate import ALL_ROWS, PROBES
from metricgate.summaries import BUCKETS, Totals
from metricgate.summaries.arrays import Floats
from metricgate.summaries.counts import MAX_CLASS_ROWS
from metricgate.summaries.terms import IS_REPLICATE, ROW_GRAIN, UNIT_GRAIN, WEIGHT, Counts

# A value this close outside its metric's range is there through rounding.
_ROUNDING = 1e-9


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
    """

    evaluation: Evaluation
    slices: pl.DataFrame  # slice, slice_keys, slice_values, rows; the overall slice is first
    values: pl.DataFrame
    confusion: pl.DataFrame
    curves: pl.DataFrame
    classes: tuple[str, ...] = ()
    weak_segments: tuple[str, ...] = ()  # those of the slices that a search confirmed, worst first


def measure(plan: Plan, totals: Totals) -> Measured:
    evaluation = plan.evaluation
    matrices, drawings = [], []
    for model in evaluation.models:
        name = pl.lit(model.name).alias("model")
        if (cells := confusion.cells(plan.matrices[model.name], totals)).height:
            matrices.append(cells.with_columns(name))
        for curve in (each for drawn in plan.curves[model.name] for each in drawn(totals)):
            drawings.append(curve.with_columns(name, slice=pl.lit(OVERALL)))
    return Measured(
        evaluation,
        totals.slices,
        _values(plan, totals),
        pl.concat(matrices) if matrices else pl.DataFrame(),
        pl.concat(drawings, how="diagonal") if drawings else pl.DataFrame(),
        totals.classes,
    )


def _values(plan: Plan, totals: Totals) -> pl.DataFrame:
    evaluation, classes = plan.evaluation, totals.classes
    plain = [_unless_unknown(each, evaluation, classes) for each in plan.entries if not each.counts]
    frames = [_evaluate(plain, totals.terms, totals, evaluation, [None])]
    for entry in plan.entries:
        if entry.counts:
            by_class = _each_class(entry.counts, totals)
            frames.append(_evaluate([entry], by_class, totals, evaluation, classes))
    values = pl.concat(frames)
    support: pl.Expr | pl.Series = pl.lit(None, pl.Float64)
    if plan.support:
        values = values.unique(["model", "at", "metric"], keep="first", maintain_order=True)
        sizes = _each_class(plan.support, totals).filter(~IS_REPLICATE)["tp"]
        position = values["label"].cast(pl.Enum(classes), strict=False).to_physical()
        support = sizes.gather(position.cast(pl.Int64) * totals.slices.height + values["at"])
    models = pl.col("model").cast(pl.Enum([model.name for model in evaluation.models]))
    values = values.with_columns(support=support).sort(models, "at", maintain_order=True)
    slices = totals.slices.select("slice", "rows")
    if evaluation.needs_replicates:
        slices = slices.with_columns(
            buckets=totals.buckets,
            uneven=not evaluation.has_plain_rows,
            windows=evaluation.unit_window is not None,
            units=totals.terms.gather_every(totals.per_slice).select(ALL_ROWS.units).to_series(),
        )
    return values.drop("at").hstack(slices[values["at"]])


def _unless_unknown(entry: Entry, evaluation: Evaluation, classes: tuple[str, ...]) -> Entry:
    """A misspelt class has no false positives, which must not pass for a good result."""
    if reason := unknown_class(entry.call, evaluation, classes):
        return replace(entry, estimate=Estimate(pl.lit(None, pl.Float64), reason=pl.lit(reason)))
    return entry


def _each_class(counts: Counts, totals: Totals) -> pl.DataFrame:
    """The four counts by class, slice and replicate, also for classes that a slice lacks."""
    height, classes = totals.terms.height, len(totals.classes)
    if height * classes > MAX_CLASS_ROWS:
        raise DataError(
            f"`per_class` on {classes:,} classes in {totals.slices.height:,} slices is too much: "
            f"the limit is {MAX_CLASS_ROWS // totals.per_slice:,} classes times slices."
        )
    dense = {name: np.zeros((classes, height)) for name in ("tp", "fp", "fn", "tn")}
    dense["tn"][:] = totals.terms["weight"].to_numpy()
    grains = {
        f"{side}_{name}": np.tile(totals.terms[name].to_numpy(), (classes, 1))
        for side in ("class", "other")
        for name in ("row_grain", "unit_grain")
        if totals.per_slice > 1
    }
    start = 0
    for size, counted in zip(totals.slicing_sizes, totals.counts[counts.name], strict=True):
        for tables, found in ((dense, counted.classes), (grains, counted.grains)):
            assert found is not None
            found = found.drop_nulls("label")
            slots = found["position"].to_numpy(), found["row"].to_numpy() + start
            for name, table in tables.items():
                table[slots] = found[name].to_numpy()
        start += size * totals.per_slice
    wanted = totals.terms.select("rows", WEIGHT, IS_REPLICATE, ROW_GRAIN, UNIT_GRAIN)
    shared = pl.concat([wanted] * classes)
    return shared.with_columns(**{name: table.ravel() for name, table in (dense | grains).items()})


def _evaluate(
    entries: Sequence[Entry],
    terms: pl.DataFrame,
    totals: Totals,
    evaluation: Evaluation,
    labels: Sequence[str | None],
) -> pl.DataFrame:
    """Rows by entry, label and slice. `terms` has rows by label, slice and replicate."""
    wholes, slices = terms.gather_every(totals.per_slice), totals.slices.height

    def stacked(frame: pl.DataFrame, each: list[pl.Expr | None], dtype: pl.DataType) -> pl.Series:
        named = {f"#{at}": one.cast(dtype) for at, one in enumerate(each) if one is not None}
        found = frame.lazy().with_columns(**named).select(list(named)).collect(engine="in-memory")
        nothing, columns = pl.Series(dtype=dtype).clear(frame.height), found.to_dict()
        every = (columns.get(f"#{at}", nothing) for at in range(len(each)))
        return pl.concat([pl.Series(dtype=dtype), *every], rechunk=True)

    described = pl.DataFrame(
        [_describe(entry, label, evaluation) for entry in entries for label in labels],
        schema=dict.fromkeys(
            ("model", "metric", "label", "better", "no_interval", "table"), pl.String
        )
        | dict.fromkeys(("least", "most"), pl.Float64),
        orient="row",
    )
    frame = described[np.arange(described.height).repeat(slices)]
    estimates = [entry.estimate for entry in entries]
    found = stacked(terms, [each.value for each in estimates], pl.Float64()).to_numpy()
    table = _within_range(found.reshape(-1, totals.per_slice), frame["least"], frame["most"])
    value = pl.Series("value", table[:, 0], nan_to_null=True)
    reasons = stacked(wholes, [each.reason for each in estimates], pl.String())
    frame = frame.with_columns(
        value,
        denominator=stacked(
            wholes, [each.denominator for each in estimates], pl.Float64()
        ).fill_nan(None),
        at=np.tile(np.arange(slices), described.height),
        reason=pl.when(value.is_null()).then(reasons),
    )
    if not evaluation.needs_replicates:
        return frame.drop("least", "most", "no_interval", "table")
    extras: dict[str, list[pl.Expr | None]] = {
        "variance": [each.closed_form.variance if each.closed_form else None for each in estimates],
        "trials": [None if each.trials is None else each.trials / ROW_GRAIN for each in estimates],
        "covariance": [entry.covariance for entry in entries],
        "centre": [each.centre for each in estimates],
    }

    def of_probes(name: str) -> pl.Series:
        given = [[getattr(probe, name) for probe in each.probes] for each in estimates]
        slots = [each[at] if at < len(each) else None for at in range(PROBES) for each in given]
        table = stacked(wholes, slots, pl.Float64()).to_numpy().reshape(PROBES, -1)
        return pl.Series(name, np.ascontiguousarray(table.T), pl.Array(pl.Float64, PROBES))

    replicates = pl.Series(np.ascontiguousarray(table[:, 1:]), dtype=pl.Array(pl.Float64, BUCKETS))
    return frame.with_columns(
        *map(of_probes, ("near", "far", "clump", "seen")),
        withheld=stacked(wholes, [each.withheld for each in estimates], pl.String()),
        replicates=pl.when(pl.col("no_interval").is_null()).then(replicates),
        excess=stacked(terms, [each.excess for each in estimates], pl.Float64()).gather_every(
            totals.per_slice
        ),
        **{name: stacked(wholes, each, pl.Float64()) for name, each in extras.items()},
    )


def _describe(entry: Entry, label: str | None, evaluation: Evaluation) -> tuple[object, ...]:
    call = entry.call if label is None else entry.call.with_argument("label", label)
    low = high = None
    if call.name not in evaluation.custom_metrics:
        declared = declaration(call.name, evaluation)
        low, high = declared.low, declared.high
    label_given, better = dict(call.arguments).get("label"), direction(call, evaluation)
    table = entry.estimate.table and f"{entry.estimate.table} of {label}"
    return entry.model, str(call), label_given, better, entry.estimate.no_interval, table, low, high


def _within_range(table: Floats, least: pl.Series, most: pl.Series) -> Floats:
    """What is not finite becomes NaN, and what rounding took past a bound is brought back."""
    table = np.where(np.isfinite(table), table + 0.0, np.nan)
    bounded = table[:, 0].clip(
        least.fill_null(-np.inf).to_numpy(), most.fill_null(np.inf).to_numpy()
    )
    np.copyto(table[:, 0], bounded, where=abs(bounded - table[:, 0]) < _ROUNDING)
    return table
