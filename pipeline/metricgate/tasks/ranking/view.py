"""The judged queries of a ranking evaluation, one row each, and what a model found for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from inspect import unwrap

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation, Model
from metricgate.language.nodes import Call
from metricgate.metrics.calls import calls_within, declaration
from metricgate.metrics.views.rows import Curves, Rows, curve
from metricgate.summaries import Totals
from metricgate.summaries.groups import GROUP
from metricgate.tasks.shared.movers import mover_curves

GRADE, DISCOUNT = "grade", "discount"  # the second is 1 / log2(1 + place)
IDEAL = "ideal"
BY_K, DRAWN_METRICS = "by_k", ("ndcg", "recall", "precision")
_DRAWN_CUTOFFS = (1, 3, 5, 10, 20, 50, 100, 1000)


def table_name(kind: str, model: Model) -> str:
    return f"{kind} of {model.name}"


def length_column(model: Model) -> str:
    return f"__length:{model.name}"


def found_column(level: float) -> str:
    return f"found from {float(level)}"


def relevant_column(level: float) -> str:
    return f"relevant from {float(level)}"


def calls_of(model: Model, evaluation: Evaluation) -> Iterator[Call]:
    """The built-in metrics that it reports, also inside custom ones."""
    calls = (each for call in model.metrics for each in calls_within(call, evaluation))
    return (call for call in calls if call.name not in evaluation.custom_metrics)


def asked_for(argument: str, model: Model, evaluation: Evaluation) -> set[float]:
    """The numbers that they give this argument."""
    given = (dict(call.arguments).get(argument) for call in calls_of(model, evaluation))
    return {float(each) for each in given if isinstance(each, int | float)}


@dataclass(frozen=True)
class Queries(Rows):
    """A *hit* is a judged item that the model ranked. Hits and judgments have GRADE and PLACE."""

    ties: str = ""  # "best" or "worst" to break ties by grade, for or against the model

    @property
    def length(self) -> pl.Expr:
        """How many places the query's ranking has."""
        return pl.col(length_column(self.model))

    def level(self, relevant_from: float | None) -> float:
        return float(relevant_from or self.evaluation.settings["relevant_from"])

    def of_hits(self, aggregation: pl.Expr) -> pl.Expr:
        """A value for each query, which is 0 without hits."""
        kinds = filter(None, [self.ties, "hits"])
        tables = (table_name(kind, self.model) for kind in kinds)
        return pl.coalesce(*(self.terms.of_group(aggregation, table) for table in tables), 0.0)

    def of_ideal(self, aggregation: pl.Expr) -> pl.Expr:
        """The same over all items with a grade above 0, placed by falling grade."""
        return self.terms.of_group(aggregation, IDEAL).fill_null(0)

    def means(self) -> list[Call]:
        """The reported metrics that are a mean over queries, and better high or low."""
        calls = dict.fromkeys(calls_of(self.model, self.evaluation))
        declared = {call: declaration(call.name, self.evaluation) for call in calls}
        return [c for c, d in declared.items() if hasattr(d.formula, "__wrapped__") and d.by_slice]

    def each(self, call: Call) -> pl.Expr:
        """Such a metric's value for each query."""
        formula = unwrap(declaration(call.name, self.evaluation).formula)
        value: pl.Expr = formula(self, **dict(call.arguments))
        return value

    def curves(self) -> Iterator[Curves]:
        yield self._by_cutoff()
        for call in self.means()[:1]:
            better = declaration(call.name, self.evaluation).better or "higher"
            yield from mover_curves(self, str(call), lambda rows: rows.each(call), better)  # noqa: B023

    def _by_cutoff(self) -> Curves:
        terms, longest = self.terms, self.max(self.length)
        sums = {
            name: [
                terms.overall_sums_by(
                    self.each(Call(name, (("k", k),))), pl.col(GROUP).is_null(), 1
                )
                for k in _DRAWN_CUTOFFS
            ]
            for name in DRAWN_METRICS
        }

        def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
            most, weight = totals.terms.head(1).select(longest, self.weight).row(0)
            cutoffs = np.array([k for k in _DRAWN_CUTOFFS if k <= max(most, 1)], np.float64)
            for name, each in sums.items():
                means = np.array([totals.overall_sums[term][0] / weight for term in each])
                yield curve(BY_K, x=cutoffs, y=means[: len(cutoffs)]).with_columns(
                    label=pl.lit(name)
                )

        return drawn
