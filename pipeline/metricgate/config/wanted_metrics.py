"""What an evaluation must compute: the metrics that it lists, and all that its rules name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from metricgate.config.formulas import names_in
from metricgate.config.slices import Slicings
from metricgate.core.errors import ConfigError
from metricgate.core.job import Evaluation, Model
from metricgate.language.nodes import Call, MetricUse
from metricgate.metrics import resolve, takes_label


@dataclass
class WantedMetrics:
    evaluation: Evaluation  # so far without metrics, slicings and rules
    slicings: Slicings
    faulty_metrics: set[str]  # custom metrics whose fault has been reported
    metrics: dict[tuple[str, Call], None] = field(default_factory=dict)
    class_metrics: dict[tuple[str, Call], None] = field(default_factory=dict)
    resolved: dict[tuple[Call, str, bool], Call] = field(default_factory=dict)
    asked: set[Call] | None = None  # by the config itself, of any model

    def canonical(
        self, call: Call, models: Collection[Model], *, for_all: bool, per_class: bool = False
    ) -> dict[str, Call]:
        """The call for each model that can have it. It is an error if none can, or `for_all`."""
        if self.faulty_metrics.intersection(names_in(MetricUse(call))):
            return {}
        by_class = per_class and takes_label(call, self.evaluation)
        calls, problems = {}, []
        for model in models:
            try:
                if (key := (call, model.name, by_class)) not in self.resolved:
                    self.resolved[key] = resolve(call, self.evaluation, model, per_class=by_class)
                calls[model.name] = self.resolved[key]
            except ConfigError as error:
                problems.append((model.name, str(error)))
        if problems and (for_all or not calls):
            name, problem = problems[0]
            is_general = len(problems) == len(self.evaluation.models)
            raise ConfigError(problem if is_general else f'model "{name}": {problem}')
        return calls

    @property
    def parts(self) -> Sequence[str]:
        return self.evaluation.task.rows.parts(self.evaluation)

    def compute(
        self, calls: dict[str, Call], *, by_part: bool = False, parts: Sequence[str] = ()
    ) -> None:
        """Where the config names the parts, a call that leaves its own open is one for each."""
        each = self.evaluation.task.rows.per
        for model, call in calls.items():
            if by_part:
                self.class_metrics[model, call] = None
            if each and self.parts and takes_label(call, self.evaluation):
                for part in parts or self.parts:
                    self.metrics[model, call.with_argument(each.argument, part)] = None
            elif not by_part:
                self.metrics[model, call] = None

    def start_guards(self) -> None:
        """Any further metric is one that only guards need."""
        self.asked = {call for _, call in self.metrics}

    def models(self) -> tuple[Model, ...]:
        return tuple(map(self._planned, self.evaluation.models))

    def _planned(self, model: Model) -> Model:
        metrics = tuple(call for name, call in self.metrics if name == model.name)
        return replace(
            model,
            metrics=metrics,
            class_metrics=tuple(call for name, call in self.class_metrics if name == model.name),
            guard_metrics=tuple(
                c for c in metrics if self.asked is not None and c not in self.asked
            ),
        )
