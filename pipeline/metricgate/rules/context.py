"""Finds the value that a reference means: whose model, which slice, which run."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from metricgate.core.history import EarlierRun, Found, History, Incomparable, NoneYet
from metricgate.core.job import PER_CLASS, Model, Rule
from metricgate.core.tables import METRICS, OVERALL
from metricgate.language import references
from metricgate.language.nodes import Call, MetricUse, Node
from metricgate.metrics import Measured
from metricgate.rules.check_rows import explain_absence, slice_text, slices, without_left_out
from metricgate.rules.numbers import NO_TEXT

Past = Mapping[Call, Found | NoneYet | Incomparable]

_RUN_SCOPES = ("previous", "last_passed", "initial", "run")
_PLAIN = ("model", "slice", "metric", "value", "reason", "support")


def run_scope(reference: MetricUse) -> Call | None:
    return _scope(reference, *_RUN_SCOPES)


def recall_past(measured: Measured, rule: Rule, history: History) -> Past:
    """The earlier runs that a rule names."""
    wanted: defaultdict[Call, set[str]] = defaultdict(set)
    for reference in references(rule.expect):
        if scope := run_scope(reference):
            wanted[scope].add(str(reference.metric))
            wanted[scope].update(_part_names(measured, rule, reference.metric).values())
    past = {
        scope: history.look_up(scope, measured.evaluation, sorted(metrics), rule.severity)
        for scope, metrics in wanted.items()
    }
    return {
        scope: _with_enough_rows(found, measured, rule) if isinstance(found, Found) else found
        for scope, found in past.items()
    }


def _with_enough_rows(found: Found, measured: Measured, rule: Rule) -> Found:
    """A value that `min_rows` would have skipped is no level for a slice that is judged now."""
    if not (found.before and (rule.min_rows or found.median_of)):
        return found
    now = without_left_out(slices(measured, rule.slice, (*rule.for_each, *rule.across)), rule)
    judged = now.filter(pl.col("rows") >= rule.min_rows)["slice"]
    if found.median_of:  # each slice has first runs of its own
        named = (_scope(reference, "slice") for reference in references(rule.expect))
        others = (slices(measured, _values_of(scope))["slice"] for scope in named if scope)
        wanted = {OVERALL, *pl.concat([judged, *others])}
    else:
        wanted = set(judged) & set(found.metrics.filter(pl.col("rows") < rule.min_rows)["slice"])
    if not wanted:
        return found
    older = found.before(wanted, rule.min_rows)
    kept = found.metrics.join(older, on=["model", "slice", "metric"], how="anti")
    return replace(found, metrics=kept.vstack(older), stand_ins=sorted(older["run_id"].unique()))


@dataclass(frozen=True)
class Context:
    """One rule on one model, with all that its references can reach."""

    measured: Measured
    rule: Rule
    model: Model
    past: Past

    def read(self, reference: MetricUse, checks: pl.DataFrame) -> pl.DataFrame:
        """The reference's row of values for each check. `undefined` says why one has no value.

        A reference to a run that does not exist yet has no value, but is not undefined.
        """
        model = self.model.name
        if _scope(reference, "baseline"):
            model = str(self.measured.evaluation.baseline)
        place, absence = self._place(reference)
        values, absence = self._source(reference, model, absence)
        if self.rule.confidence is None:  # replicates are large, and only intervals read them
            values = values[[name for name in _PLAIN if name in values.columns]]
        wanted = checks.with_columns(slice=place, metric=self.metric_name(reference))
        names = self.part_names(reference).values() or [str(reference.metric)]
        rows = wanted.select("slice", "metric").join(
            values.filter(pl.col("model") == model, pl.col("metric").is_in(list(names))),
            on=["slice", "metric"],
            how="left",
            maintain_order="left",
            validate="m:1",
        )
        reason = pl.col("reason").fill_null("it has no value").str.replace(r"([^.?])$", "${1}.")
        why = pl.when(pl.col("model").is_null()).then(absence).otherwise(reason)
        undefined = pl.when(pl.col("value").is_null()).then(f"{reference} is undefined: " + why)
        return rows.with_columns(undefined=undefined)

    def size(self, checks: pl.DataFrame) -> pl.Expr:
        """What `min_rows` counts: the slice's rows or, class by class, those of the class."""
        by_class = next(filter(self.part_names, references(self.rule.expect)), None)
        if by_class is None or not self.rule.min_rows or self.rule.each != PER_CLASS:
            return pl.col("rows")
        owner = tuple(scope for scope in by_class.scopes if scope.name == "baseline")
        return pl.lit(self.read(MetricUse(by_class.metric, owner), checks)["support"]).fill_null(0)

    def part_names(self, reference: MetricUse) -> Mapping[str, str]:
        """Its metric's name for each class or column, if this rule reads it so."""
        return _part_names(self.measured, self.rule, reference.metric)

    def metric_name(self, reference: MetricUse) -> pl.Expr:
        if names := self.part_names(reference):
            return pl.col("label").replace_strict(names, default=None, return_dtype=pl.String)
        return pl.lit(str(reference.metric))

    def awaited(self, node: Node) -> str | None:
        """Why an earlier run that the expression needs is not there yet, if one is not."""
        answers = self._answers(node).values()
        return next((answer.reason for answer in answers if isinstance(answer, NoneYet)), None)

    def earlier_runs(self, node: Node) -> dict[Call, EarlierRun]:
        return {
            scope: answer.run
            for scope, answer in self._answers(node).items()
            if not isinstance(answer, NoneYet) and answer.run
        }

    def _answers(self, node: Node) -> Past:
        return {scope: self.past[scope] for scope in map(run_scope, references(node)) if scope}

    def _place(self, reference: MetricUse) -> tuple[pl.Expr, pl.Expr]:
        """The slice to read, and what to say if this run has no value there."""
        absence = pl.format("it was not computed for {}.", "slice")
        scope = _scope(reference, "overall", "slice")
        if scope is None:
            return pl.col("slice"), absence
        if scope.name == "overall":
            return pl.lit(OVERALL), absence
        wanted = _values_of(scope)
        if (found := slices(self.measured, wanted)).height:
            return pl.lit(found["slice"][0]), absence
        sentence = explain_absence(self.measured, wanted)
        return pl.lit(slice_text(self.measured, wanted)), pl.lit(sentence[0].lower() + sentence[1:])

    def _source(
        self, reference: MetricUse, model: str, absence: pl.Expr
    ) -> tuple[pl.DataFrame, pl.Expr]:
        scope = run_scope(reference)
        match self.past[scope] if scope else None:
            case Found(run=run, metrics=metrics, median_of=several):
                lacks = pl.format("{} for {}", "metric", "slice")
                owner = f' of model "{model}"' if len(self.measured.evaluation.models) > 1 else ""
                who = "the earlier runs have" if several else f"version {run.version} has"
                return metrics, f"{who} no " + lacks + f"{owner}."
            case Incomparable(reason=reason):
                return METRICS.to_frame(), pl.lit(f"{reason}.")
            case NoneYet():
                return METRICS.to_frame(), NO_TEXT
        return self.measured.of_model(model), absence


def _scope(reference: MetricUse, *names: str) -> Call | None:
    return next((scope for scope in reference.scopes if scope.name in names), None)


def _values_of(scope: Call) -> dict[str, str]:
    return {column: str(value) for column, value in scope.arguments}


def _part_names(measured: Measured, rule: Rule, metric: Call) -> dict[str, str]:
    if not (rule.each and any(metric in m.class_metrics for m in measured.evaluation.models)):
        return {}
    parts = rule.parts or measured.classes
    return {part: str(metric.with_argument(rule.each.argument, part)) for part in parts}
