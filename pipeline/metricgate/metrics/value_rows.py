"""Estimates evaluated on some of the slices: one tidy row for each value."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation
from metricgate.metrics.calls import declaration, direction
from metricgate.metrics.plan import Entry
from metricgate.metrics.views.estimate import PROBES
from metricgate.summaries import BUCKETS
from metricgate.summaries.arrays import Floats
from metricgate.summaries.terms import ROW_GRAIN

# A value this close outside its metric's range is there through rounding.
_ROUNDING = 1e-9


def expressions(entry: Entry) -> Iterator[pl.Expr]:
    """All that `evaluate` reads of an entry."""
    found = entry.estimate
    for holder in (entry, found, *filter(None, [found.closed_form]), *found.probes):
        yield from (each for each in vars(holder).values() if isinstance(each, pl.Expr))


def describe(
    entries: Sequence[Entry], labels: Sequence[str | None], evaluation: Evaluation
) -> pl.DataFrame:
    """What is the same on every slice, by entry and label."""
    return pl.DataFrame(
        [_describe(entry, label, evaluation) for entry in entries for label in labels],
        schema=dict.fromkeys(
            ("model", "metric", "label", "better", "no_interval", "table"), pl.String
        )
        | dict.fromkeys(("least", "most"), pl.Float64),
        orient="row",
    )


def evaluate(
    entries: Sequence[Entry],
    described: pl.DataFrame,
    terms: pl.DataFrame,
    slices: int,
    per_slice: int,
) -> pl.DataFrame:
    """Rows by entry, label and slice. `terms` has rows by label, slice and replicate."""
    wholes = terms.gather_every(per_slice) if per_slice > 1 else terms

    def stacked(frame: pl.DataFrame, each: list[pl.Expr | None], dtype: pl.DataType) -> pl.Series:
        named = {f"#{at}": one.cast(dtype) for at, one in enumerate(each) if one is not None}
        found = frame.lazy().with_columns(**named).select(list(named)).collect(engine="in-memory")
        nothing, columns = pl.Series(dtype=dtype).clear(frame.height), found.to_dict()
        every = (columns.get(f"#{at}", nothing) for at in range(len(each)))
        return pl.concat([pl.Series(dtype=dtype), *every], rechunk=True)

    frame = described[np.arange(described.height).repeat(slices)]
    estimates = [entry.estimate for entry in entries]
    found = stacked(terms, [each.value for each in estimates], pl.Float64()).to_numpy()
    table = _within_range(found.reshape(-1, per_slice), frame["least"], frame["most"])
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
    if per_slice == 1:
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
            per_slice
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
