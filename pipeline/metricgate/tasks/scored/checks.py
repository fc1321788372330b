"""A score is a finite number, and only `if_missing` lets a sample go without one."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.job import Evaluation
from metricgate.tasks.scored import sample_logs
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Checks, Requirement, bounded


def _requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    ends, needs_score = evaluation.settings["range"], evaluation.settings["if_missing"] is None
    for model in evaluation.models:
        for name in filter(None, [model.score, model.settings.get("human")]):
            value, finite = pl.col(name).cast(pl.Float64), bounded(name)
            fault, holds = finite.fault, finite.holds
            if ends:
                fault = Fault(name, f"between {ends[0]:g} and {ends[1]:g}")
                holds = value.is_between(*ends)
            assert isinstance(holds, pl.Expr)
            yield Requirement(fault, holds | value.is_nan().fill_null(True), name)
            if needs_score and name == model.score:
                fault = Fault(f"without if_missing, {name}", "a number")
                yield Requirement(fault, value.is_not_nan(), name)


CHECKS = Checks(
    requirements=_requirements,
    settle=sample_logs.settle,
    derive=sample_logs.derive,
    observe=sample_logs.observe,
    review=sample_logs.review,
)
