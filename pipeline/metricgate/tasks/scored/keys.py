"""The keys of a scored evaluation, and the columns that they name."""

from metricgate.config.entry import Entry
from metricgate.config.keys import OneOrMore, Text, key
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.config.task_keys import Given, Keys
from metricgate.core.job import Direction, Evaluation, Model
from metricgate.sources.column_uses import Columns, Use, fold
from metricgate.tasks.scored.sample_logs import LOG_COLUMNS
from metricgate.tasks.shared.stacked_models import stacked_by


class Scored(ModelSection):
    score: Text | None = key("The column of scores: numbers, or true and false.")
    human: Text | None = key("A column with a trusted score on a random subset of the rows.")


class ScoredEvaluation(EvaluationSection, Scored):
    item: OneOrMore[Text] = key(
        "The column or columns that the samples of one question share.", [], min_length=1
    )
    better: Direction = key("Which way a score is better: lower for latency or cost.", "higher")
    if_missing: float | None = key("The score of a sample that has none, as after an error.")
    range: list[float] | None = key(
        "The least and the greatest score that there can be, such as [1, 5]."
    )


def _check(entry: Entry, given: Given, evaluation: Given) -> Given:
    item = list(map(fold, evaluation["item"]))
    roles = dict.fromkeys(item, "item") | {fold(evaluation["weight"] or ""): "weight"}
    for name in ("score", "human"):
        if (column := given.get(name)) and (role := roles.setdefault(fold(column), name)) != name:
            entry[name].report(
                f'{name} names "{column}", which is the {role} column. Give each its own.'
            )
    if isinstance(entry.value, dict) and (ends := evaluation["range"]) and "range" in entry.value:
        _check_range(entry, ends, evaluation["if_missing"])
    return given


def _check_range(entry: Entry, ends: list[float], if_missing: float | None) -> None:
    if len(ends) != 2 or ends[0] >= ends[1]:
        entry["range"].report("range is the least score and then the greatest, as in [1, 5].")
    elif if_missing is not None and not ends[0] <= if_missing <= ends[1]:
        entry["if_missing"].report(f"if_missing must be in the range, {ends[0]:g} to {ends[1]:g}.")


def item_columns(evaluation: Evaluation) -> list[str]:
    return list(dict.fromkeys(evaluation.settings["item"]))


def _optional(side: Evaluation) -> list[str]:
    """Where several datasets are read, any of them may describe the items."""
    named = {*item_columns(side), *(name for model in side.models for name in _of_model(model))}
    described = side.described_by
    if side.settings.get("has_other_sides"):
        return [name for name in (*LOG_COLUMNS, *described) if name not in named]
    return [name for name in LOG_COLUMNS if name not in (*named, *described)]


def _of_evaluation(evaluation: Evaluation) -> dict[str, Use]:
    keys = filter(None, [*item_columns(evaluation), stacked_by(evaluation)])
    return LOG_COLUMNS | dict.fromkeys(keys, "key")


def _of_model(model: Model) -> dict[str, Use]:
    return dict.fromkeys(filter(None, [model.score, model.settings.get("human")]), "score")


KEYS = Keys(
    evaluation=ScoredEvaluation,
    model=Scored,
    needs=("score",),
    check=_check,
    complete=lambda _, given: given | {"score_type": "rank"},  # which is any number
    pairs_by=lambda given: tuple(given["key"]) or (None if given["item"] else ()),
    instead_of_key="To compare the models question by question, name that column as item instead.",
)
COLUMNS = Columns(_of_evaluation, _of_model, _optional)
