"""The guards of a ranking evaluation."""

from metricgate.core.job import Model
from metricgate.core.wording import percent
from metricgate.metrics import Measured
from metricgate.rules.guards import Guard, overall_values
from metricgate.tasks.ranking.sides import order_of


def _ties(measured: Measured, model: Model) -> str:
    return (
        f"Items with the same {order_of(model)} are ordered by their ids, and another order could "
        f"move a value by {overall_values(measured, model)['tie_effect']:.3f}. Export the scores "
        "with more digits, or give the order that was served as rank."
    )


def _inverted(measured: Measured, model: Model) -> str:
    advice = "Check that the lists have the best item first."
    if model.score:
        advice = (
            f"The highest {model.score} comes first. Give places as rank, and negate a distance."
        )
    elif rank := order_of(model):
        advice = f"The lowest {rank} comes first. If higher is better, write score: {rank}."
    depth = overall_values(measured, model)["relevant_depth"]
    return (
        f"Relevant items lie {percent(depth)} of the way down their rankings, where a random "
        f"order gives 50%. {advice}"
    )


def _incomplete_baseline(measured: Measured, model: Model) -> str:
    baseline = next(m for m in measured.evaluation.models if m.name == measured.evaluation.baseline)
    share = overall_values(measured, baseline)["unanswered"]
    return (
        f"The baseline {baseline.name} has no ranking for {percent(share, 1)} of the judged "
        f"queries and scores 0 there, which flatters {model.name}. Check that its run was written "
        "to the end."
    )


GUARDS = (
    Guard(
        "tied_scores",
        "Another order of tied items could move a reported value by `margin`.",
        "tie_effect < {margin}",
        _ties,
        settings={"margin": 0.01},
        applies=lambda model: bool(order_of(model)),
    ),
    Guard(
        "inverted_ranking",
        "Relevant items lie lower in the rankings than chance explains.",
        "relevant_depth <= 0.5 + 1 / sqrt(queries)",
        _inverted,
    ),
    Guard(
        "incomplete_baseline",
        "The baseline lacks a share of the judged queries that is `margin` more than the model's.",
        "baseline.unanswered <= unanswered + {margin}",
        _incomplete_baseline,
        settings={"margin": 0.01},
    ),
)
