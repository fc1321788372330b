"""One column on both sides, which the metrics of drift are written in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.job import PER_COLUMN, Evaluation
from metricgate.metrics.registry import Metric
from metricgate.metrics.views.estimate import Estimate, first_reason
from metricgate.metrics.views.rows import Curves, Formula, Rows
from metricgate.summaries import Totals
from metricgate.summaries.contrast.asked import IS_MISSING
from metricgate.summaries.terms import Contrasted

DISTRIBUTION = "distribution of "  # and the column, as a curve's name


@dataclass(frozen=True)
class DriftRows(Rows):
    """`label` is the column."""

    per = PER_COLUMN

    @classmethod
    def parts(cls, evaluation: Evaluation) -> Sequence[str]:
        return list(evaluation.settings.get("columns") or ["column"])

    @property
    def column(self) -> Contrasted:
        columns = self.parts(self.evaluation)
        if self.label is None:
            raise ConfigError("names a column for some of its metrics, and so must for all.")
        if self.label not in columns:
            raise ConfigError(
                f'is about "{self.label}", which is not listed under columns.'
                + did_you_mean(self.label, columns)
            )
        return self.terms.contrast(self.label)

    def unless_lacking(self, found: Estimate, *reasons: pl.Expr) -> Estimate:
        """Undefined where the reference has no such slice, or for one of these reasons."""
        lacks = pl.when(self.column.reference("size") == 0)
        why = first_reason(lacks.then(pl.lit("the reference has no rows in this slice")), *reasons)
        assert why is not None
        return replace(found, value=pl.when(why.is_null()).then(found.value), reason=why)

    def unless_unordered(self, found: Estimate, *reasons: pl.Expr) -> Estimate:
        """The same for a metric of the column's numbers."""
        column = self.column
        text = "the column is text, which has no order"
        return self.unless_lacking(
            found,
            pl.when(column["is_text"] > 0).then(pl.lit(text)),
            pl.when(column.own("numbers") == 0).then(pl.lit("all current values are missing")),
            pl.when(column.reference("numbers") == 0).then(
                pl.lit("all values of the reference are missing")
            ),
            *reasons,
        )

    def estimate(
        self, declared: Metric, formula: Formula, choices: Mapping[str, str], given: Any
    ) -> Estimate:
        """The bins have no replicates, so a custom formula of them can have no interval."""
        found = super().estimate(declared, formula, choices, given)
        if declared.view is DriftRows and found.excess is None:
            return replace(found, excess=pl.lit(0.0))
        return found

    def curves(self) -> Iterator[Curves]:
        asked = dict(self.terms.contrasts)

        def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
            for name, column in asked.items():
                bins = totals.drawn[column.name]
                ends = {"low": None, "high": None} if "low" not in bins.columns else {}
                yield bins.with_columns(**ends).select(
                    curve=pl.lit(DISTRIBUTION + name),
                    label=pl.when(~IS_MISSING).then("value"),
                    point=pl.int_range(pl.len()),
                    x=pl.col("low").cast(pl.Float64),
                    threshold=pl.col("high").cast(pl.Float64),
                    y="share",
                    weight="reference_share",
                )

        yield drawn
